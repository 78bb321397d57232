"""The verbs that make models and programs."""

from pathlib import Path
from typing import Annotated

import spikedet
from spikedet.cli import options
from spikedet.cli.screen import show, show_next, show_written, working


def export(
    checkpoint: Path, /, *, output: Annotated[Path, options.writes(".onnx", alias="-o")], size: options.Size = None
) -> None:
    """Write a checkpoint as standard ONNX.

    Args:
        checkpoint: A .safetensors file from `train`.
        output: The model.
    """
    show_written(spikedet.export(checkpoint, output, size=size))


def compile(
    model: Path,
    /,
    *,
    output: Annotated[Path, options.writes(".spk", alias="-o")],
    target: options.TargetName = "default",
    calibrate: Path | None = None,
    window: int = 8,
    dt: float | None = None,
    accept_loss: bool = False,
    size: options.Size = None,
    integer_onnx: Annotated[Path | None, options.writes(".onnx")] = None,
    image: Annotated[Path | None, options.writes(".bin")] = None,
    json: options.Json = None,
    sources: options.Sources | None = None,
    task: options.Task = None,
    names: options.Names = None,
) -> None:
    """Turn an ONNX model into a program for the accelerator.

    Args:
        model: A .onnx or .nir file, a checkpoint, or `ships` for the shipped model. A ReLU network needs --calibrate.
        output: The program.
        calibrate: A folder of typical images or recordings, a dataset, or a .npy of frames.
        window: Time steps for each converted activation, from 2 to 8. Under 8, it clips longer spike trains too.
        dt: For a .nir graph, the length of a time step in seconds. Unless stated, it is 1e-4.
        accept_loss: Write the program even if it measures far from the model.
        integer_onnx: The compiled network in standard ONNX, which onnxruntime runs to the same outputs.
        image: The program as raw memory, such as model.bin, with the C header model.h beside it.
    """
    with working() as progress:
        compiled = spikedet.compile(
            model,
            output,
            target=target,
            calibrate=calibrate,
            integer_onnx=integer_onnx,
            image=image,
            json=json,
            size=size,
            window=window,
            dt=dt,
            accept_loss=accept_loss,
            task=task,
            names=names,
            progress=progress,
            **options.keywords(sources),
        )
    show(*str(compiled).splitlines())
    show_written(output, integer_onnx, image, json)


def inspect(
    file: Path,
    /,
    *,
    json: options.Json = None,
    time_unit: options.TimeUnit = None,
    sensor_size: options.SensorSize = None,
) -> None:
    """List a program: its target, layers and instructions. Or sum up an event recording.

    Args:
        file: A .spk program, or a recording: .dat, .raw, .aedat4, .bin, .h5, .npy or .npz.
    """
    print(spikedet.inspect(file, json=json, time_unit=time_unit, sensor_size=sensor_size))


def simulate_events(
    data: Path,
    /,
    *,
    output: options.Folder,
    duration_ms: float | None = None,
    speed: float | None = None,
    contrast: float | None = None,
    noise_hz: float | None = None,
    seed: int = 0,
    intensity: options.Intensity | None = None,
) -> None:
    """Move a dataset's images past a simulated event camera, into a dataset of recordings.

    Args:
        data: A data.yaml, a COCO JSON file or a dataset folder.
        output: A new folder.
        duration_ms: The length of each recording: 80 unless stated.
        speed: The images' mean speed, in pixels a second: 100 unless stated.
        contrast: The change of log brightness that makes an event: 0.2 unless stated.
        noise_hz: Random events a second at each pixel: 0.5 unless stated.
        seed: The seed of the motions and the noise.
    """
    sensor = options.stated(duration_ms=duration_ms, speed=speed, contrast=contrast, noise_hz=noise_hz)
    with working() as progress:
        events = spikedet.simulate_events(
            data, output, seed=seed, intensity=intensity.stated() if intensity else None, progress=progress, **sensor
        )
    show(f"Wrote {events:,} simulated events to {output}.")
    show_next("train", output, "--front-end", "sda", "-o", "run")
