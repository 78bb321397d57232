"""`compile`, and what `inspect` tells of a program."""

from __future__ import annotations

import dataclasses
import random
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from spikedet.api.accelerator import host_of
from spikedet.api.common import File, Progress, check_destinations, no_progress, note_default_preprocessing
from spikedet.api.recordings import frames_for, list_for
from spikedet.compiler.report import Report
from spikedet.sim.report.files import write_json
from spikedet.spec.files import replacing
from spikedet.spec.host import METADATA_KEY, Host, Preprocessing
from spikedet.spec.image import c_header, raw_image
from spikedet.spec.listing import listing
from spikedet.spec.program import Program
from spikedet.spec.program_file import save_program
from spikedet.spec.target import Target, load_target
from spikedet.sw.data.images import UnreadableImage, note_left_out
from spikedet.sw.host.choices import NamesChoice, PreprocessingChoice, restate
from spikedet.sw.host.inputs import holds_frames


@dataclass(frozen=True)
class Compiled:
    program: Program
    conversion: Report  # what the compiler assumed, coarsened and lost

    def to_json(self) -> dict[str, Any]:
        return {**Inspection(self.program).to_json(), "conversion": dataclasses.asdict(self.conversion)}


@dataclass(frozen=True)
class Inspection:
    program: Program

    def __str__(self) -> str:
        return "\n".join(listing(self.program))

    def to_json(self) -> dict[str, Any]:
        network, schedule = self.program.network, self.program.schedule
        return {
            "target": self.program.target.model_dump(),
            "host": host_of(self.program).model_dump(mode="json"),
            "inputs": {port.name: port.shape for port in network.inputs},
            "outputs": {port.name: port.shape for port in network.outputs},
            "layers": network.layer_names,
            "dense_macs": sum(layer.dense_macs for layer in network.layers),
            "instructions": len(schedule.instructions),
            "weight_bytes": schedule.weights.nbytes,
            "memory_bytes": schedule.memory_bytes,
        }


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

    `calibrate` is a folder of images or recordings, or a `.npy` of frames.
    `preprocessing` and `names` state what the model's own metadata does not.
    `size` fixes a symbolic height and width; `window` is the time steps of a converted ReLU, and under 8
    it clips a spiking network's longer spike trains.
    `image` is the program as raw memory, for a processor beside the core, with a C header of the same name.
    """
    header = image and Path(image).parent / f"{Path(image).stem}.h"
    destinations = [output, integer_onnx, image, header, json]
    check_destinations(destinations, [model, target, names])
    target = load_target(target)

    from spikedet.compiler.lower import lower
    from spikedet.compiler.onnx_file import read_metadata
    from spikedet.compiler.schedule import schedule

    stated = read_metadata(Path(model)).get(METADATA_KEY)
    host = restate(Host.from_json(stated, model) if stated else Host(), preprocessing, names)
    files = list_for(host, calibrate) if calibrate else []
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


def _calibration_frames(host: Host, files: list[Path], shape: tuple[int, ...]) -> Iterator[np.ndarray]:
    for file in files:
        try:
            yield from frames_for(host, [file], shape)
        except UnreadableImage as error:
            note_left_out(str(error))
