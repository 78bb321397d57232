"""The processing element: spikes in, sums of shifted weights out, with no multiplier."""

from __future__ import annotations

from typing import Any

from amaranth import Cat, Module, Mux, signed
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from spikedet.hw import layouts
from spikedet.hw.array import SpikeArray
from spikedet.hw.dispatcher import Dispatcher
from spikedet.hw.pipeline import delay_or_zero, delay_with_reset, log2, register, registers, split, thermometer_mask
from spikedet.hw.ram import Ram
from spikedet.spec.target import Target

WEIGHT_LATENCY = 3


class ProcessingElement(wiring.Component):
    """A dispatcher, a bank of weights for each of its ports, and the array. Each port runs a cycle behind the last.

    `pace`, `room`, `reserve` and `word` are the dispatcher's; for a plain handshake, offer a word only while `room`
    is high and tie `reserve` to `word.valid`. `sums_valid` is high for one cycle for each position, and `sums` then
    stand until the next, at least `firing_cycles` later. `accumulates` adds up to the array's additions.

    While no spikes flow, `peek` reads line `peek_line` of bank p into `rows[p]`, WEIGHT_LATENCY + p cycles later.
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
                "sums": Out(signed(target.pass_sum_bits)).array(target.columns),
                "accumulates": Out(layouts.accumulates(target)),
                "peek": In(1),
                "peek_line": In(log2(target.weight_lines)),
                "rows": Out(8 * target.columns).array(target.ports),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        target = self.target
        m.submodules.dispatcher = dispatcher = Dispatcher(target)
        m.submodules.array = array = SpikeArray(target)
        wiring.connect(m, wiring.flipped(self.word), dispatcher.word)
        m.d.comb += [result.eq(total) for result, total in zip(self.sums, array.sums, strict=True)]
        m.d.comb += [
            dispatcher.pace.eq(self.pace),
            dispatcher.reserve.eq(self.reserve),
            self.room.eq(dispatcher.room),
            self.accumulates.eq(dispatcher.accumulates),
            self.sums_valid.eq(array.sums_valid),
        ]
        beat = dispatcher.beat
        for name in ("valid", "last", "high"):
            m.d.comb += getattr(array, name).eq(delay_with_reset(m, getattr(beat, name), name, cycles=WEIGHT_LATENCY))

        # A bank is several RAMs side by side, each as wide as the bus. Those of columns that are not in use stay idle.
        last_part = self.pace.width[log2(target.bus_bytes) : log2(target.columns)]
        in_use = thermometer_mask(last_part + 1, target.columns // target.bus_bytes)
        unused = register(m, Mux(self.pace.lanewise, 0, ~in_use), "unused")
        line = Mux(self.peek, self.peek_line, beat.line)
        for port in range(target.ports):
            wanted = Cat(self.peek | beat.sends[port] & ~idle for idle in unused)
            offset, wanted = (
                delay_with_reset(m, each, f"bank{port}_asked", cycles=port) for each in (beat.offsets[port], wanted)
            )
            rows = self._read_bank(m, port, (line + offset)[: len(line)], wanted)
            line = register(m, line, f"line_after{port}")

            masks = zip(unused, split(beat.masks[port], target.bus_bytes), strict=True)
            mask = register(m, Cat(Mux(beat.valid & idle, 2 ** len(part) - 1, part) for idle, part in masks), "masking")
            mask = delay_with_reset(m, mask, f"mask{port}", cycles=WEIGHT_LATENCY - 2 + port)
            weights = [delay_or_zero(m, *pair, f"weight{port}") for pair in zip(split(rows, 8), mask, strict=True)]
            m.d.comb += [into.eq(weight) for into, weight in zip(array.weights[port], weights, strict=True)]
            m.d.comb += [
                self.rows[port].eq(Cat(weights)),
                array.sends[port].eq(
                    delay_with_reset(m, beat.sends[port], f"sends{port}", cycles=WEIGHT_LATENCY + port)
                ),
                array.steps[port].eq(
                    delay_with_reset(m, beat.steps[port], f"step{port}", cycles=WEIGHT_LATENCY + port)
                ),
            ]
        return m

    def _read_bank(self, m: Module, port: int, line: Any, wanted: Any) -> Any:
        """The wanted parts of a line, two cycles later."""
        write, parts = self.weights, len(wanted)
        select_bits = log2(parts * self.target.ports)
        line, wanted = registers(m, [line, wanted], f"read{port}_")
        address, written = registers(m, [write.address[select_bits:], write.data], f"write{port}_")
        to_this_bank = write.valid & (write.address[log2(parts) : select_bits] == port)
        row = []
        for part in range(parts):
            m.submodules[f"bank{port}_{part}"] = ram = Ram(len(write.data), len(line))
            chosen = delay_or_zero(m, to_this_bank, write.address[: log2(parts)] != part, f"write_enable{port}_{part}")
            m.d.comb += [
                ram.write_enable.eq(chosen),
                ram.write_address.eq(address),
                ram.write_data.eq(written),
                ram.read_enable.eq(wanted[part]),
                ram.read_address.eq(line),
            ]
            row.append(ram.read_data)
        return Cat(row)
