"""`energy`."""

from __future__ import annotations

import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import onnx

from spikedet.api.common import as_skipped, check_destinations, model_kind, note_default_preprocessing
from spikedet.api.recordings import frames_for, list_for, window_frames
from spikedet.api.training import export
from spikedet.compiler.onnx_file import read_model
from spikedet.compiler.straight_through import drop_straight_through
from spikedet.report.files import write_csv, write_json
from spikedet.report.paper_table import to_latex
from spikedet.sim.energy import Prices, load_prices
from spikedet.sim.estimate import Coding, Estimate, Probe
from spikedet.spec.host import Host
from spikedet.support.errors import SpikedetError
from spikedet.support.files import File, replacing
from spikedet.support.progress import Progress, no_progress
from spikedet.sw.data.dataset import Mistakes
from spikedet.sw.data.images import UnreadableImage
from spikedet.sw.data.load import DATASET_SUFFIXES, Unlabelled, load_dataset
from spikedet.sw.events.datasets import holds_recordings, load_recordings, timed
from spikedet.sw.events.source import sample_windows
from spikedet.sw.host.choices import PreprocessingChoice, restate
from spikedet.sw.host.inputs import holds_frames
from spikedet.sw.host.runtime import FloatModel

if TYPE_CHECKING:
    from torch.nn import Module


def energy(
    model: File | Module,
    data: File,
    *,
    coding: Coding = "binary",
    stem: str | None = None,
    json: File | None = None,
    csv: File | None = None,
    latex: File | None = None,
    energy_table: Prices | File | None = None,
    preprocessing: PreprocessingChoice = None,
    size: tuple[int, int] | None = None,
    progress: Progress = no_progress,
) -> Estimate:
    """The paper's energy of an ONNX model, a checkpoint or a module (which needs `size`), without compiling it.

    `data` is a dataset, whose validation split is used, or what `run` takes. `stem` is `spikes` or `macs`: how the
    input is charged. By default, pixels are spikes in binary code and MACs in unary.
    """
    if coding not in ("binary", "unary") or stem not in (None, "spikes", "macs"):
        raise SpikedetError("The coding is binary or unary, and the stem is charged as spikes or macs.")
    check_destinations([json, csv, latex], [model, data, energy_table])
    prices = load_prices(energy_table)
    source = _as_onnx(model, size)
    drop_straight_through(source.graph)
    probe = Probe(source, coding, stem == "spikes" if stem else coding == "binary")
    session = FloatModel(model if isinstance(model, File) else "the module", size, probe.model.SerializeToString())
    inputs = _inputs(Path(data), restate(session.host, preprocessing), session.shape, model, [json, csv, latex])
    unread = []
    for done, frames in enumerate(inputs):
        try:
            for frame in frames:
                progress("Counting spikes", done, len(inputs))
                probe.add(session(frame))
        except UnreadableImage as error:
            unread.append(error)
    if len(unread) == len(inputs):
        raise Mistakes(list(map(str, unread)))
    estimate = replace(probe.estimate(prices), skipped=as_skipped({error.path: str(error) for error in unread}))
    if json:
        write_json(json, estimate.to_json())
    if csv:
        write_csv(csv, map(vars, estimate.layers))
    if latex:
        with replacing(latex) as scratch:
            scratch.write_text(to_latex(estimate), encoding="utf-8")
    return estimate


def _inputs(
    data: Path, host: Host, shape: tuple[int, ...], model: object, destinations: Sequence[File | None]
) -> list[Iterator[np.ndarray]]:
    """The frames of each file, or of each labelled instant of a recording."""
    if host.events and holds_recordings(data):
        dataset = load_recordings(data, ["val"])
        check_destinations(destinations, dataset.files())
        return [window_frames(host, sample_windows([sample], host.events), shape) for sample in timed(dataset.val)]
    files = files_of(data, host, destinations)
    if host.preprocessing is None and not all(map(holds_frames, files)):
        note_default_preprocessing(model)
    return [frames_for(host, [file], shape) for file in files]


def files_of(data: Path, host: Host, destinations: Sequence[File | None] = ()) -> list[Path]:
    """A dataset's validation images, readable or not, or else what `run` takes. None may be among `destinations`."""
    if not host.events and (data.is_dir() or data.suffix.lower() in DATASET_SUFFIXES):
        try:
            dataset = load_dataset(data, ["val"])
        except Unlabelled:
            if not data.is_dir():
                raise
        else:
            check_destinations(destinations, dataset.files())
            return [*(sample.path for sample in dataset.val), *dataset.skipped]
    files = list_for(host, data)
    check_destinations(destinations, files)
    return files


def _as_onnx(model: File | Module, size: tuple[int, int] | None) -> onnx.ModelProto:
    if isinstance(model, File) and model_kind(model) == ".spk":
        raise SpikedetError(f"{model} is a program. `spikedet run` and `spikedet eval` give all of its energies.")
    if isinstance(model, File) and model_kind(model) == ".onnx":
        return read_model(Path(model))
    with tempfile.TemporaryDirectory() as folder:
        return read_model(export(model, Path(folder) / "model.onnx", size=size))
