"""The verbs that run a model and report on it."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

from cyclopts import Parameter

import spikedet
from spikedet.cli import options
from spikedet.cli.options import FILES
from spikedet.cli.screen import show, show_next, show_written, working
from spikedet.support.errors import SpikedetError


def demo(
    image: Path | None = None,
    *,
    output: options.Folder = Path("demo"),
    json: options.Json = None,
    intensity: options.Intensity | None = None,
) -> None:
    """Find ships with the shipped model on the simulated accelerator.

    Args:
        image: Your own radar image, in place of a synthetic scene.
        output: The folder for the model, its program, the picture, the report and the Verilog.
    """
    from spikedet.report import terminal

    with working() as progress:
        result = spikedet.demo(
            output, image=image, intensity=intensity.stated() if intensity else None, json=json, progress=progress
        )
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
    masks: Annotated[Path | None, Parameter(group=FILES, metavar="DIR")] = None,
    video: Annotated[Path | None, Parameter(group=FILES, metavar="FILE")] = None,
    waveform: Annotated[Path | None, options.writes(".vcd")] = None,
    waveform_cycles: Annotated[tuple[int, int], Parameter(group=FILES, metavar="FIRST LAST")] = (0, 10_000),
    sources: options.Sources | None = None,
    confidence: Annotated[float, Parameter(group=options.OUTPUTS, alias="--conf")] = 0.25,
    decoding: options.Decoding | None = None,
) -> None:
    """Run a program, and report its results, cycles, operations and energy.

    Args:
        program: A .spk file from `compile`. A .onnx model, a checkpoint or `ships` is compiled for the default target.
        inputs: Images, videos, event recordings, folders, datasets, or .npy files of float32 frames, N x C x H x W.
        backend: The fast simulator, the Verilog in Verilator, or an FPGA board.
        port: The board's serial port, such as /dev/ttyUSB0 or COM3; or sim:ulx3s-85f for that board in Verilator.
        outputs: The ONNX graph's own outputs, under their names.
        pictures: A folder to draw the images in, with their results.
        masks: A folder for a segmenter's masks, as PNGs of class numbers.
        video: A recording or a video with its results, as .gif, .mp4 or .avi.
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
            masks=masks,
            waveform=waveform,
            waveform_cycles=waveform_cycles,
            energy_table=energy_table,
            video=video,
            on_frame=lambda frame: None,
            progress=progress,
            **options.keywords(sources, decoding),
        )
    show(terminal.render(result.summary))
    show_written(json, outputs, report, csv, pictures, masks, video, waveform)
    _name_skipped(result.skipped, result.summary.count)


def power(
    program: Path,
    /,
    *inputs: Path,
    liberty: Annotated[Path, Parameter(metavar="FILE.lib")],
    clock_gating: Annotated[bool, Parameter(negative="--no-clock-gating")] = True,
    samples: int | None = None,
    energy_table: options.EnergyTable = None,
    output: Annotated[Path | None, options.writes(".toml", alias="-o")] = None,
    export: Annotated[Path | None, Parameter(group=FILES, metavar="DIR")] = None,
    json: options.Json = None,
    sources: options.Sources | None = None,
) -> None:
    """Measure energy, leakage and area on the core's own gates, in your cell library.

    Args:
        program: A .spk file from `compile`, whose target's core is mapped.
        inputs: What `run` takes. A few images are enough.
        liberty: The standard cells, as a Liberty file, which may be gzipped.
        clock_gating: Stop the clocks of registers that are not written.
        samples: The cycles of each tile that run on the gates: 2048 unless stated.
        output: A table for --energy-table, with prices fitted to this library.
        export: A folder for the netlist, its constraints and its activity, for a sign-off tool.
    """
    from spikedet.report.power import render

    with working() as progress:
        result = spikedet.power(
            program,
            inputs,
            liberty=liberty,
            clock_gating=clock_gating,
            energy_table=energy_table,
            output=output,
            export=export,
            json=json,
            progress=progress,
            **options.stated(samples=samples),
            **options.keywords(sources),
        )
    show(render(result))
    show_written(output, export, json)
    _name_skipped(result.skipped, result.frames)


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
    coco_results: Annotated[Path | None, options.writes(".json")] = None,
    sources: options.Sources | None = None,
    decoding: options.Decoding | None = None,
    scoring: options.Scoring | None = None,
    workers: options.Workers = None,
    cluster: options.Cluster = None,
) -> None:
    """Score a model on a dataset's validation split. A program also gets its mean cost.

    Args:
        model: A .safetensors checkpoint, a .onnx model or a .spk program.
        data: A data.yaml, a COCO JSON file or a dataset folder.
        coco_results: A detector's boxes, in the form that COCO's own evaluator reads.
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
            size=size,
            coco_results=coco_results,
            workers=workers,
            cluster=cluster,
            progress=progress,
            **options.keywords(sources, decoding, scoring),
        )
    if result.summary:
        show(terminal.render(result.summary, layers=False, frames=False))
    show(terminal.classes(result.scores))
    show(result.dataset, f"{result.scores}, on {result.images:,} {_scored(result.scores.conditions)}.")
    show_written(json, report, csv, coco_results)
    _name_skipped(result.skipped, result.images)


def _scored(conditions: Mapping[str, Any]) -> str:
    if not conditions:
        return "images"
    noise = f", with {conditions['noise']} noise" if "noise" in conditions else ""
    protocol = ", by Gen1's protocol" if conditions.get("protocol") == "gen1" else ""
    events = "simulated events" if conditions["simulated"] else "events"
    return f"{'windows' if 'protocol' in conditions else 'recordings'} of {events}{noise}{protocol}"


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
    sources: options.Sources | None = None,
) -> None:
    """Estimate any model's energy by the paper's protocol, without compiling it.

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
            size=size,
            progress=progress,
            **options.keywords(sources),
        )
    show(paper_table.render(estimate))
    show_written(json, csv, latex)
    _name_skipped(estimate.skipped, estimate.frames)
