"""Everything that a COMPUTE uses, from the spike buffer's read port to its write port."""

from __future__ import annotations

from typing import Any

from amaranth import Cat, Module, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from spikedet.hw import layouts
from spikedet.hw.neuron_bank import NeuronBank
from spikedet.hw.pe import WEIGHT_LATENCY, ProcessingElement
from spikedet.hw.pipeline import delay_with_reset, register, split
from spikedet.hw.walker import Walker
from spikedet.spec import isa
from spikedet.spec.target import Target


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
                "values": In(8).array(target.columns),
                "fired": Out(layouts.spike_write(target, target.neurons)),
                "accumulates": Out(layouts.accumulates(target)),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        m.submodules.walker = walker = Walker(self.target)
        m.submodules.pe = pe = ProcessingElement(self.target)
        m.submodules.neuron_bank = bank = NeuronBank(self.target)

        op = Signal(layouts.COMPUTE, reset_less=True)
        with m.If(self.start):
            m.d.sync += op.eq(self.instruction)
        settled = delay_with_reset(m, self.start, "settled", cycles=2)
        m.d.sync += bank.running.eq(settled | bank.running & ~bank.done)

        wiring.connect(m, walker.read, wiring.flipped(self.read))
        wiring.connect(m, walker.word, pe.word)
        wiring.connect(m, wiring.flipped(self.weights), pe.weights)
        wiring.connect(m, bank.fired, wiring.flipped(self.fired))
        m.d.comb += [port.eq(value) for port, value in zip(walker.values, self.values, strict=True)]
        m.d.comb += [port.eq(value) for port, value in zip(bank.sums, pe.sums, strict=True)]
        m.d.comb += [pe.pace[name].eq(register(m, op[name], f"pace_{name}")) for name, _ in layouts.PACE]
        m.d.comb += [
            walker.op.eq(op),
            walker.start.eq(settled),
            walker.room.eq(pe.room),
            pe.reserve.eq(walker.reserve),
            bank.op.eq(op),
            bank.sums_valid.eq(pe.sums_valid),
            self.done.eq(bank.done),
            self.accumulates.eq(pe.accumulates),
        ]
        self._read_headers(m, op, settled, pe, bank)
        return m

    def _read_headers(self, m: Module, op: Any, start: Any, pe: ProcessingElement, bank: NeuronBank) -> None:
        """The weight banks are idle while the first words are on their way, so the header costs no time."""
        ports = self.target.ports
        peeking = Signal(isa.header_lines(ports))
        m.d.sync += peeking.eq(Cat(start, peeking))
        m.d.comb += pe.peek.eq(peeking.any())
        with m.If(start):
            m.d.sync += pe.peek_line.eq(op.weights)
        with m.Elif(pe.peek):
            m.d.sync += pe.peek_line.eq(pe.peek_line + 1)
        rows = [Signal.like(pe.rows[0], name=f"header{row}", reset_less=True) for row in range(isa.HEADER_ROWS)]
        for index, row in enumerate(rows):
            line, port = divmod(index, ports)
            with m.If(register(m, peeking[line], f"arriving{index}", cycles=WEIGHT_LATENCY + port)):
                m.d.sync += row.eq(pe.rows[port])
        for header, (*bias, left, right) in zip(
            bank.headers, zip(*(split(row, 8) for row in rows), strict=True), strict=True
        ):
            m.d.comb += [header.bias.eq(Cat(bias)), header.left.eq(left), header.right.eq(right)]
