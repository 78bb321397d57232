"""`energy`."""

from __future__ import annotations

import tempfile
from pathlib import Path
from typing import TYPE_CHECKING

import onnx

from spikedet.api.common import File, Progress, check_destinations, model_kind, no_progress, note_default_preprocessing
from spikedet.api.training import export
from spikedet.compiler.onnx_file import read_model
from spikedet.sim.energy import Prices, load_prices
from spikedet.sim.estimate import Coding, Estimate, Probe
from spikedet.sim.report.files import write_csv, write_json
from spikedet.sim.report.paper_table import to_latex
from spikedet.spec.errors import SpikedetError
from spikedet.spec.files import replacing
from spikedet.spec.host import Preprocessing
from spikedet.sw.data.load import Unlabelled, load_dataset
from spikedet.sw.host.choices import PreprocessingChoice, restate
from spikedet.sw.host.inputs import all_frames, holds_frames, list_inputs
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
    prices, files = load_prices(energy_table), _files(Path(data))
    probe = Probe(_as_onnx(model, size), coding, stem == "spikes" if stem else coding == "binary")
    session = FloatModel(model if isinstance(model, File) else "the module", size, probe.model.SerializeToString())
    stated = restate(session.host, preprocessing).preprocessing
    if stated is None and not all(map(holds_frames, files)):
        note_default_preprocessing(model)
    for done, file in enumerate(files):
        for frame in all_frames([file], session.shape, stated or Preprocessing()):
            progress("Counting spikes", done, len(files))
            probe.add(session(frame))
    estimate = probe.estimate(prices)
    if json:
        write_json(json, estimate.to_json())
    if csv:
        write_csv(csv, map(vars, estimate.layers))
    if latex:
        with replacing(latex) as scratch:
            scratch.write_text(to_latex(estimate), encoding="utf-8")
    return estimate


def _files(data: Path) -> list[Path]:
    if data.is_dir() or data.suffix.lower() in (".yaml", ".yml", ".json"):
        try:
            return [sample.path for sample in load_dataset(data, ["val"]).val]
        except Unlabelled:
            if not data.is_dir():
                raise
    return list_inputs(data)


def _as_onnx(model: File | Module, size: tuple[int, int] | None) -> onnx.ModelProto:
    if isinstance(model, File) and model_kind(model) == ".spk":
        raise SpikedetError(f"{model} is a program. `spikedet run` and `spikedet eval` give all of its energies.")
    if isinstance(model, File) and model_kind(model) == ".onnx":
        return read_model(Path(model))
    with tempfile.TemporaryDirectory() as folder:
        return read_model(export(model, Path(folder) / "model.onnx", size=size))
