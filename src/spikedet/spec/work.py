"""What the layers of a float model do on real inputs. The compiler counts it, and the simulator's tables price it."""

from dataclasses import dataclass
from typing import Literal

Coding = Literal["binary", "unary"]  # A value v is as many spikes as it has set bits, or v spikes.


@dataclass(frozen=True)
class LayerWork:
    """A convolution or linear layer, with all of its time steps, for the mean frame."""

    name: str
    macs: int  # of one pass
    passes: int  # A layer runs once for each different input, so a stem on a still image runs once.
    spikes_per_input: float | None  # This is summed over the passes. It is None for real values.
    stem: bool  # No weighted layer or neuron comes before it.
