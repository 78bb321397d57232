"""`run`."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from spikedet.api.accelerator import Accelerator, host_of, open_program
from spikedet.api.common import File, Progress, check_destinations, no_progress
from spikedet.api.recordings import Playback, SlicingChoice, list_for, resliced, settle_window
from spikedet.api.reporting import Reports
from spikedet.sim.energy import Prices, load_prices
from spikedet.sim.report import picture
from spikedet.sim.report.files import json_stream
from spikedet.sim.report.results import Frame, Summary
from spikedet.sim.report.video import check_video, video_stream
from spikedet.spec.errors import SpikedetError
from spikedet.spec.host import Host
from spikedet.spec.program import Program
from spikedet.sw.events.formats import named_as_recording
from spikedet.sw.host import Decoder, Detector
from spikedet.sw.host.choices import NamesChoice, PreprocessingChoice, load_decoder, restate
from spikedet.sw.host.inputs import count_frames, holds_frames, image_shape, read_frames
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
        [json, outputs, report, csv, video, waveform, *drawn.values()], [program, energy_table, names, *files]
    )
    traced = _waveform(waveform, waveform_cycles, backend) if waveform else None
    prices = load_prices(energy_table)
    accelerator = Accelerator(opened, backend, prices, waveform=traced, progress=progress)
    host = resliced(host, accelerator.shape, slicing)
    detector = Detector(accelerator, accelerator.shape, host, load_decoder(decoder), nms_iou)
    playbacks = _playbacks(files, host, step_ms, video, pictures)
    total = sum(
        len(playbacks[file].ends)
        if file in playbacks
        else count_frames(file, accelerator.shape)
        if holds_frames(file)
        else 1
        for file in files
    )
    if waveform and total > 1:
        raise SpikedetError(f"A waveform is of one frame, and there are {total}. Give just one.")
    if images := not host.events and not all(map(holds_frames, files)):
        image_shape(accelerator.shape)
        accelerator.check_takes_images(host)

    reports = Reports(accelerator, detector, program, images or bool(playbacks), report, csv, remarks)
    result = Run(reports.summary)
    keep = [on_frame or result.frames.append]

    def rest_of_json() -> dict[str, Any]:
        return {**result.summary.setting, "mean": result.summary.mean, "skipped": result.skipped}

    def advance(share: float) -> None:
        progress("Running", result.summary.count + len(result.skipped) + share, total)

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
        advance(0)
        for file in files:
            for frame, image in (
                _windows_of(playbacks[file], accelerator, detector, confidence, bool(video or report))
                if file in playbacks
                else _frames_of(file, accelerator, detector, confidence, result.skipped, advance)
            ):
                reports.add(frame, image)
                for take in keep:
                    take(frame)
                if image is not None and drawn:
                    picture.write_png(drawn[file], picture.draw(image, frame.detections))
                if image is not None and video:
                    show(picture.draw(image, frame.detections))
                advance(0)
        if not result.summary.count:
            raise SpikedetError(next(iter(result.skipped.values())))
    reports.write()
    return result


def _playbacks(
    files: list[Path], host: Host, step_ms: float | None, video: File | None, pictures: File | None
) -> dict[Path, Playback]:
    """The recordings among the files. Each is read through once, so that its faults show before any work is done."""
    if host.events is None:
        if video or step_ms or any(named_as_recording(file) and not holds_frames(file) for file in files):
            raise SpikedetError("This program takes images. For recordings and videos, train a model on recordings.")
        return {}
    if pictures:
        raise SpikedetError("A recording has many pictures. Ask for --video in place of --pictures.")
    playbacks = {file: playback for file in files if (playback := Playback.of(file, host.events, step_ms))}
    if video:
        if len(files) > 1 or not playbacks:
            raise SpikedetError("A video is of one recording. Give just one.")
        check_video(Path(video), len(playbacks[files[0]].ends), playbacks[files[0]].recording.size)
    return playbacks


def _windows_of(
    playback: Playback, accelerator: Accelerator, detector: Detector, confidence: float, pictured: bool
) -> Iterator[tuple[Frame, np.ndarray | None]]:
    for window in playback:
        found = detector.detect(window.pixels, confidence)
        frame = settle_window(accelerator, detector.host, str(window.path), window, found)
        yield frame, window.picture() if pictured else None


def _frames_of(
    file: Path,
    accelerator: Accelerator,
    detector: Detector,
    confidence: float,
    skipped: dict[str, str],
    advance: Callable[[float], None],
) -> Iterator[tuple[Frame, np.ndarray | None]]:
    if holds_frames(file):
        for number, frame in enumerate(read_frames(file, accelerator.shape)):
            found = detector.detect_in_frame(frame, confidence)
            yield accelerator.settle(f"{file}[{number}]", found, detector.host.names), None
        return
    try:
        image = detector.read(file)
    except SpikedetError as error:
        skipped[str(file).encode(errors="replace").decode()] = str(error).encode(errors="replace").decode()
        return
    found = detector.detect(image, confidence, on_tile=advance)
    yield accelerator.settle(str(file), found, detector.host.names), image


def _waveform(file: File, cycles: tuple[int, int], backend: str) -> object:
    from spikedet.sim.rtl.harness import Waveform

    if backend != "rtl":
        raise SpikedetError("Only the hardware has a waveform. Add --backend rtl.")
    return Waveform(Path(file), *cycles)


def _picture_files(files: list[Path], folder: Path) -> dict[Path, Path]:
    """A name for each image's picture, numbered where images in different folders share one."""
    images = [file for file in dict.fromkeys(files) if not holds_frames(file)]
    distinct = len({image.stem.casefold() for image in images}) == len(images)
    prefixes = ("" if distinct else f"{number}_" for number in range(len(images)))
    return {
        image: folder / f"{prefix}{image.stem}_detections.png" for image, prefix in zip(images, prefixes, strict=True)
    }
