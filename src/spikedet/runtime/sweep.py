"""Sweeping a design space: a program for each window, costed on each target and scored once."""

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from operator import add

import numpy as np
from pydantic import ValidationError

from spikedet.compiler.clipping import LONGEST_WINDOW, SHORTEST_WINDOW
from spikedet.compiler.schedule import schedule
from spikedet.report.design_space import STATED_KEYS, Constraints, Exploration, Point
from spikedet.runtime.compilation import Compilation
from spikedet.runtime.evaluation import Evaluator
from spikedet.runtime.loop import frames_of
from spikedet.runtime.models import ModelSpec
from spikedet.sim.backend import SimulatorBackend
from spikedet.sim.energy import Cost, Prices, load_prices
from spikedet.spec.network import Network
from spikedet.spec.program import Program
from spikedet.spec.target import Target
from spikedet.support.errors import SpikedetError
from spikedet.support.guard import Guard
from spikedet.support.progress import Progress
from spikedet.support.result_cache import Record, ResultCache, fingerprint
from spikedet.support.validation import describe
from spikedet.support.workers import Workers
from spikedet.sw.data.images import note_left_out
from spikedet.sw.sources.source import Inputs, NothingReadable, Shape
from spikedet.sw.tasks.scores import Scores

MAX_TARGETS = 2000
MAX_FRAME_BYTES = 2**30  # Every worker holds all the frames that are costed.


@dataclass(frozen=True)
class TargetGrid:
    targets: list[Target]
    skipped: list[str]  # This says of each other combination why it is no core.

    @property
    def roomiest(self) -> Target:
        return max(self.targets, key=lambda target: target.spike_buffer_bytes)


def target_grid(*axes: Sequence[float]) -> TargetGrid:
    """Combine values of `STATED_KEYS`. A value that can never be is a mistake."""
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
    return TargetGrid(targets, skipped)


def _name(keys: Mapping[str, float]) -> str:
    return f"{keys['lanes']} lanes, {keys['sram_kib']} KiB, {keys['dram_bytes_per_cycle']} B a cycle"


