"""The on-chip home of tensors. Each bank has one RAM for each byte of a word, so a word can start at any address."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from amaranth import Cat, Module, Mux, Value
from amaranth.build import Platform
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from spikedet.hw import layouts
from spikedet.hw.pipeline import either, log2, rotate, select, split, thermometer_mask, wire
from spikedet.hw.ram import Ram
from spikedet.hw.stage import Payload, Stage, latency
from spikedet.spec.target import Target

WRITE_LATENCY = 2  # at most


def read_latency(target: Target) -> int:
    return latency(target, registers=2, cuts=4)


def store_latency(target: Target) -> int:
    return latency(target, registers=3, cuts=1)


class Access(NamedTuple):
    """What the engine or the DMA asks of one bank, for each of its RAMs."""

    active: Value
    enables: Sequence[Value]
    lines: Sequence[Value]


class SpikeBuffer(wiring.Component):
    """`word` holds the bytes of `read`, and zeros around them, from `read_latency` cycles later until the next.

    The engine and the DMA work at the same time, but never both read one bank or both write one.
    """

    def __init__(self, target: Target) -> None:
        self.target = target
        self.line_bits = log2(target.spike_bank_bytes // target.word_bytes)
        super().__init__(
            {
                "read": In(layouts.byte_span(target)),
                "word": Out(8 * target.word_bytes),
                "fired": In(layouts.spike_write(target)),
                "loaded": In(layouts.beat_write(target)),
                "stored": In(layouts.beat_read(target)),
            }
        )

    def elaborate(self, platform: Platform | None) -> Module:
        m = Module()
        target, size = self.target, self.target.word_bytes
        read, fired, loaded, stored = self.read, self.fired, self.loaded, self.stored
        reading = Stage.first(m, "read", target, read.valid, address=read.address, low=read.first, high=read.stop)
        reading = self._spread(m, self._split(reading))
        firing = Stage.first(m, "fire", target, fired.count.any(), address=fired.address, low=0, high=fired.count)
        firing = self._split(firing, data=fired.data, turn=(-fired.address)[: log2(target.neurons)])
        firing = self._spread(m, firing, values=rotate(m, split(firing.data, 8), firing.turn, "to_banks"))
        loading = Stage.first(m, "load", target, loaded.valid).then("asked", address=loaded.address, data=loaded.data)
        storing = Stage.first(m, "store", target, stored.enable).then("asked", address=stored.address)

        banks = []
        for bank, first in enumerate(range(0, target.spike_buffer_bytes // size, 1 << self.line_bits)):
            lines = min(target.spike_buffer_bytes // size - first, 1 << self.line_bits)
            walk, fire = self._by_word(reading, bank), self._by_word(firing, bank)
            load, store = self._by_beat(m, loading, bank), self._by_beat(m, storing, bank)
            rams = [Ram(8, self.line_bits, lines) for _ in range(size)]
            for byte, ram in enumerate(rams):
                m.submodules[f"bank{bank}_{byte}"] = ram
                loaded_byte = loading.data.word_select(byte % target.bus_bytes, 8)
                m.d.comb += [
                    ram.read_enable.eq(walk.enables[byte] | store.enables[byte]),
                    ram.read_address.eq(Mux(store.active, store.lines[byte], walk.lines[byte])),
                    ram.write_enable.eq(fire.enables[byte] | load.enables[byte]),
                    ram.write_address.eq(Mux(load.active, load.lines[byte], fire.lines[byte])),
                    ram.write_data.eq(Mux(load.active, loaded_byte, firing.values[byte % target.neurons])),
                ]
            banks.append((walk, [ram.read_data for ram in rams]))
        self._gather_word(m, reading, banks)
        self._gather_beat(m, storing, [Cat(outputs) for _, outputs in banks])
        return m

    def _split(self, span: Stage, **fields: Payload) -> Stage:
        offset_bits = log2(self.target.word_bytes)
        offset, line = span.address[:offset_bits], span.address[offset_bits:]
        lines = [line, (line + 1)[: len(line)]]
        return span.cut("split", start=offset + span.low, end=offset + span.high, lines=lines, **fields)

    def _spread(self, m: Module, span: Stage, **fields: Payload) -> Stage:
        """Adds each RAM's line and whether the span covers it. RAMs before the word's start hold its end."""
        size = self.target.word_bytes
        covered = thermometer_mask(span.end, 2 * size) & ~thermometer_mask(span.start, 2 * size)
        wrapped = wire(m, thermometer_mask(span.address[: log2(size)], size), "wrapped")
        lines = [Mux(further, span.lines[1], span.lines[0]) for further in wrapped]
        return span.cut("spread", covered=either(split(wire(m, covered, "covered"), size)), lines=lines, **fields)

    def _by_word(self, span: Stage, bank: int) -> Access:
        places = zip(span.covered, span.lines, strict=True)
        enables = [span.valid & covered & (line[self.line_bits :] == bank) for covered, line in places]
        return Access(span.valid, enables, [line[: self.line_bits] for line in span.lines])

    def _by_beat(self, m: Module, beat: Stage, bank: int) -> Access:
        size, bus_bytes = self.target.word_bytes, self.target.bus_bytes
        part, line = beat.address[: log2(size // bus_bytes)], beat.address[log2(size // bus_bytes) :]
        active = wire(m, beat.valid & (line[self.line_bits :] == bank), f"dma_in_bank{bank}")
        enables = [active & (part == byte // bus_bytes) for byte in range(size)]
        return Access(active, enables, [line[: self.line_bits]] * size)

    def _gather_word(self, m: Module, asked: Stage, banks: Sequence[tuple[Access, list[Value]]]) -> None:
        offset_bits = log2(self.target.word_bytes)
        read = asked.then("answered", chosen=[Cat(walk.enables) for walk, _ in banks])
        values = [
            either(Mux(chosen[byte], outputs[byte], 0) for chosen, (_, outputs) in zip(read.chosen, banks, strict=True))
            for byte in range(self.target.word_bytes)
        ]
        merged = read.cut("merged", values=values)
        fine = offset_bits // 2
        turned = merged.cut("turned", values=rotate(m, merged.values, merged.address[:fine], "fine"))
        aligned = rotate(m, turned.values, turned.address[fine:offset_bits], "coarse", unit=1 << fine)
        word = turned.then("aligned", values=aligned)
        assert word.cycle == read_latency(self.target)
        m.d.comb += self.word.eq(Cat(word.values))

    def _gather_beat(self, m: Module, asked: Stage, lines: Sequence[Value]) -> None:
        part_bits = log2(self.target.word_bytes // self.target.bus_bytes)
        read = asked.then("answered").cut("held", lines=lines)  # An FPGA's RAMs take half a cycle to answer.
        beats = [select(read.address[:part_bits], split(line, 8 * self.target.bus_bytes)) for line in read.lines]
        chosen = read.then("chosen", beat=select(read.address[part_bits + self.line_bits :], beats))
        assert chosen.cycle == store_latency(self.target)
        m.d.comb += self.stored.data.eq(chosen.beat)
