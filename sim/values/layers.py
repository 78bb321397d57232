"""Plans a layer as kernel calls on bands of rows, each small enough to stay in a core's own cache."""

from collections.abc import Iterator, Mapping

import numpy as np
from numpy.typing import NDArray

from spikedet.sim.native.plan import LINE_BYTES, Call, Plan
from spikedet.sim.values import kernels
from spikedet.sim.values.products import Products
from spikedet.sim.values.weights import pack_dense, pack_lanewise, per_output
from spikedet.spec.alignment import round_up
from spikedet.spec.network import Gate, Layer, Tensor, Term

LIGHT_BAND_BYTES = 2**15  # of sums
HEAVY_BAND_BYTES = 2**17  # each band reads all the weights, so many weights call for larger bands
BANDS_PER_THREAD = 2
FIRE_LANES = 32

Memory = Mapping[Tensor, NDArray[np.uint8]]  # height × width × pixel_bytes


class LayerPlanner:
    """Scratch memory from `free` on holds the bits that `gather` saw, the band's sums, and one term's window."""

    def __init__(self, plan: Plan, memory: Memory, products: Products, layer: Layer, free: int) -> None:
        self._plan, self._memory, self._products, self._layer = plan, memory, products, layer
        self._vectors = 1 if layer.channels <= products.lanes else 2
        self._block = self._vectors * products.lanes
        self._sum_step = 4 * round_up(layer.channels, self._block)
        band_bytes = min(max(4 * sum(term.weights.size for term in layer.terms), LIGHT_BAND_BYTES), HEAVY_BAND_BYTES)
        self._bands = _bands(layer.size[0], band_bytes // (layer.size[1] * self._sum_step), plan.threads)
        self._rows = max(map(len, self._bands))
        self._positions = round_up(self._rows * layer.size[1], products.positions)
        self._seen = round_up(free, LINE_BYTES)
        self._sums = self._seen + LINE_BYTES
        self._window = self._sums + self._positions * self._sum_step

    def add(self, tally: int) -> None:
        """The spikes of each output channel will be added to 64-bit counts at `tally` in scratch memory."""
        layer = self._layer
        calls = [call for index, term in enumerate(layer.terms) for call in self._term(term, first=index == 0)]
        if layer.gate:
            calls.append(self._gate(layer.gate))
        calls.append(self._fire(tally))
        windows = [self._row_bytes(term) * _span(term, 0, self._rows) for term in layer.terms]
        self._plan.add(calls, self._bands, self._window + max(windows))

    def _row_bytes(self, term: Term) -> int:
        return _span(term, 1, self._layer.size[1]) * term.channels

    def _term(self, term: Term, first: bool) -> Iterator[Call]:
        """One pass for each byte of the source."""
        layer, products, row_bytes = self._layer, self._products, self._row_bytes(term)
        if term.depthwise:
            packed = pack_lanewise(term, self._block, row_bytes)
        else:
            packed = pack_dense(term, self._block, row_bytes, max(method.batch for method in products.methods))
        # The last tile may be part empty; its spare positions repeat the band's last.
        numbers = np.minimum(np.arange(self._positions, dtype=np.int64), self._rows * layer.size[1] - 1)
        y, x = np.divmod(numbers, layer.size[1])
        positions = y * (term.stride[0] * row_bytes) + x * (term.stride[1] * term.channels)
        for byte in range(term.source.value_bytes):
            yield self._gather(term, byte)
            for operation, least_seen, most_seen in self._operations(term, term.source.ceiling >> 8 * byte):
                yield self._plan.call(
                    kernels.accumulate,
                    window=self._window,
                    seen=self._seen,
                    least_seen=least_seen,
                    most_seen=most_seen,
                    positions=positions,
                    width=layer.size[1],
                    taps=packed.taps,
                    tap_count=packed.tap_count,
                    block_starts=packed.block_starts,
                    blocks=len(packed.block_starts),
                    weights=packed.weights,
                    block_step=packed.weights[0].nbytes,
                    shifts=per_output(term.shifts + 8 * byte, self._block),
                    bias=per_output(layer.bias, self._block) if first and byte == 0 else 0,
                    sums=self._sums,
                    sum_step=self._sum_step,
                    operation=operation,
                    lanes=products.lanes,
                    vectors=self._vectors,
                    tile_positions=products.positions,
                )

    def _operations(self, term: Term, ceiling: int) -> Iterator[tuple[kernels.Operation, int, int]]:
        """Each with the range of seen bits that it runs for: a band takes the fastest that is exact for its inputs."""
        if term.depthwise:
            yield "maximum" if self._layer.maximum else "lanewise", 0, 255
            return
        least = 0
        for method in self._products.methods:
            if method.ceiling >= min(ceiling, 255):
                yield method, least, 255
                return
            yield method, least, method.ceiling
            least = method.ceiling + 1

    def _gather(self, term: Term, byte: int) -> Call:
        source, left, columns = term.source, term.origin[1], _span(term, 1, self._layer.size[1])
        channel = byte * source.channels + term.first_channel
        inside = self._memory[source][:, max(left, 0) : max(left + columns, 0), channel:]
        pixels, whole = inside.shape[1], term.channels == source.pixel_bytes
        return self._plan.call(
            kernels.gather,
            window=self._window,
            seen=self._seen,
            source=inside,
            height=source.height,
            row_step=source.width * source.pixel_bytes,
            top=term.origin[0],
            stride=term.stride[0],
            reach=_span(term, 0, 1),
            row_bytes=self._row_bytes(term),
            before=min(max(-left, 0), columns) * term.channels,
            pieces=1 if whole else pixels,
            piece_bytes=pixels * term.channels if whole else term.channels,
            piece_step=source.pixel_bytes,
            pad=term.pad >> 8 * byte & 255,
        )

    def _gate(self, gate: Gate) -> Call:
        return self._plan.call(
            kernels.gate,
            sums=self._sums,
            sum_step=self._sum_step,
            width=self._layer.size[1],
            channels=self._layer.channels,
            source=self._memory[gate.source][..., gate.first_channel :],
            pixel_step=gate.source.pixel_bytes,
            offsets=per_output(gate.offset, self._block),
            lanes=self._products.lanes,
        )

    def _fire(self, tally: int) -> Call:
        layer, output = self._layer, self._layer.output
        return self._plan.call(
            kernels.fire,
            sums=self._sums,
            sum_step=self._sum_step,
            width=layer.size[1],
            channels=layer.channels,
            shifts=per_output(layer.shifts, self._block),
            ceiling=output.ceiling,
            output=self._memory[output][layer.origin[0] :, layer.origin[1] :, layer.first_channel :],
            row_step=layer.step[0] * output.width * output.pixel_bytes,
            pixel_step=layer.step[1] * output.pixel_bytes,
            byte_step=output.channels,
            tally=tally,
            lanes=min(FIRE_LANES, 1 << layer.channels.bit_length() - 1),
            value_bytes=output.value_bytes,
        )


def _span(term: Term, axis: int, positions: int) -> int:
    """Rows or columns of the source, with its padding, that lie under so many positions."""
    return (positions - 1) * term.stride[axis] + (term.kernel[axis] - 1) * term.dilation[axis] + 1


def _bands(height: int, most_rows: int, threads: int) -> list[range]:
    count = -(-height // max(most_rows, 1))
    if threads > 1:
        count = min(round_up(count, BANDS_PER_THREAD * threads), height)
    return [range(height * index // count, height * (index + 1) // count) for index in range(count)]
