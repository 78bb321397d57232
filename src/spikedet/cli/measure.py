"""The verbs that run a model and report on it."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

from cyclopts import Parameter

import spikedet
from spikedet.cli import options
from spikedet.cli.options import AS_THE_MODEL_SAYS, AS_TRAINED, EVENTS, FILES, Preprocess, Slicing
from spikedet.cli.screen import scores_text, show, show_next, show_written, working
from spikedet.support.errors import SpikedetError


def demo(image: Path | None = None, *, output: options.Folder = Path("demo"), json: options.Json = None) -> None:
    """Find ships with the shipped model on the simulated accelerator.

    Args:
        image: Your own radar image, in place of a synthetic scene.
        output: The folder for the model, its program, the picture, the report and the Verilog.
    """
    from spikedet.report import terminal

    with working() as progress:
        result = spikedet.demo(output, image=image, json=json, progress=progress)
    show(terminal.render(result.run.summary, layers=False), "", *result.remarks, "")
    width = max(len(str(path)) for path in result.files)
    show(*(f"  {path!s:{width}}  {meaning}" for path, meaning in result.files.items()), "")
    show_next("run", output / "model.spk", "YOUR_IMAGES", "--pictures", "found")


def run(
    program: Path,
    /,
    *inputs: Path,
    backend: Literal["sim", "rtl", "board"] = "sim",
    port: str | None = None,
    energy_table: options.EnergyTable = None,
    json: options.Json = None,
    outputs: Annotated[Path | None, options.writes(".npz")] = None,
    report: options.Report = None,
    csv: options.Csv = None,
    pictures: Annotated[Path | None, Parameter(group=FILES, metavar="DIR")] = None,
    video: Annotated[Path | None, Parameter(group=FILES, metavar="FILE")] = None,
    waveform: Annotated[Path | None, options.writes(".vcd")] = None,
    waveform_cycles: Annotated[tuple[int, int], Parameter(group=FILES, metavar="FIRST LAST")] = (0, 10_000),
    preprocess: Preprocess = AS_THE_MODEL_SAYS,
    confidence: Annotated[float, Parameter(group=options.BOXES, alias="--conf")] = 0.25,
    decoder: options.Decoder = None,
    nms_iou: options.NmsIou = None,
    names: options.Names = None,
    slicing: Slicing = AS_TRAINED,
    step_ms: Annotated[float | None, Parameter(group=EVENTS)] = None,
) -> None:
    """Run a program: detections, cycles, operations and energy.

    Args:
        program: A .spk file from `compile`.
        inputs: Images or event recordings, folders of them, or .npy files of float32 frames, N x C x H x W.
        backend: The fast simulator, the Verilog in Verilator, or an FPGA board.
        port: The board's serial port, such as /dev/ttyUSB0 or COM3; or sim:ulx3s-85f for that board in Verilator.
        outputs: The ONNX graph's own outputs, under their names.
        pictures: A folder to draw the images in, with their boxes.
        video: A recording with its boxes, as .gif, .mp4 or .avi.
        step_ms: From one frame to the next: the window, unless stated.
        waveform: The core's signals as VCD, for one frame on the rtl back end.
        waveform_cycles: The stretch that the waveform covers.
        confidence: The least score of a detection.
    """
    from spikedet.report import terminal

    with working() as progress:
        result = spikedet.run(
            program,
            inputs,
            backend=backend,
            port=port,
            confidence=confidence,
            json=json,
            outputs=outputs,
            report=report,
            csv=csv,
            pictures=pictures,
            waveform=waveform,
            waveform_cycles=waveform_cycles,
            energy_table=energy_table,
            decoder=decoder,
            nms_iou=nms_iou,
            preprocessing=preprocess.stated(),
            names=names,
            video=video,
            slicing=slicing.stated(),
            step_ms=step_ms,
            on_frame=lambda frame: None,
            progress=progress,
        )
    show(terminal.render(result.summary))
    show_written(json, outputs, report, csv, pictures, video, waveform)
    _name_skipped(result.skipped, result.summary.count)


def _name_skipped(skipped: Mapping[str, str], others: int) -> None:
    if skipped:
        raise SpikedetError("\n".join([*skipped.values(), f"The results of the other {others:,} frames are kept."]))


def eval(
    model: Path,
    data: Path,
    /,
    *,
    backend: options.Backend = "sim",
    energy_table: options.EnergyTable = None,
    size: options.Size = None,
    json: options.Json = None,
    report: options.Report = None,
    csv: options.Csv = None,
    preprocess: Preprocess = AS_THE_MODEL_SAYS,
    decoder: options.Decoder = None,
    nms_iou: options.NmsIou = None,
    names: options.Names = None,
    slicing: Slicing = AS_TRAINED,
    protocol: Annotated[Literal["gen1", "none"] | None, Parameter(group=EVENTS)] = None,
    noise: Annotated[Literal["random", "background", "mixed"] | None, Parameter(group=EVENTS)] = None,
    noise_level: Annotated[float, Parameter(group=EVENTS)] = 1.0,
    workers: options.Workers = None,
    cluster: options.Cluster = None,
) -> None:
    """Score a model on a dataset's validation split; for a program, with its mean cost.

    Args:
        model: A .safetensors checkpoint, a .onnx model or a .spk program.
        data: A data.yaml, a COCO JSON file or a dataset folder.
        protocol: Unless stated, gen1 for data in Gen1's layout and size.
        noise: Add random events, another scene's background, or to each sample one of the two.
        noise_level: Random events for each real one.
    """
    from spikedet.report import terminal

    with working() as progress:
        result = spikedet.eval(
            model,
            data,
            backend=backend,
            json=json,
            report=report,
            csv=csv,
            energy_table=energy_table,
            decoder=decoder,
            nms_iou=nms_iou,
            preprocessing=preprocess.stated(),
            names=names,
            size=size,
            slicing=slicing.stated(),
            protocol=protocol,
            noise=noise,
            noise_level=noise_level,
            workers=workers,
            cluster=cluster,
            progress=progress,
        )
    if result.summary:
        show(terminal.render(result.summary, layers=False, frames=False), "")
    show(f"{scores_text(result)}, on {result.images:,} {_scored(result.conditions)}.")
    show_written(json, report, csv)
    _name_skipped(result.skipped, result.images)


def _scored(conditions: Mapping[str, Any]) -> str:
    if not conditions:
        return "images"
    noise = f", with {conditions['noise']} noise" if "noise" in conditions else ""
    protocol = ", by Gen1's protocol" if conditions["protocol"] == "gen1" else ""
    events = "simulated events" if conditions["simulated"] else "events"
    return f"windows of {events}{noise}{protocol}"


def energy(
    model: Path,
    data: Path,
    /,
    *,
    coding: Literal["binary", "unary"] = "binary",
    stem: Literal["spikes", "macs"] | None = None,
    energy_table: options.EnergyTable = None,
    size: options.Size = None,
    json: options.Json = None,
    csv: options.Csv = None,
    latex: Annotated[Path | None, options.writes(".tex")] = None,
    preprocess: Preprocess = AS_THE_MODEL_SAYS,
) -> None:
    """Energy by the paper's protocol, for any model, without compiling it.

    Args:
        model: A .safetensors checkpoint or a .onnx model.
        data: A dataset, whose validation split is used; or images, or a .npy of frames.
        coding: A value v is as many spikes as it has set bits (TE-LIF), or v spikes (SpikeYOLO).
        stem: How pixels are charged. Unless stated: as spikes in binary coding, as MACs in unary.
        latex: The table for a paper.
    """
    from spikedet.report import paper_table

    with working() as progress:
        estimate = spikedet.energy(
            model,
            data,
            coding=coding,
            stem=stem,
            json=json,
            csv=csv,
            latex=latex,
            energy_table=energy_table,
            preprocessing=preprocess.stated(),
            size=size,
            progress=progress,
        )
    show(paper_table.render(estimate))
    show_written(json, csv, latex)
    _name_skipped(estimate.skipped, estimate.frames)
