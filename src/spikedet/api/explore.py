"""`explore`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from spikedet.report.design_space import Constraints, Exploration
from spikedet.report.files import as_skipped, write_json
from spikedet.report.front import write_page
from spikedet.runtime.compilation import Compilation
from spikedet.runtime.evaluation import Evaluator
from spikedet.runtime.model_files import NIR, ONNX, files_behind, has_suffix, model_kind
from spikedet.runtime.models import ModelSpec
from spikedet.runtime.options import Options, takes
from spikedet.runtime.sweep import programs_by_window, sweep, target_grid
from spikedet.sim.energy import load_prices
from spikedet.support import guard
from spikedet.support.errors import SpikedetError
from spikedet.support.files import File, write_file
from spikedet.support.progress import Progress, no_progress
from spikedet.support.workers import Workers
from spikedet.sw.options import HostOptions
from spikedet.sw.sources.opening import Data


@takes(HostOptions, "energy_table", "size")
def explore(
    model: File,
    data: File,
    output: File | None = None,
    *,
    lanes: Sequence[int] = (32, 64, 128, 256),
    sram_kib: Sequence[int] = (68, 136, 400),
    bandwidth: Sequence[int] = (2, 4, 8),
    latency: Sequence[int] = (32,),
    windows: Sequence[int] | None = None,
    clock_mhz: float = 100,
    frames: int = 16,
    goal: str = "energy",
    min_fps: float | None = None,
    max_energy_mj: float | None = None,
    max_luts: int | None = None,
    max_block_rams: int | None = None,
    max_map_loss: float = 0.5,
    json: File | None = None,
    report: File | None = None,
    calibrate: Data = None,
    workers: int | None = None,
    cluster: str | None = None,
    progress: Progress = no_progress,
    **options: Any,
) -> Exploration:
    """Cost and score an ONNX model for every combination of the values, and write the chosen target as `output`.

    Accuracy is of the whole validation split, and costs are of `frames` frames spread evenly over it. If no point
    meets the limits, `chosen` is None and `output` is not written. An interrupted call resumes.
    """
    stated = Options(**options)
    written = [(output, guard.SETTINGS), (json, guard.RESULTS), (report, guard.PAGE)]
    with guard.guarded(written, files_behind([model, data, calibrate, *stated.files])) as outputs:
        if has_suffix(model, NIR):
            raise SpikedetError(
                f"{model} is a NIR graph, whose state `explore` cannot carry between the frames that it picks. "
                "Compile it for each --target, and give those programs to `spikedet compare`."
            )
        if model_kind(model) != ONNX:
            raise SpikedetError(
                f"{model} is not an ONNX model. `explore` compiles one for each window; give the .onnx."
            )
        if frames < 1:
            raise SpikedetError(f"--frames is at least 1, not {frames}.")
        constraints = Constraints(goal, min_fps, max_energy_mj, max_luts, max_block_rams, max_map_loss)
        prices = load_prices(stated.energy_table)
        grid = target_grid(lanes, sram_kib, bandwidth, latency, [clock_mhz])
        with Workers(workers, cluster) as team:
            programs = programs_by_window(
                Compilation(model, grid.roomiest, stated, calibrate, accept_loss=True), windows, outputs, progress
            )
            specs = {window: ModelSpec.of(program, stated) for window, program in programs.items()}
            evaluator = Evaluator.open(specs[max(specs)].open(), data, stated)
            outputs.spare(evaluator.inputs.files)
            result = sweep(specs, evaluator, grid, frames, constraints, team, progress)
        if json:
            unreadable = as_skipped(evaluator.inputs.skipped)
            write_json(json, result.to_json() | {"energy_table": prices.model_dump(), "unreadable": unreadable})
        if report:
            write_page(report, Path(model).name, result)
        if output and result.chosen:
            write_file(output, result.chosen.target_file())
    return result
