"""The neuron that the core fires with."""

from __future__ import annotations

from amaranth import Module, Mux, signed
from amaranth.build import Platform
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from spikedet.hw.stage import Stage, latency
from spikedet.spec.network import MAX_CEILING, MAX_RIGHT_SHIFT
from spikedet.spec.target import Target

FINE_BITS = 3  # a shift has two halves: one for whole bytes, and one for these bits of its distance


def neuron_latency(target: Target) -> int:
    return latency(target, registers=1, cuts=2)


class PipelinedNeuron(wiring.Component):
    """The TE-LIF neuron with its whole window at once: `spikes = clamp(membrane >> shift, 0, ceiling)`.

    The membrane already holds the starting half. It takes one in each cycle in which `valid` is high, and its result
    follows after `neuron_latency` cycles. `ceiling` stands still meanwhile.
    """

    def __init__(self, target: Target) -> None:
        self.target = target
        super().__init__(
            {
                "valid": In(1),
                "membrane": In(signed(target.accumulator_bits)),
                "shift": In(range(MAX_RIGHT_SHIFT + 1)),
                "ceiling": In(range(MAX_CEILING + 1)),
                "spikes": Out(range(MAX_CEILING + 1)),
            }
        )

    def elaborate(self, platform: Platform | None) -> Module:
        m = Module()
        charge = Mux(self.membrane[-1], 0, self.membrane[:-1])
        taken = Stage.first(m, "fire", self.target, self.valid, fine=self.shift[:FINE_BITS])
        coarse = taken.cut("coarse", level=charge >> self.shift[FINE_BITS:].shift_left(FINE_BITS))
        exact = coarse.cut("exact", level=coarse.level >> coarse.fine)
        clamped = Mux(exact.level > self.ceiling, self.ceiling, exact.level[: len(self.spikes)])
        fired = exact.then("clamped", spikes=clamped)
        assert fired.cycle == neuron_latency(self.target)
        m.d.comb += self.spikes.eq(fired.spikes)
        return m
