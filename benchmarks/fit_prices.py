"""Makes the default prices again, as `spikedet power -o` does but from several networks and targets at once.

    python benchmarks/fit_prices.py nangate45_typ.lib.gz ssdd/images/train coco/images/train2017 espcn.onnx

This rewrites sim/prices.toml.

OpenSTA has the library as examples/nangate45_typ.lib.gz. SSDD is at github.com/TianwenZhang0825/Official-SSDD, and COCO
at cocodataset.org. The ESPCN model is data/onnx/bsd300x3-espcn/nn_resize/quant_model.onnx in the package qonnx.
"""

from pathlib import Path

from power_cases import FITTED_TARGETS, argument_parser, fitted_networks, measure

from spikedet.hw.core import Core
from spikedet.hw.digest import circuit_digest
from spikedet.sim.energy import DEFAULT_PRICES, MJ_PER_PJ, Cost, Prices
from spikedet.sim.power.fit import fit_prices
from spikedet.sim.power.gates import GateLevelCore
from spikedet.sim.power.liberty import Library
from spikedet.sim.price_terms import FITTED_TERMS
from spikedet.spec.target import Target


def measure_all(library, networks):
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
    parser = argument_parser(__doc__)
    parser.add_argument("espcn", type=Path, help="QONNX's quantised ESPCN")
    arguments = parser.parse_args()
    library = Library(arguments.liberty)
    networks = fitted_networks(arguments.sar_images, arguments.photos, arguments.espcn)
    write_prices(list(measure_all(library, networks)))
