"""The counts that follow from a network and its spikes alone, on any target."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import accumulate
from typing import Any

import numpy as np
from numpy.typing import NDArray

from spikedet.sim.columns import add_by, name_numbers
from spikedet.sim.values.taps import TapCoverage, tap_coverages
from spikedet.spec.counts import Column
from spikedet.spec.network import Layer, Network, Tensor, Term, named_steps

Span = tuple[int, int, int, float]  # a layer name's number; a start and a stop in the tally; what a spike there counts


class Activity:
    """Works from a tally that the kernels fill.

    For each input and layer it has the spikes of each channel, and then the non-zero values of each channel. The spikes
    that each uneven coverage meets come last.
    """

    def __init__(self, network: Network) -> None:
        writers = [(port.tensor, 0, port.tensor.channels) for port in network.inputs]
        writers += [(layer.output, layer.first_channel, layer.channels) for layer in network.layers]
        *starts, self.tally_length = accumulate((2 * channels for _, _, channels in writers), initial=0)
        self.input_starts, self.layer_starts = starts[: len(network.inputs)], starts[len(network.inputs) :]
        self.uneven: dict[Tensor, list[tuple[TapCoverage, int]]] = defaultdict(list)  # each with its place in the tally
        self._parts = defaultdict(list)
        for (tensor, first, channels), start in zip(writers, starts, strict=True):
            self._parts[tensor].append((first, channels, start))

        names, self._layers = name_numbers(network), len(network.layer_names)
        neurons = [layer.size[0] * layer.size[1] * layer.channels for layer in network.layers]
        rated = _rated_layers(network)
        fixed = {
            "dense_macs": [layer.dense_macs for layer in network.layers],
            "neurons": neurons,
            "steps": [
                count * layer.output.window if layer in rated else 0
                for count, layer in zip(neurons, network.layers, strict=True)
            ],
        }
        self._fixed = {name: add_by(names, amounts, self._layers) for name, amounts in fixed.items()}
        self._pad_spikes = np.zeros(self._layers, np.int64)

        fired: list[Span] = []
        charged: list[Span] = []
        multiplied: list[Span] = []
        met: list[Span] = []
        for name, layer, start in zip(names.tolist(), network.layers, self.layer_starts, strict=True):
            if layer in rated:
                fired.append((name, start, start + layer.channels, 1))
            for term in (term for term in layer.terms if term.synaptic):
                # The paper charges a term its MACs for each input value, times that value's spikes.
                macs = term.tap_weights.size * layer.size[0] * layer.size[1]
                each = macs / (term.source.height * term.source.width * term.channels)
                charged += self._spans(name, term, each)
                multiplied += self._spans(name, term, each, nonzeros=True)
            for coverage in tap_coverages(layer):
                self._pad_spikes[name] += coverage.pad_spikes
                met += self._met(name, coverage)
        self._fired, self._charged, self._met_by = _Sums(fired, np.int64), _Sums(charged, float), _Sums(met, np.int64)
        self._multiplied = _Sums(multiplied, float)

    def _met(self, name: int, coverage: TapCoverage) -> list[Span]:
        if (hits := coverage.everywhere) is not None:
            return list(self._spans(name, coverage, hits))
        self.uneven[coverage.source].append((coverage, self.tally_length))
        self.tally_length += 1
        return [(name, self.tally_length - 1, self.tally_length, 1)]

    def _spans(self, name: int, reader: Term | TapCoverage, factor: float, nonzeros: bool = False) -> Iterator[Span]:
        for first, channels, start in self._parts[reader.source]:
            start += channels * nonzeros
            low, high = reader.first_channel - first, reader.first_channel + reader.channels - first
            if max(low, 0) < min(high, channels):
                yield name, start + max(low, 0), start + min(high, channels), factor

    def counts(self, tally: Column) -> tuple[dict[str, NDArray[Any]], Column]:
        """Return some columns, named as in `Counts`, and the accumulates of lanewise work."""
        running = np.zeros(len(tally) + 1, np.int64)
        tally.cumsum(out=running[1:])
        counts = {name: column.copy() for name, column in self._fixed.items()}
        counts["spikes"] = self._fired.by_name(running, self._layers)
        counts["paper_ops"] = self._charged.by_name(running, self._layers)
        counts["nonzero_macs"] = self._multiplied.by_name(running, self._layers)
        return counts, self._met_by.by_name(running, self._layers) + self._pad_spikes


def _rated_layers(network: Network) -> set[Layer]:
    """A LIF neuron shares its name with its stored currents and its pooling, which are no part of its firing rate."""
    steps = named_steps(network.layers)
    return {layer for layer in network.layers if len(steps[layer.name]) == 1 or layer in steps[layer.name]}


class _Sums:
    def __init__(self, spans: list[Span], kind: type) -> None:
        self._names, self._starts, self._stops = np.array([span[:3] for span in spans], np.intp).reshape(-1, 3).T.copy()
        self._factors: NDArray[Any] = np.array([span[3] for span in spans], kind)

    def by_name(self, running: Column, layers: int) -> NDArray[Any]:
        totals = np.zeros(layers, self._factors.dtype)
        np.add.at(totals, self._names, self._factors * (running[self._stops] - running[self._starts]))
        return totals
