"""`package`."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

from spikedet.report.files import write_json
from spikedet.report.package.folder import Package, check_prefix, package_files, replaceable
from spikedet.runtime.compilation import as_program
from spikedet.runtime.loop import frames_of
from spikedet.runtime.model_files import files_behind, open_program
from spikedet.runtime.models import ModelSpec
from spikedet.runtime.options import Options, takes
from spikedet.spec.program import Program
from spikedet.support import guard
from spikedet.support.errors import SpikedetError
from spikedet.support.files import File, write_file
from spikedet.support.progress import Progress, no_progress
from spikedet.sw.options import SourceOptions
from spikedet.sw.sources.opening import Data, open_inputs

if TYPE_CHECKING:
    from torch.nn import Module


@takes(SourceOptions, "task", "names", "nms_iou", "size", "network")
def package(
    program: File | Program | Module,
    inputs: Data,
    output: File,
    *,
    prefix: str = "spikedet",
    json: File | None = None,
    progress: Progress = no_progress,
    **options: Any,
) -> Package:
    """Write a program and its core into the folder `output`, for a hardware team that has no Python.

    `inputs` are what `run` takes, and the bench runs their first frame.
    `prefix` begins the names of the modules and of the model, so that two packages can share a design.
    """
    check_prefix(prefix)
    stated, folder = Options(**options), Path(output)
    kind = replaceable(folder, prefix)
    model = ModelSpec.of(open_program(as_program(program, stated, progress)), stated).open(progress)
    assert model.program
    host = model.settled_host(stated)
    if host.head and stated.nms_iou:
        host = host.model_copy(update={"head": host.head.model_copy(update={"nms_iou": stated.nms_iou})})
    opened = open_inputs(inputs, host, stated)
    model.check_takes(opened, host)
    if (frame := next(frames_of(opened, model.shape), None)) is None:
        raise SpikedetError("The input has no frame for the bench to run. Give an image, a recording or a .npy file.")

    progress("Generating the package", 0, None)
    files, result = package_files(model.program, host, frame, prefix, folder)
    written = [*((folder / name, kind) for name in files), (json, guard.RESULTS)]
    with guard.guarded(written, [*files_behind([program, *stated.files]), *opened.files]):
        for name, content in files.items():
            write_file(folder / name, content)
        if json:
            write_json(json, result.to_json())
    return result
