"""Ways of handing spikes to 128 lanes, compared on the spikes that real images cause.

    python benchmarks/dispatch.py IMAGES lean.spk dense.spk

Only the dense and grouped convolutions count, with no firing or memory time, at every eleventh position.
A figure is how many times fewer cycles they take than on an ideal dense array with as many lanes.
"""

import argparse
from collections import Counter
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np
from rich.console import Console
from rich.table import Table

from spikedet.runtime.loop import frames_of
from spikedet.sim.simulator import Simulator
from spikedet.spec.host import Host
from spikedet.spec.passes import PACKED_STEPS, slice_of
from spikedet.spec.program_file import load_program
from spikedet.spec.target import Target
from spikedet.sw.sources.opening import open_inputs

TARGET = Target()
SAMPLE = 11  # it divides no common width, so the samples fall on every column


def spikes_in_words(layer, term, values):
    """Return positions × kernel rows × runs × words × bytes. Padding is silent, and whole pixels join into runs."""
    counts = np.bitwise_count(values)
    if term.source.window <= PACKED_STEPS and counts.shape[2] % 2 == 0:
        counts = counts[..., ::2] + counts[..., 1::2]
    y, x = np.unravel_index(np.arange(0, layer.size[0] * layer.size[1], SAMPLE), layer.size)
    rows, columns = (
        term.origin[a] + at[:, None] * term.stride[a] + np.arange(term.kernel[a]) * term.dilation[a]
        for a, at in enumerate((y, x))
    )
    rows, columns = (
        np.where((at >= 0) & (at < side), at, side) for at, side in zip((rows, columns), counts.shape, strict=False)
    )
    runs = np.pad(counts, [(0, 1), (0, 1), (0, 0)])[rows[:, :, None], columns[:, None]]
    if values.shape[2] == term.source.channels and counts.shape[2] % TARGET.word_bytes:
        runs = runs.reshape(*runs.shape[:2], 1, -1)
    runs = np.pad(runs, [(0, 0)] * 3 + [(0, -runs.shape[3] % TARGET.word_bytes)])
    return runs.reshape(*runs.shape[:3], -1, TARGET.word_bytes).astype(np.int32)


def by_port(words, ports, turning=True):
    """Return the spikes as positions × words × ports."""
    i, j, word, byte = np.indices(words.shape[1:])
    slices = slice_of(TARGET, word * TARGET.word_bytes + byte, i, j) if turning else byte
    loads = [(words * (slices % ports == port)).sum(-1).reshape(len(words), -1) for port in range(ports)]
    return np.stack(loads, axis=-1)


def waiting_by_position(words, ports, turning=True):
    loads = by_port(words, ports, turning)
    return np.maximum(loads.sum(1).max(1), loads.shape[1])


def waiting_by_word(words, ports):
    return np.maximum(by_port(words, ports).max(2), 1).sum(1)


def scanning_for_free(words, ports):
    return by_port(words, ports).sum(1).max(1)


def copies(words, ports):
    loads = by_port(words, 1)
    return np.maximum(-(-loads.sum((1, 2)) // ports), loads.shape[1])


SCHEMES = {  # the numbers of ports to choose from, and a position's cycles
    "The core": ((1, 2, 4, 8), waiting_by_position),
    "Tiles of 32 lanes, so at most 4 ports": ((1, 2, 4), waiting_by_position),
    "One shape, 32 outputs on 4 ports": ((4,), waiting_by_position),
    "A channel always goes to the same port": ((1, 2, 4, 8), partial(waiting_by_position, turning=False)),
    "The ports wait for each other at every word": ((1, 2, 4, 8), waiting_by_word),
    "Silent words are never even read": ((1, 2, 4, 8), scanning_for_free),
    "Each port has a copy of all the weights": ((1, 2, 4, 8), copies),
}


def measure(path, images, frames):
    program = load_program(path)
    simulator, port = Simulator(program), program.network.inputs[0]
    preprocessing = Host.from_json(program.host, path).preprocessing
    totals = Counter()
    for frame in islice(frames_of(open_inputs(images, Host(preprocessing=preprocessing)), port.shape[1:]), frames):
        tensors = simulator.run({port.name: frame}, trace=True).tensors
        for layer in program.network.layers:
            for term in layer.terms:
                if term.synaptic and not term.depthwise and term.source.value_bytes == 1:
                    totals.update(term_cycles(layer, term, tensors[term.source].astype(np.uint8)))
    return totals


def term_cycles(layer, term, source):
    positions, outputs = layer.size[0] * layer.size[1], layer.channels // term.groups
    totals = Counter(macs=term.tap_weights.size * positions)
    for values in np.split(source[..., term.first_channel : term.first_channel + term.channels], term.groups, axis=2):
        words = spikes_in_words(layer, term, values)
        totals["accumulates"] += outputs * words.sum() * positions / len(words)
        for name, (shapes, scheme) in SCHEMES.items():
            left = outputs
            while left > 0:
                ports = next((ports for ports in shapes if TARGET.lanes // ports <= left), shapes[-1])
                totals[name] += scheme(words, ports).mean() * positions
                left -= TARGET.lanes // ports
    return totals


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("images", type=Path)
    parser.add_argument("programs", type=Path, nargs="+")
    parser.add_argument("--frames", type=int, default=8)
    arguments = parser.parse_args()
    results = [measure(path, arguments.images, arguments.frames) for path in arguments.programs]
    table = Table("Scheme", *(path.stem for path in arguments.programs))
    table.add_row("Spikes per synapse", *(f"{each['accumulates'] / each['macs']:.3f}" for each in results))
    for name in SCHEMES:
        table.add_row(name, *(f"{each['macs'] / TARGET.lanes / each[name]:.2f}" for each in results))
    Console(width=120, markup=False).print(table)


if __name__ == "__main__":
    main()
