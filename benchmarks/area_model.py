"""Fits the weights of hw/area.py to Yosys's ECP5 netlists, and checks the model on targets that the fit leaves out.

    python benchmarks/area_model.py

Run it after a change to the circuits, and copy the weights that it prints. The table is of the weights now in
hw/area.py. It also records the counts of the held-out targets for tests/hw/test_area.py, each with its circuit's
digest. A synthesis takes half a minute to a few minutes, and is cached.
"""

import json
from pathlib import Path

import numpy as np

from spikedet.hw import area
from spikedet.hw.core import Core
from spikedet.hw.digest import circuit_digest
from spikedet.hw.synthesis import synthesize
from spikedet.hw.verilog import block_verilog, module_name
from spikedet.spec.target import Target

# Lanes, KiB and bytes a cycle.
FITTED = [(16, 34, 8), (32, 544, 8), (128, 272, 16)]
HELD_OUT = [(64, 136, 8)]
RESOURCES = ("luts", "flip_flops", "block_rams")
TOLERANCE = 0.15
RECORD = Path(__file__).parents[1] / "tests" / "hw" / "area_counts.json"


def keys_of(case):
    return dict(zip(("lanes", "sram_kib", "dram_bytes_per_cycle"), case, strict=True)) | {"pipelined": 1}


def target_of(case):
    return Target(**keys_of(case))


def netlist_of(case):
    return synthesize(block_verilog("core", target_of(case)), module_name("core"))


def record():
    records = []
    for case in HELD_OUT:
        netlist, circuit = netlist_of(case), circuit_digest(Core(target_of(case)))
        counts = {resource: getattr(netlist, resource) for resource in RESOURCES}
        records.append({"target": keys_of(case), "circuit": circuit, "counts": counts})
    RECORD.write_text(json.dumps(records, indent=2) + "\n")


def ram_luts(target):
    return area.ram_cells(area.buffers(target) + area.small_rams(target))[1]


def fit(targets, counts):
    """Fit the weights by least squares of the relative errors."""
    terms = np.array([area.terms(target) for target in targets]) / np.array(counts)[:, None]
    return tuple(np.linalg.lstsq(terms, np.ones(len(counts)))[0].round(1).tolist())


def main():
    netlists = {case: netlist_of(case) for case in FITTED + HELD_OUT}
    record()
    targets = [target_of(case) for case in FITTED]
    print("LUTS =", fit(targets, [netlists[case].luts - ram_luts(target_of(case)) for case in FITTED]))
    print("FLIP_FLOPS =", fit(targets, [netlists[case].flip_flops for case in FITTED]))

    print("\n| Lanes | KiB | Bytes a cycle | Use | LUTs | Flip-flops | Block RAMs |\n" + "|---" * 7 + "|")
    worst = 0
    for case, netlist in netlists.items():
        modelled, cells = area.estimate_area(target_of(case)), []
        for resource in RESOURCES:
            error = getattr(modelled, resource) / getattr(netlist, resource) - 1
            cells.append(f"{getattr(netlist, resource):,} ({error:+.1%})")
            worst = max(worst, abs(error))
        print("|", " | ".join([*map(str, case), "fitted" if case in FITTED else "held out", *cells]), "|")
    if worst > TOLERANCE:
        raise SystemExit(f"The model is off by {worst:.0%}. Copy the weights above into hw/area.py.")


if __name__ == "__main__":
    main()
