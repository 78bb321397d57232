"""`verilog`."""

import logging
from pathlib import Path

from spikedet.hw.verilog import Block, block_verilog
from spikedet.runtime.model_files import files_behind, target_of
from spikedet.spec.target import Target
from spikedet.support import guard
from spikedet.support.files import File, write_file
from spikedet.support.progress import Progress, no_progress

WINDOW, LEAK_SHIFT = 8, 2


def verilog(
    block: Block,
    output: File,
    *,
    target: Target | File = "default",
    window: int = WINDOW,
    leak_shift: int = LEAK_SHIFT,
    progress: Progress = no_progress,
) -> Path:
    """Write a block as one Verilog file. `window` is a neuron's T, and `leak_shift` the streaming neuron's leak.

    `target` may be a `.spk` file, for the core that runs that program.
    """
    with guard.guarded([(output, guard.VERILOG)], files_behind([target])):
        _note_unused(block, target, window, leak_shift)
        target = target_of(target)
        if block in ("pe", "core"):  # A neuron takes no time.
            progress("Generating Verilog", 0, None)
        write_file(output, block_verilog(block, target, window=window, leak_shift=leak_shift))
    return Path(output)


def _note_unused(block: Block, target: Target | File, window: int, leak_shift: int) -> None:
    log, is_neuron = logging.getLogger(__name__), block in ("neuron", "streaming-neuron")
    if is_neuron and target != "default":
        log.warning("--target changes nothing in %s. It is for pe and core.", block)
    if not is_neuron and window != WINDOW:
        log.warning("--window changes nothing in %s, which runs programs of any window.", block)
    if block != "streaming-neuron" and leak_shift != LEAK_SHIFT:
        log.warning("--leak-shift changes nothing in %s. It is for streaming-neuron.", block)
