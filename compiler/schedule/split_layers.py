"""Cuts a layer into passes: what one COMPUTE can do with one block of weights."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise, product

import numpy as np
from numpy.typing import NDArray

from spikedet.spec import isa, timing
from spikedet.spec.isa import Combine
from spikedet.spec.network import Layer, Tensor, Term
from spikedet.spec.program import Scan
from spikedet.spec.target import Target


@dataclass(frozen=True)
class Pass:
    scan: Scan
    block: bytes  # header and weights, as whole lines of the weight buffer
    fields: dict[str, int]  # those of its COMPUTEs that are the same wherever it runs


@dataclass(frozen=True)
class Group:
    """At most `Target.columns` outputs of a layer, and the passes that compute them."""

    outputs: range
    passes: tuple[Pass, ...]


@dataclass(frozen=True)
class Piece:
    """Some taps and some input channels of one byte of a term's source."""

    term: Term
    outputs: range
    byte: int
    rows: range
    columns: range
    inputs: range


def cut_layer(layer: Layer, target: Target, room: int) -> tuple[Group, ...]:
    """`room` is the spike buffer's space for what one position reads."""
    edges = {0, layer.channels}
    for term in layer.terms:
        if not term.depthwise:  # all columns see the same spikes, so they must be of one convolution group
            edges.update(range(0, layer.channels, layer.channels // term.groups))
    return tuple(
        _cut_group(layer, range(first, min(first + target.columns, stop)), target, room)
        for start, stop in pairwise(sorted(edges))
        for first in range(start, stop, target.columns)
    )


def _cut_group(layer: Layer, outputs: range, target: Target, room: int) -> Group:
    if layer.maximum:
        whole = _whole(layer.terms[0], outputs, 0)
        taps = product(whole.rows, whole.columns)
        pieces = [replace(whole, rows=range(y, y + 1), columns=range(x, x + 1)) for y, x in taps]
    else:
        wholes = [_whole(term, outputs, byte) for term in layer.terms for byte in range(term.source.value_bytes)]
        pieces = [piece for whole in wholes for piece in _split(whole, target, room)]
    combines = [Combine.START] + [Combine.MAXIMUM if layer.maximum else Combine.ADD] * (len(pieces) - 1)
    biases = {Combine.START: layer.bias}
    if layer.gate:
        ones = np.ones((layer.channels, 1, 1, 1), np.int8)
        no_shifts = np.zeros(layer.channels, np.uint8)
        copy = Term(layer.gate.source, ones, no_shifts, groups=layer.channels, first_channel=layer.gate.first_channel)
        pieces.append(_whole(copy, outputs, 0))
        combines.append(Combine.GATE)
        biases[Combine.GATE] = layer.gate.offset
    passes = (
        _build_pass(layer, piece, combine, biases.get(combine), piece is pieces[-1], target)
        for piece, combine in zip(pieces, combines, strict=True)
    )
    return Group(outputs, tuple(passes))


def _whole(term: Term, outputs: range, byte: int) -> Piece:
    return Piece(term, outputs, byte, range(term.kernel[0]), range(term.kernel[1]), range(term.weights.shape[1]))


def _split(piece: Piece, target: Target, room: int) -> Iterator[Piece]:
    """Halve a piece until its input fits the room, its sums the array, and its weights half their buffer, while the
    other half loads.
    """
    scan = _scan(piece, target)
    too_heavy = isa.header_lines(target.ports) + _weight_lines(piece, scan, target) > target.weight_lines // 2
    too_heavy = too_heavy or _may_overflow(piece, target)
    height, width = reach(scan)
    too_wide = height * (width * scan.source.pixel_bytes + alignment_slack(target)) > room
    rows, columns, inputs = piece.rows, piece.columns, piece.inputs
    if too_heavy and len(inputs) > target.columns:
        halves = [replace(piece, inputs=half) for half in _halves(inputs, target.columns)]
    elif (too_heavy or too_wide) and len(rows) > 1:
        halves = [replace(piece, rows=half) for half in _halves(rows)]
    elif (too_heavy or too_wide) and len(columns) > 1:
        halves = [replace(piece, columns=half) for half in _halves(columns)]
    elif too_heavy:
        halves = [replace(piece, inputs=half) for half in _halves(inputs, target.ports)]
    else:
        yield piece
        return
    for half in halves:
        yield from _split(half, target, room)


def _may_overflow(piece: Piece, target: Target) -> bool:
    """Accumulators as wide as the neuron bank's may wrap round, since only the finished sum has to fit."""
    if target.pass_sum_bits == target.accumulator_bits:
        return False
    weights = _weights(piece, piece.rows, piece.columns)
    most_weight = (2 ** (target.pass_sum_bits - 1) - 1) // (2 ** _steps(piece.term.source, piece.byte) - 1)
    if 128 * weights[0].size <= most_weight:
        return False
    rises = weights.sum(axis=(1, 2, 3), dtype=np.int64, where=weights > 0)
    falls = rises - weights.sum(axis=(1, 2, 3), dtype=np.int64)
    return bool(max(rises.max(), falls.max()) > most_weight)


def _weights(piece: Piece, rows: range, columns: range) -> NDArray[np.int8]:
    spans = (piece.outputs, piece.inputs, rows, columns)
    return piece.term.tap_weights[tuple(slice(span.start, span.stop) for span in spans)]


def _halves(span: range, unit: int = 1) -> tuple[range, range]:
    middle = -(-len(span) // unit) // 2 * unit
    return span[:middle], span[middle:]


def alignment_slack(target: Target) -> int:
    """The most that a row of a tile grows when both its ends move out to whole beats."""
    return 2 * target.bus_bytes * target.max_packing


def reach(scan: Scan) -> tuple[int, int]:
    """Rows and columns of the source that one position spans."""
    run_pixels = -(-(scan.first_byte + scan.run_bytes) // scan.source.pixel_bytes)
    return (scan.taps[0] - 1) * scan.dilation[0] + 1, (scan.taps[1] - 1) * scan.dilation[1] + run_pixels


def _scan(piece: Piece, target: Target) -> Scan:
    term, source = piece.term, piece.term.source
    if term.depthwise:
        first, run = piece.outputs.start, len(piece.outputs)
    else:
        group = piece.outputs.start // (len(term.weights) // term.groups)
        first, run = group * term.weights.shape[1] + piece.inputs.start, len(piece.inputs)
    taps_x = len(piece.columns)
    if not term.depthwise and run == source.pixel_bytes and term.dilation[1] == 1 and run % target.columns:
        run, taps_x = run * taps_x, 1  # neighbouring pixels are neighbouring bytes, and fill the words better
    return Scan(
        source=source,
        first_byte=piece.byte * source.channels + term.first_channel + first,
        run_bytes=run,
        taps=(len(piece.rows), taps_x),
        stride=term.stride,
        dilation=term.dilation,
        origin=(
            term.origin[0] + piece.rows.start * term.dilation[0],
            term.origin[1] + piece.columns.start * term.dilation[1],
        ),
        pad=term.pad >> 8 * piece.byte & 0xFF,
        lanewise=term.depthwise,
    )


def _shares_weights(term: Term) -> bool:
    return term.depthwise and term.weights.shape[2:] == (1, 1)


def _weight_lines(piece: Piece, scan: Scan, target: Target) -> int:
    run_lines = 1 if scan.lanewise else -(-scan.run_bytes // target.ports)
    return 1 if _shares_weights(piece.term) else scan.taps[0] * scan.taps[1] * run_lines


def _weight_rows(piece: Piece, scan: Scan, target: Target) -> NDArray[np.int8]:
    """One row for each byte that the scan reads, in its order; row r goes to bank r mod `ports`."""
    taps = (range(1), range(1)) if _shares_weights(piece.term) else (piece.rows, piece.columns)
    weights = _weights(piece, *taps).transpose(2, 3, 1, 0)
    width = len(piece.outputs)
    if scan.lanewise:  # every port takes another step of the same channels, so every bank needs the row
        return np.repeat(weights.reshape(-1, width), target.ports, axis=0)
    runs = weights.reshape(-1, scan.run_bytes, width)
    padded = np.zeros((len(runs), -(-scan.run_bytes // target.ports) * target.ports, width), np.int8)
    padded[:, : scan.run_bytes] = runs
    return padded.reshape(-1, width)


def _build_pass(
    layer: Layer, piece: Piece, combine: Combine, bias: NDArray[np.int64] | None, fire: bool, target: Target
) -> Pass:
    scan = _scan(piece, target)
    outputs, width = slice(piece.outputs.start, piece.outputs.stop), len(piece.outputs)
    weights = _weight_rows(piece, scan, target)
    header_rows = isa.header_lines(target.ports) * target.ports
    block = np.zeros((header_rows + len(weights), target.columns), np.uint8)
    if bias is not None:
        block[: isa.BIAS_ROWS, :width] = bias[outputs].astype("<i4").view(np.uint8).reshape(width, isa.BIAS_ROWS).T
    block[isa.BIAS_ROWS, :width] = piece.term.shifts[outputs] + 8 * piece.byte
    if fire:
        block[isa.BIAS_ROWS + 1, :width] = layer.shifts[outputs]
    block[header_rows:, :width] = weights.view(np.uint8)

    source = scan.source
    words = -(-scan.run_bytes // target.columns)
    tail_bytes = scan.run_bytes - (words - 1) * target.columns
    fields = {
        "op": isa.Op.COMPUTE,
        "combine": combine,
        "lanewise": scan.lanewise,
        "fire": fire,
        "width": width,
        "taps_y": scan.taps[0],
        "taps_x": scan.taps[1],
        "words": words,
        "tail_bytes": tail_bytes,
        "tail_lines": not _shares_weights(piece.term) if scan.lanewise else -(-tail_bytes // target.ports),
        "word_beats": -(-_steps(source, piece.byte) // target.lanewise_ports) if scan.lanewise else 1,
        "step_y": scan.stride[0],
        "tap_y": scan.dilation[0],
        "height": source.height,
        "step_x": scan.stride[1] * source.pixel_bytes,
        "tap_x": scan.dilation[1] * source.pixel_bytes,
        "row_bytes": source.width * source.pixel_bytes,
        "pad": scan.pad,
        "gate_beats": source.window if combine == Combine.GATE else 1,
        "value_bytes": layer.output.value_bytes if fire else 1,
        "ceiling": layer.output.ceiling,
        "output_step_x": layer.step[1] * layer.output.pixel_bytes,
        "output_step_byte": layer.output.channels,
    }
    fields["firing_cycles"] = timing.firing_cycles(target, fields)
    return Pass(scan, block.tobytes(), fields)


def _steps(source: Tensor, byte: int) -> int:
    return min(8, source.window - 8 * byte)
