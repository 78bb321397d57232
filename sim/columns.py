"""Tables held as columns of integers, and their totals for each layer."""

import numpy as np
from numpy.typing import ArrayLike

from spikedet.spec.counts import Column
from spikedet.spec.network import Network

Columns = dict[str, Column]


def name_numbers(network: Network) -> Column:
    """For each layer, the place of its name in `Network.layer_names`."""
    numbers = {name: number for number, name in enumerate(network.layer_names)}
    return np.array([numbers[layer.name] for layer in network.layers])


def add_by(keys: Column, amounts: ArrayLike, length: int) -> Column:
    totals = np.zeros(length, np.int64)
    np.add.at(totals, keys, amounts)
    return totals


def ragged(counts: Column) -> tuple[Column, Column]:
    """Every pair (i, j) with j below `counts[i]`."""
    owners = np.arange(len(counts)).repeat(counts)
    return owners, np.arange(len(owners)) - (np.cumsum(counts) - counts)[owners]
