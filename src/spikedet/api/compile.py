"""`compile`."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from spikedet.compiler.report import Report
from spikedet.report.files import write_json
from spikedet.report.inspection import Inspection
from spikedet.runtime.compilation import Compilation
from spikedet.runtime.model_files import as_model, files_behind, target_of
from spikedet.runtime.models import ModelSpec
from spikedet.runtime.options import Options, takes
from spikedet.spec.host import METADATA_KEY
from spikedet.spec.image import is_raw_image, raw_image
from spikedet.spec.program import Program
from spikedet.spec.program_file import save_program
from spikedet.spec.target import Target
from spikedet.support import guard
from spikedet.support.files import File, write_file
from spikedet.support.progress import Progress, no_progress
from spikedet.sw.options import SourceOptions
from spikedet.sw.sources.opening import Data

if TYPE_CHECKING:
    from torch.nn import Module

RAW_IMAGE = guard.Kind("a program's raw memory", ".bin", is_raw_image)


@dataclass(frozen=True, repr=False)
class Compiled(Inspection):
    conversion: Report  # This says what the compiler assumed, coarsened and lost.

    def __str__(self) -> str:
        return "\n".join([*self.conversion.lines(), f"{self._line()}."])

    def to_json(self) -> dict[str, Any]:
        return {**super().to_json(), "conversion": dataclasses.asdict(self.conversion)}


@takes(SourceOptions, "task", "names", "size", "network")
def compile(
    model: File | Module,
    output: File | None = None,
    *,
    target: Target | File | Mapping[str, Any] = "default",
    calibrate: Data = None,
    integer_onnx: File | None = None,
    image: File | None = None,
    json: File | None = None,
    window: int = 8,
    dt: float | None = None,
    accept_loss: bool = False,
    progress: Progress = no_progress,
    **options: Any,
) -> Compiled:
    """Turn an ONNX model, a NIR graph, a checkpoint or a module into a program, and save it as `output`.

    `calibrate` is a dataset, whose training split is used, or what `run` takes.
    `preprocessing` and `names` state what the model's own metadata does not.
    `size` fixes a symbolic height and width, and a module needs it unless `calibrate` holds frames.
    `window` is the time steps of a converted ReLU, and under 8 it clips a spiking network's longer spike trains.
    `dt` is the length of a NIR graph's time step in seconds, by default 1e-4.
    A program that is far from its model is refused, unless `accept_loss` is set.
    `image` is the program as raw memory, for a processor beside the core, with a C header of the same name.
    """
    stated, model = Options(**options), as_model(model)
    header = Path(image).parent / f"{Path(image).stem}.h" if image else None
    written = [(output, guard.PROGRAM), (integer_onnx, guard.INTEGER_MODEL), (image, RAW_IMAGE)]
    written += [(header, guard.C_HEADER), (json, guard.RESULTS)]
    with guard.guarded(written, files_behind([model, target, calibrate, *stated.files])) as outputs:
        compilation = Compilation(model, target_of(target), stated, calibrate, window, dt, accept_loss)
        program, lowered = compilation.run(outputs, progress)
        compiled = Compiled(program, lowered.report)
        if integer_onnx:
            write_file(integer_onnx, lowered.integer_onnx({METADATA_KEY: program.host}).SerializeToString())
        if image and header:
            write_file(image, raw_image(program))
            write_file(header, _header(program, header.stem))
        if output:
            save_program(program, Path(output))
        if json:
            write_json(json, compiled.to_json())
    return compiled


def _header(program: Program, stem: str) -> str:
    from spikedet.report.package.description import c_header, describe_program

    model = ModelSpec.of(program, Options()).open()
    return c_header(describe_program(program, model.settled_host(Options())), stem)
