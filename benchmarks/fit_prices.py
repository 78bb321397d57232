"""Makes the default prices again, as `spikedet power -o` does but from several networks and targets at once.

    python benchmarks/fit_prices.py SHARED

SHARED holds data/liberty, data/ssdd, data/coco and data/onnx. This rewrites sim/prices.toml.
"""

import argparse
from pathlib import Path

from power_cases import FITTED_TARGETS, LIBERTY, fitted_networks, measure

from spikedet.hw.core import Core
from spikedet.hw.digest import circuit_digest
from spikedet.sim.energy import DEFAULT_PRICES, MJ_PER_PJ, Cost, Prices
from spikedet.sim.power.fit import fit_prices
from spikedet.sim.power.gates import GateLevelCore
from spikedet.sim.power.liberty import Library
from spikedet.sim.price_terms import FITTED_TERMS
from spikedet.spec.target import Target


def measure_all(shared):
    library, networks = Library(shared / LIBERTY), fitted_networks(shared)
    for target_name, target in FITTED_TARGETS.items():
        print(f"Measuring {target_name}", flush=True)
        core = GateLevelCore(target, library)
        yield from ((f"{target_name}, {name}", (core, frame)) for name, frame in measure(core, networks))


def write_prices(named_runs):
    prices = fit_prices([run for _, run in named_runs], Prices(), keep_shape=False)
    heading = f"# Written by benchmarks/fit_prices.py for the circuit {circuit_digest(Core(Target()))}.\n"
    DEFAULT_PRICES.write_text(heading + prices.to_toml(FITTED_TERMS), encoding="utf-8")
    for name, (core, frame) in named_runs:
        gates = frame.by_cell.sum() * MJ_PER_PJ
        error = Cost(frame.counts, core.target, prices).logic_mj.sum() / gates - 1
        print(f"{name:50} {gates * 1e3:8.2f} µJ on the gates, modelled {error:+.1%}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("shared", type=Path)
    write_prices(list(measure_all(parser.parse_args().shared)))
