"""`demo`: the whole chain on the shipped model."""

from dataclasses import dataclass
from importlib import resources
from pathlib import Path

from spikedet.api.common import check_destinations
from spikedet.api.compile import compile
from spikedet.api.hardware import verilog
from spikedet.api.run import Run, run
from spikedet.report import picture
from spikedet.support.errors import SpikedetError
from spikedet.support.files import File, replacing
from spikedet.support.progress import Progress, no_progress
from spikedet.sw.data import read_image
from spikedet.sw.data.synthetic import sar_scene

SYNTHETIC = "The scene is synthetic: spikedet drew it to look like a radar image. The model was trained on real ones."
MARKER = ".spikedet-demo"
FILES = {
    "detections.png": "the picture with its boxes",
    "report.html": "the report, for a browser",
    "result.json": "the same figures as JSON",
    "model.onnx": "the trained model",
    "model.spk": "its program",
    "core.v": "the accelerator's Verilog",
}


@dataclass(frozen=True)
class Demo:
    run: Run
    files: dict[Path, str]  # and what each is
    remarks: tuple[str, ...]


def demo(
    output: File = "demo", *, image: File | None = None, json: File | None = None, progress: Progress = no_progress
) -> Demo:
    """Find ships, in `image` or in a synthetic scene, on the simulated accelerator. Everything is left in `output`."""
    folder = Path(output)
    scene = Path(image) if image else folder / "synthetic_scene.png"
    shipped = (resources.files("spikedet.sw") / "pretrained" / "ssdd.onnx").read_bytes()
    files = {folder / name: meaning for name, meaning in FILES.items()}
    if json:
        files[Path(json)] = files.pop(folder / "result.json")
    check_destinations(files, [scene])
    pixels = read_image(scene, 1) if image else sar_scene()[0]
    _claim(folder)
    if not image:
        picture.write_png(scene, picture.draw(pixels, []))
    with replacing(folder / "model.onnx") as scratch:
        scratch.write_bytes(shipped)

    remarks = () if image else (SYNTHETIC,)
    progress("Compiling", 0, None)
    compile(folder / "model.onnx", folder / "model.spk")
    progress("Simulating", 0, None)
    result = run(
        folder / "model.spk", scene, json=json or folder / "result.json", report=folder / "report.html", remarks=remarks
    )
    picture.write_png(folder / "detections.png", picture.draw(pixels, result.frames[0].detections))
    verilog("core", folder / "core.v", progress=progress)
    return Demo(result, files, remarks)


def _claim(folder: Path) -> None:
    """The demo replaces its own earlier files, but never a `model.onnx` that someone trained."""
    if not (folder / MARKER).exists() and (taken := [name for name in FILES if (folder / name).exists()]):
        raise SpikedetError(f"{folder / taken[0]} is not from an earlier demo. Choose another folder with -o.")
    with replacing(folder / MARKER) as scratch:
        scratch.write_text("`spikedet demo` may replace its files in this folder.\n")
