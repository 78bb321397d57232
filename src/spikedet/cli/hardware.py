"""The verbs that generate hardware."""

from pathlib import Path
from typing import Annotated, Any, Literal

import spikedet
from spikedet.cli import options
from spikedet.cli.screen import show, show_next, show_written, working

Block = Literal["neuron", "streaming-neuron", "pe", "core"]


def verilog(
    block: Block,
    /,
    *,
    output: Annotated[Path, options.writes(".v", alias="-o")],
    target: options.CoreTarget = "default",
    window: options.NeuronWindow = 8,
    leak_shift: int = 2,
) -> None:
    """Write the hardware as Verilog.

    Args:
        block: What to write.
        output: The Verilog, as one self-contained file.
        leak_shift: The streaming neuron keeps 1/2^this of its charge at each step.
    """
    with working() as progress:
        spikedet.verilog(block, output, target=target, window=window, leak_shift=leak_shift, progress=progress)
    show_written(output)


def package(
    program: Path,
    /,
    *inputs: Path,
    output: options.Folder,
    prefix: str = "spikedet",
    task: options.Task = None,
    names: options.Names = None,
    nms_iou: float | None = None,
    json: options.Json = None,
    sources: options.Sources | None = None,
) -> None:
    """Write one folder for a hardware team: Verilog, a bench, constraints, IP descriptions and a C runtime.

    Args:
        program: A .spk file from `compile`, whose target's core is written.
        inputs: What `run` takes. The bench runs its first frame.
        output: The folder to write.
        prefix: Begins the names of the modules and of the model, so that two packages can share a design.
        nms_iou: The overlap above which the runtime drops the weaker box.
    """
    stated = options.keywords(sources) | {"task": task, "names": names, "nms_iou": nms_iou}
    with working() as progress:
        result = spikedet.package(program, inputs, output, prefix=prefix, json=json, progress=progress, **stated)
    takes = "images" if result.takes_images else "floats"
    gives = {"detect": "boxes", "classify": "labels", "segment": "masks"}.get(result.task, "the core's own outputs")
    show(f"The top module is {result.top}. The C runtime takes {takes} and gives {gives}.")
    show_written(output, json)
    show(f"`make sim` in that folder checks a frame of {result.bench_cycles:,} cycles in Icarus Verilog.")


def synth(
    block: Block,
    /,
    *,
    target: options.CoreTarget = "default",
    family: Literal["ecp5", "ice40", "xc7"] = "ecp5",
    window: options.NeuronWindow = 8,
    route: bool = False,
    json: options.Json = None,
) -> None:
    """Count the hardware's FPGA resources with Yosys.

    Args:
        block: What to synthesise.
        family: The kind of FPGA.
        route: Also place and route on an ECP5, for the clock rate.
    """
    with working() as progress:
        result = spikedet.synth(
            block, target=target, family=family, window=window, route=route, json=json, progress=progress
        )
    show(
        f"{block} on {family}: {_resources(result)}",
        f"Counted in Yosys's netlist: {result.units}.",
    )
    if result.fmax_mhz:
        show(f"Routed for {result.fmax_mhz:.1f} MHz on an {result.device}, by nextpnr's timing model.")
    show_written(json)


def bitstream(
    *, board: str, output: options.Folder, target: str | None = None, seed: int = 1, json: options.Json = None
) -> None:
    """Build an FPGA board's bitstream with open tools. It runs every program for its target.

    Args:
        board: The board's name, such as ulx3s-85f.
        output: The folder for the bitstream, its target and the tools' logs.
        target: Another core or clock than the board's own, by name or as a TOML file.
        seed: The placer's seed. Another one may meet the clock where this one does not.
    """
    with working() as progress:
        result = spikedet.bitstream(board, output, target=target, seed=seed, json=json, progress=progress)
    show(
        f"{result.board}: {_resources(result)}",
        f"Clocked at {result.clock_mhz:g} MHz; by nextpnr's timing model it reaches {result.fmax_mhz:.1f} MHz.",
    )
    show_written(result.file, result.target_file, json)
    show_next("compile", "model.onnx", "-o", "model.spk", "--target", result.target_file, lead="Load it, and then")


def _resources(result: Any) -> str:
    return (
        f"{result.luts:,} LUTs, {result.flip_flops:,} flip-flops, "
        f"{result.block_rams:,} block RAMs, {result.dsps:,} DSP blocks."
    )
