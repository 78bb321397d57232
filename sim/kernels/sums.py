"""The kernel that adds a dense term's inputs, times their weights, to a band's sums."""

from collections.abc import Sequence
from typing import Generic, NamedTuple

from spikedet.sim.kernels.builder import Value, Variable
from spikedet.sim.kernels.patches import Patch, is_needed, patch_address
from spikedet.sim.kernels.plan import Band, Word
from spikedet.sim.kernels.simd import LANE_BYTES, MultiplyAdd

Tile = list[list[Variable]]  # positions × vectors of outputs


class Sums(NamedTuple, Generic[Word]):
    start: Word  # an offset in scratch memory
    step: Word  # bytes from one position to the next
    width: Word  # positions in a row


class Offsets(NamedTuple, Generic[Word]):
    """An input lies in the patch at the sum of three offsets, one from each of these tables."""

    block_starts: Word
    positions: Word
    taps: Word


class StepLists(NamedTuple, Generic[Word]):
    """Each tile has a list of 32-bit numbers: its length, and then the steps that it must take.

    With a `stride`, the lists lie that far apart in scratch memory. Without, `start` is the address of one for all.
    """

    start: Word
    stride: Word


class Weights(NamedTuple, Generic[Word]):
    address: Word
    blocks: Word
    steps: Word
    shifts: Word
    bias: Word  # 0 adds to the sums that are there


class TileShape(NamedTuple):
    """The sums that are held in registers together."""

    lanes: int
    vectors: int
    positions: int


def accumulate(
    band: Band,
    patch: Patch[Value],
    offsets: Offsets[Value],
    lists: StepLists[Value],
    weights: Weights[Value],
    sums: Sums[Value],
    *,
    method: MultiplyAdd,
    shape: TileShape,
) -> None:
    """Add a patch's share to the sums or, if there is a bias, start them with it.

    Outputs go in blocks of one tile's width. A step takes one lane of inputs to every output, and a tile takes only the
    steps on its list.
    """
    builder, vector_bytes = band.builder, LANE_BYTES * shape.lanes
    step_bytes, count = shape.vectors * vector_bytes, band.rows * sums.width
    earlier, earlier_step = earlier_sums(band, sums, weights.bias)
    for block in builder.range(weights.blocks.where(is_needed(band, patch), 0)):
        base = patch_address(band, patch) + (offsets.block_starts + block * 8).load()
        column = block * step_bytes
        block_weights = weights.address + column * weights.steps
        steps = Variable(lists.start + band.scratch.where(lists.stride > 0, 0))
        for first in builder.range(count, shape.positions):
            inputs = tile_inputs(base, offsets, first, count, shape)
            tile = [[Variable(builder.constant(0, 32, shape.lanes)) for _ in range(shape.vectors)] for _ in inputs]
            for index in builder.range(steps.load(32).resize(64), method.batch):
                batch = [(steps + index * 4 + 4 * (1 + each)).load(32).resize(64) for each in range(method.batch)]
                taps = [(offsets.taps + step * 8).load() for step in batch]
                _dense_batch(tile, inputs, taps, [block_weights + step * step_bytes for step in batch], method)
            steps.set(steps + lists.stride)
            left = load_vectors(weights.shifts + column, shape.vectors, shape.lanes)
            origin = earlier + first * earlier_step + column
            destination = band.scratch + sums.start + first * sums.step + column
            for row in tile:
                add_shares(origin, destination, row, left)
                origin, destination = origin + earlier_step, destination + sums.step


def add_shares(origin: Value, destination: Value, shares: Sequence[Value], left: Sequence[Value]) -> None:
    """Store one position's earlier sums plus its shares, each shifted left."""
    lanes = shares[0].lanes or 1
    for vector, total in enumerate(load_vectors(origin, len(shares), lanes)):
        (destination + vector * LANE_BYTES * lanes).store(total + (shares[vector] << left[vector]))


def tile_inputs(base: Value, offsets: Offsets[Value], first: Value, count: Value, shape: TileShape) -> list[Value]:
    """Return the address of each position's first input. A last tile's spare positions repeat the band's last."""
    return [
        base + (offsets.positions + (first + each).minimum(count - 1) * 8).load() for each in range(shape.positions)
    ]


def earlier_sums(band: Band, sums: Sums[Value], bias: Value) -> tuple[Value, Value]:
    """Return the address of what a share is added to, and its step from one position to the next."""
    return bias.where(bias > 0, band.scratch + sums.start), sums.step.where(bias <= 0, 0)


def load_vectors(address: Value, count: int, lanes: int) -> list[Value]:
    return [(address + index * LANE_BYTES * lanes).load(32, lanes) for index in range(count)]


def _dense_batch(tile: Tile, inputs: list[Value], taps: list[Value], weights: list[Value], method: MultiplyAdd) -> None:
    vectors, lanes = len(tile[0]), tile[0][0].lanes or 1
    partials = [[total.like(0 if method.settle else total) for total in row] for row in tile]
    for tap, step_weights in zip(taps, weights, strict=True):
        columns = load_vectors(step_weights, vectors, lanes)
        for row, address in zip(partials, inputs, strict=True):
            lane = (address + tap).load(32).spread(lanes)
            row[:] = [method.add(partial, lane, column) for partial, column in zip(row, columns, strict=True)]
    for totals, row in zip(tile, partials, strict=True):
        for total, partial in zip(totals, row, strict=True):
            total.set(method.settle(total, partial) if method.settle else partial)
