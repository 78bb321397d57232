"""`compile`."""

from __future__ import annotations

import dataclasses
import random
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from spikedet.api.common import check_destinations, note_default_preprocessing
from spikedet.api.inspect import Inspection
from spikedet.api.recordings import frames_for, list_for
from spikedet.compiler.report import Report
from spikedet.report.files import write_json
from spikedet.spec.host import METADATA_KEY, Host, Preprocessing
from spikedet.spec.image import c_header, raw_image
from spikedet.spec.program import Program
from spikedet.spec.program_file import save_program
from spikedet.spec.target import Target, load_target
from spikedet.support.errors import SpikedetError
from spikedet.support.files import File, replacing
from spikedet.support.progress import Progress, no_progress
from spikedet.sw.data.images import UnreadableImage, note_left_out
from spikedet.sw.data.load import DATASET_SUFFIXES, load_dataset
from spikedet.sw.events.datasets import load_recordings
from spikedet.sw.host.choices import NamesChoice, PreprocessingChoice, restate
from spikedet.sw.host.inputs import holds_frames

NOT_ONNX = {
    ".spk": "a program already. To change its target, compile its .onnx model again",
    ".safetensors": "a checkpoint. First make a model of it with `spikedet export`",
    **dict.fromkeys([".pt", ".pth"], "a PyTorch file, which can run code. First export it with torch.onnx.export"),
}


@dataclass(frozen=True)
class Compiled:
    program: Program
    conversion: Report  # what the compiler assumed, coarsened and lost

    def to_json(self) -> dict[str, Any]:
        return {**Inspection(self.program).to_json(), "conversion": dataclasses.asdict(self.conversion)}


def compile(
    model: File,
    output: File | None = None,
    *,
    target: Target | File = "default",
    calibrate: File | None = None,
    integer_onnx: File | None = None,
    image: File | None = None,
    json: File | None = None,
    size: tuple[int, int] | None = None,
    window: int = 8,
    preprocessing: PreprocessingChoice = None,
    names: NamesChoice = None,
    progress: Progress = no_progress,
) -> Compiled:
    """Turn an ONNX model into a program for a target, and save it as `output`.

    `calibrate` is a folder of images or recordings, a dataset's file, or a `.npy` of frames.
    `preprocessing` and `names` state what the model's own metadata does not.
    `size` fixes a symbolic height and width; `window` is the time steps of a converted ReLU, and under 8
    it clips a spiking network's longer spike trains.
    `image` is the program as raw memory, for a processor beside the core, with a C header of the same name.
    """
    if kind := NOT_ONNX.get(Path(model).suffix.lower()):
        raise SpikedetError(f"{model} is {kind}.")
    header = _header_beside(Path(image)) if image else None
    destinations = [output, integer_onnx, image, header, json]
    check_destinations(destinations, [model, target, calibrate, names])
    target = load_target(target)

    from spikedet.compiler.lower import lower
    from spikedet.compiler.onnx_file import read_metadata
    from spikedet.compiler.schedule import schedule

    stated = read_metadata(Path(model)).get(METADATA_KEY)
    host = restate(Host.from_json(stated, model) if stated else Host(), preprocessing, names)
    files = _calibration_files(host, Path(calibrate)) if calibrate else []
    check_destinations(destinations, files)
    random.Random(0).shuffle(files)  # the compiler takes only the first few hundred frames
    if host.preprocessing is None and not all(map(holds_frames, files)):
        note_default_preprocessing(model)
        host = restate(host, Preprocessing())
    lowered = lower(
        Path(model),
        accumulator_bits=target.accumulator_bits,
        frames=(lambda shape: _calibration_frames(host, files, shape)) if files else None,
        host=host,
        size=size,
        window=window,
        progress=progress,
    )
    program = Program(lowered.network, target, schedule(lowered.network, target), host.to_json())
    if integer_onnx:
        content = lowered.integer_onnx({METADATA_KEY: program.host}).SerializeToString()
        with replacing(integer_onnx) as scratch:
            scratch.write_bytes(content)
    if image and header:
        with replacing(image) as memory, replacing(header) as text:
            memory.write_bytes(raw_image(program))
            text.write_text(c_header(program), encoding="ascii")
    if output:
        save_program(program, Path(output))
    compiled = Compiled(program, lowered.report)
    if json:
        write_json(json, compiled.to_json())
    return compiled


def _header_beside(image: Path) -> Path:
    """The user did not name this file, so it may replace only an earlier one of ours."""
    header = image.parent / f"{image.stem}.h"
    if header.is_file() and b"#define SPIKEDET_HEADER_VERSION" not in header.read_bytes():
        raise SpikedetError(f"{header} is not a header that spikedet wrote. Give --image another name.")
    return header


def _calibration_files(host: Host, place: Path) -> list[Path]:
    """A dataset's training split, or else what `run` takes."""
    if place.suffix.lower() not in DATASET_SUFFIXES:
        return list_for(host, place)
    dataset = (load_recordings if host.events else load_dataset)(place, ["train"])
    return list(dict.fromkeys(sample.path for sample in dataset.train))


def _calibration_frames(host: Host, files: list[Path], shape: tuple[int, ...]) -> Iterator[np.ndarray]:
    for file in files:
        try:
            yield from frames_for(host, [file], shape)
        except UnreadableImage as error:
            note_left_out(str(error))
