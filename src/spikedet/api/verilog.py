"""`verilog`."""

from pathlib import Path

from spikedet.hw.verilog import Block, block_verilog
from spikedet.runtime.model_files import files_behind, target_of
from spikedet.spec.target import Target
from spikedet.support import guard
from spikedet.support.files import File, write_file
from spikedet.support.progress import Progress, no_progress


def verilog(
    block: Block,
    output: File,
    *,
    target: Target | File = "default",
    window: int = 8,
    leak_shift: int = 2,
    progress: Progress = no_progress,
) -> Path:
    """Write a block as one Verilog file. `window` is a neuron's T, and `leak_shift` the streaming neuron's leak.

    `target` may be a `.spk` file, for the core that runs that program.
    """
    with guard.guarded([(output, guard.VERILOG)], files_behind([target])):
        target = target_of(target)
        if block in ("pe", "core"):  # A neuron takes no time.
            progress("Generating Verilog", 0, None)
        write_file(output, block_verilog(block, target, window=window, leak_shift=leak_shift))
    return Path(output)
