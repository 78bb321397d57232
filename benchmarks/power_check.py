"""Holds the default prices against the gates on networks and targets that took no part in their fit.

    python benchmarks/power_check.py nangate45_typ.lib.gz ssdd/images/val coco/images/val2017
        [--sar-models MODEL.onnx] [--convert FastestDet.onnx]

Two untrained networks always run. Where OpenSTA is installed as `sta`, it gives a second opinion on leakage and clocks.

OpenSTA has the library as examples/nangate45_typ.lib.gz. SSDD is at github.com/TianwenZhang0825/Official-SSDD, and COCO
at cocodataset.org. FastestDet.onnx is in example/onnx-runtime at github.com/dog-qiuqiu/FastestDet.
"""

import re
import shutil
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from power_cases import HELD_OUT_TARGETS, held_out_arguments, held_out_networks, measure

from spikedet.sim.energy import MJ_PER_PJ, Cost, Prices
from spikedet.sim.power.gates import GateLevelCore
from spikedet.sim.power.liberty import Library
from spikedet.sim.power.sign_off import write_sign_off
from spikedet.sim.power.switching import KINDS

STA_SCRIPT = """\
read_liberty cells.lib
read_verilog netlist.v
link_design spikedet_core
read_sdc constraints.sdc
set_power_activity -global -activity 0
report_power -digits 6
"""


def measure_all(library, networks):
    for target_name, target in HELD_OUT_TARGETS.items():
        core = GateLevelCore(target, library)
        yield from ((target_name, name, core, frame) for name, frame in measure(core, networks))


def row(target_name, name, core, frame):
    gates, cost = frame.by_cell.sum(), Cost(frame.counts, core.target, Prices())
    static_mj = core.meter.leakage_mw.sum() * frame.counts.cycles.sum() / (core.target.clock_mhz * 1e6)
    errors = cost.logic_mj.sum() / (gates * MJ_PER_PJ) - 1, cost.energy_mj["static"].sum() / static_mj - 1
    measured = f"{gates * 1e-6:.3g} ± {2 * frame.variance**0.5 / gates:.1%}"
    return f"| {target_name} | {name} | {measured} | {errors[0]:+.1%} | {errors[1]:+.1%} |"


def second_opinion(library, networks):
    """OpenSTA 2 reads no activity, so the core has no clock gates here, and OpenSTA's data never changes."""
    core = GateLevelCore(next(iter(HELD_OUT_TARGETS.values())), library, clock_gating=False)
    _, frame = next(measure(core, networks))
    cycles, clock_mhz = frame.counts.cycles.sum(), core.target.clock_mhz
    with TemporaryDirectory() as scratch:
        folder = Path(scratch)
        write_sign_off(folder, core.netlist, clock_mhz, frame.activity)
        (folder / "cells.lib").write_text(library.text)
        (folder / "power.tcl").write_text(STA_SCRIPT)
        report = subprocess.run(["sta", "-exit", "power.tcl"], cwd=folder, capture_output=True, text=True).stdout
    internal, leakage = np.array(re.findall(r"^Total +(\S+) +\S+ +(\S+)", report, re.MULTILINE)[0], float) * 1e3
    # OpenSTA leaves the charging of the clock's pins to whatever drives the port, so that is taken out of ours.
    pins = sum(len(each.names) * each.cell.inputs[each.cell.clock].capacitance for each in core.netlist.flip_flops)
    clock_pj = frame.by_cell[:, KINDS.index("clock")].sum() / cycles
    inside_pj = clock_pj - pins * library.pf_per_unit * library.volts**2
    print(f"\nLeakage: {core.meter.leakage_mw.sum():.4g} mW; OpenSTA has {leakage:.4g} mW.")
    print(f"Clocks, inside the cells: {inside_pj * clock_mhz * 1e-3:.4g} mW; OpenSTA has {internal:.4g} mW.")
    print(f"With the charging of their pins: {clock_pj * clock_mhz * 1e-3:.4g} mW.")


if __name__ == "__main__":
    arguments = held_out_arguments(__doc__)
    library, networks = Library(arguments.liberty), held_out_networks(arguments)
    print("| Target | Network | Logic on the gates, µJ | Modelled logic | Modelled leakage |\n|---|---|---|---|---|")
    for each in measure_all(library, networks):
        print(row(*each), flush=True)
    if shutil.which("sta"):
        second_opinion(library, networks)
