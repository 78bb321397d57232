"""The counts that follow from a network and its spikes alone, on any target."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import accumulate
from typing import Any

import numpy as np
from numpy.typing import NDArray

from spikedet.sim.columns import add_by, name_numbers
from spikedet.sim.ports import Values
from spikedet.spec.counts import Column
from spikedet.spec.network import Network, Tensor


class Activity:
    """Works from a tally of the spikes in each channel of each input and layer, one after another."""

    def __init__(self, network: Network) -> None:
        writers = [(port.tensor, 0, port.tensor.channels) for port in network.inputs]
        writers += [(layer.output, layer.first_channel, layer.channels) for layer in network.layers]
        *starts, self.channels = accumulate((channels for _, _, channels in writers), initial=0)
        self.input_starts, self.layer_starts = starts[: len(network.inputs)], starts[len(network.inputs) :]
        self._parts = defaultdict(list)
        for (tensor, first, channels), start in zip(writers, starts, strict=True):
            self._parts[tensor].append((first, channels, start))

        self._names = name_numbers(network)
        neurons = [layer.size[0] * layer.size[1] * layer.channels for layer in network.layers]
        self._fixed = {
            "dense_macs": [layer.dense_macs for layer in network.layers],
            "neurons": neurons,
            "steps": [count * layer.output.window for count, layer in zip(neurons, network.layers, strict=True)],
        }

        # The paper charges a term its MACs for each input value, times the spikes in some spans of the tally.
        spans, charges = [], []
        for index, layer in enumerate(network.layers):
            for term in (term for term in layer.terms if term.synaptic):
                macs = term.tap_weights.size * layer.size[0] * layer.size[1]
                for span in self._spans(term.source, term.first_channel, term.channels):
                    spans.append((index, *span))
                    charges.append(macs / (term.source.height * term.source.width * term.channels))
        self._readers, self._starts, self._stops = np.array(spans, np.int64).reshape(-1, 3).T
        self._charges = np.array(charges)

    def _spans(self, tensor: Tensor, first: int, channels: int) -> Iterator[tuple[int, int]]:
        for part_first, part_channels, start in self._parts[tensor]:
            low, high = max(first - part_first, 0), min(first + channels - part_first, part_channels)
            if low < high:
                yield start + low, start + high

    def counts(self, tally: Column) -> dict[str, NDArray[Any]]:
        """Named as in `Counts`."""
        running = np.append(0, tally.cumsum())
        paper_ops = self._charges * (running[self._stops] - running[self._starts])
        per_layer = self._fixed | {"spikes": np.add.reduceat(tally, self.layer_starts)}
        layers = int(self._names.max()) + 1
        counts = {name: add_by(self._names, amounts, layers) for name, amounts in per_layer.items()}
        return counts | {"paper_ops": np.bincount(self._names[self._readers], paper_ops, layers)}


def spikes_per_channel(values: Values) -> Column:
    """Counted eight bytes at a time."""
    planes = np.ascontiguousarray(values.transpose(2, 0, 1)).reshape(values.shape[2], -1).view(np.uint8)
    whole = planes.shape[1] // 8 * 8
    parts = (planes[:, :whole].view(np.uint64), planes[:, whole:])
    return np.sum([np.bitwise_count(part).sum(axis=1, dtype=np.int64) for part in parts], axis=0)
