"""`run`."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from spikedet.api.accelerator import Accelerator, host_of, open_program
from spikedet.api.common import check_destinations, valid_text
from spikedet.api.feed import Feed, open_playbacks
from spikedet.api.recordings import SlicingChoice, list_for, resliced
from spikedet.api.reporting import Reports
from spikedet.report import picture
from spikedet.report.files import json_stream
from spikedet.report.results import Frame, Summary
from spikedet.report.video import video_stream
from spikedet.sim.energy import Prices, load_prices
from spikedet.spec.program import Program
from spikedet.support.errors import SpikedetError
from spikedet.support.files import File
from spikedet.support.progress import Progress, no_progress
from spikedet.sw.host import Decoder, Detector
from spikedet.sw.host.choices import NamesChoice, PreprocessingChoice, load_decoder, restate
from spikedet.sw.host.inputs import holds_frames
from spikedet.sw.host.outputs import npz_stream


@dataclass(frozen=True)
class Run:
    summary: Summary
    frames: list[Frame] = field(default_factory=list)
    skipped: dict[str, str] = field(default_factory=dict)  # each image that could not be read, and why


def run(
    program: File | Program,
    inputs: File | Iterable[File],
    *,
    backend: str = "sim",
    port: str | None = None,
    confidence: float = 0.25,
    json: File | None = None,
    outputs: File | None = None,
    report: File | None = None,
    csv: File | None = None,
    pictures: File | None = None,
    video: File | None = None,
    waveform: File | None = None,
    waveform_cycles: tuple[int, int] = (0, 10_000),
    energy_table: Prices | File | None = None,
    decoder: Decoder | str | None = None,
    nms_iou: float | None = None,
    preprocessing: PreprocessingChoice = None,
    names: NamesChoice = None,
    slicing: SlicingChoice = None,
    step_ms: float | None = None,
    remarks: Sequence[str] = (),
    on_frame: Callable[[Frame], None] | None = None,
    progress: Progress = no_progress,
) -> Run:
    """Run a program on images, recordings, folders and `.npy` frames, on the simulator, the RTL or a board.

    `json`, `outputs`, `report`, `csv`, `video` and `waveform` are files to write, and `pictures` is a folder.
    Frames go to `on_frame` if it is given, and are then not kept, so that memory does not grow with their number.
    A recording gives a frame every `step_ms`, by default the length of the window.
    `remarks` head the report. `port` is a board's serial port.
    """
    if not 0 <= confidence <= 1:
        raise SpikedetError(f"The confidence is from 0 to 1, not {confidence}.")
    if (backend == "board") != bool(port):
        raise SpikedetError("--backend board and --port go together, as in: --backend board --port /dev/ttyUSB0")
    opened = open_program(program)
    host = restate(host_of(opened), preprocessing, names)
    files = list_for(host, inputs)
    drawn = _picture_files(files, Path(pictures)) if pictures else {}
    check_destinations(
        [json, outputs, report, csv, video, waveform, *drawn.values()], [program, energy_table, names, decoder, *files]
    )
    traced = _waveform(waveform, waveform_cycles, backend) if waveform else None
    prices = load_prices(energy_table)
    accelerator = Accelerator(opened, backend, prices, waveform=traced, progress=progress)
    host = resliced(host, accelerator.shape, slicing)
    detector = Detector(accelerator, accelerator.shape, host, load_decoder(decoder), nms_iou)
    playbacks = open_playbacks(files, host, step_ms, video, pictures)
    feed = Feed(accelerator, detector, confidence, files, playbacks, progress)
    if waveform and feed.total > 1:
        raise SpikedetError(f"A waveform is of one frame, and there are {feed.total}. Give just one.")

    reports = Reports(accelerator, detector, program, feed.has_images or bool(playbacks), report, csv, remarks)
    result = Run(reports.summary, skipped=feed.skipped)
    keep = [on_frame or result.frames.append]

    def rest_of_json() -> dict[str, Any]:
        return {**result.summary.setting, "mean": result.summary.mean, "skipped": result.skipped}

    with ExitStack() as stack:
        if port:
            head = None if outputs or decoder else host.head
            stack.enter_context(closing(accelerator.open_board(port, head, confidence, progress)))
            result.summary.port = port
        if json:
            add = stack.enter_context(json_stream(json, "frames", rest_of_json))
            keep.append(lambda frame: add(frame.to_json()))
        if outputs:
            accelerator.listeners.append(stack.enter_context(npz_stream(outputs)))
        if video:
            show = stack.enter_context(video_stream(Path(video), playbacks[files[0]].step_us / 1000))
        for frame, image in feed.results(draw_events=bool(video or report)):
            reports.add(frame, image)
            for take in keep:
                take(frame)
            if image is not None and drawn:
                picture.write_png(drawn[frame.input], picture.draw(image, frame.detections))
            if image is not None and video:
                show(picture.draw(image, frame.detections))
    reports.write()
    return result


def _waveform(file: File, cycles: tuple[int, int], backend: str) -> object:
    from spikedet.sim.rtl.harness import Waveform

    if backend != "rtl":
        raise SpikedetError("Only the hardware has a waveform. Add --backend rtl.")
    return Waveform(Path(file), *cycles)


def _picture_files(files: list[Path], folder: Path) -> dict[str, Path]:
    """A name for each image's picture, numbered where images in different folders share one."""
    images = [file for file in dict.fromkeys(files) if not holds_frames(file)]
    distinct = len({image.stem.casefold() for image in images}) == len(images)
    prefixes = ("" if distinct else f"{number}_" for number in range(len(images)))
    return {
        valid_text(image): folder / f"{prefix}{image.stem}_detections.png"
        for image, prefix in zip(images, prefixes, strict=True)
    }
