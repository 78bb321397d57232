"""`eigencam`."""

from __future__ import annotations

import difflib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from spikedet.report import picture
from spikedet.report.files import write_json
from spikedet.runtime.compilation import as_program
from spikedet.runtime.loop import run_items
from spikedet.runtime.model_files import CHECKPOINT, files_behind, model_kind, open_program
from spikedet.runtime.models import Model, ModelSpec
from spikedet.runtime.options import Options, takes
from spikedet.runtime.pictures import picture_files
from spikedet.sim.backend import FloatBackend, SimulatorBackend
from spikedet.spec.program import Program
from spikedet.support import guard
from spikedet.support.errors import SpikedetError
from spikedet.support.extras import need_pytorch
from spikedet.support.files import File
from spikedet.support.progress import Progress, no_progress
from spikedet.sw.options import SourceOptions, TaskOptions
from spikedet.sw.sources.opening import Data, open_dataset, open_inputs, sample_inputs
from spikedet.sw.sources.tiles import Tile
from spikedet.sw.tasks.choosing import task_type
from spikedet.sw.tasks.eigencam import heat_on_item, principal_heat, share_in_boxes

OPACITY = 0.55
Maps = Mapping[str, np.ndarray]  # These are the last frame's, as height × width × channels, by the layer's name.


@dataclass(frozen=True)
class HeatMap:
    input: str
    layer: str
    picture: Path
    heat_in_boxes: float | None  # This share of the heat lies inside labelled boxes.


@takes(SourceOptions, TaskOptions, "size", "network")
def eigencam(
    model: File | Program,
    inputs: Data,
    output: File,
    *,
    layer: str | None = None,
    labelled: bool = False,
    json: File | None = None,
    progress: Progress = no_progress,
    **options: Any,
) -> list[HeatMap]:
    """Write each image beside its EigenCAM heat map, in the folder `output`. An ONNX model is first compiled.

    `layer` is by default the end of the last attention. With `labelled`, `inputs` is a dataset: its validation split
    is drawn, and the share of the heat inside its boxes is measured.
    """
    stated = Options(**options)
    opened, latest_maps = _open_watched(model, stated, progress)
    host = opened.settled_host(stated)
    if labelled:
        dataset = open_dataset(inputs, host, "val", stated)
        images = sample_inputs(dataset, dataset.val, host, stated)
    else:
        images = open_inputs(inputs, host, stated)
    if not all(source.still for source in images.sources):
        raise SpikedetError("Heat maps are drawn on images. Give images, and a model that takes them.")
    opened.check_takes(images, host)
    opened.backend.run(np.zeros((1, *opened.shape), np.float32))
    name, files = _choose_layer(latest_maps(), layer), picture_files(images, output, "eigencam")
    written = [(json, guard.RESULTS), *((file, guard.PICTURE) for file in files.values())]

    results: list[HeatMap] = []
    seen: list[tuple[Tile, np.ndarray]] = []

    def keep(tile: Tile, _: object) -> None:
        seen.append((replace(tile, frame=np.broadcast_to(0, tile.frame.shape)), latest_maps()[name].copy()))

    with guard.guarded(written, [*files_behind([model, *stated.files]), *images.files]):
        task, total = task_type(host)(host, stated), len(images.sources)
        for done in run_items(opened, task, images, lambda done: progress("Drawing", done, total), [keep]):
            assert done.item.picture
            plain, found = (picture.draw(done.item.picture(), each) for each in (None, done.prediction))
            zoom, (tiles, maps) = max(plain.shape[:2]) / max(done.item.size), zip(*seen, strict=True)
            heat = heat_on_item(principal_heat(np.stack(maps)), tiles, (plain.shape[1], plain.shape[0]), zoom)
            seen.clear()
            blended = cv2.addWeighted(np.ascontiguousarray(picture.heat_map(heat)), OPACITY, plain, 1 - OPACITY, 0)
            picture.write_png(files[done.item.name], np.hstack([found, blended]))
            share = share_in_boxes(heat, images.readable[len(results)].samples[0].boxes * zoom) if labelled else None
            results.append(HeatMap(done.item.name, name, files[done.item.name], share))
        if json:
            write_json(json, {"heat_maps": [vars(each) for each in results]})
    return results


def _open_watched(model: File | Program, options: Options, progress: Progress) -> tuple[Model, Callable[[], Maps]]:
    if isinstance(model, File) and model_kind(model) == CHECKPOINT:
        need_pytorch("Running a checkpoint")
        from spikedet.sw.training.feature_maps import load_watched

        (forward, shape, host), maps = load_watched(model, options.network)
        return Model(FloatBackend(forward), (shape[0], *(options.size or shape[1:])), host), lambda: maps
    program = open_program(as_program(model, options, progress))
    simulator = SimulatorBackend(program, True)

    def summed_over_time() -> Maps:
        return {name: each.sum(axis=0) if each.ndim > 3 else each for name, each in simulator.spike_maps().items()}

    return replace(ModelSpec.of(program, options).open(), backend=simulator), summed_over_time


def _choose_layer(maps: Maps, stated: str | None) -> str:
    names = [name for name, values in maps.items() if values.shape[0] * values.shape[1] > 1]
    if stated in names:
        return str(stated)
    attentions = [name for name in names if "project" in name]
    if attentions and not stated:
        return attentions[-1]
    near = difflib.get_close_matches(stated, names, cutoff=0) if stated else names[-5:]
    fault = f"no map named {stated!r}" if stated else "no attention"
    raise SpikedetError(f"The model has {fault}. Choose one with --layer, such as: {', '.join(near)}.")
