"""The ECP5's PLL, set to give the system's clock and, a little ahead of it, the SDRAM's."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

from amaranth import ClockSignal, Instance

from spikedet.support.errors import SpikedetError

VCO_MHZ = 600  # the middle of its range, 400 to 800
MIN_COMPARISON_MHZ = 3.125
PHASE_STEPS = 8  # in a period of the VCO

# Read data stands from 5.4 ns after one of the SDRAM's edges until 2.5 ns after the next. With this lead, our edge
# falls in that window at 100 MHz or less if the pads, out and back, take from 1.25 to 8.35 ns.
SDRAM_LEAD_NS = 3.75


@dataclass(frozen=True)
class Pll:
    input_mhz: float
    input_divisor: int
    multiplier: int

    @classmethod
    def between(cls, input_mhz: float, output_mhz: float) -> Pll:
        divisors = range(1, int(input_mhz / MIN_COMPARISON_MHZ) + 1)
        choices = [cls(input_mhz, divisor, round(output_mhz * divisor / input_mhz)) for divisor in divisors]
        best = min(choices, key=lambda choice: round(abs(choice.output_mhz - output_mhz), 6))
        if not math.isclose(best.output_mhz, output_mhz, abs_tol=0.001):
            raise SpikedetError(
                f"The PLL cannot make {output_mhz:g} MHz from {input_mhz:g}. Set clock_mhz = {best.output_mhz:.3f}."
            )
        return best

    @property
    def output_mhz(self) -> float:
        return self.input_mhz * self.multiplier / self.input_divisor

    def instance(self, reference: Any, locked: Any) -> Instance:
        """Drives the domains `sync` and `sdram`. The loop filter and the first phase are those that ecppll chooses."""
        divisor = round(VCO_MHZ / self.output_mhz)
        lag = round(PHASE_STEPS * divisor * (1 - SDRAM_LEAD_NS * self.output_mhz / 1000))
        coarse, fine = divmod(lag, PHASE_STEPS)
        first_phase = (divisor - 1) // 2
        return Instance(
            "EHXPLLL",
            a_ICP_CURRENT="12",
            a_LPF_RESISTOR="8",
            a_MFG_ENABLE_FILTEROPAMP="1",
            a_MFG_GMCREF_SEL="2",
            p_CLKI_DIV=self.input_divisor,
            p_CLKFB_DIV=self.multiplier,
            p_FEEDBK_PATH="CLKOP",
            p_CLKOP_ENABLE="ENABLED",
            p_CLKOP_DIV=divisor,
            p_CLKOP_CPHASE=first_phase,
            p_CLKOP_FPHASE=0,
            p_CLKOS_ENABLE="ENABLED",
            p_CLKOS_DIV=divisor,
            p_CLKOS_CPHASE=first_phase + coarse,
            p_CLKOS_FPHASE=fine,
            i_RST=0,
            i_STDBY=0,
            i_CLKI=reference,
            i_CLKFB=ClockSignal("sync"),
            o_CLKOP=ClockSignal("sync"),
            o_CLKOS=ClockSignal("sdram"),
            o_LOCK=locked,
        )
