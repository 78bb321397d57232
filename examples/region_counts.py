"""Theorem 4.1, counted: into how many regions does one neuron cut a constant input, as its window T grows?"""

import torch

from spikedet.nn import LIF, TELIF, StreamingTELIF

POINTS = 1_000_000  # boundaries are fractions over 2^t − 1, so up to T=10 none fall between the same two points


def regions(spikes):
    """Each spike pattern is one interval of the input, so count where the pattern changes."""
    return 1 + int(spikes.diff(dim=1).any(0).sum())


inputs = torch.linspace(-0.1, 1.1, POINTS, dtype=torch.float64) + 1e-7 * 2**0.5  # off every boundary
print(" T   LIF  its bound   streaming TE-LIF  its bound   whole-window TE-LIF")
for window in (1, 2, 3, 4, 6, 8, 10):
    currents = inputs.repeat(window)
    lif = regions(LIF(window, leak=1.0)(currents).view(window, -1))
    streaming = regions(StreamingTELIF(window)(currents).view(window, -1))
    whole = regions(TELIF(window).stepped(currents.view(window, -1)))
    lif_bound = 1 + window * (window + 1) // 2
    te_bound = 1 + 2 * window * (window + 1) * (2 * window + 1) // 6  # C = 2 for a membrane that starts at 0
    print(f"{window:2} {lif:5} {lif_bound:10} {streaming:18} {te_bound:10} {whole:21}")
