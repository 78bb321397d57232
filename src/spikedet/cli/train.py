"""The verb `train`, and what it prints."""

import logging
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

from cyclopts import Parameter

import spikedet
from spikedet.cli import options
from spikedet.cli.screen import show, show_next, show_written, working
from spikedet.support.errors import SpikedetError

LAYERS_SHOWN = 3
UNITS = {"spikes_per_synapse": "{:.3f} spikes a synapse", "cycles": "{:,.0f} cycles", "energy_mj": "{:.3g} mJ"}


def train(
    data: Path,
    /,
    *,
    output: options.Folder,
    task: Literal["detect", "classify", "segment"] | None = None,
    model: Literal["p", "t", "n", "s", "m", "l", "x", "dasnn-t", "dasnn-s", "dasnn-m", "rvt-t"] | None = None,
    epochs: int | None = None,
    preset: str | None = None,
    spike_budget: float | None = None,
    cycle_budget: float | None = None,
    energy_budget: float | None = None,
    target: str | None = None,
    weight_bits: int | None = None,
    front_end: Literal["counts", "sda", "sda-continuous", "sda-mtf", "eas"] | None = None,
    weights: Path | None = None,
    teacher: Path | None = None,
    device: Literal["auto", "cpu", "cuda", "mps"] = "auto",
    devices: int = 1,
    nodes: int = 1,
    logger: Literal["csv", "tensorboard"] | None = None,
    changes: Annotated[list[str] | None, Parameter("--set", metavar="KEY=VALUE")] = None,
    json: options.Json = None,
    intensity: options.Intensity | None = None,
    time_unit: options.TimeUnit = None,
    sensor_size: options.SensorSize = None,
) -> None:
    """Train a detector, a classifier or a segmenter on your data. The same command again resumes.

    Args:
        data: A data.yaml, a COCO JSON file or a dataset folder.
        output: The folder for checkpoints, curves and model.onnx.
        task: What the network is for. It follows from the data unless it is stated.
        model: The network's scale; p and t are smaller than n. DASNN and RVT are those of SDA's paper.
        epochs: The number of epochs, in place of the preset's.
        preset: The recipe: laptop (the default on a CPU), ships, or the papers'
            coco, ssdd, nwpu, gen1, imagenet, ade20k, dasnn and rvt.
        spike_budget: The spikes for each synapse that training should reach.
        cycle_budget: The cycles that a mean image should take on --target.
        energy_budget: The modelled energy of a mean image on --target, in mJ.
        target: The core that those two budgets are for: a name or a TOML file.
        weight_bits: The bits of a weight, from 2 to 8, which is the default.
        front_end: What turns event recordings into frames: counts unless stated.
        weights: A checkpoint to fine-tune, or `ships` for the shipped one.
        teacher: A checkpoint whose outputs the network learns to match, or `ships`.
        device: What to train on.
        devices: The number of GPUs or processes on this machine.
        nodes: The number of machines.
        logger: One of Lightning's loggers, which writes to logs/ in the output folder.
        changes: Any other key of the recipe, such as batch=8. May be repeated.
        json: The history of the epochs.
    """
    from spikedet.sw.training.recipes import Recipe

    keys = options.stated(task=task, model=model, epochs=epochs, spike_budget=spike_budget, front_end=front_end)
    keys |= options.stated(
        cycle_budget=cycle_budget, energy_budget=energy_budget, target=target, weight_bits=weight_bits
    )
    for key, _, value in (change.partition("=") for change in changes or ()):
        if key not in Recipe.model_fields:
            raise SpikedetError(f"--set has no key {key!r}. The keys are {', '.join(sorted(Recipe.model_fields))}.")
        if not value or key in keys:
            raise SpikedetError(f"Give {key} once and with its value, as in --set {key}=VALUE.")
        keys[key] = int(value) if value.isdecimal() else value
    for part in ("fabric", "pytorch"):  # Lightning would announce the precision, which is among our own lines.
        logging.getLogger(f"lightning.{part}.utilities.rank_zero").setLevel(logging.WARNING)
    with working() as progress:
        trained = spikedet.train(
            data,
            output,
            preset=preset,
            weights=weights,
            teacher=teacher,
            device=device,
            devices=devices,
            nodes=nodes,
            loggers=[logger] if logger else [],
            json=json,
            intensity=intensity and intensity.stated(),
            time_unit=time_unit,
            sensor_size=sensor_size,
            progress=progress,
            on_start=lambda choices: show(*_choice_lines(choices)),
            on_epoch=lambda epoch: show(_epoch_line(epoch)),
            **keys,
        )
    show(*_closing_lines(trained))
    show_written(trained.checkpoint, trained.onnx, json)
    show_next("compile", trained.onnx, "-o", "model.spk")


def _choice_lines(chosen: Mapping[str, Any]) -> Iterator[str]:
    yield chosen["data"]
    network = f"scale {chosen['scale']}" if chosen["scale"] else "your own network"
    window = f", T={chosen['window']}" if chosen["window"] else ""
    size = f"{chosen['parameters']:,} parameters, {chosen['weight_bits']}-bit weights"
    yield f"Preset {chosen['preset']}: {network}{window}, {size}."
    frame = "×".join(map(str, chosen["frame"]))
    crops = f", trained on {chosen['crop']}² crops" if chosen["crop"] else ""
    resolution = "at native resolution" if chosen["native"] else "with images resized to fit"
    yield f"The frame is {frame} with {_count(chosen['channels'], 'channel')}, {resolution}{crops}."
    budget = f", under a budget of {_in_units(chosen['budget'])}" if chosen["budget"] else ""
    precision = "bfloat16" if chosen["precision"].startswith("bf16") else "float32"
    yield (
        f"Training takes {chosen['steps']:,} steps of {chosen['batch']} pictures in {_count(chosen['epochs'], 'epoch')}"
        f"{budget}, on {chosen['device']} in {precision}."
    )


def _epoch_line(epoch: Any) -> str:
    parts = [f"{name} {loss:.3f}" for name, loss in epoch.losses.items()]
    parts += [_in_units(epoch.figures()), *epoch.score_texts()]
    return f"Epoch {epoch.epoch} ({epoch.seconds:.0f} s): {', '.join(filter(None, parts))}"


def _closing_lines(trained: Any) -> Iterator[str]:
    layers = sorted(trained.dead_channels.items(), key=lambda layer: -layer[1].dead / layer[1].channels)
    if dead := sum(count.dead for _, count in layers):
        worst = ", ".join(f"{name} ({n.dead} of {n.channels})" for name, n in layers[:LAYERS_SHOWN] if n.dead)
        yield f"{dead:,} of {sum(n.channels for _, n in layers):,} channels never fired, most of all in {worst}."
        yield "The ONNX model leaves them out, except those that a shortcut or a gate ties to a live one."
    elif layers:
        yield "Every channel fired."
    if trained.scores:
        yield f"The saved model scores {', '.join(trained.score_texts())} in validation."
    if trained.cost:
        yield f"Compiled, the model takes {_in_units(trained.cost)} for a mean training image (simulated and modelled)."


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}{'s' * (number != 1)}"


def _in_units(figures: Mapping[str, float]) -> str:
    return ", ".join(unit.format(figures[key]) for key, unit in UNITS.items() if key in figures)
