"""`energy`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from spikedet.compiler.onnx_file import read_model
from spikedet.compiler.spiking.probe import Probe
from spikedet.compiler.spiking.unroll import UnrollError
from spikedet.report.files import as_skipped, write_csv, write_json
from spikedet.report.paper_table import to_latex
from spikedet.runtime.loop import frames_of
from spikedet.runtime.model_files import PROGRAM, as_model, as_onnx, files_behind, model_kind
from spikedet.runtime.models import note_default_preprocessing, open_float_model
from spikedet.runtime.options import Options, takes
from spikedet.sim.energy import load_prices
from spikedet.sim.estimate import Estimate, describe_stem, price_layers
from spikedet.spec.host import Preprocessing
from spikedet.spec.program import Program
from spikedet.spec.work import Coding
from spikedet.support import guard
from spikedet.support.errors import SpikedetError
from spikedet.support.files import File, write_file
from spikedet.support.progress import Progress, no_progress
from spikedet.sw.options import SourceOptions
from spikedet.sw.overrides import with_overrides
from spikedet.sw.sources.memory import with_frame_shape
from spikedet.sw.sources.opening import Data, open_inputs

if TYPE_CHECKING:
    from torch.nn import Module


@takes(SourceOptions, "energy_table", "size", "network")
def energy(
    model: File | Module,
    data: Data,
    *,
    coding: Coding = "binary",
    stem: str | None = None,
    json: File | None = None,
    csv: File | None = None,
    latex: File | None = None,
    progress: Progress = no_progress,
    **options: Any,
) -> Estimate:
    """Give the paper's energy of an ONNX model, a checkpoint or a module, without compiling it.

    `data` is a dataset, whose validation split is used, or what `run` takes, such as a DataLoader. A module needs
    `size` unless `data` holds frames. `stem` is `spikes` or `macs`: how the input is charged. By default, pixels are
    spikes in binary code and MACs in unary.
    """
    stated, model = Options(**options), as_model(model)
    name = model if isinstance(model, File) else "The model"
    if coding not in ("binary", "unary") or stem not in (None, "spikes", "macs"):
        raise SpikedetError("The coding is binary or unary, and the stem is charged as spikes or macs.")
    written = [(json, guard.RESULTS), (csv, guard.TABLE), (latex, guard.LATEX)]
    with guard.guarded(written, files_behind([model, data, *stated.files])) as outputs:
        if isinstance(model, Program) or (isinstance(model, File) and model_kind(model) == PROGRAM):
            raise SpikedetError(f"{name} is a program. `spikedet run` and `spikedet eval` give all of its energies.")
        prices = load_prices(stated.energy_table)
        data, frame_shape = with_frame_shape(data)
        with as_onnx(model, stated.size, stated.network, frame_shape) as file:
            source = read_model(file)
        try:
            probe = Probe(source, stated.size, coding, stem == "spikes" if stem else coding == "binary")
        except UnrollError as error:
            raise SpikedetError(f"{name} cannot be counted: {error}") from error
        session = open_float_model(name, stated.size, probe.model)
        host = with_overrides(session.host, stated)
        inputs = open_inputs(data, host, stated, "val")
        outputs.spare(inputs.files)
        if host.preprocessing is None and inputs.host_work:
            note_default_preprocessing(name)
        pixels = host.preprocessing or (Preprocessing() if inputs.host_work else None)
        total = inputs.count(session.shape)
        for frame in frames_of(inputs, session.shape, lambda done: progress("Counting spikes", done, total)):
            probe.add(session(frame), pixels.divisor if pixels else None)
        layers, skipped = price_layers(probe.layers(), prices), as_skipped(inputs.skipped)
        estimate = Estimate(coding, probe.frames, describe_stem(layers, coding), layers, prices, skipped, probe.steps)
        if json:
            write_json(json, estimate.to_json())
        if csv:
            write_csv(csv, map(vars, estimate.layers))
        if latex:
            write_file(latex, to_latex(estimate))
    return estimate
