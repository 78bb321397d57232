"""The whole accelerator: it runs any program for its target from external memory, with no help between layers."""

from __future__ import annotations

from typing import Any

from amaranth import Cat, Module
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from spikedet.hw import axi
from spikedet.hw.control import Control
from spikedet.hw.dma import Dma
from spikedet.hw.engine import Engine
from spikedet.hw.pipeline import delay_with_reset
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

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        m.submodules.control = control = Control(self.target)
        m.submodules.sequencer = sequencer = Sequencer(self.target)
        m.submodules.dma = dma = Dma(self.target)
        m.submodules.engine = engine = Engine(self.target)
        m.submodules.spike_buffer = buffer = SpikeBuffer(self.target)

        wiring.connect(m, wiring.flipped(self.s_axi), control.bus)
        wiring.connect(m, dma.bus, wiring.flipped(self.m_axi))
        wiring.connect(m, dma.weights, engine.weights)
        wiring.connect(m, dma.loaded, buffer.loaded)
        wiring.connect(m, dma.stored, buffer.stored)
        wiring.connect(m, engine.write, buffer.fired)
        wiring.connect(m, engine.read, buffer.read)
        m.d.comb += engine.word.eq(buffer.word)

        m.d.comb += [
            sequencer.start.eq(control.start),
            sequencer.transfer_done.eq(dma.done),
            sequencer.bus_error.eq(dma.error),
            sequencer.bus_progress.eq(dma.data_valid | dma.wrote | delay_with_reset(m, self.m_axi.bvalid, "answered")),
            sequencer.data_valid.eq(dma.data_valid),
            sequencer.data.eq(dma.data),
            sequencer.compute_done.eq(engine.done),
            dma.transfer.eq(sequencer.transfer),
            dma.start.eq(sequencer.transfer_start),
            dma.base.eq(control.base),
            engine.instruction.eq(sequencer.compute),
            engine.start.eq(sequencer.compute_start),
            control.status.eq(sequencer.status),
            control.issue.eq(sequencer.issue),
            control.stalled.eq(~sequencer.computing & ~delay_with_reset(m, engine.done, "finishing")),
            control.accumulates.eq(engine.accumulates),
            control.read_beat.eq(dma.data_valid),
            control.wrote_beat.eq(dma.wrote),
            self.irq.eq(control.irq),
            self.trace.issue.eq(delay_with_reset(m, sequencer.issue, "issued")),
            self.trace.count.eq(engine.fired.count),
            self.trace.data.eq(Cat(engine.fired.values)),
        ]
        return m
