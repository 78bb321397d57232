"""Fits the weights of hw/area.py to Yosys's ECP5 netlists, and checks the model on targets that the fit leaves out.

    python benchmarks/area_model.py

Run it after a change to the circuits, and copy the weights that it prints. The table is of the weights now in
hw/area.py. A synthesis takes half a minute to a few minutes, and is cached.
"""

import numpy as np

from spikedet.hw import area
from spikedet.hw.synthesis import synthesize
from spikedet.hw.verilog import block_verilog, module_name
from spikedet.spec.target import Target

# Lanes, KiB and bytes a cycle.
FITTED = [(16, 34, 8), (32, 544, 8), (256, 136, 16)]
HELD_OUT = [(64, 68, 32), (128, 272, 8)]
TOLERANCE = 0.15


def target_of(case):
    return Target(lanes=case[0], sram_kib=case[1], dram_bytes_per_cycle=case[2])


def fit(targets, counts):
    """Least squares of the relative errors."""
    terms = np.array([area.terms(target) for target in targets]) / np.array(counts)[:, None]
    return tuple(np.linalg.lstsq(terms, np.ones(len(counts)))[0].round(1).tolist())


def main():
    netlists = {
        case: synthesize(block_verilog("core", target_of(case)), module_name("core")) for case in FITTED + HELD_OUT
    }
    targets = [target_of(case) for case in FITTED]
    print("LUTS =", fit(targets, [netlists[case].luts - area.buffers(target_of(case))[1] for case in FITTED]))
    print("FLIP_FLOPS =", fit(targets, [netlists[case].flip_flops for case in FITTED]))

    print("\n| Lanes | KiB | Bytes a cycle | Use | LUTs | Flip-flops | Block RAMs |\n" + "|---" * 7 + "|")
    worst = 0
    for case, netlist in netlists.items():
        modelled, cells = area.estimate_area(target_of(case)), []
        for resource in ("luts", "flip_flops", "block_rams"):
            error = getattr(modelled, resource) / getattr(netlist, resource) - 1
            cells.append(f"{getattr(netlist, resource):,} ({error:+.1%})")
            worst = max(worst, abs(error))
        print("|", " | ".join([*map(str, case), "fitted" if case in FITTED else "held out", *cells]), "|")
    if worst > TOLERANCE:
        raise SystemExit(f"The model is off by {worst:.0%}. Copy the weights above into hw/area.py.")


if __name__ == "__main__":
    main()
