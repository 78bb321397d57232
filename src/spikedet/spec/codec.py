"""How spike maps and instructions are compressed in memory.

A *chunk* is up to `chunk_beats` bus beats, and has a slot in memory that is large enough for any content. Only the
start of the slot is written and read. The code drops zero bytes, and each byte of the bus is a *lane* that does so on
its own, so the circuit never has to move a byte by an amount that depends on the data.

Eight beats are a *block*. Byte i of a beat in block b belongs to lane (i + b) mod `bus_bytes`, which spreads a busy
channel over all lanes. A slot holds:

1. One beat of header. From its lowest bit, it has the number of beats that follow, the number of those that hold
   values, and a flag for each block that is set unless the whole block is zero. Each of the two numbers has
   log2(`chunk_beats`) + 1 bits.
2. The values. Each lane has its non-zero bytes in order, and then zeros until the fullest lane is done.
3. One beat of masks for each flagged block. Bit j of a lane's byte is set if it had a value in the block's beat j.

A silent chunk is therefore its header alone.
"""

import numpy as np
from numpy.typing import NDArray

from spikedet.spec.target import Target

BLOCK_BEATS = 8

Bytes = NDArray[np.uint8]


def count_bits(target: Target) -> int:
    return target.chunk_beats.bit_length()


def slot_beats(beats: int) -> int:
    """Returns the size of a chunk of this length when no byte of it is zero."""
    return 1 + beats + -(-beats // BLOCK_BEATS)


def measure(chunks: Bytes) -> NDArray[np.int64]:
    """Returns two numbers for each of chunks × beats × bytes: the beats of its slot that it uses, and how many bytes
    of those are values or masks.
    """
    present = _in_lanes(chunks != 0)
    counts, flagged = present.sum(axis=(1, 2)), present.any(axis=(2, 3)).sum(axis=1)
    return np.stack([1 + counts.max(axis=1) + flagged, counts.sum(axis=1) + flagged * chunks.shape[2]], axis=1)


def encode(chunks: Bytes, target: Target) -> Bytes:
    """Returns the slot of each chunk, with zeros after the part that is used."""
    count, beats, lanes = chunks.shape
    blocks = _in_lanes(chunks)
    slots = np.zeros((count, slot_beats(beats), lanes), np.uint8)

    values = blocks.reshape(count, -1, lanes)
    places = np.cumsum(values != 0, axis=1, dtype=np.int16)
    chunk, beat, lane = np.nonzero(values)
    slots[chunk, places[chunk, beat, lane], lane] = values[chunk, beat, lane]
    value_beats = places[:, -1].max(axis=1).astype(np.int64)

    flags = blocks.any(axis=(2, 3))
    chunk, block = np.nonzero(flags)
    masks = np.packbits(blocks != 0, axis=2, bitorder="little")[:, :, 0]
    slots[chunk, value_beats[chunk] + np.cumsum(flags, axis=1)[chunk, block]] = masks[chunk, block]

    bits = count_bits(target)
    flag_bits = (flags << np.arange(flags.shape[1])).sum(axis=1)
    headers = (value_beats + flags.sum(axis=1)) | value_beats << bits | flag_bits << 2 * bits
    slots[:, 0, :8] = headers.astype("<i8")[:, None].view(np.uint8)[:, :lanes]
    return slots


def _in_lanes(chunks: NDArray[np.uint8 | np.bool_]) -> NDArray[np.uint8 | np.bool_]:
    """Returns chunks × blocks × beats × lanes, with zeros to fill the last block."""
    count, beats, lanes = chunks.shape
    blocks = np.pad(chunks, ((0, 0), (0, -beats % BLOCK_BEATS), (0, 0))).reshape(count, -1, BLOCK_BEATS, lanes)
    for turn in range(1, min(lanes, blocks.shape[1])):
        blocks[:, turn::lanes] = np.roll(blocks[:, turn::lanes], turn, axis=-1)
    return blocks
