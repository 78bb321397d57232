"""`synth`."""

import dataclasses

from spikedet.hw.synthesis import Family, Synthesis, synthesize
from spikedet.hw.verilog import Block, block_verilog, module_name
from spikedet.report.files import write_json
from spikedet.runtime.model_files import files_behind, target_of
from spikedet.spec.target import Target
from spikedet.support import guard
from spikedet.support.files import File
from spikedet.support.progress import Progress, no_progress


def synth(
    block: Block,
    *,
    target: Target | File = "default",
    family: Family = "ecp5",
    window: int = 8,
    route: bool = False,
    json: File | None = None,
    progress: Progress = no_progress,
) -> Synthesis:
    """Count a block's FPGA resources. `route` also places and routes it, aiming at the target's clock."""
    with guard.guarded([(json, guard.RESULTS)], files_behind([target])):
        target = target_of(target)
        result = synthesize(
            block_verilog(block, target, window=window),
            module_name(block),
            family,
            route_at_mhz=target.clock_mhz if route else None,
            progress=progress,
        )
        if json:
            write_json(json, dataclasses.asdict(result))
    return result
