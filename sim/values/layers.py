"""Plans a layer as kernel calls on bands of rows, each small enough to stay in a core's own cache."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from spikedet.sim.kernels import copies, firing, lanewise, membranes, patches, sparsity, sums
from spikedet.sim.kernels.patches import InputDigit
from spikedet.sim.kernels.plan import LINE_BYTES, Call, Plan
from spikedet.sim.kernels.simd import LANE_BYTES, SimdKernels
from spikedet.sim.kernels.sums import TileShape
from spikedet.sim.values.passes import Pass, Reading, is_shortcut, span, stays_inside
from spikedet.sim.values.tiling import digits_of, is_sparse, slide_of, tile_of
from spikedet.sim.values.weights import Packed, every_step, pack_dense, pack_lanewise, per_output, step_groups
from spikedet.spec.lif import Reset
from spikedet.spec.network import MAX_LEFT_SHIFT, Gate, Layer, Pair, Tensor, Term
from spikedet.support.alignment import round_up

LIGHT_BAND_BYTES = 2**15  # of sums
HEAVY_BAND_BYTES = 2**17  # each band reads all the weights, so many weights call for larger bands

Memory = Mapping[Tensor, NDArray[np.uint8]]  # height × width × pixel_bytes


class LayerPlanner:
    """Scratch memory from `free` on holds the bits that `gather` saw, and the band's sums.

    After those come a patch and its lists of steps, or in the end the stage.
    """

    def __init__(
        self, plan: Plan, memory: Memory, simd: SimdKernels, layer: Layer, passes: list[Pass], free: int
    ) -> None:
        self._plan, self._memory, self._simd, self._layer = plan, memory, simd, layer
        lanes = self._lanes = simd.lanes
        self._copy_bytes = max(LANE_BYTES * lanes, 32)
        self._passes = [(each, tile_of(each, layer, lanes)) for each in passes]
        tiles = [tile for _, tile in self._passes] or [TileShape(lanes, 1, 1)]
        self._sum_step = LANE_BYTES * max(round_up(layer.channels, tile.vectors * lanes) for tile in tiles)
        band_bytes = min(max(4 * sum(term.weights.size for term in layer.terms), LIGHT_BAND_BYTES), HEAVY_BAND_BYTES)
        self._bands = plan.bands(layer.size[0], band_bytes // (layer.size[1] * self._sum_step))
        self._rows = max(map(len, self._bands))
        self._positions = self._rows * layer.size[1] + max(tile.positions for tile in tiles)
        self._seen = round_up(free, LINE_BYTES)
        self._sums = sums.Sums(self._seen + LINE_BYTES, self._sum_step, layer.size[1])
        self._patch = round_up(self._sums.start + self._positions * self._sum_step, LINE_BYTES)
        self._scratch_bytes = self._patch + self._positions * self._sum_step

    def add(self, tally: int, kept: NDArray[np.int32] | None = None) -> None:
        """Plan the layer. Its spikes and non-zero values will be counted at `tally`, as `Activity` lays them out.

        The time steps of LIF neurons share an array of `kept` membranes, with whole vectors of channels.
        """
        layer = self._layer
        calls: list[Call] = []
        for each, tile in self._passes:
            plan_pass = self._lanewise_pass if each.term.depthwise else self._dense_pass
            calls += list(plan_pass(each, tile, first=not calls))
        for term in layer.terms:
            if is_shortcut(term, layer):
                calls.append(self._shortcut(term, first=not calls))
        if layer.gate:
            calls.append(self._gate(layer.gate))
        if kept is not None:
            calls.append(self._carry(kept))
        calls += self._fire(tally)
        self._plan.add(calls, self._bands, self._scratch_bytes)

    def _in_place(self, each: Pass) -> bool:
        """Say whether the tensor itself can serve as the patch."""
        term, method = each.term, each.method
        whole_bytes = method.item_bytes == 1 and not term.source.ceiling >> method.bits
        return whole_bytes and term.groups == 1 and term.stride[0] > 0 and stays_inside(term, self._layer.size)

    def _steps(self, each: Pass) -> tuple[int, int]:
        """Return the bytes of a patch's row and pixel. Several readings need room for the last one's excess."""
        readings, source = each.readings, each.term.source
        if self._in_place(each):
            return source.width * source.pixel_bytes, source.pixel_bytes
        pixel = each.method.item_bytes * sum(reading.channels for reading in readings)
        pixel += self._copy_bytes * (len(readings) > 1)
        return span(each.term, 1, self._layer.size[1]) * pixel, pixel

    def _dense_pass(self, each: Pass, tile: TileShape, first: bool) -> Iterator[Call]:
        layer, term, method, steps = self._layer, each.term, each.method, self._steps(each)
        packed = pack_dense(each.weights(), term, steps, tile.vectors * tile.lanes)
        y, x = np.divmod(np.arange(self._rows * layer.size[1], dtype=np.int64), layer.size[1])
        positions = y * (term.stride[0] * steps[0]) + x * (term.stride[1] * steps[1])
        offsets, lists = sums.Offsets(packed.block_starts, positions, packed.taps), self._step_lists(each, tile, packed)
        for digit in digits_of(each):
            if self._in_place(each):
                pixels = self._pixels(term.source, term.first_channel, term.origin, term.stride)
                patch = self._patch_at(self._patch, digit)._replace(start=pixels.address, row_step=pixels.row_step)
            else:
                patch, start = self._patch_at(self._patch, digit), self._patch
                for reading in each.readings:
                    yield self._gather(each, reading, digit, start)
                    start += reading.channels * method.item_bytes
            if lists.stride:
                yield self._plan.call(
                    sparsity.list_steps,
                    patch=patch,
                    offsets=offsets,
                    groups=step_groups(packed, sparsity.group_lanes(tile)),
                    lists=lists,
                    width=layer.size[1],
                    set_bits=sparsity.SET_BITS,
                    shape=tile._replace(vectors=1),
                )
            yield self._plan.call(
                sums.accumulate,
                patch=patch,
                offsets=offsets,
                lists=lists,
                weights=self._weights(each, tile, packed, digit, first),
                sums=self._sums,
                method=method,
                shape=tile,
            )

    def _lanewise_pass(self, each: Pass, tile: TileShape, first: bool) -> Iterator[Call]:
        term, (row_bytes, pixel), slide = each.term, self._steps(each), slide_of(each.term)
        packed = pack_lanewise(each.weights(), term, (row_bytes, pixel), 2 * tile.lanes, slide.reach)
        walk = lanewise.Walk(term.stride[0] * row_bytes, term.stride[1] // slide.stride * pixel, packed.taps)
        spare_bytes = (tile.positions - 1) * term.stride[1] * pixel + patches.MOST_COPY_BYTES
        self._reserve(self._patch + row_bytes * span(term, 0, self._rows) + spare_bytes)
        (reading,), (digit,) = each.readings, digits_of(each)
        yield self._gather(each, reading, digit, self._patch)
        yield self._plan.call(
            lanewise.convolve,
            patch=self._patch_at(self._patch, digit),
            walk=walk,
            weights=self._weights(each, tile, packed, digit, first),
            sums=self._sums,
            method=None if self._layer.maximum else each.method,
            shape=tile,
            slide=slide,
        )

    def _weights(
        self, each: Pass, tile: TileShape, packed: Packed, digit: InputDigit[int], first: bool
    ) -> sums.Weights[Any]:
        block = tile.vectors * tile.lanes
        shifts = per_output(np.minimum(each.shifts + digit.low_bit, MAX_LEFT_SHIFT), block)
        bias = per_output(self._layer.bias, block) if first and not digit.low_bit else 0
        return sums.Weights(packed.weights, packed.weights.shape[0], packed.weights.shape[1], shifts, bias)

    def _reserve(self, scratch_bytes: int) -> None:
        self._scratch_bytes = max(self._scratch_bytes, scratch_bytes)

    def _step_lists(self, each: Pass, tile: TileShape, packed: Packed) -> sums.StepLists[Any]:
        """Place the pass's lists, and make room for them and for its patch."""
        patch_bytes = 0 if self._in_place(each) else self._steps(each)[0] * span(each.term, 0, self._rows)
        start = round_up(self._patch + patch_bytes + patches.MOST_COPY_BYTES, LINE_BYTES)
        stride = 4 * (len(packed.taps) + sparsity.LIST_SLACK) * is_sparse(each)
        self._reserve(start + self._positions // tile.positions * stride)
        return sums.StepLists(start if stride else every_step(packed, each.method.batch), stride)

    def _patch_at(self, start: int, digit: InputDigit[int]) -> patches.Patch[Any]:
        return patches.Patch(start, 0, self._seen, least_seen=1 << digit.low_bit if digit.low_bit else -(2**63))

    def _gather(self, each: Pass, reading: Reading, digit: InputDigit[int], patch: int) -> Call:
        term, source, item_bytes = each.term, reading.source, each.method.item_bytes
        left, columns = reading.origin[1], span(term, 1, self._layer.size[1])
        channel = reading.first_byte * source.channels + reading.first_channel
        inside = self._memory[source][:, max(left, 0) : max(left + columns, 0), channel:]
        (row_bytes, pixel), pixels, items = self._steps(each), inside.shape[1], self._copy_bytes // item_bytes
        if pixel == source.pixel_bytes * item_bytes and len(each.readings) == 1:  # a row is one run on both sides
            pieces, vectors, source_step, patch_step = (
                -(-pixels * pixel // self._copy_bytes),
                1,
                items,
                self._copy_bytes,
            )
        else:
            pieces, vectors, source_step, patch_step = pixels, -(-reading.channels // items), source.pixel_bytes, pixel
        before = min(max(-left, 0), columns) * pixel
        return self._plan.call(
            patches.gather,
            patch=self._patch_at(patch, digit),
            source=patches.SourceRows(
                inside,
                byte_step=source.channels,
                height=source.height,
                row_step=source.width * source.pixel_bytes,
                top=reading.origin[0],
                stride=term.stride[0],
                reach=span(term, 0, 1),
            ),
            layout=patches.RowCopy(row_bytes, before, pixels * pixel, pieces, vectors, source_step, patch_step),
            digit=digit,
            pad=(reading.pad >> 8 * reading.first_byte) % 256**reading.byte_count,
            copy_bytes=self._copy_bytes,
            item_bytes=item_bytes,
            source_bytes=reading.byte_count,
        )

    def _pixels(self, source: Tensor, first_channel: int, origin: Pair, stride: Pair) -> lanewise.Pixels[Any]:
        first = self._memory[source][origin[0] :, origin[1] :, first_channel:]
        steps = stride[0] * source.width * source.pixel_bytes, stride[1] * source.pixel_bytes
        return lanewise.Pixels(first, *steps, source.channels, self._layer.channels)

    def _shortcut(self, term: Term, first: bool) -> Call:
        return self._plan.call(
            lanewise.add_scaled,
            source=self._pixels(term.source, term.first_channel, term.origin, term.stride),
            factors=per_output(term.weights.ravel().astype(np.int64) << term.shifts, self._lanes),
            bias=per_output(self._layer.bias, self._lanes) if first else 0,
            sums=self._sums,
            lanes=self._lanes,
            value_bytes=term.source.value_bytes,
        )

    def _gate(self, gate: Gate) -> Call:
        source = self._pixels(gate.source, gate.first_channel, (0, 0), (1, 1))
        offsets = per_output(gate.offset, self._lanes)
        return self._plan.call(lanewise.gate, source=source, offsets=offsets, sums=self._sums, lanes=self._lanes)

    def _carry(self, kept: NDArray[np.int32]) -> Call:
        layer, carry = self._layer, self._layer.carry
        return self._plan.call(
            membranes.carry,
            membranes=membranes.Membranes(kept, kept.shape[2], carry.leak if carry else 0, layer.output.ceiling),
            sums=self._sums,
            lanes=self._lanes,
            adds=layer.origin[0] > 0,
            reset=carry.reset if carry else Reset.NONE,
        )

    def _fire(self, tally: int) -> Iterator[Call]:
        layer, output, width = self._layer, self._layer.output, self._layer.size[1]
        stored = self._memory[output][layer.origin[0] :, layer.origin[1] :, layer.first_channel :]
        row_step, pixel_step = layer.step[0] * output.width * output.pixel_bytes, layer.step[1] * output.pixel_bytes
        own_bytes = layer.channels * output.value_bytes
        in_order = self._plan.threads == 1 and layer.size[0] * width * own_bytes == self._memory[output].size
        staged = layer.channels < firing.FIRE_LANES and not in_order
        final = copies.Destination(stored, row_step, pixel_step, output.channels)
        yield self._plan.call(
            firing.fire,
            sums=self._sums,
            neurons=firing.Neurons(layer.channels, per_output(layer.shifts, firing.FIRE_LANES), output.ceiling),
            output=copies.Destination(0, width * own_bytes, own_bytes, layer.channels) if staged else final,
            stage=self._patch if staged else 0,
            tally=tally,
            value_bytes=output.value_bytes,
            clamp=self._simd.clamp,
        )
        if staged:
            pieces = copies.StageRuns(width, output.value_bytes, layer.channels)
            if pixel_step == own_bytes:
                pieces = copies.StageRuns(1, 1, width * own_bytes)
            yield self._plan.call(copies.unstage, stage=self._patch, output=final, pieces=pieces)
