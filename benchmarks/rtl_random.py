"""Seeded random networks on random targets, each held to the simulator in every fired value, issue time and counter.

    python -m benchmarks.rtl_random [--networks 500] [--skip TARGETS]

It stops at the first difference. Half of the networks are lean, and a third are not fused, so that more of
their tensors go through the codec.
Each network runs a random frame, and every other one a silent or a full one too.
"""

import argparse
from itertools import count

from spikedet.compiler.schedule import search
from spikedet.sim.rtl.backend import RtlSimulator
from tests.hw.programs import random_program
from tests.networks import random_inputs, random_target

LANES = (16, 16, 16, 32, 32, 32, 64, 64, 128, 128, 256, 512, 1024)  # a target for each; wide ones are slow to build
LATENCIES = (1, 2, 7, 32, 100)
SHOWN = (
    "lanes",
    "columns",
    "neurons",
    "pipelined",
    "bus_bytes",
    "burst_beats",
    "accumulator_bits",
    "spike_buffer_bytes",
    "spike_banks",
)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--networks", type=int, default=500)
    parser.add_argument("--skip", type=int, default=0, help="leave out the first targets, to go on with a run")
    options = parser.parse_args()
    networks, coded, cycles, fused = 0, 0, [], search.MAX_FUSED_STAGES
    targets = map(random_target, count())
    for index, lanes in enumerate(LANES):
        target = next(target for target in targets if target.lanes == lanes)
        if index < options.skip:
            continue
        print(", ".join(f"{key} {getattr(target, key)}" for key in SHOWN), end=": seeds", flush=True)
        for seed in range(index, options.networks, len(LANES)):
            print("", seed, end="", flush=True)
            search.MAX_FUSED_STAGES = 1 if seed % 3 == 0 else fused
            program = random_program(
                seed, target.model_copy(update={"dram_latency": LATENCIES[seed % len(LATENCIES)]}), lean=seed % 2
            )
            networks += 1
            coded += bool(program.schedule.coded)
            rtl = RtlSimulator(program, quick=True, seed=seed)
            for kind in ("random", *[(), ("silent",), (), ("full",)][seed // len(LANES) % 4]):
                cycles.append(rtl.run(random_inputs(program.network, seed, kind)).cycles)
        print()
    print(f"Equal on {networks} networks ({coded} with coded tensors): {len(cycles)} frames, {sum(cycles):,} cycles.")


if __name__ == "__main__":
    main()
