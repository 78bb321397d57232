"""The integrate-and-fire neuron that keeps its membrane from one time step to the next, in plain integers.

Each step is a layer, whose sum is the membrane in units of 2⁻²⁰ of the threshold. A layer that has a `Carry` hands what
is left of its sum after firing to the next layer, which adds it to its own.
"""

from dataclasses import dataclass
from enum import IntEnum
from typing import Any

import numpy as np

THRESHOLD_BIT = 20  # Every step has this right shift, so the reset needs no shifter.
LEAK_BITS = 8
NO_LEAK = 1 << LEAK_BITS
MAX_SPIKES = 255  # in one step


class Reset(IntEnum):
    NONE = 0  # The pass keeps no membrane.
    ZERO = 1  # A neuron that fires starts again from 0.
    SUBTRACT = 2  # It loses one threshold for each spike.


@dataclass(frozen=True)
class Carry:
    leak: int  # The membrane keeps this many 256ths of itself.
    hard: bool  # It is reset to zero, and not by subtraction.

    @property
    def reset(self) -> Reset:
        return Reset.ZERO if self.hard else Reset.SUBTRACT

    @property
    def beats(self) -> int:
        """The core takes one addition and one shift for each bit of the leak, from its lowest set bit up."""
        return max(LEAK_BITS + 1 - (self.leak & -self.leak).bit_length(), 1)

    @property
    def leak_field(self) -> int:
        """These are the bits that the beats take in turn. With none set, nothing leaks."""
        return self.leak % NO_LEAK >> LEAK_BITS - self.beats

    def kept(self, sums: Any, ceiling: int) -> Any:
        spikes = np.clip(sums >> THRESHOLD_BIT, 0, ceiling)
        left = sums * (spikes == 0) if self.hard else sums - (spikes << THRESHOLD_BIT)
        return left * self.leak >> LEAK_BITS

    def kept_range(self, low: Any, high: Any, ceiling: int) -> tuple[Any, Any]:
        """Bound what is kept of any sum from `low` to `high`."""
        threshold = 1 << THRESHOLD_BIT
        most = threshold if self.hard else np.maximum(high - ceiling * threshold, threshold)
        return np.minimum(low, 0) * self.leak >> LEAK_BITS, np.minimum(
            np.maximum(high, 0), most
        ) * self.leak >> LEAK_BITS
