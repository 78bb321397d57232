"""The on-chip home of tensors: one RAM for each byte of a word, so that a word can start at any address."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from amaranth import Module, Mux
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from spikedet.hw import layouts
from spikedet.hw.pipeline import delay_with_reset, log2, register, registers, select, thermometer_mask
from spikedet.hw.ram import Ram
from spikedet.spec.target import Target

READ_LATENCY = 6


class SpikeBuffer(wiring.Component):
    """`values` holds the span's bytes after READ_LATENCY cycles; its other bytes are meaningless.

    `fired` may start anywhere. `loaded` starts at a multiple of its count, and repeats its bytes to fill a word.
    They never write at once.
    """

    def __init__(self, target: Target) -> None:
        self.target = target
        super().__init__(
            {
                "read": In(layouts.byte_span(target)),
                "values": Out(8).array(target.columns),
                "fired": In(layouts.spike_write(target, target.neurons)),
                "loaded": In(layouts.spike_write(target, target.columns)),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        columns, neurons = self.target.columns, self.target.neurons
        rams = [Ram(8, len(self.read.address) - log2(columns)) for _ in range(columns)]
        for index, ram in enumerate(rams):
            m.submodules[f"bank{index}"] = ram

        lines, enables = self._banks(m, "read", self.read.address, self.read.first, self.read.stop)
        for ram, line, enable in zip(rams, lines, enables, strict=True):
            m.d.comb += [ram.read_address.eq(line), ram.read_enable.eq(enable)]
        stored = registers(m, [ram.read_data for ram in rams], "stored")
        offset = register(m, self.read.address[: log2(columns)], "read_offset", cycles=4)
        rotated = registers(m, _rotate(m, "read", stored, offset, 1), "word")
        m.d.comb += [port.eq(value) for port, value in zip(self.values, rotated, strict=True)]

        firing = self.fired.count.any()
        address = register(m, Mux(firing, self.fired.address, self.loaded.address), "write_address")
        count = delay_with_reset(m, self.fired.count | self.loaded.count, "write_count")
        lines, enables = self._banks(m, "write", address, 0, count)
        fired = registers(m, _rotate(m, "write", self.fired.values, self.fired.address[: log2(neurons)], -1), "fired")
        loaded = registers(m, self.loaded.values, "loaded", cycles=2)
        was_firing = register(m, firing, "was_firing", cycles=2)
        values = registers(m, [Mux(was_firing, fired[i % neurons], loaded[i]) for i in range(columns)], "written")
        for ram, line, enable, value in zip(rams, lines, enables, values, strict=True):
            m.d.comb += [ram.write_address.eq(line), ram.write_enable.eq(enable), ram.write_data.eq(value)]
        return m

    def _banks(self, m: Module, name: str, address: Any, first: Any, stop: Any) -> tuple[list[Any], Any]:
        """Each bank's line and enable, two cycles later. Banks before the word's start hold its end, a line further."""
        columns = self.target.columns
        offset, line = address[: log2(columns)], address[log2(columns) :]
        wrapped = register(m, thermometer_mask(offset, columns), f"{name}_wrapped")
        this_line, next_line = registers(m, [line, (line + 1)[: len(line)]], f"{name}_line")
        start, end = (delay_with_reset(m, offset + edge, f"{name}_edge") for edge in (first, stop))
        covered = thermometer_mask(end, 2 * columns) & ~thermometer_mask(start, 2 * columns)
        lines = registers(m, [Mux(bit, next_line, this_line) for bit in wrapped], f"{name}_bank_line")
        return lines, delay_with_reset(m, covered[:columns] | covered[columns:], f"{name}_enables")


def _rotate(m: Module, name: str, values: Sequence[Any], amount: Any, direction: int) -> list[Any]:
    """Result i is value i + direction·amount. There is a register halfway, and none at the end."""
    count, fine_bits = len(values), (len(amount) + 1) // 2

    def turn(items: Sequence[Any], bits: Any, unit: int) -> list[Any]:
        distances = [direction * unit * turns for turns in range(1 << len(bits))]
        return [select(bits, [items[(i + distance) % count] for distance in distances]) for i in range(count)]

    halfway = registers(m, turn(values, amount[:fine_bits], 1), f"{name}_halfway")
    return turn(halfway, register(m, amount[fine_bits:], f"{name}_coarse"), 1 << fine_bits)
