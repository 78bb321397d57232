"""The arithmetic of the TE-LIF neuron, in plain integers."""

from collections.abc import Sequence
from dataclasses import dataclass

from spikedet.support.errors import SpikedetError

MAX_WINDOW = 10
MAX_LEAK_SHIFT = 4


def fire(total: int, shift: int, ceiling: int) -> int:
    """The value of the spike train, for a sum with `shift` fractional bits that already holds the starting half."""
    return min(max(total >> shift, 0), ceiling)


@dataclass(frozen=True)
class Neuron:
    """A neuron with a threshold of 1 that takes one signed fixed-point current in each of `window` steps."""

    window: int = 8
    input_bits: int = 16
    fraction_bits: int = 8
    leak_shift: int = 2  # only the streaming neuron leaks, with β = 2^−leak_shift

    def __post_init__(self) -> None:
        if not 1 <= self.window <= MAX_WINDOW:
            raise SpikedetError(f"A TE-LIF window is 1 to {MAX_WINDOW} steps, not {self.window}.")
        if not 1 <= self.fraction_bits < self.input_bits:
            raise SpikedetError(f"A current of {self.input_bits} bits has 1 to {self.input_bits - 1} fractional bits.")
        if not 0 <= self.leak_shift <= MAX_LEAK_SHIFT:
            raise SpikedetError(f"The leak is a right shift by 0 to {MAX_LEAK_SHIFT}, not by {self.leak_shift}.")

    @property
    def ceiling(self) -> int:
        return (1 << self.window) - 1

    @property
    def half(self) -> int:
        return 1 << self.fraction_bits - 1

    @property
    def membrane_bits(self) -> int:
        """Signed. The step weights add up to less than 2^window, which leaves room for the starting half."""
        return self.input_bits + self.window

    @property
    def leak_bits(self) -> int:
        """Further fractional bits, with which the leak rounds nothing away."""
        return self.leak_shift * (self.window - 1)

    @property
    def steps(self) -> range:
        """log2 of each step's weight ω, in order of time."""
        return range(self.window - 1, -1, -1)

    def spikes(self, currents: Sequence[int]) -> list[int]:
        """Appendix B of the paper: start at one half, integrate the whole window, fire from the heaviest step down."""
        total = self.half + sum(current << step for current, step in zip(currents, self.steps, strict=True))
        value = fire(total, self.fraction_bits, self.ceiling)
        return [value >> step & 1 for step in self.steps]

    def streaming_spikes(self, currents: Sequence[int]) -> list[int]:
        """Equation 3 of the paper: each step leaks, charges and fires before the next current arrives."""
        membrane, spikes = 0, []
        for current, step in zip(currents, self.steps, strict=True):
            membrane = (membrane >> self.leak_shift) + (current << step + self.leak_bits)
            threshold = 1 << self.fraction_bits + step + self.leak_bits
            spikes.append(int(membrane > threshold))
            membrane -= threshold * spikes[-1]
        return spikes
