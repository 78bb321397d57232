"""The code in which words go to a board. `spec.link` describes it."""

import numpy as np

from spikedet.spec.link import MAX_DISTANCE, SHIFT_BITS, WORD_BYTES

SHIFTS = np.arange(2**SHIFT_BITS, dtype=np.uint8)


def rice_code(words: bytes) -> tuple[int, bytes]:
    """Return the distance that suits these words best, and their bits at that distance."""
    plain = np.frombuffer(bytes(MAX_DISTANCE) + words, np.int8)
    earlier = [plain[MAX_DISTANCE - back : len(plain) - back] * bool(back) for back in range(MAX_DISTANCE + 1)]
    differences = plain[MAX_DISTANCE:] - np.array(earlier)
    candidates = ((differences << 1) ^ (differences >> 7)).view(np.uint8).reshape(len(earlier), -1, WORD_BYTES)
    costs = np.array([(candidates >> shift).sum(axis=2, dtype=np.int32) + WORD_BYTES * shift for shift in SHIFTS])
    distance = int(costs.min(axis=0).sum(axis=1).argmin())
    folded, shifts = candidates[distance].astype(np.int64), costs[:, distance].argmin(axis=0)[:, None]

    # Each word is its shift and then two fields for each byte, every one written from its highest bit.
    high, shape = folded >> shifts, (len(folded), 2 * WORD_BYTES)
    values = np.hstack([shifts, np.stack([np.full_like(folded, -2), folded], axis=2).reshape(shape)]).ravel()
    of_bytes = np.stack([high + 1, np.broadcast_to(shifts, folded.shape)], axis=2).reshape(shape)
    lengths = np.hstack([np.full_like(shifts, SHIFT_BITS), of_bytes]).ravel()
    places = np.repeat(lengths.cumsum(), lengths) - 1 - np.arange(lengths.sum())
    bits = np.repeat(values, lengths) >> np.minimum(places, 63) & 1
    return distance, np.packbits(bits.astype(np.uint8), bitorder="little").tobytes()
