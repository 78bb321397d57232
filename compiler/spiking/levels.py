"""Tells whether a tensor holds spikes, and how many: by the compiler's reading of the graph, or else by its values."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from spikedet.compiler.graph import Node, Reals, Sum
from spikedet.compiler.read.operand import Operand

PIXEL_LEVELS = 255
LEVELS_PER_UNIT = (1, PIXEL_LEVELS, *range(2, 17), 32, 64, 128, 256)  # Pools and normalised neurons divide by these.
TOLERANCE = 1e-3  # of a level
FIRST_LOOK = 4096  # Most guesses fail on the first few values.


@dataclass(frozen=True)
class Lattice:
    """Each value is `least + step · count`. Where the step is NaN, the values are real numbers."""

    step: Reals
    least: Reals

    def counts(self, values: NDArray) -> NDArray | None:
        if not np.isfinite(self.step).all():
            return None
        plain = (self.step == 1).all() and not self.least.any()
        return _as_counts(values if plain else (values - self.least) / self.step)


class UnreadError(Exception):
    """The tensor comes, with no neuron between, from the frame or from a node that the compiler has refused."""


class LatticeReader:
    def __init__(self) -> None:
        self._of_nodes: dict[Node, Lattice] = {}

    def of_operand(self, operand: Operand) -> Lattice | None:
        """Return None if only the values can tell."""
        try:
            lattice = self._of_sum(operand.sum)
        except (UnreadError, RecursionError):
            return None
        if np.ptp(lattice.step) == np.ptp(lattice.least) == 0:
            return Lattice(lattice.step[:1].astype(np.float32), lattice.least[:1].astype(np.float32))
        mapped = operand.is_map or operand.margin
        channel = (
            np.arange(operand.sum.channels)[:, None, None]
            if mapped
            else operand.indices() // math.prod(operand.sum.size)
        )
        return Lattice(lattice.step[channel], lattice.least[channel])

    def _of_node(self, node: Node) -> Lattice:
        if node not in self._of_nodes:
            if node.integer:
                lattice = Lattice(np.ones(node.channels), np.where(np.isfinite(node.low), node.low, 0))
            elif not node.pieces:
                raise UnreadError
            elif node.maximum:
                source, picked = self._of_node(node.links[0].source), node.links[0].picked
                lattice = Lattice(source.step[picked], source.least[picked])
            elif node.product:
                first, gate = self._of_sum(node.pieces[0].sum), self._of_node(node.product.source)
                lattice = Lattice(first.step * gate.step[node.product.channels], node.product.offset)
            else:
                parts = [self._of_sum(piece.sum) for piece in node.pieces]
                finest = np.min([np.abs(part.step) for part in parts], axis=0)
                lattice = parts[0] if len(parts) == 1 else Lattice(finest, parts[0].least)
            self._of_nodes[node] = lattice
        return self._of_nodes[node]

    def _of_sum(self, total: Sum) -> Lattice:
        """A sum of spikes, or their average, is spikes of the smallest weight among them."""
        step, least = np.full(total.channels, np.inf), total.bias.copy()
        for link in total.links:
            if link.source_op_name:
                step[link.rows[link.gain != 0]] = np.nan
                continue
            source, inputs = self._of_node(link.source), link.inputs[link.group]
            weights = np.broadcast_to(link.weights, link.weights.shape[:2] + link.geometry.kernel)
            weights = weights.reshape(*inputs.shape, -1) * link.gain[:, None, None]
            steps = np.where(weights != 0, weights * source.step[inputs][..., None], np.inf).reshape(len(inputs), -1)
            steps = np.column_stack([step[link.rows], steps])
            step[link.rows] = steps[np.arange(len(steps)), np.abs(steps).argmin(axis=1)]  # NaN is the least of all.
            least[link.rows] += (weights.sum(axis=2) * source.least[inputs]).sum(axis=1)
        return Lattice(np.where(np.isinf(step), 1, step), least)


def guess_counts(values: NDArray, levels_per_unit: Sequence[float]) -> NDArray | None:
    """Return the whole numbers that the values are a small fraction of, if they are."""
    flat = values.ravel()
    for levels in levels_per_unit:
        if _as_counts(flat[:FIRST_LOOK] * levels) is not None and (counts := _as_counts(flat * levels)) is not None:
            return counts
    return None


def _as_counts(values: NDArray) -> NDArray | None:
    """Return the values as unsigned integers, if that is what they are."""
    with np.errstate(invalid="ignore"):
        as_bytes = values.astype(np.uint8)
    if (as_bytes == values).all():  # This is the usual case, and several times faster.
        return as_bytes
    whole = np.rint(values)
    fits = whole.min() >= 0 and whole.max() < 2**24 and np.abs(values - whole).max() < TOLERANCE
    return whole.astype(np.uint32) if fits else None
