"""Plans a layer as kernel calls on bands of rows, each small enough to stay in a core's own cache."""

from collections.abc import Iterator, Mapping

import numpy as np
from numpy.typing import NDArray

from spikedet.sim.kernels import firing, sums
from spikedet.sim.kernels.plan import LINE_BYTES, Call, Plan
from spikedet.sim.kernels.simd import LANE_BYTES, SimdKernels
from spikedet.sim.kernels.sums import Digit, TileShape
from spikedet.sim.values.passes import Pass, Reading
from spikedet.sim.values.weights import pack_dense, pack_lanewise, per_output
from spikedet.spec.network import MAX_LEFT_SHIFT, Gate, Layer, Tensor, Term
from spikedet.support.alignment import round_up

LIGHT_BAND_BYTES = 2**16  # of sums
HEAVY_BAND_BYTES = 2**17  # each band reads all the weights, so many weights call for larger bands
LANEWISE_POSITIONS = 4

Memory = Mapping[Tensor, NDArray[np.uint8]]  # height × width × pixel_bytes


class LayerPlanner:
    """Scratch memory from `free` on holds the bits that `gather` saw, the band's sums, and a patch or the stage."""

    def __init__(
        self, plan: Plan, memory: Memory, simd: SimdKernels, layer: Layer, passes: list[Pass], free: int
    ) -> None:
        self._plan, self._memory, self._simd, self._layer = plan, memory, simd, layer
        lanes = self._lanes = simd.lanes
        self._passes = [(each, _tile(each, layer.channels, lanes)) for each in passes]
        self._sum_step = LANE_BYTES * max(round_up(layer.channels, tile.vectors * lanes) for _, tile in self._passes)
        band_bytes = min(max(4 * sum(term.weights.size for term in layer.terms), LIGHT_BAND_BYTES), HEAVY_BAND_BYTES)
        self._bands = plan.bands(layer.size[0], band_bytes // (layer.size[1] * self._sum_step))
        self._rows = max(map(len, self._bands))
        self._positions = self._rows * layer.size[1] + max(tile.positions for _, tile in self._passes)
        self._seen = round_up(free, LINE_BYTES)
        self._sums = sums.Sums(self._seen + LINE_BYTES, self._sum_step, layer.size[1])
        self._patch = round_up(self._sums.start + self._positions * self._sum_step, LINE_BYTES)

    def add(self, tally: int) -> None:
        """Plan the layer. Its spikes and non-zero values will be counted at `tally`, as `Activity` lays them out."""
        layer = self._layer
        calls = [call for index, each in enumerate(self._passes) for call in self._pass(*each, first=index == 0)]
        if layer.gate:
            calls.append(self._gate(layer.gate))
        calls += self._fire(tally)
        patches = [self._steps(each)[0] * _span(each.term, 0, self._rows) for each, _ in self._passes]
        self._plan.add(calls, self._bands, self._patch + max(self._positions * self._sum_step, *patches))

    def _steps(self, each: Pass) -> tuple[int, int]:
        """Return the bytes of a patch's row and pixel. Several readings need room for the last one's excess."""
        readings = each.readings
        pixel = each.method.item_bytes * sum(reading.channels for reading in readings)
        pixel += sums.COPY_BYTES * (len(readings) > 1)
        return _span(each.term, 1, self._layer.size[1]) * pixel, pixel

    def _pass(self, each: Pass, tile: TileShape, first: bool) -> Iterator[Call]:
        layer, term, method, steps = self._layer, each.term, each.method, self._steps(each)
        block = tile.vectors * self._lanes
        if term.depthwise:
            packed = pack_lanewise(each.weights(), term, steps, block)
        else:
            packed = pack_dense(each.weights(), term, steps, block, method.batch)
        # The last tile may be part empty; its spare positions repeat the band's last.
        numbers = np.minimum(np.arange(self._positions, dtype=np.int64), self._rows * layer.size[1] - 1)
        y, x = np.divmod(numbers, layer.size[1])
        positions = y * (term.stride[0] * steps[0]) + x * (term.stride[1] * steps[1])
        for digit in _digits(each):
            patch = self._patch
            for reading in each.readings:
                yield self._gather(each, reading, digit, patch)
                patch += reading.channels * method.item_bytes
            yield self._plan.call(
                sums.accumulate,
                patch=self._patch_at(self._patch, digit),
                offsets=sums.Offsets(packed.block_starts, positions, packed.taps),
                weights=sums.Weights(
                    packed.weights,
                    blocks=len(packed.block_starts),
                    steps=packed.weights.shape[1],
                    shifts=per_output(np.minimum(each.shifts + digit.low_bit, MAX_LEFT_SHIFT), block),
                    bias=per_output(layer.bias, block) if first and not digit.low_bit else 0,
                ),
                sums=self._sums,
                operation="dense" if not term.depthwise else "maximum" if layer.maximum else "lanewise",
                method=method,
                shape=tile,
            )

    def _patch_at(self, start: int, digit: Digit[int]) -> sums.Patch[int]:
        return sums.Patch(start, self._seen, least_seen=1 << digit.low_bit if digit.low_bit else -(2**63))

    def _gather(self, each: Pass, reading: Reading, digit: Digit[int], patch: int) -> Call:
        term, source, item_bytes = each.term, reading.source, each.method.item_bytes
        left, columns = reading.origin[1], _span(term, 1, self._layer.size[1])
        channel = reading.first_byte * source.channels + reading.first_channel
        inside = self._memory[source][:, max(left, 0) : max(left + columns, 0), channel:]
        (row_bytes, pixel), pixels, items = self._steps(each), inside.shape[1], sums.COPY_BYTES // item_bytes
        if pixel == source.pixel_bytes * item_bytes and len(each.readings) == 1:  # a row is one run on both sides
            pieces, vectors, source_step, patch_step = -(-pixels * pixel // sums.COPY_BYTES), 1, items, sums.COPY_BYTES
        else:
            pieces, vectors, source_step, patch_step = pixels, -(-reading.channels // items), source.pixel_bytes, pixel
        before = min(max(-left, 0), columns) * pixel
        return self._plan.call(
            sums.gather,
            patch=self._patch_at(patch, digit),
            source=sums.SourceRows(
                inside,
                byte_step=source.channels,
                height=source.height,
                row_step=source.width * source.pixel_bytes,
                top=reading.origin[0],
                stride=term.stride[0],
                reach=_span(term, 0, 1),
            ),
            layout=sums.RowCopy(row_bytes, before, pixels * pixel, pieces, vectors, source_step, patch_step),
            digit=digit,
            pad=(reading.pad >> 8 * reading.first_byte) % 256**reading.byte_count,
            item_bytes=item_bytes,
            source_bytes=reading.byte_count,
        )

    def _gate(self, gate: Gate) -> Call:
        values, offsets = self._memory[gate.source][..., gate.first_channel :], per_output(gate.offset, self._lanes)
        source = sums.GateInput(values, gate.source.pixel_bytes, self._layer.channels, offsets)
        return self._plan.call(sums.gate, sums=self._sums, source=source, lanes=self._lanes)

    def _fire(self, tally: int) -> Iterator[Call]:
        layer, output, width = self._layer, self._layer.output, self._layer.size[1]
        stored = self._memory[output][layer.origin[0] :, layer.origin[1] :, layer.first_channel :]
        row_step, pixel_step = layer.step[0] * output.width * output.pixel_bytes, layer.step[1] * output.pixel_bytes
        own_bytes = layer.channels * output.value_bytes
        in_order = self._plan.threads == 1 and layer.size[0] * width * own_bytes == self._memory[output].size
        staged = layer.channels < firing.FIRE_LANES and not in_order
        final = firing.Destination(stored, row_step, pixel_step, output.channels)
        yield self._plan.call(
            firing.fire,
            sums=self._sums,
            neurons=firing.Neurons(layer.channels, per_output(layer.shifts, firing.FIRE_LANES), output.ceiling),
            output=firing.Destination(0, width * own_bytes, own_bytes, layer.channels) if staged else final,
            stage=self._patch if staged else 0,
            tally=tally,
            value_bytes=output.value_bytes,
            clamp=self._simd.clamp,
        )
        if staged:
            pieces = firing.Pieces(width, output.value_bytes, layer.channels)
            if pixel_step == own_bytes:
                pieces = firing.Pieces(1, 1, width * own_bytes)
            yield self._plan.call(firing.unstage, stage=self._patch, output=final, pieces=pieces)


def _tile(each: Pass, outputs: int, lanes: int) -> TileShape:
    """Choose the widest of the tiles that waste least. A tile of one vector would wait for its loads."""
    vectors = -(-outputs // lanes)
    if each.term.depthwise:
        return TileShape(lanes, 2, LANEWISE_POSITIONS)
    tiles = [TileShape(lanes, *tile) for tile in enumerate(each.method.positions, 1)]
    return tiles[0] if vectors == 1 else min(tiles[:0:-1], key=lambda tile: round_up(vectors, tile.vectors))


def _digits(each: Pass) -> list[Digit[int]]:
    """Split the inputs into digits. All but the lowest are skipped in bands where they are zero throughout."""
    bits = each.method.bits
    lowest = Digit(0, (1 << bits) - 1)
    return [lowest, Digit(bits, 255 >> bits)] if each.readings[0].ceiling >> bits else [lowest]


def _span(term: Term, axis: int, positions: int) -> int:
    """Count the rows or columns of the source, with its padding, that lie under so many positions."""
    return (positions - 1) * term.stride[axis] + (term.kernel[axis] - 1) * term.dilation[axis] + 1
