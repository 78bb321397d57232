"""A schedule's instructions as columns of numbers."""

from typing import NamedTuple

import numpy as np

from spikedet.sim.columns import Columns, name_numbers
from spikedet.spec import isa, timing
from spikedet.spec.program import Program


class Decoded(NamedTuple):
    """Every `layer` here is an index into `Network.layer_names`."""

    instructions: Columns  # op, overlap, packing, beats (of the whole transfer, if it is one) and layer
    computes: Columns  # the fields of the instruction and of its WORK; index, positions and firing


def decode(program: Program) -> Decoded:
    schedule = program.schedule
    layer = name_numbers(program.network)[schedule.work["layer"]]

    fields = isa.decode(isa.TRANSFER, schedule.instructions)
    op = fields["op"]
    moves = np.isin(op, isa.TRANSFER_OPS)
    instructions = {
        "op": op,
        "overlap": fields["overlap"] * (op == isa.Op.LOAD_WEIGHTS),
        "packing": fields["packing"],
        "beats": fields["rows"] * fields["beats"] * moves,
        "layer": layer,
    }

    index = np.flatnonzero(op == isa.Op.COMPUTE)
    computes = isa.decode(isa.COMPUTE, schedule.instructions[index])
    computes |= {name: schedule.work[name][index].astype(np.int64) for name in ("scan", "y", "x")}
    computes |= {
        "index": index,
        "layer": layer[index],
        "positions": computes["rows"] * computes["row_length"],
        "firing": timing.firing_cycles(program.target, computes),
    }
    return Decoded(instructions, computes)
