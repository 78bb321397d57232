"""The verbs that make models and programs."""

from pathlib import Path
from typing import Annotated, Any, Literal

from cyclopts import Parameter

import spikedet
from spikedet.cli import options
from spikedet.cli.screen import scores_text, show, show_next, show_written, working
from spikedet.support.errors import SpikedetError


def train(
    data: Path,
    /,
    *,
    output: options.Folder,
    model: Literal["t", "n", "s", "m", "l", "x"] | None = None,
    epochs: int | None = None,
    preset: str | None = None,
    spike_budget: float | None = None,
    front_end: Literal["counts", "sda", "sda-continuous", "sda-mtf"] | None = None,
    weights: Path | None = None,
    device: Literal["auto", "cpu", "cuda", "mps"] = "auto",
    devices: int = 1,
    nodes: int = 1,
    changes: Annotated[list[str] | None, Parameter("--set", metavar="KEY=VALUE")] = None,
    json: options.Json = None,
) -> None:
    """Train a detector on your data. The same command again resumes.

    Args:
        data: A data.yaml, a COCO JSON file or a dataset folder.
        output: The folder for checkpoints, curves and model.onnx.
        model: SpikeDet's scale; t is narrower than n.
        epochs: In place of the preset's.
        preset: laptop (the default on a CPU), ships, or the paper's coco (on a GPU), ssdd, nwpu and gen1.
        spike_budget: The spikes for each synapse that training should reach.
        front_end: For event recordings: counts, unless stated.
        weights: A checkpoint to fine-tune.
        device: What to train on.
        devices: GPUs or processes on this machine.
        nodes: Machines.
        changes: Any other key of the recipe, such as batch=8. May be repeated.
        json: The history of the epochs.
    """
    from spikedet.sw.training.recipes import Recipe

    keys = options.stated(model=model, epochs=epochs, spike_budget=spike_budget, front_end=front_end)
    for key, _, value in (change.partition("=") for change in changes or ()):
        if key not in Recipe.model_fields or not value or key in keys:
            raise SpikedetError(f"--set takes KEY=VALUE, each key once. The keys are {', '.join(Recipe.model_fields)}.")
        keys[key] = int(value) if value.isdecimal() else value
    with working() as progress:
        trained = spikedet.train(
            data,
            output,
            preset=preset,
            weights=weights,
            device=device,
            devices=devices,
            nodes=nodes,
            json=json,
            progress=progress,
            on_epoch=lambda epoch: show(_epoch_line(epoch)),
            **keys,
        )
    show_written(trained.checkpoint, trained.onnx, json)
    show_next("compile", trained.onnx, "-o", "model.spk")


def _epoch_line(epoch: Any) -> str:
    parts = [f"{name} {loss:.3f}" for name, loss in epoch.losses.items()]
    if epoch.spikes_per_synapse is not None:
        parts.append(f"{epoch.spikes_per_synapse:.3f} spikes a synapse")
    if epoch.map50 is not None:
        parts.append(scores_text(epoch))
    return f"Epoch {epoch.epoch} ({epoch.seconds:.0f} s): {', '.join(parts)}"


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
        model: A .onnx file or a checkpoint: a spiking network, a quantised one, or a ReLU network with --calibrate.
        output: The program.
        calibrate: A folder of typical images or recordings, a dataset, or a .npy of frames.
        window: Time steps for each converted activation, from 2 to 8. Under 8, it clips longer spike trains too.
        integer_onnx: The compiled network in standard ONNX, which onnxruntime runs to the same outputs.
        image: The program as raw memory, such as model.bin, with the C header model.h beside it.
    """
    from spikedet.report.formatting import si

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
            task=task,
            names=names,
            progress=progress,
            **options.keywords(sources),
        )
    facts = compiled.to_json()
    show(
        *compiled.conversion.lines(),
        f"{len(facts['layers'])} layers, {si(facts['dense_macs'])} dense MACs, "
        f"{facts['instructions']:,} instructions, {si(facts['memory_bytes'], 'B')} of external memory.",
    )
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
) -> None:
    """Move a dataset's images past a simulated event camera, into a dataset of recordings.

    Args:
        data: A data.yaml, a COCO JSON file or a dataset folder.
        output: A new folder.
        duration_ms: Of each recording: 80, unless stated.
        speed: The mean of the images, in pixels a second: 100.
        contrast: The change of log brightness that makes an event: 0.2.
        noise_hz: Random events a second at each pixel: 0.5.
        seed: Of the motions and the noise.
    """
    sensor = options.stated(duration_ms=duration_ms, speed=speed, contrast=contrast, noise_hz=noise_hz)
    with working() as progress:
        events = spikedet.simulate_events(data, output, seed=seed, progress=progress, **sensor)
    show(f"Wrote {events:,} simulated events to {output}.")
    show_next("train", output, "--front-end", "sda", "-o", "run")
