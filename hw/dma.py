"""Moves instructions, weights and rectangles of tensors between external memory and the core."""

from __future__ import annotations

from typing import Any

from amaranth import Cat, Module, Mux, Signal
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from spikedet.hw import axi, layouts
from spikedet.hw.bursts import SETUP_CYCLES, Bursts
from spikedet.hw.pipeline import (
    Countdown,
    delay_with_reset,
    log2,
    named_registers,
    register,
    registers,
    thermometer_mask,
)
from spikedet.hw.queue import Queue
from spikedet.hw.spike_buffer import STORE_LATENCY
from spikedet.spec import isa
from spikedet.spec.isa import Op
from spikedet.spec.target import Target

STORE_QUEUE_DEPTH = 16


class Dma(wiring.Component):
    """One transfer at a time, which stands from `start` to `done`. Every beat that it reads shows on `data`; the
    transfer's operation says whether a buffer takes it too. After an error it still finishes, to leave the bus clean.
    """

    def __init__(self, target: Target) -> None:
        self.target = target
        super().__init__(
            {
                "transfer": In(layouts.TRANSFER),
                "base": In(axi.ADDRESS_BITS),
                "start": In(1),
                "done": Out(1),
                "error": Out(1),
                "data_valid": Out(1),
                "data": Out(8 * target.bus_bytes),
                "wrote": Out(1),
                "bus": Out(axi.memory_bus(target.bus_bytes)),
                "weights": Out(layouts.weight_write(target)),
                "loaded": Out(layouts.beat_write(target)),
                "stored": Out(layouts.beat_read(target)),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        target, transfer, bus = self.target, self.transfer, self.bus
        storing, for_weights, for_spikes = named_registers(
            m,
            storing=transfer.op == Op.STORE_SPIKES,
            for_weights=transfer.op == Op.LOAD_WEIGHTS,
            for_spikes=transfer.op == Op.LOAD_SPIKES,
        )
        start = delay_with_reset(m, self.start, "start", cycles=SETUP_CYCLES - 1)
        m.submodules.bursts = bursts = Bursts(target)
        m.d.comb += [
            bursts.transfer.eq(transfer),
            bursts.base.eq(self.base),
            bursts.start.eq(start),
            bursts.o.ready.eq(Mux(storing, bus.awready, bus.arready)),
            bus.rready.eq(1),
            bus.bready.eq(1),
        ]
        for channel, chosen in (("ar", ~storing), ("aw", storing)):
            m.d.comb += [
                getattr(bus, f"{channel}valid").eq(bursts.o.valid & chosen),
                getattr(bus, f"{channel}addr").eq(bursts.o.payload.address),
                getattr(bus, f"{channel}len").eq(bursts.o.payload.length),
                getattr(bus, f"{channel}size").eq(log2(target.bus_bytes)),
                getattr(bus, f"{channel}burst").eq(axi.INCREMENTING),
            ]
        m.d.comb += self.data.eq(register(m, bus.rdata, "data"))
        m.d.sync += [
            self.data_valid.eq(bus.rvalid),
            self.wrote.eq(bus.wvalid & bus.wready),
            self.error.eq(bus.rvalid & bus.rresp[axi.ERROR_BIT] | bus.bvalid & bus.bresp[axi.ERROR_BIT]),
        ]

        # The buffer's side: a beat as each arrives, or as each finds room on its way out.
        moving = Signal()
        has_room = Signal()
        beat = Countdown(
            m, "beat", layouts.row_beats(target, transfer), ~moving, moving & Mux(storing, has_room, self.data_valid)
        )
        row = beat.outer("row", transfer.rows)
        m.d.sync += moving.eq(start | moving & ~row.wraps)
        address_bits = layouts.buffer_address_bits(target)
        span = target.bus_bytes
        address = row.running("address", address_bits, transfer.buffer, transfer.buffer_step)
        address = register(m, address + beat.running("address", address_bits, 0, span), "address")

        received = register(m, self.data, "received")
        m.d.sync += [
            self.weights.valid.eq(beat.advance & for_weights),
            self.loaded.valid.eq(beat.advance & for_spikes),
            self.stored.enable.eq(beat.advance & storing),
        ]
        m.d.comb += [port.address.eq(address[log2(span) :]) for port in (self.weights, self.loaded, self.stored)]
        m.d.comb += [self.weights.data.eq(received), self.loaded.data.eq(received)]

        sending = beat.advance & storing
        reserved = Signal(range(STORE_QUEUE_DEPTH))
        m.d.sync += [reserved.eq(reserved + sending - self.wrote), has_room.eq(reserved < STORE_QUEUE_DEPTH - 2)]
        self._send(m, sending, beat, row)
        m.d.sync += self.done.eq(row.wraps & ~storing | self._all_answered(m, bursts, start & storing))
        return m

    def _send(self, m: Module, sending: Any, beat: Countdown, row: Countdown) -> None:
        target, transfer, bus = self.target, self.transfer, self.bus
        size, byte_bits, burst_bits = target.bus_bytes, log2(target.bus_bytes), log2(target.burst_beats)
        # The base is a multiple of 4 KB, so it does not move the ends of bursts.
        in_burst = row.running("burst", burst_bits, transfer.address[byte_bits:], transfer.address_step[byte_bits:])
        in_burst = (in_burst + beat.running("burst", burst_bits, 0, 1))[:burst_bits]
        opens_row = Signal(reset_less=True)
        m.d.sync += opens_row.eq(beat.rewind | opens_row & ~beat.advance)
        flags = [opens_row, beat.last, beat.last | in_burst.all()]
        opens_row, ends_row, ends_burst = registers(m, flags, "edge", cycles=STORE_LATENCY + 3 + 1)
        head = register(m, thermometer_mask(transfer.skip_head[:byte_bits], size), "head")
        tail = register(m, thermometer_mask(transfer.skip_tail[:byte_bits], size)[::-1], "tail")

        layout = data.StructLayout({"data": 8 * size, "strobes": size, "last": 1})
        m.submodules.outgoing = queue = Queue(layout, STORE_QUEUE_DEPTH)
        out = queue.o
        strobes = ~(Mux(opens_row, head, 0) | Mux(ends_row, tail, 0))
        beat_out = Cat(register(m, self.stored.data, "stored", cycles=3), strobes, ends_burst)
        m.d.comb += [
            queue.i.valid.eq(delay_with_reset(m, sending, "packed", cycles=STORE_LATENCY + 3 + 2)),
            queue.i.payload.eq(register(m, beat_out, "beat_out")),
            out.ready.eq(bus.wready),
            bus.wvalid.eq(out.valid),
            bus.wdata.eq(out.payload.data),
            bus.wstrb.eq(out.payload.strobes),
            bus.wlast.eq(out.payload.last),
        ]

    def _all_answered(self, m: Module, bursts: Bursts, start: Any) -> Any:
        """High for a cycle when the memory has answered a store's last burst."""
        bus = self.bus
        waiting = Signal()
        unanswered = Signal(isa.ADDRESS_BITS)
        asked, answered = (
            delay_with_reset(m, bus.awvalid & bus.awready, "asked"),
            delay_with_reset(m, bus.bvalid, "answered"),
        )
        finished = waiting & ~bursts.busy & ~asked & (unanswered == 0)
        m.d.sync += [
            unanswered.eq(unanswered + Mux(asked == answered, 0, Mux(asked, 1, -1))),
            waiting.eq(start | waiting & ~finished),
        ]
        return finished
