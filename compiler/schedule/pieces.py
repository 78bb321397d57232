"""A piece of a term, and the pass that computes it: its scan, its block of weights and its COMPUTE's fields."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from spikedet.spec import isa, passes
from spikedet.spec.isa import Combine
from spikedet.spec.network import Layer, Term
from spikedet.spec.packing import stored_bytes
from spikedet.spec.passes import PACKED_STEPS, SLICES
from spikedet.spec.program import Scan
from spikedet.spec.target import Target


@dataclass(frozen=True)
class Pass:
    scan: Scan
    shortcut: Scan | None
    block: bytes  # headers and weights, as whole lines of the weight buffer
    weight_rows: int  # of each port
    fields: dict[str, int]  # those of its COMPUTEs that are the same wherever it runs
    time_step: int = 0  # Its layer comes this many after its writer's first, and writes this many rows lower.

    @property
    def scans(self) -> tuple[Scan, ...]:
        return (self.scan, self.shortcut) if self.shortcut else (self.scan,)


@dataclass(frozen=True)
class Piece:
    """Some taps and some input channels of one byte of a term's source."""

    target: Target
    term: Term
    packing: int  # of the source
    outputs: range
    byte: int
    rows: range
    columns: range
    inputs: range

    @property
    def steps(self) -> int:
        return min(8, self.term.source.window - 8 * self.byte)

    @property
    def ports(self) -> int:
        """A dense pass takes the narrowest shape that holds its outputs, which has the most ports."""
        if self.term.depthwise:
            return self.target.lanewise_ports
        return min(self.target.lanes >> (len(self.outputs) - 1).bit_length(), self.target.ports)

    @property
    def shares_weights(self) -> bool:
        return self.term.depthwise and self.term.weights.shape[2:] == (1, 1)

    @property
    def weights(self) -> NDArray[np.int8]:
        spans = (self.outputs, self.inputs, self.rows, self.columns)
        return self.term.tap_weights[tuple(slice(span.start, span.stop) for span in spans)]

    @cached_property
    def weight_packing(self) -> int:
        """Returns the weights in a byte of the block."""
        limit = 1 << PACKED_STEPS - 1
        if self.term.depthwise or self.weights[0].max() >= limit:  # one output nearly always settles it
            return 1
        return 2 if -limit <= self.weights.min() and self.weights.max() < limit else 1

    @cached_property
    def scan(self) -> Scan:
        term, source = self.term, self.term.source
        if term.depthwise:
            first, run = self.outputs.start, len(self.outputs)
        else:
            group = self.outputs.start // (len(term.weights) // term.groups)
            first, run = group * term.weights.shape[1] + self.inputs.start, len(self.inputs)
        taps_x, whole_pixels = len(self.columns), run == source.pixel_bytes and term.dilation[1] == 1
        if not term.depthwise and whole_pixels and run // self.packing % self.target.word_bytes:
            run, taps_x = run * taps_x, 1  # neighbouring pixels are neighbouring bytes, and fill the words better
        return Scan(
            source=source,
            first_byte=self.byte * source.channels + term.first_channel + first,
            run_bytes=run,
            taps=(len(self.rows), taps_x),
            stride=term.stride,
            dilation=term.dilation,
            origin=(
                term.origin[0] + self.rows.start * term.dilation[0],
                term.origin[1] + self.columns.start * term.dilation[1],
            ),
            pad=term.pad >> 8 * self.byte & 0xFF,
            lanewise=term.depthwise,
            packing=self.packing,
        )

    @property
    def run_bytes(self) -> int:
        return self.scan.run_bytes // self.packing

    @property
    def words(self) -> int:
        return self.scan.taps[0] * self.scan.taps[1] * -(-self.run_bytes // self.target.word_bytes)

    @property
    def weight_rows(self) -> int:
        """Returns the rows of weights in each port's bank. A port has one for each value that can reach it."""
        if self.term.depthwise:
            return 1 if self.shares_weights else self.words
        octets = self.scan.taps[0] * self.scan.taps[1] * -(-self.run_bytes // SLICES)
        return -(-(self.run_bytes if octets == 1 else octets * SLICES) // self.ports) * self.packing

    @property
    def lines(self) -> int:
        return passes.header_lines(self.target, len(self.outputs)) + -(-self.weight_rows // self.weight_packing)


def build_pass(
    layer: Layer, piece: Piece, combine: Combine, shortcut: Piece | None, output_packing: int | None, opens: bool
) -> Pass:
    """Only the pass that fires has an `output_packing`. The one that `opens` its layer adds the bias."""
    target, scan, source, fire = piece.target, piece.scan, piece.term.source, output_packing is not None
    outputs, pixel_bytes = slice(piece.outputs.start, piece.outputs.stop), source.pixel_bytes // piece.packing
    headers = np.zeros(len(piece.outputs), isa.HEADER)
    headers["left"] = piece.term.shifts[outputs] + 8 * piece.byte
    if opens:
        headers["bias"] = layer.bias[outputs]
    elif combine == Combine.GATE and layer.gate:
        headers["bias"] = layer.gate.offset[outputs]
    if shortcut:
        headers["shortcut"] = shortcut.term.shifts[outputs]
    if fire:
        headers["right"] = layer.shifts[outputs]
    block = headers.tobytes().ljust(passes.header_lines(target, len(headers)) * target.lanes, b"\0")

    fields = dict.fromkeys(("shortcut", "shortcut_step_y", "reset", "leak"), 0) | {
        "op": isa.Op.COMPUTE,
        "combine": combine,
        "lanewise": scan.lanewise,
        "fire": fire,
        "port_bits": piece.ports.bit_length() - 1,
        "packed_source": piece.packing == 2,
        "packed_output": output_packing == 2,
        "packed_weights": piece.weight_packing == 2,
        "shared_weights": piece.shares_weights,
        "width": len(piece.outputs),
        "taps_y": scan.taps[0],
        "taps_x": scan.taps[1],
        "run_bytes": piece.run_bytes,
        "word_beats": -(-piece.steps // target.lanewise_ports) if scan.lanewise else 1,
        "step_y": scan.stride[0],
        "tap_y": scan.dilation[0] * (scan.taps[0] > 1),
        "height": source.height,
        "step_x": scan.stride[1] * pixel_bytes,
        "tap_x": scan.dilation[1] * pixel_bytes * (scan.taps[1] > 1),
        "row_bytes": source.width * pixel_bytes,
        "pad": int(stored_bytes(np.full(2, scan.pad, np.uint8), piece.packing)[0]),
        "gate_beats": source.window if combine == Combine.GATE else 1,
        "value_bytes": layer.output.value_bytes if fire else 1,
        "ceiling": layer.output.ceiling * fire,
        "output_step_x": layer.step[1] * layer.output.pixel_bytes // (output_packing or 1) * fire,
        "output_step_byte": layer.output.channels * (layer.output.value_bytes > 1),
        "has_shortcut": bool(shortcut),
        "packed_shortcut": shortcut.packing == 2 if shortcut else 0,
        "shortcut_step_x": shortcut.term.source.pixel_bytes // shortcut.packing if shortcut else 0,
    }
    if fire and layer.carry:
        fields |= {"reset": layer.carry.reset, "leak": layer.carry.leak_field, "gate_beats": layer.carry.beats}
    fields["least_cycles"] = passes.least_cycles(target, fields)
    return Pass(scan, shortcut.scan if shortcut else None, block + _lines(piece), piece.weight_rows, fields)


def _lines(piece: Piece) -> bytes:
    """With P ports, tile t holds the rows of port t mod P for the outputs of block t div P."""
    target, ports, width = piece.target, piece.ports, len(piece.outputs)
    count = -(-piece.weight_rows // piece.weight_packing) * piece.weight_packing
    rows = np.zeros((count, ports, target.lanes // ports), np.uint8)
    weights = piece.weights.transpose(2, 3, 1, 0).view(np.uint8)
    if piece.term.depthwise:  # every port takes another step of the same channels, so each needs the row
        rows[..., :width] = (weights[:1, :1] if piece.shares_weights else weights).reshape(-1, 1, width)
    else:
        row, port = _places(piece)
        rows[row, port, :width] = weights.reshape(-1, width)
    by_tile = rows.reshape(count, ports, -1, target.columns).swapaxes(1, 2).reshape(count, -1, target.columns)
    if piece.weight_packing == 1:
        return by_tile.tobytes()
    halves = stored_bytes(by_tile & np.uint8(2**PACKED_STEPS - 1), 2)
    return halves.reshape(count // 2, 2, target.ports, -1).swapaxes(1, 2).tobytes()


def _places(piece: Piece) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Returns the row and the port of each value that the scan reads, in its order."""
    taps = piece.scan.taps
    i, j, byte, high = np.ogrid[: taps[0], : taps[1], : piece.run_bytes, : piece.packing]
    slices = passes.slice_of(piece.target, byte, i, j)
    octet = (i * taps[1] + j) * -(-piece.run_bytes // SLICES) + byte // SLICES
    row = (octet * SLICES + slices) // piece.ports * piece.packing + high
    return row.ravel(), np.broadcast_to(slices % piece.ports, row.shape).ravel()
