"""`explore`."""

import itertools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from operator import add
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import ValidationError

from spikedet.api.common import as_skipped, check_destinations, model_kind, valid_text
from spikedet.api.compile import Compiled, compile
from spikedet.api.eval import prepare
from spikedet.api.recordings import frames_for, window_frames
from spikedet.api.resuming import Shelf, fingerprint
from spikedet.api.trial import Subject, Trial
from spikedet.api.workers import Result, Workers
from spikedet.compiler.clipping import LONGEST_WINDOW, SHORTEST_WINDOW
from spikedet.compiler.schedule import schedule
from spikedet.report.design_space import STATED_KEYS, Exploration, Point, Wishes
from spikedet.report.files import write_json
from spikedet.report.front import write_page
from spikedet.sim.energy import Cost, Prices, load_prices
from spikedet.sim.simulator import Simulator
from spikedet.spec.network import Network
from spikedet.spec.program import Program
from spikedet.spec.target import Target
from spikedet.support.errors import SpikedetError
from spikedet.support.files import File, replacing
from spikedet.support.progress import Progress, no_progress
from spikedet.support.validation import describe
from spikedet.sw.events.datasets import timed
from spikedet.sw.events.source import sample_windows
from spikedet.sw.host import Decoder, Scores
from spikedet.sw.host.choices import NamesChoice, PreprocessingChoice

MAX_TARGETS = 2000
MAX_FRAME_BYTES = 2**30  # of the costed frames together, which every worker holds


def explore(
    model: File,
    data: File,
    output: File | None = None,
    *,
    lanes: Sequence[int] = (32, 64, 128, 256),
    sram_kib: Sequence[int] = (68, 136, 272),
    bandwidth: Sequence[int] = (2, 4, 8),
    latency: Sequence[int] = (32,),
    windows: Sequence[int] | None = None,
    clock_mhz: float = 100,
    frames: int = 16,
    json: File | None = None,
    report: File | None = None,
    calibrate: File | None = None,
    size: tuple[int, int] | None = None,
    energy_table: Prices | File | None = None,
    decoder: Decoder | str | None = None,
    nms_iou: float | None = None,
    preprocessing: PreprocessingChoice = None,
    names: NamesChoice = None,
    workers: int | None = None,
    cluster: str | None = None,
    progress: Progress = no_progress,
    **wishes: Any,
) -> Exploration:
    """Cost and score an ONNX model for every combination of the values, and write the chosen target as `output`.

    mAP is of the whole validation split, and costs are of `frames` frames spread evenly over it.
    `wishes` are any of `goal`, `min_fps`, `max_energy_mj`, `max_luts`, `max_block_rams` and `max_map_loss`. If no
    point meets them, `chosen` is None and `output` is not written. An interrupted call resumes.
    """
    check_destinations([output, json, report], [model, data, calibrate, energy_table, names, decoder])
    if model_kind(model) != ".onnx":
        raise SpikedetError(f"{model} is not an ONNX model. `explore` compiles one for each window; give the .onnx.")
    if frames < 1:
        raise SpikedetError(f"--frames is at least 1, not {frames}.")
    if windows is not None and not (windows and all(SHORTEST_WINDOW <= each <= LONGEST_WINDOW for each in windows)):
        raise SpikedetError(f"Each window is {SHORTEST_WINDOW} to {LONGEST_WINDOW} steps. Got: {list(windows)}.")
    wanted, prices, team = Wishes(**wishes), load_prices(energy_table), Workers(workers, cluster)
    targets, skipped = _targets(lanes, sram_kib, bandwidth, latency, [clock_mhz])
    roomiest = max(targets, key=lambda target: target.spike_buffer_bytes)

    def compile_for(window: int) -> Compiled:
        options: dict[str, Any] = {"calibrate": calibrate, "size": size, "preprocessing": preprocessing, "names": names}
        return compile(model, target=roomiest, window=window, progress=progress, **options)

    with team:
        programs = dict(_programs(compile_for, windows))
        subject = Subject(programs[max(programs)], "sim", prices)
        first = prepare(subject, data, decoder, nms_iou, destinations=[output, json, report], decode=True)
        networks = {window: program.network for window, program in programs.items()}
        sample, tiles = _spread_frames(first, frames)
        costing = Costing(networks, sample, tiles / len(first.samples), prices)
        costs = costing.sweep(targets, team, progress)
        scores = {window: _scores(first.of(program), window, team, progress) for window, program in programs.items()}
    skipped += [f"{_name(dict(target))}: {cost['refused']}" for (_, target), cost in costs.items() if "refused" in cost]
    built = {place: cost for place, cost in costs.items() if "refused" not in cost}
    points = [Point(target, window, *scores[window], **cost) for (window, target), cost in built.items()]
    result = Exploration(points, wanted, len(first.samples), tiles, len(sample), list(dict.fromkeys(skipped)))
    if json:
        write_json(
            json, result.to_json() | {"energy_table": prices.model_dump(), "unreadable": as_skipped(first.skipped)}
        )
    if report:
        write_page(report, valid_text(Path(model).name), result)
    if output and result.chosen:
        with replacing(output) as scratch:
            scratch.write_text(result.chosen.target_file(), encoding="utf-8")
    return result


