"""The verb that sweeps a design space."""

from pathlib import Path
from typing import Annotated, Any, Literal

from cyclopts import Group, Parameter

import spikedet
from spikedet.cli import options
from spikedet.cli.screen import show, show_next, show_written, working
from spikedet.support.errors import SpikedetError

SWEEP = Group("What to sweep", sort_key=-1)
CHOICE = Group("Which point to choose", sort_key=0)

Values = Annotated[list[str] | None, Parameter(group=SWEEP, consume_multiple=1, metavar="N...")]


def explore(
    model: Path,
    data: Path,
    /,
    *,
    lanes: Values = None,
    sram_kib: Values = None,
    bandwidth: Values = None,
    latency: Values = None,
    windows: Values = None,
    clock_mhz: Annotated[float, Parameter(group=SWEEP)] = 100,
    frames: Annotated[int, Parameter(group=SWEEP)] = 16,
    goal: Annotated[Literal["energy", "fps", "luts", "block-rams", "map"], Parameter(group=CHOICE)] = "energy",
    min_fps: Annotated[float | None, Parameter(group=CHOICE)] = None,
    max_energy_mj: Annotated[float | None, Parameter(group=CHOICE)] = None,
    max_luts: Annotated[int | None, Parameter(group=CHOICE)] = None,
    max_block_rams: Annotated[int | None, Parameter(group=CHOICE)] = None,
    max_map_loss: Annotated[float, Parameter(group=CHOICE)] = 0.5,
    output: Annotated[Path | None, options.writes(".toml", alias="-o")] = None,
    report: options.Report = None,
    json: options.Json = None,
    calibrate: Path | None = None,
    size: options.Size = None,
    energy_table: options.EnergyTable = None,
    sources: options.Sources | None = None,
    decoding: options.Decoding | None = None,
    scoring: options.Scoring | None = None,
    workers: options.Workers = None,
    cluster: options.Cluster = None,
) -> None:
    """Sweep targets and windows for frame rate, energy, area and mAP. The same command again resumes.

    Args:
        model: The .onnx file.
        data: A data.yaml, a COCO JSON file or a dataset folder.
        lanes: The numbers of lanes to try: 32 64 128 256 unless stated.
        sram_kib: The sizes of the three buffers together: 68 136 400 unless stated.
        bandwidth: The bytes that the external memory moves in a cycle: 2 4 8 unless stated.
        latency: The cycles before that memory answers: 32 unless stated.
        windows: The time steps to try. Unless stated, they are the network's own, three quarters of them and half.
        clock_mhz: The assumed clock, which turns cycles into frames a second.
        frames: How many frames are simulated at each point. mAP is of the whole split.
        goal: What to make best, within the limits.
        min_fps: The least frames a second.
        max_energy_mj: The most total energy for an image.
        max_luts: The most LUTs of an ECP5.
        max_block_rams: The most block RAMs of 18 kbit.
        max_map_loss: The most points of mAP50:95 to lose against the best window.
        output: The chosen point as a target file.
        calibrate: Typical inputs, as for `compile`. A ReLU network needs them.
    """
    from spikedet.report import front

    axes = {"lanes": lanes, "sram_kib": sram_kib, "bandwidth": bandwidth, "latency": latency, "windows": windows}
    stated: dict[str, Any] = {name: _numbers(name, words) for name, words in axes.items() if words is not None}
    with working() as progress:
        result = spikedet.explore(
            model,
            data,
            output,
            **stated,
            clock_mhz=clock_mhz,
            frames=frames,
            json=json,
            report=report,
            calibrate=calibrate,
            size=size,
            energy_table=energy_table,
            workers=workers,
            cluster=cluster,
            progress=progress,
            goal=goal,
            min_fps=min_fps,
            max_energy_mj=max_energy_mj,
            max_luts=max_luts,
            max_block_rams=max_block_rams,
            max_map_loss=max_map_loss,
            **options.keywords(sources, decoding, scoring),
        )
    show(front.render(result), "", front.method(result))
    if result.skipped:
        show(f"Left out {len(result.skipped):,}, such as {result.skipped[0]}")
    show_written(json, report, output if result.chosen else None)
    if not result.chosen:
        raise SpikedetError(result.constraints.why_not(result.points))
    show("", f"* is the best for {result.constraints}:", *result.chosen.target_file().splitlines()[1:], "")
    if not output:
        show("Save that as target.toml, or add: -o target.toml")
    chosen = options.as_words(target=output or "target.toml", window=result.chosen.window)
    task, names = (decoding.task, decoding.names) if decoding else (None, None)
    repeated = options.as_words(calibrate=calibrate, size=size, sources=sources, task=task, names=names)
    show_next("compile", model, "-o", "model.spk", *chosen, *repeated)


def _numbers(name: str, words: list[str]) -> list[int]:
    try:
        return [int(word) for word in options.words(words)]
    except ValueError as error:
        raise SpikedetError(f"--{name.replace('_', '-')} takes whole numbers, not {' '.join(words)}.") from error
