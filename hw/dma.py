"""Moves instructions, weights and rectangles of tensors between external memory and the core."""

from __future__ import annotations

from amaranth import Cat, Module, Mux, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import exact_log2

from spikedet.hw import axi, layouts
from spikedet.hw.bus_port import BusPort
from spikedet.hw.codec import Decoder, Encoder, beat_stream
from spikedet.hw.layouts import Destination
from spikedet.hw.ram import Ram
from spikedet.hw.rectangle import RectangleWalker
from spikedet.hw.spike_buffer import store_latency
from spikedet.spec.target import Target


class StoreQueue(wiring.Component):
    """Holds the beats that the spike buffer has sent until the bus takes them.

    The buffer cannot stall, so a place is claimed with `reserve` when a beat is read, which needs `room`.
    """

    DEPTH = 16

    def __init__(self, target: Target) -> None:
        beats = {"i": In(beat_stream(target, always_ready=True)), "o": Out(beat_stream(target))}
        super().__init__({"reserve": In(1), "room": Out(1, init=1), **beats})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.beats = ram = Ram(len(self.o.payload), exact_log2(self.DEPTH))
        reserved = Signal(range(self.DEPTH))
        m.d.comb += [
            ram.write_enable.eq(self.i.valid),
            ram.write_data.eq(self.i.payload),
            ram.read_enable.eq((self.o.ready | ~self.o.valid) & (ram.read_address != ram.write_address)),
            self.o.payload.eq(ram.read_data),
        ]
        with m.If(ram.write_enable):
            m.d.sync += ram.write_address.eq(ram.write_address + 1)
        with m.If(ram.read_enable):
            m.d.sync += [ram.read_address.eq(ram.read_address + 1), self.o.valid.eq(1)]
        with m.Elif(self.o.ready):
            m.d.sync += self.o.valid.eq(0)
        with m.If(self.reserve != ram.read_enable):
            m.d.sync += reserved.eq(reserved + Mux(self.reserve, 1, -1))
        m.d.sync += self.room.eq(reserved < self.DEPTH - 3)  # it is a cycle late, and a full queue would look empty
        return m


