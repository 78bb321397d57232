"""`verilog`, `synth` and `bitstream`."""

import dataclasses
from pathlib import Path

from spikedet.api.common import check_destinations
from spikedet.hw.board.bitstream import BITSTREAM_FILE, TARGET_FILE, Bitstream, build_bitstream
from spikedet.hw.board.top import board_target
from spikedet.hw.synthesis import Family, Synthesis, synthesize
from spikedet.hw.verilog import Block, block_verilog, module_name
from spikedet.report.files import write_json
from spikedet.spec.board import find_board
from spikedet.spec.target import Target, load_target
from spikedet.support.files import File, replacing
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
    check_destinations([output], [target])
    target = _target_of(target)
    if block in ("pe", "core"):  # a neuron takes no time
        progress("Generating Verilog", 0, None)
    text = block_verilog(block, target, window=window, leak_shift=leak_shift)
    with replacing(output) as scratch:
        scratch.write_text(text, encoding="utf-8")
    return Path(output)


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
    check_destinations([json], [target])
    target = _target_of(target)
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


def bitstream(
    board: str,
    output: File,
    *,
    target: Target | File | None = None,
    seed: int = 1,
    json: File | None = None,
    progress: Progress = no_progress,
) -> Bitstream:
    """Build a board's bitstream in the folder `output`. `target` chooses the core and the clock."""
    chosen, folder = find_board(board), Path(output)
    check_destinations([folder / BITSTREAM_FILE, folder / TARGET_FILE, json], [target])
    fitted = board_target(chosen, load_target(target or chosen.name))
    result = build_bitstream(chosen, fitted, folder, seed, progress)
    if json:
        write_json(json, dataclasses.asdict(result))
    return result


def _target_of(target: Target | File) -> Target:
    if isinstance(target, File) and Path(target).suffix.lower() == ".spk":
        from spikedet.api.accelerator import open_program  # brings NumPy

        return open_program(target).target
    return load_target(target)
