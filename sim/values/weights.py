"""A pass's weights in the order in which `accumulate` reads them, with the place of each input in the patch."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from spikedet.sim.columns import ragged
from spikedet.sim.kernels.lanewise import paired_channels
from spikedet.sim.kernels.plan import allocate
from spikedet.sim.kernels.simd import LANE_BYTES
from spikedet.sim.kernels.sparsity import StepGroups
from spikedet.spec.network import Pair, Term
from spikedet.support.alignment import round_up


class Packed(NamedTuple):
    weights: NDArray[np.int32]  # blocks × steps × outputs of a block, each a lane of several weights
    taps: NDArray[np.int64]  # offsets in the patch: one for each step if dense, and two if lanewise
    block_starts: NDArray[np.int64] | None = None  # only if dense


def pack_lanewise(weights: NDArray[Any], term: Term, steps: Pair, block: int, reach: int) -> Packed:
    """`steps` are the bytes of a row and of a pixel of the patch. `reach` is 1 or the kernel's width."""
    runs = _padded(weights.reshape(len(weights), -1, reach), 1, 2).reshape(len(weights), -1, 2, reach)
    pairs = np.ascontiguousarray(runs.swapaxes(2, 3)).reshape(len(weights), -1).view(np.int32)
    packed = _aligned(_in_blocks(pairs, block)[:, paired_channels(block)].transpose(0, 2, 1))
    taps = np.resize(_tap_offsets(term, term.kernel, steps)[::reach], 2 * runs.shape[1])  # a maximum may repeat a tap
    return Packed(packed.reshape(len(packed), runs.shape[1], -1), taps)


def pack_dense(weights: NDArray[Any], term: Term, steps: Pair, block: int) -> Packed:
    """An idle step, whose weights are zero, follows the real ones."""
    weights, block_starts = _ungrouped(weights.transpose(0, 2, 3, 1), term.groups, block)
    outputs, rows, runs, span = weights.shape
    if span * weights.itemsize == steps[1] and term.dilation[1] == 1:  # a kernel row is one run of bytes
        runs, span = 1, runs * span
    whole = _padded(weights.reshape(outputs, rows * runs, span), 2, LANE_BYTES // weights.itemsize)
    lanes = np.ascontiguousarray(whole).reshape(outputs, -1).view(np.int32)
    lanes = _padded(lanes, 1, lanes.shape[1] + 1)
    taps = np.add.outer(_tap_offsets(term, (rows, runs), steps), np.arange(0, span * weights.itemsize, LANE_BYTES))
    packed = _aligned(_in_blocks(lanes, block).transpose(0, 2, 1))
    return Packed(packed, np.append(taps, 0), block_starts * weights.itemsize)


def every_step(packed: Packed, batch: int) -> NDArray[np.int32]:
    """Return the list of steps, as in `StepLists`, for tiles that skip none."""
    idle = len(packed.taps) - 1
    return np.concatenate([[idle], np.minimum(np.arange(round_up(idle, batch)), idle)]).astype(np.int32)


def step_groups(packed: Packed, lanes: int) -> StepGroups[Any]:
    """Cut each run of neighbouring inputs into groups of up to `lanes` steps."""
    taps = packed.taps[:-1]
    run_starts = np.flatnonzero(np.diff(taps, prepend=taps[0]) != LANE_BYTES)
    run, group = ragged(-(-np.diff(run_starts, append=len(taps)) // lanes))
    firsts = run_starts[run] + group * lanes
    masks = (1 << np.diff(firsts, append=len(taps))) - 1
    return StepGroups(np.stack([taps[firsts], firsts, masks], axis=1), len(firsts), len(taps))


def _ungrouped(weights: NDArray[Any], groups: int, block: int) -> tuple[NDArray[Any], NDArray[np.int64]]:
    """Widen the weights so that a block reads the inputs of all its groups, and give each block's first input."""
    outputs, *kernel, members = weights.shape
    starts = np.arange(outputs, dtype=np.int64) // (outputs // groups) * members
    block_starts = starts[::block]
    within = starts - block_starts.repeat(block)[:outputs]
    if not within.any():
        return weights, block_starts
    widened = np.zeros((outputs, *kernel, within.max() + members), weights.dtype)
    for offset in np.unique(within):
        widened[within == offset, ..., offset : offset + members] = weights[within == offset]
    return widened, block_starts


def _tap_offsets(term: Term, kernel: Pair, steps: Pair) -> NDArray[np.int64]:
    axes = zip(kernel, term.dilation, steps, strict=True)
    rows, columns = (np.arange(count, dtype=np.int64) * (dilation * step) for count, dilation, step in axes)
    return np.add.outer(rows, columns).ravel()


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
    """Pad the values to whole blocks. They wrap to 32 bits, as the accumulators do."""
    return _padded(values.astype(np.int32), 0, block)
