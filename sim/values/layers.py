"""Plans a layer as kernel calls on bands of rows, each small enough to stay in a core's own cache."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from spikedet.sim.native.plan import LINE_BYTES, Call, Plan
from spikedet.sim.values import firing, sums
from spikedet.sim.values.passes import Pass, Reading
from spikedet.sim.values.products import LANE_BYTES, Products
from spikedet.sim.values.weights import pack_dense, pack_lanewise, per_output
from spikedet.spec.network import MAX_LEFT_SHIFT, Gate, Layer, Tensor, Term
from spikedet.support.alignment import round_up

LIGHT_BAND_BYTES = 2**16  # of sums
HEAVY_BAND_BYTES = 2**17  # each band reads all the weights, so many weights call for larger bands
LANEWISE_POSITIONS = 4

Memory = Mapping[Tensor, NDArray[np.uint8]]  # height × width × pixel_bytes


class _Tile(NamedTuple):
    vectors: int
    positions: int


class _Digit(NamedTuple):
    """Of the inputs. All but the lowest are skipped in bands where they are zero throughout."""

    low_bit: int
    mask: int

    @property
    def least_seen(self) -> int:
        return 1 << self.low_bit if self.low_bit else -(2**63)


class LayerPlanner:
    """Scratch memory from `free` on holds the bits that `gather` saw, the band's sums, and a window or the stage."""

    def __init__(
        self, plan: Plan, memory: Memory, products: Products, layer: Layer, passes: list[Pass], free: int
    ) -> None:
        self._plan, self._memory, self._products, self._layer = plan, memory, products, layer
        lanes = self._lanes = products.lanes
        self._passes = [(each, _tile(each, -(-layer.channels // lanes))) for each in passes]
        self._sum_step = LANE_BYTES * max(round_up(layer.channels, tile.vectors * lanes) for _, tile in self._passes)
        band_bytes = min(max(4 * sum(term.weights.size for term in layer.terms), LIGHT_BAND_BYTES), HEAVY_BAND_BYTES)
        self._bands = plan.bands(layer.size[0], band_bytes // (layer.size[1] * self._sum_step))
        self._rows = max(map(len, self._bands))
        self._positions = self._rows * layer.size[1] + max(tile.positions for _, tile in self._passes)
        self._seen = round_up(free, LINE_BYTES)
        self._sums = self._seen + LINE_BYTES
        self._window = round_up(self._sums + self._positions * self._sum_step, LINE_BYTES)

    def add(self, tally: int) -> None:
        """The spikes of each output channel will be added to 64-bit counts at `tally` in scratch memory."""
        layer = self._layer
        calls = [call for index, each in enumerate(self._passes) for call in self._pass(*each, first=index == 0)]
        if layer.gate:
            calls.append(self._gate(layer.gate))
        calls += self._fire(tally)
        windows = [self._steps(each)[0] * _span(each.term, 0, self._rows) for each, _ in self._passes]
        self._plan.add(calls, self._bands, self._window + max(self._positions * self._sum_step, *windows))

    def _steps(self, each: Pass) -> tuple[int, int]:
        """The bytes of a row and of a pixel of the window. Several readings need room for the last one's excess."""
        readings = each.readings
        pixel = each.method.item_bytes * sum(reading.channels for reading in readings)
        pixel += sums.COPY_BYTES * (len(readings) > 1)
        return _span(each.term, 1, self._layer.size[1]) * pixel, pixel

    def _pass(self, each: Pass, tile: _Tile, first: bool) -> Iterator[Call]:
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
            window = self._window
            for reading in each.readings:
                yield self._gather(each, reading, digit, window)
                window += reading.channels * method.item_bytes
            yield self._plan.call(
                sums.accumulate,
                window=self._window,
                seen=self._seen,
                least_seen=digit.least_seen,
                positions=positions,
                width=layer.size[1],
                taps=packed.taps,
                steps=packed.weights.shape[1],
                block_starts=packed.block_starts,
                blocks=len(packed.block_starts),
                weights=packed.weights,
                shifts=per_output(np.minimum(each.shifts + digit.low_bit, MAX_LEFT_SHIFT), block),
                bias=per_output(layer.bias, block) if first and not digit.low_bit else 0,
                sums=self._sums,
                sum_step=self._sum_step,
                operation="dense" if not term.depthwise else "maximum" if layer.maximum else "lanewise",
                method=method,
                lanes=self._lanes,
                vectors=tile.vectors,
                tile_positions=tile.positions,
            )

    def _gather(self, each: Pass, reading: Reading, digit: _Digit, window: int) -> Call:
        term, source, item_bytes = each.term, reading.source, each.method.item_bytes
        left, columns = reading.origin[1], _span(term, 1, self._layer.size[1])
        channel = reading.first_byte * source.channels + reading.first_channel
        inside = self._memory[source][:, max(left, 0) : max(left + columns, 0), channel:]
        (row_bytes, pixel), pixels, items = self._steps(each), inside.shape[1], sums.COPY_BYTES // item_bytes
        if pixel == source.pixel_bytes * item_bytes and len(each.readings) == 1:  # a row is one run on both sides
            pieces, vectors, source_step, window_step = -(-pixels * pixel // sums.COPY_BYTES), 1, items, sums.COPY_BYTES
        else:
            pieces, vectors, source_step, window_step = pixels, -(-reading.channels // items), source.pixel_bytes, pixel
        return self._plan.call(
            sums.gather,
            window=window,
            seen=self._seen,
            least_seen=digit.least_seen,
            source=inside,
            byte_step=source.channels,
            height=source.height,
            row_step=source.width * source.pixel_bytes,
            top=reading.origin[0],
            stride=term.stride[0],
            reach=_span(term, 0, 1),
            row_bytes=row_bytes,
            before=min(max(-left, 0), columns) * pixel,
            inside_bytes=pixels * pixel,
            pieces=pieces,
            vectors=vectors,
            source_step=source_step,
            window_step=window_step,
            pad=(reading.pad >> 8 * reading.first_byte) % 256**reading.byte_count,
            low_bit=digit.low_bit,
            mask=digit.mask,
            item_bytes=item_bytes,
            source_bytes=reading.byte_count,
        )

    def _gate(self, gate: Gate) -> Call:
        return self._plan.call(
            sums.gate,
            sums=self._sums,
            sum_step=self._sum_step,
            width=self._layer.size[1],
            channels=self._layer.channels,
            source=self._memory[gate.source][..., gate.first_channel :],
            pixel_step=gate.source.pixel_bytes,
            offsets=per_output(gate.offset, self._lanes),
            lanes=self._lanes,
        )

    def _fire(self, tally: int) -> Iterator[Call]:
        layer, output, width = self._layer, self._layer.output, self._layer.size[1]
        stored = self._memory[output][layer.origin[0] :, layer.origin[1] :, layer.first_channel :]
        row_step, pixel_step = layer.step[0] * output.width * output.pixel_bytes, layer.step[1] * output.pixel_bytes
        own_bytes = layer.channels * output.value_bytes
        in_order = self._plan.threads == 1 and layer.size[0] * width * own_bytes == self._memory[output].size
        staged = layer.channels < firing.FIRE_LANES and not in_order
        yield self._plan.call(
            firing.fire,
            sums=self._sums,
            sum_step=self._sum_step,
            width=width,
            channels=layer.channels,
            shifts=per_output(layer.shifts, firing.FIRE_LANES),
            ceiling=output.ceiling,
            stage=self._window if staged else 0,
            output=stored,
            row_step=width * own_bytes if staged else row_step,
            pixel_step=own_bytes if staged else pixel_step,
            byte_step=layer.channels if staged else output.channels,
            tally=tally,
            value_bytes=output.value_bytes,
            clamp=self._products.clamp,
        )
        if staged:
            runs: dict[str, Any] = {"pieces": width, "planes": output.value_bytes, "length": layer.channels}
            if pixel_step == own_bytes:
                runs = {"pieces": 1, "planes": 1, "length": width * own_bytes}
            yield self._plan.call(
                firing.unstage,
                stage=self._window,
                output=stored,
                row_step=row_step,
                piece_step=pixel_step,
                plane_step=output.channels,
                **runs,
            )


def _tile(each: Pass, vectors: int) -> _Tile:
    """For so many vectors of outputs: the widest of the tiles that waste least. One vector alone waits for loads."""
    if each.term.depthwise:
        return _Tile(2, LANEWISE_POSITIONS)
    tiles = [_Tile(*tile) for tile in enumerate(each.method.positions, 1)]
    return tiles[0] if vectors == 1 else min(tiles[:0:-1], key=lambda tile: round_up(vectors, tile.vectors))


def _digits(each: Pass) -> list[_Digit]:
    bits = each.method.bits
    lowest = _Digit(0, (1 << bits) - 1)
    return [lowest, _Digit(bits, 255 >> bits)] if each.readings[0].ceiling >> bits else [lowest]


def _span(term: Term, axis: int, positions: int) -> int:
    """Rows or columns of the source, with its padding, that lie under so many positions."""
    return (positions - 1) * term.stride[axis] + (term.kernel[axis] - 1) * term.dilation[axis] + 1
