"""The two int8 arrays of sim/power/int8_arrays.py on their gates, beside what the default prices say of them.

    python benchmarks/int8_baselines.py nangate45_typ.lib.gz ssdd/images/val coco/images/val2017
        [--sar-models MODEL.onnx] [--convert FastestDet.onnx]

Each runs real weights and activations of networks that took no part in the fit, and its sums are checked.
The arguments are those of power_check.py, which says where the files come from.
"""

from power_cases import held_out_arguments, held_out_networks

from spikedet.sim.energy import Prices
from spikedet.sim.power.baselines import draw_operands, measure_dense, measure_sparse
from spikedet.sim.power.liberty import Library
from spikedet.sim.price_terms import DENSE_INT8_TERMS, SPARSE_INT8_TERMS
from spikedet.sim.simulator import Simulator


def print_rows(library, networks):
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
    arguments = held_out_arguments(__doc__)
    print_rows(Library(arguments.liberty), held_out_networks(arguments))