def _targets(*axes: Sequence[float]) -> tuple[list[Target], list[str]]:
    """The combinations that are cores, and why the others are not. A value that can never be is a mistake."""
    axes = tuple(sorted(set(axis)) for axis in axes)
    if not 1 <= (count := math.prod(map(len, axes))) <= MAX_TARGETS:
        raise SpikedetError(f"Those values make {count:,} targets. A sweep takes from 1 to {MAX_TARGETS:,}.")
    targets, skipped = [], []
    for values in itertools.product(*axes):
        keys = dict(zip(STATED_KEYS, values, strict=True))
        try:
            targets.append(Target.model_validate(keys))
        except ValidationError as error:
            if set(error.errors()[0]["loc"]) & keys.keys():
                raise SpikedetError(f"Cannot sweep that: {describe(error)}.") from error
            skipped.append(f"{_name(keys)}: {describe(error)}.")
    if not targets:
        raise SpikedetError(f"None of those values make a core. {skipped[0]}")
    return targets, skipped


def _name(keys: Mapping[str, float]) -> str:
    return f"{keys['lanes']} lanes, {keys['sram_kib']} KiB, {keys['dram_bytes_per_cycle']} B a cycle"


def _programs(compile_for: Callable[[int], Compiled], windows: Sequence[int] | None) -> Iterator[tuple[int, Program]]:
    """Unless they are stated: the network's own window, three quarters of it and half of it."""
    longest = compile_for(max(windows or [LONGEST_WINDOW]))
    own = longest.conversion.window or longest.conversion.neuron_window
    if own is None:
        yield LONGEST_WINDOW, longest.program
        return
    own = min(own, LONGEST_WINDOW)
    chosen = {max(min(each, own), SHORTEST_WINDOW) for each in windows or (own, own * 3 // 4, own // 2)}
    for window in sorted(chosen, reverse=True):
        yield window, (longest if window == max(chosen) else compile_for(window)).program


def _spread_frames(trial: Trial, count: int) -> tuple[list[np.ndarray], int]:
    """Frames at even distances among all the tiles of the split, and how many of those there are."""
    host, shape = trial.detector.host, trial.detector.shape
    starts = np.cumsum([0, *(trial.detector.tile_count(sample.height, sample.width) for sample in trial.samples)])
    tiles = int(starts[-1])
    count = min(count, tiles)
    if not count:
        raise SpikedetError("The validation split has nothing to score.")
    if count > (most := max(1, MAX_FRAME_BYTES // (4 * math.prod(shape)))):
        raise SpikedetError(f"{count:,} frames of this model take over 1 GiB. Give --frames {most} or fewer.")
    picks = (2 * np.arange(count) + 1) * tiles // (2 * count)
    owners = np.searchsorted(starts, picks, side="right") - 1
    frames = []
    for owner in np.unique(owners):
        sample, wanted = trial.samples[owner], set(picks[owners == owner] - starts[owner])
        if host.events:
            stream = window_frames(host, sample_windows(timed([sample]), host.events), shape)
        else:
            stream = frames_for(host, [sample.path], shape)
        frames += [frame for number, frame in enumerate(stream) if number in wanted]
    return frames, tiles


def _scores(trial: Trial, window: int, workers: Workers, progress: Progress) -> Scores:
    """They hold for every target, since all compute the same outputs."""
    shelf = Shelf(trial.identity())
    if kept := shelf.get("scores"):
        return Scores(**kept)
    scores = trial.score(workers, lambda task, done, total: progress(f"{task} a window of {window}", done, total))
    shelf.put("scores", scores._asdict())
    return scores


@dataclass(frozen=True)
class Costing:
    """Schedules and simulates a network for a target. It is sent to each worker."""

    networks: Mapping[int, Network]  # by window
    frames: Sequence[np.ndarray]
    tiles_per_image: float
    prices: Prices

    def sweep(
        self, targets: Sequence[Target], workers: Workers, progress: Progress
    ) -> dict[tuple[int, Target], Result]:
        networks = {window: fingerprint(network) for window, network in self.networks.items()}
        tasks = {fingerprint(networks[w], w, target): (w, target) for w in networks for target in targets}
        shelf = Shelf(fingerprint(self.frames, self.tiles_per_image, self.prices))
        costs = {}
        for task, cost in zip(tasks.values(), workers.map(lambda: self.cost, self.cost, tasks, shelf), strict=True):
            costs[task] = cost
            progress("Sweeping", len(costs), len(tasks))
        return costs

    def cost(self, task: tuple[int, Target]) -> Result:
        network, target = self.networks[task[0]], task[1]
        try:
            simulator = Simulator(Program(network, target, schedule(network, target)))
        except SpikedetError as error:
            return {"refused": str(error)}
        counts = (simulator.run({network.inputs[0].name: frame}).counts for frame in self.frames)
        total = reduce(add, (Cost(each, target, self.prices) for each in counts))

        def mean(column: np.ndarray) -> float:
            return float(column.sum()) * self.tiles_per_image / len(self.frames)

        figures = {name: mean(getattr(total.counts, name)) for name in ("cycles", "ac_ops", "dram_bytes")}
        return figures | {"energy_mj": {name: mean(column) for name, column in total.energy_mj.items()}}
