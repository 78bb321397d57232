"""A schedule's instructions as columns of numbers."""

from typing import NamedTuple

import numpy as np

from spikedet.sim.columns import Columns, name_numbers
from spikedet.spec import isa, passes
from spikedet.spec.network import MAX_SIDE
from spikedet.spec.program import Program


class Decoded(NamedTuple):
    """Every `layer` here is an index into `Network.layer_names`."""

    instructions: Columns  # op, overlap and layer; and coded, rows and beats, which are 0 unless it is a transfer
    computes: Columns  # the fields of the instruction and of its WORK, and some that follow from them


def decode(program: Program) -> Decoded:
    schedule = program.schedule
    layer = name_numbers(program.network)[schedule.work["layer"]]

    fields = isa.decode(isa.TRANSFER, schedule.instructions)
    op = fields["op"]
    moves = np.isin(op, isa.TRANSFER_OPS)
    instructions = {name: fields[name] * moves for name in ("coded", "rows", "beats")}
    instructions |= {"op": op, "overlap": fields["overlap"], "layer": layer}

    index = np.flatnonzero(op == isa.Op.COMPUTE)
    computes = isa.decode(isa.COMPUTE, schedule.instructions[index])
    computes |= {name: schedule.work[name][index].astype(np.int64) for name in ("scan", "y", "x")}
    heights, widths = np.array([each.size for each in program.network.layers])[schedule.work["layer"][index]].T
    extent = (len(schedule.scans), MAX_SIDE + 1, MAX_SIDE + 1)
    sweeps = np.ravel_multi_index((computes["scan"], heights, widths), extent)
    byte_steps = np.array([min(8, scan.source.window) * scan.packing for scan in schedule.scans])
    computes |= {
        "index": index,
        "layer": layer[index],
        "layer_height": heights,
        "layer_width": widths,
        "sweep": np.unique(sweeps, return_inverse=True)[1],  # the same for the same scan over layers of one size
        "positions": computes["rows"] * computes["row_length"],
        "scan_cycles": passes.scan_cycles(program.target, computes),
        "byte_steps": byte_steps[computes["scan"]],
    }
    return Decoded(instructions, computes)