def programs_by_window(
    compilation: Compilation, windows: Sequence[int] | None, guard: Guard, progress: Progress
) -> dict[int, Program]:
    """Unless the windows are stated, they are the network's own, three quarters of it and half of it."""
    if windows is not None and not (windows and all(SHORTEST_WINDOW <= each <= LONGEST_WINDOW for each in windows)):
        raise SpikedetError(f"Each window is {SHORTEST_WINDOW} to {LONGEST_WINDOW} steps. Got: {list(windows)}.")
    longest, lowered = replace(compilation, window=max(windows or [LONGEST_WINDOW])).run(guard, progress)
    own = lowered.report.window or lowered.report.neuron_window
    if own is None:
        return {LONGEST_WINDOW: longest}
    own = min(own, LONGEST_WINDOW)
    chosen = {max(min(each, own), SHORTEST_WINDOW) for each in windows or (own, own * 3 // 4, own // 2)}
    first, *others = sorted(chosen, reverse=True)
    return {first: longest} | {each: replace(compilation, window=each).run(guard, progress)[0] for each in others}


def sweep(
    specs: Mapping[int, ModelSpec],
    evaluator: Evaluator,
    grid: TargetGrid,
    frames: int,
    constraints: Constraints,
    workers: Workers,
    progress: Progress,
) -> Exploration:
    """`specs` has a program for each window."""
    networks = {window: spec.content.network for window, spec in specs.items() if isinstance(spec.content, Program)}
    sample, tiles = _spread_frames(evaluator.inputs, networks[max(specs)].inputs[0].frame_shape, frames)
    items, prices = len(evaluator.samples), load_prices(specs[max(specs)].options.energy_table)
    costs = Costing(networks, sample, tiles / items, prices).sweep(grid.targets, workers, progress)
    scores = {window: _scores(evaluator, spec, window, workers, progress) for window, spec in specs.items()}
    refused = [f"{_name(dict(target))}: {cost['refused']}" for (_, target), cost in costs.items() if "refused" in cost]
    built = {place: cost for place, cost in costs.items() if "refused" not in cost}
    points = [Point(target, window, scores[window], **cost) for (window, target), cost in built.items()]
    return Exploration(points, constraints, items, tiles, len(sample), list(dict.fromkeys(grid.skipped + refused)))


def _spread_frames(inputs: Inputs, shape: Shape, count: int) -> tuple[list[np.ndarray], int]:
    """Pick frames at even distances among all the tiles of the split, and say how many of those there are."""
    known = set(inputs.skipped)
    starts = np.cumsum([0, *(_tile_count(replace(inputs, sources=[source]), shape) for source in inputs.sources)])
    tiles = int(starts[-1])
    if not tiles:
        raise NothingReadable(list(inputs.skipped.values()))
    for path in sorted(inputs.skipped.keys() - known):
        note_left_out(inputs.skipped[path])
    count = min(count, tiles)
    if count > (most := max(1, MAX_FRAME_BYTES // (4 * math.prod(shape)))):
        raise SpikedetError(f"{count:,} frames of this model take over 1 GiB. Give --frames {most} or fewer.")
    picks = (2 * np.arange(count) + 1) * tiles // (2 * count)
    owners = np.searchsorted(starts, picks, side="right") - 1
    frames = []
    for owner in np.unique(owners):
        stream, wanted = frames_of(Inputs([inputs.sources[owner]]), shape), set(picks[owners == owner] - starts[owner])
        frames += [frame for number, frame in enumerate(stream) if number in wanted]
    return frames, tiles


def _tile_count(inputs: Inputs, shape: Shape) -> int:
    try:
        return sum(item.tile_count for item in inputs.items(shape))
    except NothingReadable:
        return 0


def _scores(evaluator: Evaluator, spec: ModelSpec, window: int, workers: Workers, progress: Progress) -> Scores:
    """They hold for every target, since all compute the same outputs."""
    cache = ResultCache(evaluator.identity(spec))
    if kept := cache.get("scores"):
        return Scores(**kept)

    def of_this_window(activity: str, done: float, total: float | None) -> None:
        progress(f"{activity} a window of {window}", done, total)

    scores = evaluator.judge(evaluator.gather(spec, spec.open(), workers, of_this_window))
    cache.put("scores", {key: value for key, value in vars(scores).items() if key != "details"})
    return scores


@dataclass(frozen=True)
class Costing:
    """It schedules and simulates a network for a target, and is sent to each worker."""

    networks: Mapping[int, Network]  # by window
    frames: Sequence[np.ndarray]
    tiles_per_item: float
    prices: Prices

    def sweep(
        self, targets: Sequence[Target], workers: Workers, progress: Progress
    ) -> dict[tuple[int, Target], Record]:
        networks = {window: fingerprint(network) for window, network in self.networks.items()}
        pieces = {fingerprint(networks[w], w, target): (w, target) for w in networks for target in targets}
        cache = ResultCache(fingerprint(self.frames, self.tiles_per_item, self.prices))
        costs = {}
        for piece, cost in zip(pieces.values(), workers.map(lambda: self.cost, self.cost, pieces, cache), strict=True):
            costs[piece] = cost
            progress("Sweeping", len(costs), len(pieces))
        return costs

    def cost(self, piece: tuple[int, Target]) -> Record:
        network, target = self.networks[piece[0]], piece[1]
        try:
            backend = SimulatorBackend(Program(network, target, schedule(network, target)))
        except SpikedetError as error:
            return {"refused": str(error)}
        steps = map(backend.run, self.frames)
        total = reduce(add, (Cost(step.counts, target, self.prices) for step in steps if step.counts))

        def mean(column: np.ndarray) -> float:
            return float(column.sum()) * self.tiles_per_item / len(self.frames)

        figures = {name: mean(getattr(total.counts, name)) for name in ("cycles", "ac_ops", "dram_bytes")}
        return figures | {"energy_mj": {name: mean(column) for name, column in total.energy_mj.items()}}
