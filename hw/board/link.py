"""The board's end of the serial link, whose protocol is in `spikedet.spec.link`."""

from __future__ import annotations

from amaranth import Cat, Const, Module, Mux, Signal, Value
from amaranth.hdl import ValueLike
from amaranth.lib import data, stream, wiring
from amaranth.lib.crc.catalog import CRC32_ISO_HDLC
from amaranth.lib.wiring import In, Out

from spikedet.hw import axi
from spikedet.hw.board.expander import SYMBOL, Expander
from spikedet.hw.board.memory import WORD_PORT
from spikedet.hw.pipeline import delay_with_reset, named_registers, register, registers, tree
from spikedet.hw.queue import Queue
from spikedet.spec import link
from spikedet.spec.link import CRC_BYTES, WORD_BYTES, Operation

HEADER = data.StructLayout({"operation": 8, "sequence": 16, "address": 32, "value": 32, "crc": 8 * CRC_BYTES})


class Link(wiring.Component):
    """Serves one request at a time. A write's words go to memory before their CRC is known: the header's CRC has
    vouched for their place, and the host sends them again unless it gets a reply.
    """

    def __init__(self, identity: bytes) -> None:
        self.identity = Const(int.from_bytes(identity, "little"), 8 * WORD_BYTES)
        super().__init__(
            {
                "received": In(stream.Signature(8, always_ready=True)),
                "to_send": Out(stream.Signature(8)),
                "memory": Out(WORD_PORT),
                "control": Out(axi.CONTROL_BUS),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        memory, control = self.memory, self.control
        m.submodules.crc_in = crc_in = CRC32_ISO_HDLC().create()
        m.submodules.crc_out = crc_out = CRC32_ISO_HDLC().create()
        symbols = self._unescaped(m)
        symbol, sound = register(m, symbols.payload, "symbol"), register(m, crc_in.match_detected, "sound")
        header = Signal(HEADER, reset_less=True)
        word = Signal(8 * WORD_BYTES, reset_less=True)
        known, writes, checks, sifts = named_registers(
            m,
            known=header.operation.matches(*Operation),
            writes=header.operation == Operation.WRITE_MEMORY,
            checks=header.operation == Operation.CHECK_MEMORY,
            sifts=header.operation == Operation.SIFT_MEMORY,
        )
        words_heard = Signal(reset_less=True)
        greeted = Signal()
        last_word = Signal()
        index = Signal(range(HEADER.size // 8))
        was_last = register(m, header.value == 0, "was_last")
        register_data, memory_data = registers(m, [control.rdata, memory.read_data], "answer")
        least = header.address[link.LEAST_SHIFT :]
        large = Cat(memory.read_data.word_select(byte, 8) >= least for byte in range(WORD_BYTES))
        sifted = register(m, large, "sifted")

        # Each is a pulse in the cycle after a state asks for it, so that no wide register hangs on the state's logic.
        names = ("heard", "spoken", "digested", "moved", "in_header", "advance")
        heard, spoken, digested, moved, in_header, advance = (Signal(name=name) for name in names)
        pulses = (heard, spoken, digested, moved, in_header, advance, memory.start, crc_out.start)
        m.d.sync += [pulse.eq(0) for pulse in pulses]
        loads: list[tuple[Signal, ValueLike]] = []

        def load(value: ValueLike) -> None:
            loads.append((Signal(name="load"), value))
            m.d.comb += loads[-1][0].eq(1)

        def move(pulse: Signal, possible: Value) -> None:
            with m.If(possible & ~moved):
                m.d.sync += [pulse.eq(1), moved.eq(1)]

        def after(count: int, pulse: Signal, possible: Value) -> Value:
            """Move so many bytes, and enter the block with the last one."""
            move(pulse, possible)
            with m.If(moved):
                m.d.sync += index.eq(Mux(index == count - 1, 0, index + 1))
            return m.If(moved & (index == count - 1))

        def restart_at_end_byte() -> None:
            with m.If(heard & symbol.opens):
                m.d.sync += [index.eq(0), last_word.eq(1), words_heard.eq(0), crc_out.start.eq(1), memory.start.eq(0)]
                m.next = "HEADER"

        def reply(value: ValueLike) -> None:
            load(value)
            m.next = "SEND_WORD"

        def access_memory() -> None:
            m.d.sync += memory.start.eq(1)
            m.next = "MEMORY"

        for channel in ("ar", "aw", "w"):
            with m.If(getattr(control, f"{channel}ready")):
                m.d.sync += getattr(control, f"{channel}valid").eq(0)

        with m.FSM():
            with m.State("HUNT"):
                move(heard, symbols.valid)
                restart_at_end_byte()

            with m.State("HEADER"):
                m.d.sync += in_header.eq(symbols.valid & ~moved)
                with after(HEADER.size // 8, heard, symbols.valid):
                    m.next = "SETTLE"
                restart_at_end_byte()

            with m.State("SETTLE"):
                m.next = "CHECK_CRC"

            with m.State("CHECK_CRC"):
                m.next = "HUNT"
                with m.If(sound & words_heard):
                    reply(Const(0))
                with m.Elif(sound & known):
                    m.next = "DISPATCH"

            with m.State("DISPATCH"), m.Switch(header.operation[:3]):
                with m.Case(Operation.GREET):
                    m.d.sync += greeted.eq(1)
                    reply(self.identity)
                with m.Case(Operation.READ_REGISTER):
                    m.d.sync += control.arvalid.eq(1)
                    m.next = "REGISTER"
                with m.Case(Operation.WRITE_REGISTER):
                    m.d.sync += [control.awvalid.eq(1), control.wvalid.eq(1)]
                    m.next = "REGISTER"
                with m.Case(Operation.WRITE_MEMORY):
                    m.next = "HEAR_WORD"
                with m.Case(Operation.READ_MEMORY, Operation.CHECK_MEMORY, Operation.SIFT_MEMORY):
                    access_memory()

            with m.State("REGISTER"), m.If(control.rvalid | control.bvalid):
                reply(register_data)

            with m.State("HEAR_WORD"):
                with after(WORD_BYTES, heard, symbols.valid):
                    access_memory()
                restart_at_end_byte()

            with m.State("MEMORY"), m.If(memory.done):
                m.d.sync += [advance.eq(1), last_word.eq(was_last)]
                with m.If(sifts):
                    load(sifted)
                with m.Else():
                    load(memory_data)
                with m.If(writes & was_last):
                    m.next = "HEAR_CRC"
                with m.Elif(writes):
                    m.next = "HEAR_WORD"
                with m.Elif(checks):
                    m.next = "DIGEST_WORD"
                with m.Elif(sifts):
                    m.next = "SEND_BYTE"
                with m.Else():
                    m.next = "SEND_WORD"

            with m.State("HEAR_CRC"):
                m.d.sync += words_heard.eq(1)
                with after(CRC_BYTES, heard, symbols.valid):
                    m.next = "SETTLE"
                restart_at_end_byte()

            with m.State("DIGEST_WORD"), after(WORD_BYTES, digested, 1):
                with m.If(last_word):
                    m.d.sync += crc_out.start.eq(1)
                    reply(crc_out.crc)
                with m.Else():
                    access_memory()

            for state, count in (("SEND_WORD", WORD_BYTES), ("SEND_BYTE", 1)):
                with m.State(state), after(count, spoken, self.to_send.ready):
                    with m.If(last_word):
                        load(Cat(header.sequence, greeted))
                        m.next = "SEND_TRAILER"
                    with m.Else():
                        access_memory()

            with m.State("SEND_TRAILER"), after(link.TRAILER.size, spoken, self.to_send.ready):
                load(crc_out.crc)
                m.next = "SEND_CRC"

            with m.State("SEND_CRC"), after(CRC_BYTES, spoken, self.to_send.ready):
                m.next = "HUNT"

        chosen = [(delay_with_reset(m, wanted, "loading"), value) for wanted, value in loads]
        any_chosen = delay_with_reset(m, Cat(wanted for wanted, _ in loads).any(), "any_chosen")
        with m.If(moved):
            m.d.sync += word.eq(Cat(word[8:], symbol.byte))
        with m.Elif(any_chosen):
            m.d.sync += word.eq(tree([Mux(loading, value, 0) for loading, value in chosen], Value.__or__))
        with m.If(in_header):
            m.d.sync += header.eq(Cat(header.as_value()[8:], symbol.byte))
        with m.Elif(advance):
            m.d.sync += [header.address.eq(header.address + 1), header.value.eq(header.value - 1)]

        m.d.comb += [
            symbols.ready.eq(heard),
            crc_in.start.eq(heard & symbol.opens),
            crc_in.valid.eq(heard & ~symbol.opens),
            crc_in.data.eq(symbol.byte),
            crc_out.valid.eq(spoken | digested),
            crc_out.data.eq(word),
            self.to_send.valid.eq(spoken),
            self.to_send.payload.eq(word),
            memory.write.eq(writes),
            memory.address.eq(header.address[: link.LEAST_SHIFT]),
            memory.write_data.eq(word),
            control.araddr.eq(header.address),
            control.awaddr.eq(header.address),
            control.wdata.eq(header.value),
            control.wstrb.eq(-1),
            control.rready.eq(1),
            control.bready.eq(1),
        ]
        return m

    def _unescaped(self, m: Module) -> stream.Interface:
        m.submodules.symbols = queue = Queue(SYMBOL, link.QUEUE_BYTES)
        byte = self.received.payload
        escaped = Signal()
        with m.If(self.received.valid):
            m.d.sync += escaped.eq(byte == link.ESCAPE)
        coded = escaped & byte.matches(*range(link.CODED, link.CODED + link.MAX_DISTANCE + 1))
        plain = Mux(escaped & ~coded, Mux(byte == link.ESCAPED_END, link.END, link.ESCAPE), byte)
        m.d.sync += [
            queue.i.valid.eq(self.received.valid & (byte != link.ESCAPE)),
            queue.i.payload.byte.eq(plain),
            queue.i.payload.opens.eq(byte == link.END),
            queue.i.payload.coded.eq(coded),
        ]
        m.submodules.expander = expander = Expander()
        wiring.connect(m, queue.o, expander.i)
        return expander.o