class Dma(wiring.Component):
    """Runs one transfer at a time. A coded one goes chunk by chunk, and each chunk waits for the one before it."""

    def __init__(self, target: Target) -> None:
        self.target = target
        super().__init__(
            {
                "command": In(layouts.DMA_COMMAND),
                "read_beat": Out(1),
                "wrote_beat": Out(1),
                "bus": Out(axi.memory_bus(target.bus_bytes)),
                "instructions": Out(layouts.instruction_write(target)),
                "weights": Out(layouts.weight_write(target)),
                "loaded": Out(layouts.beat_write(target)),
                "stored": Out(layouts.beat_read(target)),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.port = port = BusPort(self.target)
        m.submodules.encoder = encoder = Encoder(self.target)
        m.submodules.decoder = decoder = Decoder(self.target)
        m.submodules.walker = walker = RectangleWalker(self.target, layouts.row_bits(self.target))
        wiring.connect(m, port.bus, wiring.flipped(self.bus))
        m.d.comb += [
            self.command.error.eq(port.error),
            self.command.timeout.eq(port.timeout),
            self.read_beat.eq(port.received.valid),
            self.wrote_beat.eq(port.wrote),
        ]
        coded = Signal(reset_less=True)
        reading = Signal()
        destination = Signal(Destination, reset_less=True)
        self._take_command(m, port, walker, coded, destination)
        self._sequence(m, port, walker, encoder, decoder, coded, reading)
        self._load(m, port, walker, decoder, coded, destination)
        self._store(m, port, walker, encoder, coded, reading)
        m.d.comb += walker.advance.eq(Mux(coded, decoder.plain.valid, port.received.valid) | self.stored.enable)
        return m

    def _take_command(
        self, m: Module, port: BusPort, walker: RectangleWalker, coded: Signal, destination: Signal
    ) -> None:
        command, request, byte_bits = self.command, port.request, exact_log2(self.target.bus_bytes)
        transfer = command.transfer
        m.d.sync += walker.start.eq(command.start)
        with m.If(command.start):
            m.d.sync += [
                coded.eq(transfer.coded),
                destination.eq(command.destination),
                request.write.eq(command.destination == Destination.MEMORY),
                request.address.eq(Cat(transfer.address[byte_bits : layouts.PAGE_BITS], command.page)),
                request.step.eq(transfer.address_step[byte_bits:]),
                request.rows.eq(Mux(transfer.coded, 0, transfer.rows)),
                request.beats.eq(Mux(transfer.coded, 0, transfer.beats)),
                request.skip_head.eq(transfer.skip_head),
                request.skip_tail.eq(transfer.skip_tail),
                walker.first.eq(transfer.buffer[byte_bits:]),
                walker.row_step.eq(transfer.buffer_step[byte_bits:]),
                walker.rows.eq(transfer.rows),
                walker.beats.eq(transfer.beats),
            ]

    def _sequence(
        self,
        m: Module,
        port: BusPort,
        walker: RectangleWalker,
        encoder: Encoder,
        decoder: Decoder,
        coded: Signal,
        reading: Signal,
    ) -> None:
        request = port.request
        last_chunk = Signal(reset_less=True)
        m.d.sync += [pulse.eq(0) for pulse in (port.start, self.command.done, decoder.expand)]
        m.d.comb += [decoder.clear.eq(port.start & coded & ~request.write), decoder.length.eq(walker.beats)]

        def finish_chunk() -> None:
            with m.If(last_chunk):
                m.d.sync += self.command.done.eq(1)
                m.next = "IDLE"
            with m.Else():
                m.d.sync += [request.address.eq(request.address + request.step), request.beats.eq(0)]
                m.next = "BEGIN"

        with m.FSM():
            with m.State("IDLE"), m.If(walker.start):
                m.next = "BEGIN"

            with m.State("BEGIN"):
                m.d.sync += [last_chunk.eq(walker.last_row | ~coded), reading.eq(request.write)]
                with m.If(coded & request.write):
                    m.d.comb += encoder.clear.eq(1)
                    m.next = "ENCODE"
                with m.Elif(coded):
                    m.d.sync += port.start.eq(1)
                    m.next = "READ_HEADER"
                with m.Else():
                    m.d.sync += port.start.eq(1)
                    m.next = "MOVE"

            with m.State("ENCODE"), m.If(encoder.done):
                m.d.sync += [request.beats.eq(encoder.header.following), port.start.eq(1)]
                m.next = "MOVE"

            with m.State("MOVE"), m.If(port.done):
                finish_chunk()

            with m.State("READ_HEADER"), m.If(port.done):
                m.d.sync += [request.beats.eq(decoder.header.following), port.start.eq(1)]
                m.next = "READ_SLOT"

            with m.State("READ_SLOT"), m.If(port.done):
                m.d.sync += decoder.expand.eq(1)
                m.next = "DECODE"

            with m.State("DECODE"), m.If(decoder.done):
                finish_chunk()

    def _load(
        self, m: Module, port: BusPort, walker: RectangleWalker, decoder: Decoder, coded: Signal, destination: Signal
    ) -> None:
        m.d.comb += [
            decoder.coded.valid.eq(port.received.valid & coded),
            decoder.coded.payload.eq(port.received.payload),
        ]
        arrives = Mux(coded, decoder.plain.valid, port.received.valid)
        address = Signal.like(walker.address, name="load_address", reset_less=True)
        beat = Signal.like(port.received.payload, name="load_data", reset_less=True)
        with m.If(arrives):
            m.d.sync += [address.eq(walker.address), beat.eq(Mux(coded, decoder.plain.payload, port.received.payload))]
        rams = {
            Destination.INSTRUCTIONS: self.instructions,
            Destination.WEIGHTS: self.weights,
            Destination.SPIKES: self.loaded,
        }
        for kind, ram in rams.items():
            m.d.sync += ram.valid.eq(arrives & (destination == kind))
            m.d.comb += [ram.address.eq(address), ram.data.eq(beat)]

    def _store(
        self, m: Module, port: BusPort, walker: RectangleWalker, encoder: Encoder, coded: Signal, reading: Signal
    ) -> None:
        m.submodules.queue = queue = StoreQueue(self.target)
        stored = self.stored
        m.d.comb += [stored.enable.eq(reading & queue.room), stored.address.eq(walker.address)]
        with m.If(stored.enable & walker.ends_row & (coded | walker.last_row)):
            m.d.sync += reading.eq(0)

        under_way = Signal(store_latency(self.target))
        ends_row = Signal(store_latency(self.target), reset_less=True)
        m.d.sync += [under_way.eq(Cat(stored.enable, under_way)), ends_row.eq(Cat(walker.ends_row, ends_row))]
        m.d.comb += [
            queue.reserve.eq(stored.enable & ~coded),
            queue.i.valid.eq(under_way[-1] & ~coded),
            queue.i.payload.eq(stored.data),
            encoder.plain.valid.eq(under_way[-1] & coded),
            encoder.plain.payload.eq(stored.data),
            encoder.last.eq(ends_row[-1]),
        ]
        ready = port.outgoing.ready & ~port.start  # the port is set up in the cycle of its start
        m.d.comb += [
            port.outgoing.valid.eq(queue.o.valid | encoder.coded.valid & ~port.start),
            port.outgoing.payload.eq(Mux(coded, encoder.coded.payload, queue.o.payload)),
            queue.o.ready.eq(port.outgoing.ready),
            encoder.coded.ready.eq(ready),
        ]
