"""Cuts a layer into groups of outputs and those into passes: what one COMPUTE can do with one block of weights."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise, product

import numpy as np

from spikedet.compiler.schedule.pieces import Pass, Piece, build_pass
from spikedet.spec import isa
from spikedet.spec.isa import Combine
from spikedet.spec.network import Layer, Pair, Tensor, Term
from spikedet.spec.passes import MAX_WORDS, SLICES
from spikedet.spec.program import Scan
from spikedet.spec.target import SUM_BYTES, Target

MOST = {field.name: 2**field.bits - 1 + field.least for field in isa.COMPUTE}
STEPS_X = ("step_x", "output_step_x", "shortcut_step_x")
LEAST_SUM_POSITIONS = 16  # for a group of several passes; with fewer, starting COMPUTEs would take most of the time


@dataclass(frozen=True)
class Group:
    """Some outputs of a layer, and the passes that compute them."""

    outputs: range
    passes: tuple[Pass, ...]
    most_positions: Pair  # that one COMPUTE can walk


def cut_layer(steps: Sequence[Layer], target: Target, packing: Mapping[Tensor, int], room: int) -> tuple[Group, ...]:
    """Cuts a layer, or the time steps of LIF neurons. A group then has the passes of all steps, so that the membranes
    stay in the sum buffer. `room` is the spike buffer's space for what one position reads.
    """
    cutters = [_Cutter(layer, target, packing, room, len(steps) > 1) for layer in steps]
    layer, edges = steps[0], {0, steps[0].channels}
    for term in (term for step in steps for term in step.terms):
        if not term.depthwise:  # all outputs of a pass see the same spikes, so they must be of one convolution group
            edges.update(range(0, layer.channels, layer.channels // term.groups))
    spans = [range(start, stop) for start, stop in pairwise(sorted(edges))]
    widest = min(cutter.widest(max(spans, key=len)) for cutter in cutters)
    groups = []
    for outputs in (outputs for span in spans for outputs in cutters[0].divide(span, widest)):
        passes = tuple(each for step, cutter in enumerate(cutters) for each in cutter.passes(outputs, step))
        groups.append(Group(outputs, passes, cutters[0].most_positions(passes)))
    return tuple(groups)


class _Cutter:
    def __init__(self, layer: Layer, target: Target, packing: Mapping[Tensor, int], room: int, stepped: bool) -> None:
        self.layer, self.target, self.packing, self.room, self.stepped = layer, target, packing, room, stepped
        self.terms = sorted(layer.terms, key=lambda term: term.depthwise)
        self.shortcut = next(filter(self._joins_a_dense_pass, self.terms), None)
        if self.shortcut:
            self.terms.remove(self.shortcut)
            self.room = self.room // 2 - target.columns
        self.lanewise = bool(layer.gate) or self.terms[-1].depthwise

    def _joins_a_dense_pass(self, term: Term) -> bool:
        """Whether the neuron bank can add this term as a shortcut."""
        source, first = term.source, self.terms[0]
        in_place = (term.kernel, term.stride, term.origin) == ((1, 1), (1, 1), (0, 0))
        covers = source.height >= self.layer.size[0] and source.width >= self.layer.size[1]
        one_beat = source.value_bytes == 1 and self.layer.output.value_bytes == 1 and not self.stepped
        widest_pixel = max(each.source.pixel_bytes for each in self.terms)
        fits = widest_pixel + alignment_slack(self.target) <= self.room // 2 - self.target.columns
        plain = term.depthwise and bool((term.weights == 1).all())
        return plain and in_place and covers and one_beat and fits and not first.depthwise

    def widest(self, span: range) -> int:
        """Returns the most outputs of a group. A wider shape scans less and keeps its lanes busier, but the group's
        weights must stay on chip together, since its passes take turns.
        """
        target = self.target
        most_headers = target.weight_buffer_bytes // 4 // isa.HEADER.itemsize
        width = min(target.word_bytes if self.lanewise else target.lanes, most_headers)
        while width > target.columns:
            pieces = self._pieces(span[:width], weigh=False)
            lines = [piece.lines for piece in pieces]
            weights_fit = max(lines) <= target.weight_lines // 2 and sum(lines) <= target.weight_lines
            sums_fit = LEAST_SUM_POSITIONS * SUM_BYTES * len(span[:width]) <= target.sum_buffer_bytes
            if weights_fit and (sums_fit or (len(pieces) == 1 and not self.stepped)):
                break
            width //= 2
        return width

    def divide(self, span: range, widest: int) -> Iterator[range]:
        """Yields groups that fill their shape, but for the last."""
        while span:
            tiles = -(-len(span) // self.target.columns)
            filling = widest if self.lanewise else self.target.columns << tiles.bit_length() - 1
            yield span[: min(widest, filling)]
            span = span[min(widest, filling) :]

    def passes(self, outputs: range, time_step: int) -> list[Pass]:
        layer, pieces = self.layer, self._pieces(outputs, weigh=True)
        combines = [Combine.ADD if time_step else Combine.START]
        combines += [Combine.MAXIMUM if layer.maximum else Combine.ADD] * (len(pieces) - 1)
        if layer.gate:
            combines[-1] = Combine.GATE
        shortcut = self._whole(self.shortcut, outputs, 0) if self.shortcut else None
        passes = [
            build_pass(
                layer,
                piece,
                combine,
                shortcut if piece is pieces[0] else None,
                self.packing[layer.output] if piece is pieces[-1] else None,
                opens=piece is pieces[0],
            )
            for piece, combine in zip(pieces, combines, strict=True)
        ]
        return [replace(each, time_step=time_step) for each in passes] if time_step else passes

    def most_positions(self, passes: Sequence[Pass]) -> Pair:
        """Where a step does not fit its field, a COMPUTE takes one row or one column, and the step is set to 0."""
        strides = [(scan.stride[0], scan.source) for each in passes for scan in each.scans]
        down = all(self._row_step_fits(*pair) for pair in [*strides, (self.layer.step[0], self.layer.output)])
        across = all(each.fields[name] <= MOST[name] for each in passes for name in STEPS_X)
        for each in passes:
            each.fields.update(dict.fromkeys(([] if down else ["step_y"]) + ([] if across else list(STEPS_X)), 0))
        return MOST["rows"] if down else 1, MOST["row_length"] if across else 1

    def _row_step_fits(self, rows: int, tensor: Tensor) -> bool:
        row_bytes = tensor.width * tensor.pixel_bytes + alignment_slack(self.target)
        return rows <= MOST["step_y"] and rows * min(row_bytes, self.target.spike_buffer_bytes) <= MOST["source_step"]

    def _pieces(self, outputs: range, weigh: bool) -> list[Piece]:
        layer = self.layer
        if layer.maximum:
            whole = self._whole(layer.terms[0], outputs, 0)
            taps = product(whole.rows, whole.columns)
            return [replace(whole, rows=range(y, y + 1), columns=range(x, x + 1)) for y, x in taps]
        wholes = [self._whole(term, outputs, byte) for term in self.terms for byte in range(term.source.value_bytes)]
        pieces = [piece for whole in wholes for piece in self._split(whole, weigh)]
        if gate := layer.gate:
            ones, no_shifts = np.ones((layer.channels, 1, 1, 1), np.int8), np.zeros(layer.channels, np.uint8)
            copy = Term(gate.source, ones, no_shifts, groups=layer.channels, first_channel=gate.first_channel)
            pieces.append(self._whole(copy, outputs, 0))
        return pieces

    def _whole(self, term: Term, outputs: range, byte: int) -> Piece:
        spans = (range(size) for size in (*term.kernel, term.weights.shape[1]))
        return Piece(self.target, term, self.packing[term.source], outputs, byte, *spans)

    def _split(self, piece: Piece, weigh: bool) -> Iterator[Piece]:
        """Halves a piece until its input fits the room, its words the dispatcher's queues and its sums the array.

        With `weigh`, its weights must also fit half their buffer, so that the next block can load meanwhile.
        """
        target, scan, rows, columns, inputs = self.target, piece.scan, piece.rows, piece.columns, piece.inputs
        too_heavy = not scan.lanewise and piece.words > MAX_WORDS
        too_heavy = too_heavy or (weigh and piece.lines > target.weight_lines // 2) or _may_overflow(piece)
        height, width = reach(scan)
        too_large = height * (width * scan.source.pixel_bytes + alignment_slack(target)) > self.room
        too_tall = len(rows) > MOST["taps_y"] or not self._row_step_fits(scan.dilation[0], scan.source)
        too_wide = scan.taps[1] > MOST["taps_x"] or scan.dilation[1] * scan.source.pixel_bytes > MOST["tap_x"]
        word, octet = target.word_bytes * piece.packing, SLICES * piece.packing
        if too_heavy and len(inputs) > word:
            halves = [replace(piece, inputs=half) for half in _halves(inputs, word)]
        elif (too_heavy or too_large or too_tall) and len(rows) > 1:
            halves = [replace(piece, rows=half) for half in _halves(rows)]
        elif (too_heavy or too_large or too_wide) and len(columns) > 1:
            halves = [replace(piece, columns=half) for half in _halves(columns)]
        elif too_heavy:
            unit = octet if len(inputs) > octet else piece.packing
            halves = [replace(piece, inputs=half) for half in _halves(inputs, unit)]
        else:
            yield piece
            return
        for half in halves:
            yield from self._split(half, weigh)


def _may_overflow(piece: Piece) -> bool:
    """Accumulators as wide as the neuron bank's may wrap round, since only the finished sum has to fit."""
    target, weights = piece.target, piece.weights
    most_weight = (2 ** (target.pass_sum_bits - 1) - 1) // (2**piece.steps - 1)
    if target.pass_sum_bits == target.accumulator_bits or 128 * weights[0].size <= most_weight:
        return False
    rises = weights.sum(axis=(1, 2, 3), dtype=np.int64, where=weights > 0)
    falls = rises - weights.sum(axis=(1, 2, 3), dtype=np.int64)
    return bool(max(rises.max(), falls.max()) > most_weight)


def _halves(span: range, unit: int = 1) -> tuple[range, range]:
    middle = -(-len(span) // unit) // 2 * unit
    return span[:middle], span[middle:]


def alignment_slack(target: Target) -> int:
    """The most that a row of a tile grows when both its ends move out to whole beats."""
    return 2 * target.bus_bytes


def reach(scan: Scan) -> tuple[int, int]:
    """Rows and columns of the source that one position spans."""
    run_pixels = -(-(scan.first_byte + scan.run_bytes) // scan.source.pixel_bytes)
    return (scan.taps[0] - 1) * scan.dilation[0] + 1, (scan.taps[1] - 1) * scan.dilation[1] + run_pixels
