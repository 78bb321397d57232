"""`run`."""

from __future__ import annotations

import logging
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from typing import TYPE_CHECKING, Any

from spikedet.report.files import as_skipped, json_stream
from spikedet.report.npz import npz_stream
from spikedet.report.results import Frame
from spikedet.runtime.compilation import as_program
from spikedet.runtime.loop import OnStep, run_items
from spikedet.runtime.model_files import files_behind, is_module, open_program
from spikedet.runtime.models import ModelSpec
from spikedet.runtime.options import Options, takes
from spikedet.runtime.pictures import drawing, picture_files
from spikedet.runtime.reports import Reports
from spikedet.runtime.run_result import Run
from spikedet.spec.program import Program
from spikedet.support import guard
from spikedet.support.errors import SpikedetError
from spikedet.support.files import File
from spikedet.support.progress import Progress, no_progress
from spikedet.sw.options import SourceOptions, TaskOptions
from spikedet.sw.sources.memory import with_frame_shape
from spikedet.sw.sources.opening import Data, open_inputs
from spikedet.sw.tasks.choosing import task_type
from spikedet.sw.tasks.task import SHOWN_CONFIDENCE

if TYPE_CHECKING:
    from torch.nn import Module


@takes(SourceOptions, TaskOptions, "backend", "port", "waveform", "waveform_cycles", "energy_table", "size", "network")
def run(
    program: File | Program | Module,
    inputs: Data,
    *,
    confidence: float = SHOWN_CONFIDENCE,
    json: File | None = None,
    outputs: File | None = None,
    report: File | None = None,
    csv: File | None = None,
    pictures: File | None = None,
    masks: File | None = None,
    video: File | None = None,
    remarks: Sequence[str] = (),
    on_frame: Callable[[Frame], None] | None = None,
    progress: Progress = no_progress,
    **options: Any,
) -> Run:
    """Run a program on the simulator, the RTL or a board. Any other model is first compiled for the default target.

    `inputs` are images, videos, recordings, folders, `.npy` frames, arrays, tensors or PIL images.
    `json`, `outputs`, `report`, `csv`, `video` and `waveform` are files to write, and `pictures` and `masks`
    are folders.
    Frames go to `on_frame` if it is given, and are then not kept, so that memory does not grow with their number.
    A recording gives a frame every `step_ms`, by default the length of the window. `remarks` head the report.
    """
    stated = Options(**options)
    if not 0 <= confidence <= 1:
        raise SpikedetError(f"The confidence is from 0 to 1, not {confidence}.")
    typical = None
    if is_module(program):  # It may say nothing of its input, so it is calibrated on what it is given.
        inputs = typical = with_frame_shape(inputs)[0]
    compiled = as_program(program, stated, progress, typical)
    model = ModelSpec.of(open_program(compiled), stated).open(progress)
    host = model.settled_host(stated)
    task, opened = task_type(host)(host, stated, confidence), open_inputs(inputs, host, stated)
    if masks and not task.has_class_maps:
        raise SpikedetError("Only a segmenter makes masks. Give --task segment if this is one, or ask for --pictures.")
    drawn, class_maps = picture_files(opened, pictures, task.findings), picture_files(opened, masks, "mask")
    written = [(json, guard.RESULTS), (outputs, guard.ARRAYS), (report, guard.PAGE), (csv, guard.TABLE)]
    written += [(video, guard.VIDEO), (stated.waveform, guard.WAVEFORM)]
    drawn_kind = guard.DETECTIONS_PICTURE if host.task == "detect" else guard.PICTURE
    written += [(file, drawn_kind) for file in drawn.values()] + [(file, guard.PICTURE) for file in class_maps.values()]

    with guard.guarded(written, [*files_behind([program, *stated.files]), *opened.files]), ExitStack() as stack:
        total = opened.count(model.shape)
        model.check_takes(opened, host)
        if stated.waveform and total > 1:
            raise SpikedetError(f"A waveform is of one frame, and there are {total}. Give just one.")
        reports = Reports(model, task, opened, stated, source=program, html=report, csv=csv, remarks=remarks)
        result = Run(reports.summary, model, task, opened)
        keepers = [on_frame or result.frames.append]
        listeners: list[OnStep] = [reports.see]

        def rest_of_json() -> dict[str, Any]:
            return {**result.summary.setting, "mean": result.summary.mean, "skipped": result.skipped}

        stack.enter_context(closing(model.backend))
        draw = stack.enter_context(drawing(opened, model.shape, drawn, class_maps, video))
        if json:
            add = stack.enter_context(json_stream(json, "frames", rest_of_json))
            keepers.append(lambda frame: add(frame.to_json()))
        if outputs:
            save = stack.enter_context(npz_stream(outputs))
            listeners.append(lambda tile, step: save(step.outputs))
        else:
            model.read_only_what_matters(task)
        for done in run_items(model, task, opened, lambda done: progress("Running", done, total), listeners):
            reports.add(frame := done.frame, done.item.picture)
            for keep in keepers:
                keep(frame)
            draw(done)
        result.skipped.update(as_skipped(opened.skipped))
        reports.write()
    if result.summary.advice and not outputs:
        logging.getLogger(__name__).warning("%s Or save them with --outputs.", result.summary.advice)
    return result
