"""`demo`: the whole chain on the shipped model."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from spikedet.api.compile import compile
from spikedet.api.run import run
from spikedet.api.verilog import verilog
from spikedet.report import picture
from spikedet.runtime.run_result import Run
from spikedet.spec.host import Intensity
from spikedet.support import guard
from spikedet.support.errors import SpikedetError
from spikedet.support.files import File, write_file
from spikedet.support.progress import Progress, no_progress
from spikedet.sw.data import read_image
from spikedet.sw.data.synthetic import sar_scene
from spikedet.sw.overrides import stated_intensity
from spikedet.sw.pretrained import SHIPPED_ONNX

SYNTHETIC = "The scene is synthetic: spikedet drew it to look like a radar image. The model was trained on real ones."
MARKER = ".spikedet-demo"
FILES = {
    "detections.png": ("the picture with its boxes", guard.DETECTIONS_PICTURE),
    "report.html": ("the report, for a browser", guard.PAGE),
    "result.json": ("the same figures as JSON", guard.RESULTS),
    "model.onnx": ("the trained model", guard.EXPORT),
    "model.spk": ("its program", guard.PROGRAM),
    "core.v": ("the accelerator's Verilog", guard.VERILOG),
}


@dataclass(frozen=True)
class Demo:
    run: Run
    files: dict[Path, str]  # This says what each file is.
    remarks: tuple[str, ...]


def demo(
    output: File = "demo",
    *,
    image: File | None = None,
    intensity: Intensity | Mapping[str, Any] | None = None,
    json: File | None = None,
    progress: Progress = no_progress,
) -> Demo:
    """Find ships, in `image` or in a synthetic scene, on the simulated accelerator. Everything is left in `output`.

    `intensity` says how an image of over 8 bits, or of many bands, is read.
    """
    folder, levels = Path(output), stated_intensity(intensity)
    scene = Path(image) if image else folder / "synthetic_scene.png"
    places = {name: folder / name for name in FILES} | ({"result.json": Path(json)} if json else {})
    remarks = () if image else (SYNTHETIC,)
    _check_folder(folder, SHIPPED_ONNX, [*FILES, *([] if image else [scene.name])])
    with guard.guarded([(places[name], kind) for name, (_, kind) in FILES.items()], [scene]):
        pixels = read_image(scene, 1, levels) if image else sar_scene()[0]
        write_file(folder / MARKER, f"`spikedet demo` may replace its files here.\n{_digest(SHIPPED_ONNX)}\n")
        if not image:
            picture.write_png(scene, picture.draw(pixels, None))
        write_file(places["model.onnx"], SHIPPED_ONNX.read_bytes())
        progress("Compiling", 0, None)
        program = compile(SHIPPED_ONNX, places["model.spk"]).program
        progress("Simulating", 0, None)
        result = run(
            program,
            scene,
            json=places["result.json"],
            report=places["report.html"],
            remarks=remarks,
            preprocessing={"intensity": dict(intensity or {})},
        )
        picture.write_png(places["detections.png"], picture.draw(pixels, result.frames[0].prediction))
        verilog("core", places["core.v"], progress=progress)
    return Demo(result, {places[name]: meaning for name, (meaning, _) in FILES.items()}, remarks)


def _check_folder(folder: Path, shipped: Path, names: list[str]) -> None:
    """The demo replaces its own earlier files, but never a `model.onnx` that someone has trained there since."""
    marker, model = folder / MARKER, folder / "model.onnx"
    if not marker.is_file():
        strangers = [folder / name for name in names if (folder / name).exists()]
    else:
        ours = {_digest(shipped), *marker.read_text(errors="replace").split()}
        strangers = [model] if model.is_file() and _digest(model) not in ours else []
    if strangers:
        raise SpikedetError(f"{strangers[0]} is not from an earlier demo. Choose another folder with -o.")


def _digest(file: Path) -> str:
    return hashlib.sha256(file.read_bytes()).hexdigest()
