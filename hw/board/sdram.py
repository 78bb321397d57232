"""A controller for 16-bit SDR SDRAM that moves a beat of 8 bytes every four cycles."""

from __future__ import annotations

import math
from enum import IntEnum

from amaranth import Cat, Module, Mux, Signal, Value
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from spikedet.hw.pipeline import delay_with_reset, log2, register, select
from spikedet.spec.board import SDRAM_BANKS, SDRAM_BYTES, SdramChip

WORD_BITS = 8 * SDRAM_BYTES
BURST_WORDS = 4
BEAT_BYTES = BURST_WORDS * WORD_BITS // 8
MAX_BEATS = 16  # of a request; a refresh waits for two requests at most
CAS_LATENCY = 3
MODE = CAS_LATENCY << 4 | log2(BURST_WORDS)
ALL_BANKS = 1 << 10  # the address of a PRECHARGE
POWER_UP_REFRESHES = 8
READ_CYCLES = 3 + CAS_LATENCY + BURST_WORDS  # 3: our register, and the pads' on the way out and in
TURN_CYCLES = 1 + CAS_LATENCY + BURST_WORDS + 1  # from READ to WRITE, with a cycle in which nobody drives

BEAT = data.StructLayout({"data": 8 * BEAT_BYTES, "strobes": BEAT_BYTES})


class Command(IntEnum):
    """RAS, CAS and WE, from the highest bit down, with 1 for a low pin."""

    NOP = 0b000
    ACTIVATE = 0b100
    READ = 0b010
    WRITE = 0b011
    PRECHARGE = 0b101
    REFRESH = 0b110
    SET_MODE = 0b111


def pins(chip: SdramChip) -> wiring.Signature:
    """Active high, and one register away from the pads."""
    controls = {name: Out(1) for name in ("clk_en", "ras", "cas", "we", "dq_oe")}
    buses = {"ba": Out(log2(SDRAM_BANKS)), "a": Out(chip.row_bits), "dqm": Out(2), "dq_o": Out(WORD_BITS)}
    return wiring.Signature(controls | buses | {"dq_i": In(WORD_BITS)})


def request_layout(chip: SdramChip) -> data.StructLayout:
    """Beats within one row. The bank lies below the row, so that a long transfer changes bank with each row."""
    address = {"column": chip.column_bits - log2(BURST_WORDS), "bank": log2(SDRAM_BANKS), "row": chip.row_bits}
    return data.StructLayout(
        {"address": data.StructLayout(address), "beats_less_one": log2(MAX_BEATS), "write": 1, "tag": 1}
    )


def busy_for(m: Module, name: str, cycles: int, start: Value) -> Value:
    """Returns a bit that is high in the given number of cycles after one with `start`."""
    left = Signal(max(cycles, 1), name=name)
    m.d.sync += left.eq(Mux(start, -1, left >> 1))
    return left[0]


