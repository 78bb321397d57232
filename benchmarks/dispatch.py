"""Ways of handing spikes to 128 lanes, compared on the spikes that real images cause.

    python benchmarks/dispatch.py IMAGES lean.spk dense.spk

Only the dense and grouped convolutions count, with no firing or memory time. A figure is how many times fewer cycles
they take than on an ideal dense array with as many lanes.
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
from spikedet.spec.program_file import load_program
from spikedet.spec.target import NIBBLE_STEPS
from spikedet.sw.sources.opening import open_inputs

LANES = 128


def by_port(values, columns):
    """Rows × columns × words × bytes of a port × ports."""
    padded = np.pad(values, [(0, 0), (0, 0), (0, -values.shape[2] % columns)])
    ports = LANES // columns
    return padded.reshape(*values.shape[:2], -1, columns // ports, ports)


def spikes(words):
    return np.bitwise_count(words).sum(3, dtype=np.int32)


def under_taps(term, size, per_pixel):
    """For each position, the sum of `per_pixel` under its taps. Padding counts as the nearest pixel."""
    total = 0
    for tap in np.ndindex(*term.kernel):
        rows, columns = (
            np.clip(term.origin[a] + tap[a] * term.dilation[a] + np.arange(size[a]) * term.stride[a], 0, side - 1)
            for a, side in enumerate(per_pixel.shape[:2])
        )
        total = total + per_pixel[rows][:, columns]
    return total


def busiest_ports(words, port_steps):
    """The beats for each run of so many steps, from the lowest."""
    return [spikes(words >> step & 2**port_steps - 1).max(-1) for step in range(0, 8, port_steps)]


def banks(words, gather):
    low, high = busiest_ports(words, NIBBLE_STEPS)
    return gather((np.maximum(low, 1) + high).sum(2))


def banks_skipping(words, gather, port_steps):
    """As `banks`, but only a wholly silent word takes an empty beat."""
    return gather(np.maximum(sum(busiest_ports(words, port_steps)), 1).sum(2))


def banks_waiting_by_position(words, gather):
    return np.maximum(gather(spikes(words).sum(2)).max(-1), gather(np.full(words.shape[:2], words.shape[2])))


def copies(words, gather):
    return gather(np.maximum(-(-spikes(words).sum(-1) // words.shape[-1]), 1).sum(2))


def doubling(words, gather):
    steps = range(int(words.max()).bit_length() or 1)
    return gather(sum(np.maximum(spikes(words & 1 << step).max(-1), 1) for step in steps).sum(2))


SCHEMES = {
    "32 columns × 4 banks, ports shift by 0 to 3 (the core)": (32, banks),
    "32 × 4, ports shift by 0 to 7": (32, partial(banks_skipping, port_steps=8)),
    "32 × 4, ports shift by 0 or 1": (32, partial(banks_skipping, port_steps=2)),
    "32 × 4, one shifter for each column": (32, partial(banks_skipping, port_steps=1)),
    "32 × 4, no shifter: scan each step, then double": (32, doubling),
    "16 columns × 8 banks": (16, banks),
    "64 columns × 2 banks": (64, banks),
    "32 × 4, shifts of 0 to 7, ports wait for each other once a position": (32, banks_waiting_by_position),
    "32 × 4, shifts of 0 to 7, a copy of the weights for each port": (32, copies),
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
                if term.synaptic and not term.depthwise and term.source != port.tensor:
                    totals.update(term_cycles(layer, term, tensors[term.source].astype(np.uint8)))
    return totals


def term_cycles(layer, term, source):
    def gather(per_pixel):
        return under_taps(term, layer.size, per_pixel)

    totals = Counter(macs=term.tap_weights.size * layer.size[0] * layer.size[1])
    outputs = layer.channels // term.groups
    for values in np.split(source[..., term.first_channel : term.first_channel + term.channels], term.groups, axis=2):
        totals["accumulates"] += outputs * int(gather(np.bitwise_count(values).sum(2)).sum())
        for name, (columns, scheme) in SCHEMES.items():
            totals[name] += -(-outputs // columns) * int(scheme(by_port(values, columns), gather).sum())
    return totals


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("images", type=Path)
    parser.add_argument("programs", type=Path, nargs="+")
    parser.add_argument("--frames", type=int, default=8)
    arguments = parser.parse_args()
    results = [measure(path, arguments.images, arguments.frames) for path in arguments.programs]
    table = Table("After the first layer", *(path.stem for path in arguments.programs))
    table.add_row("Spikes per synapse", *(f"{each['accumulates'] / each['macs']:.3f}" for each in results))
    for name in SCHEMES:
        table.add_row(name, *(f"{each['macs'] / LANES / each[name]:.2f}" for each in results))
    Console(width=120, markup=False).print(table)


if __name__ == "__main__":
    main()
