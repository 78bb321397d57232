"""Everything that a COMPUTE uses, from the spike buffer's read port to its write port."""

from __future__ import annotations

from amaranth import Module, Mux, Signal, Value
from amaranth.build import Platform
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from spikedet.hw import layouts
from spikedet.hw.neuron_bank import NeuronBank
from spikedet.hw.pe import ProcessingElement, drain_latency, finish_latency, peek_latency
from spikedet.hw.pipeline import Countdown, delay_with_reset, log2, split, wire
from spikedet.hw.shortcut_reader import ShortcutReader
from spikedet.hw.spike_buffer import read_latency
from spikedet.hw.stage import Stage
from spikedet.hw.walker import Walker, address_latency
from spikedet.spec import isa
from spikedet.spec.target import Target

SETTLE_CYCLES = 2  # from `start` until the units may use the instruction


class Engine(wiring.Component):
    """Copies `instruction` at `start`, so that the next can be fetched while this one runs."""

    def __init__(self, target: Target) -> None:
        self.target = target
        super().__init__(
            {
                "instruction": In(layouts.COMPUTE),
                "start": In(1),
                "done": Out(1),
                "weights": In(layouts.weight_write(target)),
                "read": Out(layouts.byte_span(target)),
                "word": In(8 * target.word_bytes),
                "write": Out(layouts.spike_write(target)),
                "fired": Out(layouts.fired(target)),
                "accumulates": Out(layouts.accumulates(target)),
            }
        )

    def elaborate(self, platform: Platform | None) -> Module:
        m = Module()
        target = self.target
        m.submodules.walker = walker = Walker(target)
        m.submodules.shortcut_reader = reader = ShortcutReader(target)
        m.submodules.pe = pe = ProcessingElement(target)
        m.submodules.neuron_bank = bank = NeuronBank(target)
        assert address_latency(target) + read_latency(target) == finish_latency(target) + drain_latency(target)

        op = Signal(layouts.COMPUTE, reset_less=True)
        with m.If(self.start):
            m.d.sync += op.eq(self.instruction)
        settled = delay_with_reset(m, self.start, "settled", cycles=SETTLE_CYCLES)

        wiring.connect(m, wiring.flipped(self.weights), pe.weights)
        wiring.connect(m, walker.places, pe.places)
        wiring.connect(m, walker.word, pe.word)
        wiring.connect(m, bank.drain, pe.drain)
        wiring.connect(m, bank.write, wiring.flipped(self.write))
        wiring.connect(m, bank.fired, wiring.flipped(self.fired))
        for name in self.read.signature.members:
            theirs = Mux(reader.read.valid, getattr(reader.read, name), getattr(walker.read, name))
            m.d.comb += getattr(self.read, name).eq(theirs)
        m.d.comb += [pe.op[name].eq(op[name]) for name, _ in layouts.PACE]
        m.d.comb += [unit.op.eq(op) for unit in (walker, reader, bank)]
        m.d.comb += [unit.start.eq(settled) for unit in (reader, pe, bank)]
        m.d.comb += [
            walker.start.eq(self._read_headers(m, op.width, settled, pe, bank)),
            walker.give_way.eq(reader.give_way),
            walker.stored_word.eq(self.word),
            reader.ending.eq(pe.ending),
            bank.word.eq(self.word),
            self.done.eq(bank.done),
            self.accumulates.eq(pe.accumulates + bank.accumulates),
        ]
        return m

    def _read_headers(self, m: Module, width: Value, start: Value, pe: ProcessingElement, bank: NeuronBank) -> Value:
        """Copies the block's first lines into registers. Returns a pulse that comes with the last request."""
        in_line = self.target.lanes // isa.HEADER.itemsize
        lines = Countdown(m, "header", width[log2(in_line) : log2(self.target.lanes)], start, pe.peek)
        m.d.sync += pe.peek.eq(start | pe.peek & ~lines.last)
        number = lines.running("number", range(isa.HEADER.itemsize), 0, 1)
        arrived = Stage.first(m, "headers", self.target, pe.peek, number=number).at(peek_latency(self.target))
        quiet = wire(m, Mux(arrived.valid, pe.line, 0), "header_line")  # weights would switch at every register
        stored = split(quiet, 8 * isa.HEADER.itemsize)
        for output, header in enumerate(bank.headers):
            line, place = divmod(output, in_line)
            kept = Signal.like(header, name=f"header{output}", reset_less=True)
            m.d.comb += header.eq(kept)
            with m.If(arrived.valid & (arrived.number == line)):
                m.d.sync += [kept[name].eq(stored[place][8 * isa.HEADER_BYTES[name] :]) for name, _ in kept.shape()]
        return lines.wraps
