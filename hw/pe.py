"""The processing element: spikes in, sums of shifted weights out, with no multiplier."""

from __future__ import annotations

from typing import Any

from amaranth import Cat, Module, Mux, Signal, Value, signed
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from spikedet.hw import layouts
from spikedet.hw.dispatcher import Dispatcher
from spikedet.hw.pipeline import count_ones, flag, log2, pipelined_tree, register, registers, split
from spikedet.hw.ram import Ram
from spikedet.spec.target import Target

WEIGHT_LATENCY = 3
TREE_CYCLES = 2


class ProcessingElement(wiring.Component):
    """A dispatcher, a bank of weights for each of its ports, and an adder tree and an accumulator for each column.

    `pace`, `room`, `reserve` and `word` are the dispatcher's; for a plain handshake, offer a word only while `room`
    is high and tie `reserve` to `word.valid`. `sums_valid` is high for one cycle for each position, and `sums` then
    stand until the next, at least `firing_cycles` later. `accumulates` counts the additions of each cycle.

    While no spikes flow, `peek` reads line `peek_line` of every bank into `rows`, WEIGHT_LATENCY cycles later.
    """

    def __init__(self, target: Target) -> None:
        self.target = target
        super().__init__(
            {
                "weights": In(layouts.weight_write(target)),
                "pace": In(layouts.PACE),
                "room": Out(1),
                "reserve": In(1),
                "word": In(layouts.word(target)),
                "sums_valid": Out(1),
                "sums": Out(signed(target.accumulator_bits)).array(target.columns),
                "accumulates": Out(range(target.lanes + 1)),
                "peek": In(1),
                "peek_line": In(log2(target.weight_lines)),
                "rows": Out(8 * target.columns).array(target.ports),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        m.submodules.dispatcher = dispatcher = Dispatcher(self.target)
        wiring.connect(m, wiring.flipped(self.word), dispatcher.word)
        m.d.comb += [dispatcher.pace.eq(self.pace), dispatcher.reserve.eq(self.reserve), self.room.eq(dispatcher.room)]
        beat = dispatcher.beat

        whole_rows = self.peek | beat.valid & self.pace.lanewise
        addends = []
        for port in range(self.target.ports):
            weights = self._bank(m, port, beat.lines[port], beat.columns[port], whole_rows)
            m.d.comb += self.rows[port].eq(Cat(weights))
            step = register(m, beat.steps[port], f"step{port}", cycles=WEIGHT_LATENCY)
            spikes = register(m, beat.columns[port], f"spikes{port}", cycles=WEIGHT_LATENCY)
            masked = [Mux(spike, weight, 0).as_signed() for spike, weight in zip(spikes, weights, strict=True)]
            addends.append(registers(m, [weight << step for weight in masked], f"addend{port}_"))

        # `last` and `clear` reach every accumulator, so each comes straight from a register.
        ending = flag(m, beat.last, "ending", cycles=WEIGHT_LATENCY + TREE_CYCLES)
        last = flag(m, ending, "last")
        clear = Signal(init=1)
        with m.If(flag(m, beat.valid, "valid", cycles=WEIGHT_LATENCY + TREE_CYCLES)):
            m.d.sync += clear.eq(ending)
        m.d.sync += self.sums_valid.eq(last)
        for column, result in enumerate(self.sums):
            addend = pipelined_tree(m, [each[column] for each in addends], Value.__add__, f"tree{column}_", TREE_CYCLES)
            accumulator = Signal.like(result, name=f"accumulator{column}", reset_less=True)
            finished = Signal.like(result, name=f"finished{column}", reset_less=True)
            total = accumulator + addend
            m.d.comb += result.eq(finished)
            m.d.sync += accumulator.eq(Mux(clear, 0, total))
            with m.If(last):
                m.d.sync += finished.eq(total)

        counts = registers(m, [count_ones(part) for part in split(Cat(beat.columns), 8)], "additions")
        additions = pipelined_tree(m, counts, Value.__add__, "additions", 3)
        m.d.comb += self.accumulates.eq(Mux(flag(m, beat.valid, "counted", cycles=4), additions, 0))
        return m

    def _bank(self, m: Module, port: int, line: Any, columns: Any, whole_row: Any) -> list[Any]:
        """The weights of one line. A bank is several RAMs side by side, each as wide as the bus, and
        those of columns that are not in use stay idle.
        """
        target, write = self.target, self.weights
        parts = target.columns // target.bus_bytes
        select_bits = log2(parts * target.ports)
        line = register(m, Mux(self.peek, self.peek_line, line), f"line{port}")
        address, written = registers(m, [write.address[select_bits:], write.data], f"write{port}_")
        weights = []
        for part in range(parts):
            m.submodules[f"bank{port}_{part}"] = ram = Ram(len(write.data), len(line))
            chosen = write.valid & (write.address[:select_bits] == port * parts + part)
            m.d.comb += [
                ram.write_enable.eq(flag(m, chosen, f"write_enable{port}_{part}")),
                ram.write_address.eq(address),
                ram.write_data.eq(written),
                ram.read_enable.eq(register(m, whole_row | columns[part * target.bus_bytes], f"read{port}_{part}")),
                ram.read_address.eq(line),
            ]
            weights += split(ram.read_data, 8)
        return registers(m, weights, f"weight{port}_")
