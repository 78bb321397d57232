"""Bits for each value of the 4-step tensors that are large enough to reach memory, under several codes.

    python benchmarks/spike_codes.py DATA PROGRAM... [--frames 8]

The frames are the first tiles of DATA's validation split.
"""

import argparse
from collections import Counter
from itertools import islice
from pathlib import Path

import numpy as np

from spikedet.runtime.loop import frames_of
from spikedet.sim.simulator import Simulator
from spikedet.spec import codec
from spikedet.spec.host import host_of
from spikedet.spec.packing import stored_bytes
from spikedet.spec.program_file import load_program
from spikedet.sw.sources.opening import open_inputs

LEAST_VALUES = 100_000


def bits(values, target):
    """Count the bits that the whole chunks of one tensor take under each code."""
    beat_bits, in_a_chunk = 8 * target.bus_bytes, 2 * target.chunk_beats * target.bus_bytes
    values = values.astype(np.uint8).ravel()[: values.size // in_a_chunk * in_a_chunk]
    beats, kept_bytes = codec.measure(stored_bytes(values, 2).reshape(-1, target.chunk_beats, target.bus_bytes)).T
    groups = values.reshape(-1, 16).any(axis=1)
    return {
        "none": 4 * values.size,
        "the core's": beat_bits * beats.sum(),
        "lanes packed together": beat_bits * (1 - -kept_bytes // target.bus_bytes).sum(),
        "flags, masks and nibbles": groups.size + 16 * groups.sum() + 4 * np.count_nonzero(values),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("programs", type=Path, nargs="+")
    parser.add_argument("--frames", type=int, default=8)
    options = parser.parse_args()
    for file in options.programs:
        program, totals = load_program(file), Counter()
        port, simulator = program.network.inputs[0], Simulator(program)
        frames = frames_of(open_inputs(options.data, host_of(program), split="val"), port.shape[1:])
        for frame in islice(frames, options.frames):
            for tensor, values in simulator.run({port.name: frame}, trace=True).tensors.items():
                if tensor.window <= 4 and tensor.values >= LEAST_VALUES:
                    totals.update(bits(values, program.target))
        print(file.stem, *(f"{name} {4 * total / totals['none']:.2f}" for name, total in totals.items()), sep="; ")


if __name__ == "__main__":
    main()
