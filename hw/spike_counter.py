"""Counts a word's spikes before it is dispatched, which keeps a search for its end out of the dispatcher's loop."""

from __future__ import annotations

from typing import Any

from amaranth import Module, Mux, Signal, Value
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from spikedet.hw import layouts
from spikedet.hw.pipeline import (
    add,
    count_ones,
    delay_or_zero,
    delay_with_reset,
    log2,
    maximum,
    pipelined_tree,
    register,
    registers,
)
from spikedet.spec.target import NIBBLE_STEPS, Target

COUNT_CYCLES = 3
MAXIMUM_CYCLES = 2


def length_layout(target: Target) -> data.StructLayout:
    """The beats that a word's low nibbles and its high ones need, and what the dispatcher's loop asks about them."""
    beats = range(NIBBLE_STEPS * target.columns // target.ports + 1)
    return data.StructLayout({"low": beats, "high": beats, "low_is_short": 1, "high_is_short": 1, "has_high": 1})


class SpikeCounter(wiring.Component):
    """`length` follows each word by a fixed time. `accumulates` adds up to the array's additions: a lanewise word
    makes one for each spike, and otherwise each port that `sends` makes one for each column in use.
    """

    def __init__(self, target: Target) -> None:
        self.target = target
        super().__init__(
            {
                "pace": In(layouts.PACE),
                "word": In(layouts.word(target)),
                "sends": In(1).array(target.ports),
                "counted": Out(1),
                "length": Out(length_layout(target)),
                "accumulates": Out(layouts.accumulates(target)),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        low, high = (
            [count_ones(m, spikes, f"{name}_spikes{port}_", COUNT_CYCLES) for port, spikes in enumerate(nibbles)]
            for name, nibbles in zip(("low", "high"), layouts.nibbles(self.word, self.target.ports), strict=True)
        )
        valid = delay_with_reset(m, self.word.valid, "valid", cycles=COUNT_CYCLES)
        m.d.comb += self.counted.eq(delay_with_reset(m, valid, "measured", cycles=MAXIMUM_CYCLES + 1))
        self._measure(m, low, high)
        self._tally(m, valid, low, high)
        return m

    def _measure(self, m: Module, low: list[Any], high: list[Any]) -> None:
        nibble_beats = NIBBLE_STEPS // self.target.lanewise_ports
        final_beats = self.pace.word_beats[: log2(nibble_beats)] + 1
        has_high = self.pace.word_beats[log2(nibble_beats)]
        lanewise_beats = Mux(has_high, nibble_beats, final_beats), Mux(has_high, final_beats, 0)
        low_beats, high_beats = (
            register(
                m, Mux(self.pace.lanewise, fixed, pipelined_tree(m, spikes, maximum, "most", MAXIMUM_CYCLES)), name
            )
            for name, fixed, spikes in zip(("low_beats", "high_beats"), lanewise_beats, (low, high), strict=True)
        )
        m.d.comb += [
            self.length.low.eq(low_beats),
            self.length.high.eq(high_beats),
            self.length.low_is_short.eq(low_beats[1:] == 0),
            self.length.high_is_short.eq(high_beats[1:] == 0),
            self.length.has_high.eq(high_beats.any()),
        ]

    def _tally(self, m: Module, valid: Any, low: list[Any], high: list[Any]) -> None:
        """Both kinds of pass share the adders."""
        lanewise = self.pace.lanewise
        width = register(m, self.pace.width[: log2(self.target.columns)] + 1, "width")
        shares: list[Signal] = []
        for port, sends in enumerate(self.sends):
            own_low = delay_or_zero(m, low[port], ~(valid & lanewise), f"own_low{port}")
            own_high = delay_or_zero(m, high[port], ~(valid & lanewise), f"own_high{port}")
            shares.append(add(own_low, own_high | Mux(delay_with_reset(m, sends & ~lanewise, f"sent{port}"), width, 0)))
        total = pipelined_tree(m, registers(m, shares, "share"), Value.__add__, "total", 2)
        m.d.comb += self.accumulates.eq(total)
