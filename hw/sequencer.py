"""Fetches instructions, checks them, and hands each to the DMA or to the engine."""

from __future__ import annotations

from typing import Any

from amaranth import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from spikedet.hw import axi, layouts
from spikedet.hw.pipeline import log2, named_registers, register, split, tree
from spikedet.spec import isa
from spikedet.spec.isa import Op
from spikedet.spec.registers import BUS_TIMEOUT_CYCLES, Status
from spikedet.spec.target import Target


class Sequencer(wiring.Component):
    """The fetch of the next instruction, and a load of weights, may overlap a COMPUTE. Nothing else overlaps, so no
    two units ever compete for a port, and time does not depend on arbitration.
    """

    def __init__(self, target: Target) -> None:
        self.target = target
        super().__init__(
            {
                "start": In(1),
                "status": Out(Status),
                "issue": Out(1),
                "computing": Out(1),
                "transfer": Out(layouts.TRANSFER),
                "transfer_start": Out(1),
                "transfer_done": In(1),
                "bus_error": In(1),
                "bus_progress": In(1),
                "data_valid": In(1),
                "data": In(8 * target.bus_bytes),
                "compute": Out(layouts.COMPUTE),
                "compute_start": Out(1),
                "compute_done": In(1),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        isa.check_handles("The core's sequencer", (Op.BEGIN, Op.END, Op.COMPUTE, *isa.TRANSFER_OPS))
        m = Module()
        instruction = Signal(8 * isa.INSTRUCTION_BYTES, reset_less=True)
        check = Signal(isa.CHECK_BITS)
        as_transfer, as_begin = (layout(instruction[: layout.size]) for layout in (layouts.TRANSFER, layouts.BEGIN))
        op, index = as_transfer.op, Signal(axi.ADDRESS_BITS - log2(isa.INSTRUCTION_BYTES))
        fetching = Signal()
        bus_failed = Signal()
        verdict = Signal(Status)
        m.d.comb += self.compute.eq(instruction)

        arrived, data = register(m, self.data_valid & fetching, "arrived"), register(m, self.data, "data")
        with m.If(arrived):
            m.d.sync += instruction.eq(Cat(instruction[len(data) :], data))
            m.d.sync += check.eq(check ^ tree(split(data, isa.CHECK_BITS), Value.__xor__))
        with m.If(self.bus_error):
            m.d.sync += bus_failed.eq(1)
        with m.If(self.compute_done):
            m.d.sync += self.computing.eq(0)
        m.d.sync += [self.transfer_start.eq(0), self.compute_start.eq(0)]

        sound, for_us, first, may_overlap = named_registers(
            m,
            sound=(check == 0) & op.matches(*Op),
            for_us=as_begin.signature == self.target.signature,
            first=index == 1,
            may_overlap=(op == Op.LOAD_WEIGHTS) & as_transfer.overlap,
        )
        silence = Signal(range(BUS_TIMEOUT_CYCLES + 1))

        def stop(status: Status) -> None:
            m.d.sync += verdict.eq(status)
            m.next = "STOP"

        with m.FSM() as fsm:
            with m.State("IDLE"), m.If(self.start):
                m.d.sync += [self.status.eq(Status.RUNNING), index.eq(0), bus_failed.eq(0)]
                m.next = "FETCH"

            with m.State("FETCH"):
                fetch = layouts.TRANSFER.const({"beats": isa.INSTRUCTION_BYTES // self.target.bus_bytes - 1})
                m.d.sync += [
                    self.transfer.eq(fetch),
                    self.transfer.address.eq(Cat(Const(0, log2(isa.INSTRUCTION_BYTES)), index)),
                    self.transfer_start.eq(1),
                    index.eq(index + 1),
                    fetching.eq(1),
                    check.eq(0),
                ]
                m.next = "TRANSFER"

            with m.State("TRANSFER"):
                with m.If(self.transfer_done):
                    m.d.sync += fetching.eq(0)
                    with m.If(fetching):
                        m.next = "DECODE"
                    with m.Else():
                        m.next = "FETCH"
                with m.Elif(silence[-1]):
                    m.d.sync += self.status.eq(Status.BUS_TIMEOUT)
                    m.next = "AWAIT_RESET"  # AXI has no way to take a request back

            with m.State("DECODE"):
                m.next = "CHECK"

            with m.State("CHECK"):
                with m.If(bus_failed):
                    stop(Status.BUS_ERROR)
                with m.Elif(~sound | (first != (op == Op.BEGIN))):
                    stop(Status.BAD_INSTRUCTION)
                with m.Elif(first & ~for_us):
                    stop(Status.WRONG_TARGET)
                with m.Else():
                    m.next = "ISSUE"

            with m.State("ISSUE"):
                m.d.sync += self.transfer.eq(as_transfer)
                with m.If(may_overlap | ~self.computing):
                    m.d.comb += self.issue.eq(1)
                    with m.Switch(op):
                        with m.Case(Op.BEGIN):
                            m.next = "FETCH"
                        with m.Case(Op.END):
                            stop(Status.DONE)
                        with m.Case(Op.COMPUTE):
                            m.d.sync += [self.compute_start.eq(1), self.computing.eq(1)]
                            m.next = "FETCH"
                        with m.Default():  # a transfer
                            m.d.sync += self.transfer_start.eq(1)
                            m.next = "TRANSFER"

            with m.State("STOP"), m.If(~self.computing):
                m.d.sync += self.status.eq(verdict)
                m.next = "IDLE"

            with m.State("AWAIT_RESET"):
                pass

        m.d.sync += silence.eq(Mux(fsm.ongoing("TRANSFER") & ~self.bus_progress, silence + 1, 0))
        return m