class Sdram(wiring.Component):
    """Requests are served in order. Rows stay open, and the next request's row is opened while this one's beats move.

    `write_tag` says whose beats `writes` wants. `read_valid` and `written` have one bit for each tag.
    """

    def __init__(self, chip: SdramChip, clock_mhz: float) -> None:
        self.chip, self.clock_mhz = chip, clock_mhz
        super().__init__(
            {
                "pins": Out(pins(chip)),
                "awake": Out(1),
                "requests": In(stream.Signature(request_layout(chip))),
                "writes": In(stream.Signature(BEAT)),
                "write_tag": Out(1),
                "written": Out(2),
                "read_data": Out(8 * BEAT_BYTES),
                "read_valid": Out(2),
                "read_last": Out(1),
            }
        )

    def _cycles(self, nanoseconds: float) -> int:
        return math.ceil(nanoseconds * self.clock_mhz / 1000)

    def elaborate(self, platform: object) -> Module:
        m = Module()
        current = Signal(request_layout(self.chip), reset_less=True)
        moving = Signal()
        strobe = Signal()  # takes the command pins for a READ or a WRITE
        command, address = self._open_rows(m, current, moving, strobe)
        self._move_beats(m, current, moving, strobe)

        column = current.address.column.shift_left(log2(BURST_WORDS))
        m.d.sync += [
            self.pins.clk_en.eq(1),
            Cat(self.pins.we, self.pins.cas, self.pins.ras).eq(
                Mux(strobe, Mux(current.write, Command.WRITE, Command.READ), command)
            ),
            self.pins.a.eq(Mux(strobe, column, address)),
            self.pins.ba.eq(Mux(strobe, current.address.bank, Mux(self.awake, self.requests.payload.address.bank, 0))),
        ]
        return m

    def _open_rows(self, m: Module, current: data.View, moving: Signal, strobe: Signal) -> tuple[Signal, Signal]:
        """Hand each request on to `current` once its row is open; between requests, refresh. A row is used as soon as
        it is open and rests after use, which takes longer than tRAS, tRC and tRRD ask."""
        chip, request = self.chip, self.requests.payload
        command = Signal(3)
        address = Signal(chip.row_bits)
        activating = Signal()
        refreshing = Signal()
        refresh_due, warmed_up = self._refresh_clock(m, delay_with_reset(m, refreshing, "refreshed"))

        is_open = Signal(SDRAM_BANKS)
        rows = [Signal(chip.row_bits, name=f"row{bank}", reset_less=True) for bank in range(SDRAM_BANKS)]
        wanted = register(m, 1 << request.address.bank, "wanted")
        same_row = register(m, Cat(row == request.address.row for row in rows), "same_row")
        activated = delay_with_reset(m, activating, "activated")
        for bank, row in enumerate(rows):
            with m.If(activated & wanted[bank]):
                m.d.sync += [row.eq(request.address.row), is_open[bank].eq(1)]

        recovery = BURST_WORDS - 3 + max(2, self._cycles(chip.wr_ns))  # the register after it adds a cycle
        in_use = [
            busy_for(m, f"bank{bank}", recovery, moving & (current.address.bank == bank)) for bank in range(SDRAM_BANKS)
        ]
        bank_in_use = register(m, select(request.address.bank, in_use), "bank_in_use")
        any_in_use = register(m, moving | Cat(in_use).any(), "any_in_use")

        pause = Signal(self._cycles(chip.rfc_ns))
        m.d.sync += pause.eq(pause >> 1)
        may_command = ~pause[0] & ~strobe

        def issue(what: Command, cycles_to_next: int, state: str) -> None:
            m.d.comb += command.eq(what)
            m.d.sync += pause.eq(2 ** max(cycles_to_next - 1, 0) - 1)
            m.next = state

        with m.FSM():
            with m.State("IDLE"):
                with m.If(refresh_due):
                    m.next = "CLOSE_ALL"
                with m.Elif(self.requests.valid & self.awake):
                    m.next = "LOOK"

            with m.State("LOOK"):
                with m.If((wanted & is_open & same_row).any()):
                    m.next = "HAND_ON"
                with m.Elif((wanted & is_open).any()):
                    m.next = "CLOSE"
                with m.Else():
                    m.next = "OPEN"

            with m.State("CLOSE"), m.If(may_command & ~bank_in_use):
                issue(Command.PRECHARGE, self._cycles(chip.rp_ns), "OPEN")

            with m.State("OPEN"):
                m.d.comb += address.eq(request.address.row)
                with m.If(may_command):
                    m.d.comb += activating.eq(1)
                    issue(Command.ACTIVATE, self._cycles(chip.rcd_ns) - 2, "HAND_ON")  # a strobe is 2 cycles further

            with m.State("HAND_ON"), m.If(~moving & ~pause[0]):
                m.d.comb += self.requests.ready.eq(1)
                m.next = "IDLE"

            with m.State("CLOSE_ALL"):
                m.d.comb += address.eq(ALL_BANKS)
                m.d.sync += is_open.eq(0)
                with m.If(may_command & ~any_in_use):
                    issue(Command.PRECHARGE, self._cycles(chip.rp_ns), "REFRESH")

            with m.State("REFRESH"), m.If(may_command):
                m.d.comb += refreshing.eq(1)
                issue(Command.REFRESH, self._cycles(chip.rfc_ns), "SET_MODE")

            with m.State("SET_MODE"):
                m.d.comb += address.eq(MODE)
                with m.If(self.awake | ~warmed_up):
                    m.next = "IDLE"
                with m.Elif(may_command):
                    m.d.sync += self.awake.eq(1)
                    issue(Command.SET_MODE, max(2, self._cycles(chip.mrd_ns)), "IDLE")

        with m.If(~moving):
            m.d.sync += [current.eq(request), moving.eq(self.requests.ready)]
        return command, address

    def _refresh_clock(self, m: Module, refreshed: Value) -> tuple[Signal, Value]:
        """Says whether a refresh is due, and whether the pause and the refreshes of power-up are over."""
        period = math.floor(self.chip.refi_ns * self.clock_mhz / 1000)
        silent = -(-self._cycles(self.chip.power_up_ns) // period)
        phase = Signal(range(period))
        ticks = Signal(range(silent + POWER_UP_REFRESHES + 1))
        due = Signal()
        tick = delay_with_reset(m, phase == period - 2, "tick")
        powered = delay_with_reset(m, ticks >= silent, "powered")
        warmed_up = delay_with_reset(m, ticks == silent + POWER_UP_REFRESHES, "warmed_up")
        m.d.sync += [phase.eq(Mux(tick, 0, phase + 1)), due.eq(tick & powered | due & ~refreshed)]
        with m.If(tick & ~warmed_up):
            m.d.sync += ticks.eq(ticks + 1)
        return due, warmed_up

    def _move_beats(self, m: Module, current: data.View, moving: Signal, strobe: Signal) -> None:
        reading, last = strobe & ~current.write, current.beats_less_one == 0
        bursting = busy_for(m, "bursting", BURST_WORDS - 2, strobe)
        turning = busy_for(m, "turning", TURN_CYCLES - 2, reading)
        free = moving & ~strobe & ~bursting
        writable = current.write & self.writes.valid & ~turning
        m.d.comb += self.write_tag.eq(current.tag)
        m.d.sync += [strobe.eq(free & (~current.write | writable)), self.writes.ready.eq(free & writable)]
        with m.If(strobe):
            m.d.sync += [
                current.address.column.eq(current.address.column + 1),
                current.beats_less_one.eq(current.beats_less_one - 1),
                moving.eq(~last),
            ]

        taken, beat = self.writes.ready, self.writes.payload
        words = Signal(8 * BEAT_BYTES, reset_less=True)
        masks = Signal(BEAT_BYTES, init=2**BEAT_BYTES - 1)
        m.d.sync += [
            words.eq(Mux(taken, beat.data, words >> WORD_BITS)),
            masks.eq(Mux(taken, ~beat.strobes, Cat(masks[2:], ~self.awake, ~self.awake))),
            self.written.eq((taken & last) << current.tag),
        ]
        m.d.comb += [
            self.pins.dq_o.eq(words),
            self.pins.dqm.eq(masks),
            self.pins.dq_oe.eq(busy_for(m, "driving", BURST_WORDS, taken)),
        ]

        received = Signal(8 * BEAT_BYTES, reset_less=True)
        m.d.sync += received.eq(Cat(received[WORD_BITS:], self.pins.dq_i))
        m.d.comb += [
            self.read_data.eq(received),
            self.read_valid.eq(delay_with_reset(m, reading << current.tag, "read", cycles=READ_CYCLES)),
            self.read_last.eq(register(m, last, "read_last", cycles=READ_CYCLES)),
        ]
