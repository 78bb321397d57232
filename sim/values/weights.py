"""A term's weights in the order in which `accumulate` reads them, with the place of each input in the window."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from spikedet.sim.native.plan import allocate
from spikedet.sim.values.products import QUAD
from spikedet.spec.alignment import round_up
from spikedet.spec.network import Pair, Term


class Packed(NamedTuple):
    weights: NDArray[np.int8]  # blocks × taps × outputs of a block (× a quad, if dense)
    taps: NDArray[np.int64]
    tap_count: int  # taps of zero weights follow these, up to a whole batch
    block_starts: NDArray[np.int64]


def pack_lanewise(term: Term, block: int, row_bytes: int) -> Packed:
    weights = _in_blocks(term.tap_weights.reshape(term.channels, -1), block)
    taps = _tap_offsets(term, term.kernel, row_bytes)
    return Packed(
        _aligned(weights.transpose(0, 2, 1)), taps, len(taps), np.arange(len(weights), dtype=np.int64) * block
    )


def pack_dense(term: Term, block: int, row_bytes: int, batch: int) -> Packed:
    weights, block_starts = _ungrouped(term, block)
    outputs, rows, runs, span = weights.shape
    if span == term.channels and term.dilation[1] == 1:  # a kernel row is one run of bytes: no quad need be part empty
        runs, span = 1, runs * span
    quads = _padded(weights.reshape(outputs, rows * runs, span), 2, QUAD).reshape(outputs, -1)
    taps = np.add.outer(_tap_offsets(term, (rows, runs), row_bytes), np.arange(0, span, QUAD)).ravel()
    words = np.ascontiguousarray(_padded(quads, 1, QUAD * batch)).view(np.int32)
    packed = _aligned(_in_blocks(words, block).transpose(0, 2, 1))
    return Packed(packed.view(np.int8), _padded(taps, 0, batch), len(taps), block_starts)


def _ungrouped(term: Term, block: int) -> tuple[NDArray[np.int8], NDArray[np.int64]]:
    """Outputs × kernel × inputs, where a block reads the inputs of all its groups; and each block's first input."""
    weights = term.tap_weights.transpose(0, 2, 3, 1)
    outputs, *kernel, members = weights.shape
    starts = np.arange(outputs, dtype=np.int64) // (outputs // term.groups) * members
    block_starts = starts[::block].copy()
    within = starts - block_starts.repeat(block)[:outputs]
    if not within.any():
        return weights, block_starts
    widened = np.zeros((outputs, *kernel, within.max() + members), np.int8)
    for offset in np.unique(within):
        widened[within == offset, ..., offset : offset + members] = weights[within == offset]
    return widened, block_starts


def _tap_offsets(term: Term, kernel: Pair, row_bytes: int) -> NDArray[np.int64]:
    rows, columns = (np.arange(count, dtype=np.int64) * step for count, step in zip(kernel, term.dilation, strict=True))
    return np.add.outer(rows * row_bytes, columns * term.channels).ravel()


def _in_blocks(per_output: NDArray[Any], block: int) -> NDArray[Any]:
    return _padded(per_output, 0, block).reshape(-1, block, per_output.shape[1])


def _padded(array: NDArray[Any], axis: int, unit: int) -> NDArray[Any]:
    shape = list(array.shape)
    shape[axis] = round_up(shape[axis], unit) - shape[axis]
    return np.concatenate([array, np.zeros(shape, array.dtype)], axis) if shape[axis] else array


def _aligned(array: NDArray[Any]) -> NDArray[Any]:
    copy = allocate(array.shape, array.dtype)
    copy[:] = array
    return copy


def per_output(values: NDArray[Any], block: int) -> NDArray[np.int32]:
    """Wraps as the accumulators do."""
    return _padded(values.astype(np.int32), 0, block)
