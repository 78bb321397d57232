"""A bound on a program's time, whatever the frame holds."""

from spikedet.sim.timing.costs import Costs
from spikedet.sim.timing.decoding import decode
from spikedet.sim.timing.timeline import ChunkSizes, Timeline
from spikedet.spec import timing
from spikedet.spec.bounds import check_bounds
from spikedet.spec.program import Program


def worst_case_cycles(program: Program) -> int:
    """Take every input byte as full of spikes and every chunk as incompressible, on the target's memory.

    No instruction issues sooner when another takes longer, so no frame can exceed this.
    """
    check_bounds(program)
    decoded, layers = decode(program), len(program.network.layer_names)
    busy = Costs(program.target, decoded, layers).worst_busy
    return int(Timeline(program, decoded, layers).run(busy, ChunkSizes(program).most).issues[-1]) + timing.ISSUE_CYCLES
