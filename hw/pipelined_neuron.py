"""The neuron that the core fires with."""

from __future__ import annotations

from typing import Any

from amaranth import Module, Mux, signed
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from spikedet.hw.pipeline import register, registers
from spikedet.spec.network import MAX_CEILING, MAX_RIGHT_SHIFT

FINE_BITS = 3  # a shift takes two cycles: one for whole bytes, and one for these bits of its distance


class PipelinedNeuron(wiring.Component):
    """The TE-LIF neuron with its whole window at once: `spikes = clamp(membrane >> shift, 0, ceiling)`.

    The membrane already holds the starting half. One result a cycle, LATENCY cycles after its membrane and shift;
    `ceiling` stands still meanwhile.
    """

    LATENCY = 4

    def __init__(self, bits: int) -> None:
        super().__init__(
            {
                "membrane": In(signed(bits)),
                "shift": In(range(MAX_RIGHT_SHIFT + 1)),
                "ceiling": In(range(MAX_CEILING + 1)),
                "spikes": Out(range(MAX_CEILING + 1)),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        charge = Mux(self.membrane[-1], 0, self.membrane[:-1])
        coarse = register(m, charge >> self.shift[FINE_BITS:].shift_left(FINE_BITS), "coarse")
        level = register(m, coarse >> register(m, self.shift[:FINE_BITS], "fine_shift"), "level")
        over, level = registers(m, [level > self.ceiling, level[: len(self.spikes)]], "compared")
        m.d.comb += self.spikes.eq(register(m, Mux(over, self.ceiling, level), "clamped"))
        return m
