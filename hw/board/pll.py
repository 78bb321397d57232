"""The ECP5's PLL, set to give the system's clock and, a little ahead of it, the SDRAM's."""

from __future__ import annotations

import math
from dataclasses import dataclass

from amaranth import ClockSignal, Instance, Signal, Value

from spikedet.support.errors import SpikedetError

# The limits are those of LiteX's ECP5PLL. Trellis's ecppll lets the phase detector go down to 3.125 MHz.
VCO_MHZ = (400, 800)
MIN_PHASE_DETECTOR_MHZ = 10
PHASE_STEPS = 8  # in a period of the VCO

# Read data stands from 5.4 ns after one of the SDRAM's edges until 2.5 ns after the next. With this lead, our edge
# falls in that window at 100 MHz or less if the pads, out and back, take from 1.25 to 8.35 ns.
SDRAM_LEAD_NS = 3.75


@dataclass(frozen=True)
class Pll:
    """The loop closes through an output of its own, so the system's clock can be any fraction of the VCO's."""

    input_mhz: float
    input_divisor: int
    feedback_divisor: int
    output_divisor: int

    @classmethod
    def between(cls, input_mhz: float, output_mhz: float) -> Pll:
        """Of the settings that give the clock, takes the one whose VCO is nearest to the middle of its range."""
        choices = [
            cls(input_mhz, divisor, feedback, max(round(input_mhz * feedback / divisor / output_mhz), 1))
            for divisor in range(1, int(input_mhz / MIN_PHASE_DETECTOR_MHZ) + 1)
            for feedback in range(
                math.ceil(VCO_MHZ[0] * divisor / input_mhz), int(VCO_MHZ[1] * divisor / input_mhz) + 1
            )
        ]
        best = min(
            choices, key=lambda pll: (round(abs(pll.output_mhz - output_mhz), 3), abs(2 * pll.vco_mhz - sum(VCO_MHZ)))
        )
        if not math.isclose(best.output_mhz, output_mhz, abs_tol=0.001):
            raise SpikedetError(
                f"The PLL cannot make {output_mhz:g} MHz from {input_mhz:g}. Set clock_mhz = {best.output_mhz:.3f}."
            )
        return best

    @property
    def vco_mhz(self) -> float:
        return self.input_mhz / self.input_divisor * self.feedback_divisor

    @property
    def output_mhz(self) -> float:
        return self.vco_mhz / self.output_divisor

    def instance(self, reference: Value, locked: Signal) -> Instance:
        """Drives the domains `sync` and `sdram`. The loop filter and the first phase are those that ecppll chooses."""
        lag = round(PHASE_STEPS * self.output_divisor * (1 - SDRAM_LEAD_NS * self.output_mhz / 1000))
        coarse, fine = divmod(lag, PHASE_STEPS)
        first_phase = (self.feedback_divisor - 1) // 2
        feedback = Signal()
        outputs = {
            "CLKOP": (feedback, self.feedback_divisor, first_phase, 0),
            "CLKOS": (ClockSignal("sync"), self.output_divisor, first_phase, 0),
            "CLKOS2": (ClockSignal("sdram"), self.output_divisor, first_phase + coarse, fine),
        }
        settings: dict[str, object] = {}
        for name, (clock, divisor, coarse_phase, fine_phase) in outputs.items():
            settings |= {f"o_{name}": clock, f"p_{name}_ENABLE": "ENABLED", f"p_{name}_DIV": divisor}
            settings |= {f"p_{name}_CPHASE": coarse_phase, f"p_{name}_FPHASE": fine_phase}
        return Instance(
            "EHXPLLL",
            a_ICP_CURRENT="12",
            a_LPF_RESISTOR="8",
            a_MFG_ENABLE_FILTEROPAMP="1",
            a_MFG_GMCREF_SEL="2",
            p_CLKI_DIV=self.input_divisor,
            p_CLKFB_DIV=1,
            p_FEEDBK_PATH="CLKOP",
            i_RST=0,
            i_STDBY=0,
            i_CLKI=reference,
            i_CLKFB=feedback,
            o_LOCK=locked,
            **settings,
        )
