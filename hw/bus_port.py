"""The DMA's side of the AXI4 bus: it reads or writes one rectangle of beats at a time, in bursts."""

from __future__ import annotations

from amaranth import Cat, Const, Module, Mux, Signal
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import exact_log2

from spikedet.hw import axi, layouts
from spikedet.hw.codec import beat_stream
from spikedet.hw.rectangle import RectangleWalker
from spikedet.spec.registers import BUS_TIMEOUT_CYCLES
from spikedet.spec.target import Target


def request_layout(target: Target) -> data.StructLayout:
    """Addresses count beats, and the counts are one less than they mean."""
    byte_bits = exact_log2(target.bus_bytes)
    return data.StructLayout(
        {
            "write": 1,
            "address": axi.ADDRESS_BITS - byte_bits,
            "step": axi.ADDRESS_BITS - byte_bits,
            "rows": layouts.TRANSFER["rows"].width,
            "beats": layouts.row_bits(target),
            "skip_head": byte_bits,
            "skip_tail": byte_bits,
        }
    )


class Bursts(wiring.Component):
    """Cuts a request into one burst a cycle. None crosses a multiple of the longest burst, nor so a 4 KB boundary."""

    def __init__(self, target: Target) -> None:
        self.target = target
        burst = data.StructLayout({"address": axi.ADDRESS_BITS, "length": 8})
        super().__init__(
            {"request": In(request_layout(target)), "start": In(1), "busy": Out(1), "o": Out(stream.Signature(burst))}
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        request, burst_bits = self.request, exact_log2(self.target.burst_beats)
        cutting = Signal()
        advance = Signal()
        ends_row = Signal()
        address, next_row = (Signal.like(request.address, name=n, reset_less=True) for n in ("address", "next_row"))
        row_end = Signal(max(len(request.beats), burst_bits) + 1, reset_less=True)  # tells a row's bursts apart
        rows_left = Signal.like(request.rows, reset_less=True)
        m.d.comb += [
            advance.eq(cutting & (self.o.ready | ~self.o.valid)),
            ends_row.eq(address[burst_bits : len(row_end)] == row_end[burst_bits:]),
            self.busy.eq(cutting | self.o.valid),
        ]
        with m.If(self.o.ready):
            m.d.sync += self.o.valid.eq(0)
        with m.If(self.start):
            m.d.sync += [
                cutting.eq(1),
                address.eq(request.address),
                next_row.eq(request.address + request.step),
                row_end.eq(request.address + request.beats),
                rows_left.eq(request.rows),
            ]
        with m.Elif(advance):
            last_beat = Mux(ends_row, row_end[:burst_bits], self.target.burst_beats - 1)
            m.d.sync += [
                self.o.valid.eq(1),
                self.o.payload.address.eq(address.shift_left(exact_log2(self.target.bus_bytes))),
                self.o.payload.length.eq(last_beat - address[:burst_bits]),
                address.eq(Cat(Const(0, burst_bits), address[burst_bits:] + 1)),
            ]
            with m.If(ends_row):
                m.d.sync += [
                    cutting.eq(rows_left.any()),
                    address.eq(next_row),
                    next_row.eq(next_row + request.step),
                    row_end.eq(row_end + request.step),
                    rows_left.eq(rows_left - 1),
                ]
        return m


class BusPort(wiring.Component):
    """`request` stands from `start` until `done`, which waits for the memory's last answer.

    After an `error` the request still finishes, to leave the bus clean. `timeout` says that it never will.
    """

    def __init__(self, target: Target) -> None:
        self.target = target
        super().__init__(
            {
                "request": In(request_layout(target)),
                "start": In(1),
                "done": Out(1),
                "error": Out(1),
                "timeout": Out(1),
                "received": Out(beat_stream(target, always_ready=True)),
                "outgoing": In(beat_stream(target)),
                "wrote": Out(1),
                "bus": Out(axi.memory_bus(target.bus_bytes)),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        bus, write = self.bus, self.request.write
        m.submodules.bursts = bursts = Bursts(self.target)
        burst, size = bursts.o.payload, exact_log2(self.target.bus_bytes)
        m.d.comb += [
            bursts.request.eq(self.request),
            bursts.start.eq(self.start),
            bursts.o.ready.eq(Mux(write, bus.awready, bus.arready)),
            bus.arvalid.eq(bursts.o.valid & ~write),
            bus.awvalid.eq(bursts.o.valid & write),
            *(port.eq(burst.address) for port in (bus.araddr, bus.awaddr)),
            *(port.eq(burst.length) for port in (bus.arlen, bus.awlen)),
            *(port.eq(size) for port in (bus.arsize, bus.awsize)),
            *(port.eq(axi.INCREMENTING) for port in (bus.arburst, bus.awburst)),
            bus.rready.eq(1),
            bus.bready.eq(1),
        ]
        received = Signal.like(bus.rdata, reset_less=True)
        m.d.comb += self.received.payload.eq(received)
        with m.If(bus.rvalid):
            m.d.sync += received.eq(bus.rdata)
        m.d.sync += [
            self.received.valid.eq(bus.rvalid),
            self.wrote.eq(bus.wvalid & bus.wready),
            self.error.eq(bus.rvalid & bus.rresp[axi.ERROR_BIT] | bus.bvalid & bus.bresp[axi.ERROR_BIT]),
        ]
        self._write(m)
        self._await_answers(m, bursts)
        return m

    def _write(self, m: Module) -> None:
        """The data does not wait for its address, so it finds the ends of bursts for itself."""
        bus, request, size = self.bus, self.request, self.target.bus_bytes
        m.submodules.walker = walker = RectangleWalker(self.target, exact_log2(self.target.burst_beats))
        all_bytes = Const(-1, size).as_unsigned()
        m.d.comb += [
            self.outgoing.ready.eq(bus.wready | ~bus.wvalid),
            walker.start.eq(self.start & request.write),
            walker.first.eq(request.address),
            walker.row_step.eq(request.step),
            walker.rows.eq(request.rows),
            walker.beats.eq(request.beats),
            walker.advance.eq(self.outgoing.valid & self.outgoing.ready),
        ]
        beat = Signal(data.StructLayout({"data": 8 * size, "strobes": size, "last": 1}), reset_less=True)
        m.d.comb += [bus.wdata.eq(beat.data), bus.wstrb.eq(beat.strobes), bus.wlast.eq(beat.last)]
        with m.If(self.outgoing.ready):
            m.d.sync += bus.wvalid.eq(self.outgoing.valid)
        with m.If(walker.advance):
            head = Mux(walker.opens_row, all_bytes << request.skip_head, all_bytes)
            tail = Mux(walker.ends_row, all_bytes >> request.skip_tail, all_bytes)
            m.d.sync += [
                beat.data.eq(self.outgoing.payload),
                beat.strobes.eq(head & tail),
                beat.last.eq(walker.ends_row | walker.address.all()),
            ]

    def _await_answers(self, m: Module, bursts: Bursts) -> None:
        bus = self.bus
        waiting = Signal()
        asked = Signal()
        answered = Signal()
        unanswered = Signal(layouts.row_bits(self.target) + 1)  # bursts, of which no request has more than beats
        finished = waiting & ~bursts.busy & ~asked & (unanswered == 0)
        m.d.sync += [
            asked.eq(bursts.o.valid & bursts.o.ready),
            answered.eq(bus.bvalid | bus.rvalid & bus.rlast),
            waiting.eq(self.start | waiting & ~finished),
            self.done.eq(finished),
        ]
        with m.If(asked != answered):
            m.d.sync += unanswered.eq(unanswered + Mux(asked, 1, -1))

        silence = Signal(range(BUS_TIMEOUT_CYCLES + 1))
        m.d.comb += self.timeout.eq(silence[-1])
        with m.If(waiting):
            m.d.sync += silence.eq(Mux(self.received.valid | self.wrote | answered, 0, silence + 1))
