"""The whole accelerator: it runs any program for its target from external memory, with no help between layers."""

from __future__ import annotations

from amaranth import Cat, Module, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from spikedet.hw import axi
from spikedet.hw.control import Control
from spikedet.hw.dma import Dma
from spikedet.hw.engine import Engine
from spikedet.hw.sequencer import Sequencer
from spikedet.hw.spike_buffer import SpikeBuffer
from spikedet.spec.target import Target


class Core(wiring.Component):
    """`trace` may be left open. It shows each instruction as it issues, and each byte as it is fired."""

    def __init__(self, target: Target) -> None:
        self.target = target
        trace = {"issue": Out(1), "count": Out(range(target.neurons + 1)), "data": Out(8 * target.neurons)}
        super().__init__(
            {
                "m_axi": Out(axi.memory_bus(target.bus_bytes)),
                "s_axi": In(axi.CONTROL_BUS),
                "irq": Out(1),
                "trace": Out(wiring.Signature(trace)),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.control = control = Control(self.target)
        m.submodules.sequencer = sequencer = Sequencer(self.target)
        m.submodules.dma = dma = Dma(self.target)
        m.submodules.engine = engine = Engine(self.target)
        m.submodules.spike_buffer = buffer = SpikeBuffer(self.target)

        wiring.connect(m, wiring.flipped(self.s_axi), control.bus)
        wiring.connect(m, control.run, sequencer.run)
        wiring.connect(m, sequencer.dma, dma.command)
        wiring.connect(m, dma.bus, wiring.flipped(self.m_axi))
        wiring.connect(m, dma.instructions, sequencer.fetched)
        wiring.connect(m, dma.weights, engine.weights)
        wiring.connect(m, dma.loaded, buffer.loaded)
        wiring.connect(m, dma.stored, buffer.stored)

        wiring.connect(m, engine.read, buffer.read)
        wiring.connect(m, engine.write, buffer.fired)
        m.d.comb += engine.word.eq(buffer.word)

        finishing = Signal()  # the cycle in which the next COMPUTE may issue still counts as the last one's
        m.d.sync += [finishing.eq(engine.done), self.trace.issue.eq(sequencer.issue)]
        m.d.comb += [
            engine.instruction.eq(sequencer.compute),
            engine.start.eq(sequencer.compute_start),
            sequencer.compute_done.eq(engine.done),
            control.issue.eq(sequencer.issue),
            control.stalled.eq(~sequencer.computing & ~finishing),
            control.accumulates.eq(engine.accumulates),
            control.read_beat.eq(dma.read_beat),
            control.wrote_beat.eq(dma.wrote_beat),
            self.irq.eq(control.irq),
            self.trace.count.eq(engine.fired.count),
            self.trace.data.eq(Cat(engine.fired.values)),
        ]
        return m
