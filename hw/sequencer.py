"""Fetches instructions, checks them, and hands each to the DMA or to the engine."""

from __future__ import annotations

from functools import reduce

from amaranth import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import exact_log2

from spikedet.hw import axi, layouts
from spikedet.hw.layouts import PAGE_BITS, Destination
from spikedet.hw.ram import Ram
from spikedet.spec import codec, image, isa
from spikedet.spec.isa import Op, Region
from spikedet.spec.registers import Status
from spikedet.spec.target import Target

DESTINATIONS = {
    Op.LOAD_WEIGHTS: Destination.WEIGHTS,
    Op.LOAD_SPIKES: Destination.SPIKES,
    Op.STORE_SPIKES: Destination.MEMORY,
}


class InstructionBuffer(wiring.Component):
    """Holds one chunk of instructions. `read` brings the next into `instruction`, which stands from `ready` on."""

    def __init__(self, target: Target) -> None:
        self.target = target
        super().__init__(
            {
                "fetched": In(layouts.instruction_write(target)),
                "restart": In(1),
                "read": In(1),
                "ready": Out(1),
                "instruction": Out(8 * isa.INSTRUCTION_BYTES),
                "check": Out(isa.CHECK_BITS),  # zero for a sound instruction
                "exhausted": Out(1),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        bits, beats = 8 * self.target.bus_bytes, isa.INSTRUCTION_BYTES // self.target.bus_bytes
        m.submodules.chunk = ram = Ram(bits, len(self.fetched.address))
        progress = Signal(beats + 1)  # beat i is read while bit i is set, and arrives a cycle later
        m.d.comb += [
            ram.write_enable.eq(self.fetched.valid),
            ram.write_address.eq(self.fetched.address),
            ram.write_data.eq(self.fetched.data),
            ram.read_enable.eq(progress[:-1].any()),
            self.exhausted.eq(ram.read_address == 0),
        ]
        with m.If(self.read | progress.any()):
            m.d.sync += progress.eq(Cat(self.read, progress))
        m.d.sync += self.ready.eq(progress[-1])
        with m.If(self.restart):
            m.d.sync += ram.read_address.eq(0)
        with m.Elif(ram.read_enable):
            m.d.sync += ram.read_address.eq(ram.read_address + 1)

        for index, arrives in enumerate(progress[1:]):
            part = Signal(bits, name=f"part{index}", reset_less=True)
            m.d.comb += self.instruction.word_select(index, bits).eq(part)
            with m.If(arrives):
                m.d.sync += part.eq(ram.read_data)
        words = [ram.read_data.word_select(i, isa.CHECK_BITS) for i in range(bits // isa.CHECK_BITS)]
        with m.If(progress[0]):
            m.d.sync += self.check.eq(0)
        with m.Elif(progress.any()):
            m.d.sync += self.check.eq(self.check ^ reduce(Value.__xor__, words))
        return m


class Sequencer(wiring.Component):
    """Issues instructions in order. Each waits for its own unit, and for the other too unless it has `overlap`.

    The compiler sets that bit only where the two use different banks, so nothing here arbitrates.
    """

    def __init__(self, target: Target) -> None:
        self.target = target
        super().__init__(
            {
                "run": In(layouts.RUN),
                "fetched": In(layouts.instruction_write(target)),
                "dma": Out(layouts.DMA_COMMAND),
                "issue": Out(1),
                "computing": Out(1),
                "compute": Out(layouts.COMPUTE),
                "compute_start": Out(1),
                "compute_done": In(1),
            }
        )

    def elaborate(self, platform: object) -> Module:
        isa.check_handles("The core's sequencer", (Op.BEGIN, Op.END, Op.COMPUTE, *DESTINATIONS))
        m = Module()
        run, dma = self.run, self.dma
        m.submodules.buffer = buffer = InstructionBuffer(self.target)
        wiring.connect(m, wiring.flipped(self.fetched), buffer.fetched)
        begin = layouts.BEGIN(buffer.instruction[: layouts.BEGIN.size])
        op = begin.op
        m.d.comb += [self.compute.eq(buffer.instruction), buffer.restart.eq(run.start)]

        transferring = Signal()
        fetching = Signal()
        first = Signal()
        verdict = Signal(Status)  # why the core must stop, or RUNNING
        needs_engine = Signal()
        needs_dma = Signal()
        with m.If(self.compute_done):
            m.d.sync += self.computing.eq(0)
        with m.If(dma.done):
            m.d.sync += [transferring.eq(0), fetching.eq(0)]
        m.d.sync += [dma.start.eq(0), self.compute_start.eq(0)]
        start_dma = [dma.start.eq(1), transferring.eq(1)]

        with m.FSM():
            with m.State("IDLE"), m.If(run.start):
                m.d.sync += [run.status.eq(Status.RUNNING), verdict.eq(Status.RUNNING), first.eq(1)]
                m.next = "FETCH"

            with m.State("FETCH"), m.If(~transferring):
                m.d.sync += [*start_dma, fetching.eq(1)]
                m.next = "FETCHING"

            with m.State("FETCHING"), m.If(dma.done):
                m.d.comb += buffer.read.eq(1)
                m.next = "CHECK"

            with m.State("CHECK"), m.If(buffer.ready):
                sound = (buffer.check == 0) & op.matches(*Op) & (first == (op == Op.BEGIN))
                with m.If(verdict == Status.RUNNING):
                    with m.If(~sound):
                        m.d.sync += verdict.eq(Status.BAD_INSTRUCTION)
                    with m.Elif(first & (begin.signature != self.target.signature)):
                        m.d.sync += verdict.eq(Status.WRONG_TARGET)
                m.d.sync += [
                    needs_engine.eq(~begin.overlap | ~op.matches(*DESTINATIONS)),
                    needs_dma.eq(~begin.overlap | (op != Op.COMPUTE)),
                ]
                m.next = "ISSUE"

            with m.State("ISSUE"):
                with m.If(verdict != Status.RUNNING):
                    m.next = "STOP"
                with m.Elif(~(needs_engine & self.computing) & ~(needs_dma & transferring)):
                    m.d.comb += self.issue.eq(1)
                    m.d.sync += first.eq(0)
                    with m.If(op == Op.COMPUTE):
                        m.d.sync += [self.compute_start.eq(1), self.computing.eq(1)]
                    with m.Elif(op.matches(*DESTINATIONS)):
                        m.d.sync += start_dma
                    with m.If(op == Op.END):
                        m.d.sync += verdict.eq(Status.DONE)
                        m.next = "STOP"
                    with m.Else():
                        m.next = "NEXT"

            with m.State("NEXT"):
                with m.If(buffer.exhausted):
                    m.next = "FETCH"
                with m.Else():
                    m.d.comb += buffer.read.eq(1)
                    m.next = "CHECK"

            with m.State("STOP"), m.If(~self.computing & ~transferring):
                m.d.sync += run.status.eq(verdict)
                m.next = "IDLE"

        with m.If(dma.error):
            m.d.sync += verdict.eq(Status.BUS_ERROR)
        with m.Elif(run.abort & (verdict == Status.RUNNING)):
            m.d.sync += verdict.eq(Status.ABORTED)
        with m.If(dma.timeout | (run.status == Status.BUS_TIMEOUT)):  # AXI has no way to take a request back
            m.d.sync += [run.status.eq(Status.BUS_TIMEOUT), verdict.eq(Status.BUS_TIMEOUT)]
        self._command_dma(m, buffer, fetching, first)
        return m

    def _command_dma(self, m: Module, buffer: InstructionBuffer, fetching: Signal, first: Signal) -> None:
        """The DMA takes the fetch of the next chunk, or else the instruction, with its address made absolute."""
        run, dma, target = self.run, self.dma, self.target
        begin, transfer = (layout(buffer.instruction[: layout.size]) for layout in (layouts.BEGIN, layouts.TRANSFER))
        next_chunk = Signal(axi.ADDRESS_BITS - exact_log2(target.bus_bytes), reset_less=True)
        with m.If(run.start):
            m.d.sync += next_chunk.eq(
                Cat(Const(len(image.PREAMBLE), PAGE_BITS), run.pages.base)[exact_log2(target.bus_bytes) :]
            )
        with m.Elif(dma.start & fetching):
            m.d.sync += next_chunk.eq(next_chunk + codec.slot_beats(target.chunk_beats))

        # Where each region's addresses count from. BEGIN says where the program itself keeps its inputs and outputs.
        origins = Signal(layouts.PAGES, reset_less=True)
        with m.If(run.start):
            m.d.sync += origins.eq(run.pages)
        with m.Elif(buffer.ready & first):
            for given, own in ((origins.inputs, begin.inputs), (origins.outputs, begin.outputs)):
                m.d.sync += given.eq(Mux(given.any(), given - own[PAGE_BITS:], origins.base))
        page = Signal.like(dma.page, reset_less=True)
        with m.If(buffer.ready):
            is_input, is_output = (transfer.region == region for region in (Region.INPUTS, Region.OUTPUTS))
            origin = Mux(is_input, origins.inputs, Mux(is_output, origins.outputs, origins.base))
            m.d.sync += page.eq(origin + transfer.address[PAGE_BITS:])

        with m.If(fetching):
            address = next_chunk.shift_left(exact_log2(target.bus_bytes))
            m.d.comb += [
                dma.transfer.eq(layouts.TRANSFER.const({"coded": 1, "beats": target.chunk_beats - 1})),
                dma.transfer.address.eq(address),
                dma.page.eq(address[PAGE_BITS:]),
                dma.destination.eq(Destination.INSTRUCTIONS),
            ]
        with m.Else():
            m.d.comb += [dma.transfer.eq(transfer), dma.page.eq(page)]
            with m.Switch(transfer.op):
                for op, destination in DESTINATIONS.items():
                    with m.Case(op):
                        m.d.comb += dma.destination.eq(destination)
