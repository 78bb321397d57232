"""Runs real operands on the gates of the int8 arrays, checks their sums, and measures their energy."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from amaranth.lib import wiring
from numpy.typing import ArrayLike, NDArray

from spikedet.hw.tile import EMPTY_SUM
from spikedet.hw.verilog import convert
from spikedet.sim.ports import Values
from spikedet.sim.power.int8_arrays import WORD_VALUES, DenseArray, SparseArray
from spikedet.sim.power.liberty import Library
from spikedet.sim.power.mapping import map_to_cells
from spikedet.sim.power.netlist import Bits, Netlist, packed, unpacked
from spikedet.sim.power.switching import Floats, Meter
from spikedet.spec.network import Network, Tensor
from spikedet.support.errors import SpikedetError
from spikedet.support.progress import Progress, no_progress

RUNS = 512  # sums that are worked out side by side, each from another place in the networks
RUN_VALUES = 4 * WORD_VALUES
DENSE_SIDE = 4  # a corner of the dense array is enough, since its cells are all alike
SPARSE_PORTS = 4
MAX_COLUMNS = 32

Integers = NDArray[np.int64]


class Operands(NamedTuple):
    values: Integers  # runs × neighbouring positions × RUN_VALUES
    weights: Integers  # runs × outputs × RUN_VALUES


class ArrayEnergy(NamedTuple):
    """Each has an entry for each run."""

    dense_macs: Integers
    nonzero_macs: Integers
    pj: Floats


def draw_operands(frames: Sequence[tuple[Network, Mapping[Tensor, Values]]]) -> Operands:
    """Draw equally many runs from each frame, and from each of its convolutions in proportion to its MACs."""
    rng, runs = np.random.default_rng(0), []
    for (network, tensors), share in zip(frames, np.array_split(np.arange(RUNS), len(frames)), strict=True):
        terms = [(term, layer.size) for layer in network.layers for term in layer.terms]
        macs = np.array([term.tap_weights.size * np.prod(size) * term.synaptic + 1e-9 for term, size in terms])
        for index in np.searchsorted(macs.cumsum() / macs.sum(), (np.arange(len(share)) + 0.5) / len(share)):
            term = terms[index][0]
            pixels = tensors[term.source].reshape(-1, term.source.channels)[:, term.first_channel :][:, : term.channels]
            starts = (rng.integers(len(pixels)) + np.arange(DENSE_SIDE)) * term.channels
            pixel, channel = np.divmod(starts[:, None] + np.arange(RUN_VALUES), term.channels)
            values = pixels[pixel % len(pixels), channel] >> max(term.source.window - 8, 0)
            rows = term.tap_weights.transpose(0, 2, 3, 1).reshape(len(term.weights), -1)
            outputs = (rng.integers(len(rows)) + np.arange(MAX_COLUMNS)) % len(rows)
            runs.append((values, rows[np.ix_(outputs, np.arange(RUN_VALUES) % rows.shape[1])]))
    return Operands(*(np.array(each, np.int64) for each in zip(*runs, strict=True)))


class Bench:
    """Steps a circuit's gates, once for each of many runs at the same time. An array's last axis is the run."""

    def __init__(self, circuit: wiring.Component, library: Library, clock_gating: bool, progress: Progress) -> None:
        top = type(circuit).__name__
        folder = map_to_cells(convert(circuit, top), top, library, clock_gating=clock_gating, progress=progress)
        self._netlist = Netlist(folder, top, library)
        self._meter = Meter(self._netlist, [top])
        self._history: list[Bits] = [self._netlist.blank(RUNS // 64)]
        self._netlist.settle(self._history[0])

    def step(self, **inputs: ArrayLike) -> None:
        """Give a clock edge, after which the inputs take these values."""
        bits = self._netlist.clock_edge(self._history[-1])
        for name, given in inputs.items():
            values = np.asarray(given, np.int64)
            for index in np.ndindex(values.shape[:-1]):
                nets = self._netlist.inputs["_".join(map(str, (name, *index)))]
                bits[nets] = packed((values[index] >> np.arange(len(nets))[:, None] & 1).astype(np.uint8))
        self._netlist.settle(bits)
        self._history.append(bits)

    def read(self, name: str, *shape: int, signed: bool = False) -> Integers:
        ports = [self._netlist.outputs["_".join(map(str, (name, *index)))] for index in np.ndindex(shape)]
        places = 1 << np.arange(len(ports[0]))
        places[-1] *= -1 if signed else 1
        return np.reshape([places @ unpacked(self._history[-1][nets]) for nets in ports], (*shape, RUNS))

    def energy(self) -> Floats:
        """Return the pJ of each step of each run."""
        pj = []
        for first in range(0, len(self._history) - 1, 8):
            stretch = self._history[first : first + 9]
            before, after = np.hstack(stretch[:-1]), np.hstack(stretch[1:])
            before[self._netlist.clocks] = 0
            pj.append(self._meter.measure(before, after).by_sample.reshape(-1, RUNS))
        return np.vstack(pj)


def measure_dense(
    operands: Operands, library: Library, *, clock_gating: bool = True, progress: Progress = no_progress
) -> ArrayEnergy:
    values, weights = operands.values, operands.weights[:, :DENSE_SIDE]
    bench = Bench(DenseArray(DENSE_SIDE, DENSE_SIDE), library, clock_gating, progress)
    bench.step(last=[1] * RUNS)
    for index in range(RUN_VALUES):
        bench.step(values=values[..., index].T, weights=weights[..., index].T, last=[index == RUN_VALUES - 1] * RUNS)
    bench.step()
    _check(bench.read("sums", DENSE_SIDE, DENSE_SIDE, signed=True), np.einsum("rpk,rok->por", values, weights), library)
    macs = np.full(RUNS, values[0].size * DENSE_SIDE)
    return ArrayEnergy(macs, np.count_nonzero(values, axis=(1, 2)) * DENSE_SIDE, bench.energy()[2:].sum(axis=0))


def measure_sparse(
    operands: Operands, library: Library, lanes: int, *, clock_gating: bool = True, progress: Progress = no_progress
) -> ArrayEnergy:
    """The bench plays the spike buffer, and weight RAMs that hold their outputs while they are not read."""
    columns, runs, words = min(lanes // SPARSE_PORTS, MAX_COLUMNS), np.arange(RUNS), RUN_VALUES // WORD_VALUES
    values, weights = operands.values[:, 0], operands.weights[:, :columns]
    stream = np.pad(values.reshape(RUNS, words, WORD_VALUES), ((0, 0), (0, 1), (0, 0)))
    bench = Bench(SparseArray(SPARSE_PORTS, columns), library, clock_gating, progress)
    taken, finished, busy = np.zeros(RUNS, int), np.zeros(RUNS, bool), []
    rows = np.zeros((SPARSE_PORTS, columns, RUNS), int)
    for last in (1, 0, 0, 0):  # An empty sum leaves the array as any finished one does.
        bench.step(last=[last] * RUNS)
    for _ in range(RUN_VALUES):
        bench.step(word=stream[runs, np.minimum(taken, words)].T, last=taken == words - 1, weights=rows)
        busy.append((taken > 0) & ~finished)
        finished |= bench.read("sums_valid") == 1
        if finished.all():
            break
        index = (taken - 1) * WORD_VALUES + SPARSE_PORTS * bench.read("offsets", SPARSE_PORTS)
        read = weights[runs, :, (index + np.arange(SPARSE_PORTS)[:, None]) % RUN_VALUES].transpose(0, 2, 1)
        rows = np.where(bench.read("sends", SPARSE_PORTS)[:, None], read, rows)
        taken += bench.read("ready")
    _check(bench.read("sums", columns, signed=True), np.einsum("rk,rok->or", values, weights), library)
    macs = np.full(RUNS, RUN_VALUES * columns)
    return ArrayEnergy(
        macs, np.count_nonzero(values, axis=1) * columns, (bench.energy()[-len(busy) :] * busy).sum(axis=0)
    )


def _check(sums: Integers, expected: Integers, library: Library) -> None:
    if (sums != expected + EMPTY_SUM).any():
        raise SpikedetError(f"An int8 array's gates give wrong sums. Check the cells' functions in {library.path}.")
