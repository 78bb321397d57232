"""The two int8 arrays of sim/power/int8_arrays.py on their gates, beside what the default prices say of them.

    python benchmarks/int8_baselines.py SHARED

Each runs real weights and activations of networks that took no part in the fit, and its sums are checked.
"""

import argparse
from pathlib import Path

from power_cases import LIBERTY, held_out_networks

from spikedet.sim.energy import Prices
from spikedet.sim.power.baselines import draw_operands, measure_dense, measure_sparse
from spikedet.sim.power.liberty import Library
from spikedet.sim.price_terms import DENSE_INT8_TERMS, SPARSE_INT8_TERMS
from spikedet.sim.simulator import Simulator


def print_rows(networks, library):
    print("| Network | Inputs not zero | Dense, pJ a MAC | Modelled | Sparse, pJ a MAC done | Modelled |")
    print("|---" * 6 + "|")
    for name, (program, frames) in networks.items():
        operands = draw_operands([(program.network, Simulator(program).run(frames[0], trace=True).tensors)])
        dense, sparse = measure_dense(operands, library), measure_sparse(operands, library, program.target.lanes)
        cells = [name, f"{dense.nonzero_macs.sum() / dense.dense_macs.sum():.0%}"]
        for energy, terms, macs in (
            (dense, DENSE_INT8_TERMS, dense.dense_macs),
            (sparse, SPARSE_INT8_TERMS, sparse.nonzero_macs),
        ):
            modelled = sum(Prices().of_terms(terms, energy, program.target).values())
            cells += [f"{pj.sum() / macs.sum():.2f}" for pj in (energy.pj, modelled)]
        print("|", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("shared", type=Path)
    shared = parser.parse_args().shared
    print_rows(held_out_networks(shared), Library(shared / LIBERTY))
