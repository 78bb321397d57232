"""The code of spec.codec read to the letter, byte by byte."""

import numpy as np


def encode(chunk, chunk_beats):
    """The used part of the slot of a chunk, which is beats × bytes."""
    beats, lanes = chunk.shape
    values, masks = [[] for _ in range(lanes)], np.zeros((-(-beats // 8), lanes), np.uint8)
    for beat, byte in np.argwhere(chunk).tolist():
        lane = (byte + beat // 8) % lanes
        values[lane].append(chunk[beat, byte])
        masks[beat // 8, lane] |= 1 << beat % 8
    longest, flagged, bits = max(map(len, values)), np.flatnonzero(masks.any(1)).tolist(), chunk_beats.bit_length()
    header = longest + len(flagged) + (longest << bits) + sum(1 << 2 * bits + block for block in flagged)
    filled = np.array([each + [0] * (longest - len(each)) for each in values], np.uint8).T
    return np.vstack([np.frombuffer(header.to_bytes(lanes, "little"), np.uint8), filled, masks[flagged]])


def decode(memory, beats, lanes, chunk_beats):
    """The chunk in the slot at the start of `memory`."""
    header, bits = int.from_bytes(memory[:lanes].tobytes(), "little"), chunk_beats.bit_length()
    slot = memory[lanes:][: header % 2**bits * lanes].reshape(-1, lanes).tolist()
    longest = (header >> bits) % 2**bits
    chunk, masks, taken = np.zeros((beats, lanes), np.uint8), iter(slot[longest:]), [0] * lanes
    for block in range(-(-beats // 8)):
        for lane, mask in enumerate(next(masks) if header >> 2 * bits + block & 1 else ()):
            for beat in (beat for beat in range(8) if mask >> beat & 1):
                chunk[8 * block + beat, (lane - block) % lanes] = slot[taken[lane]][lane]
                taken[lane] += 1
    return chunk
