"""From a model and typical inputs to a program."""

from __future__ import annotations

import random
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from spikedet.runtime.loop import frames_of
from spikedet.runtime.model_files import CHECKPOINT, NIR, ONNX, as_model, as_onnx, has_suffix
from spikedet.runtime.models import note_default_preprocessing
from spikedet.runtime.options import Options
from spikedet.spec.host import Host, Preprocessing
from spikedet.spec.program import Program
from spikedet.spec.target import Target
from spikedet.support.errors import SpikedetError
from spikedet.support.files import File
from spikedet.support.guard import Guard
from spikedet.support.progress import Progress, no_progress
from spikedet.sw.data.images import note_left_out
from spikedet.sw.overrides import with_overrides
from spikedet.sw.sources.memory import with_frame_shape
from spikedet.sw.sources.opening import Data, open_inputs
from spikedet.sw.sources.source import Inputs, Shape

if TYPE_CHECKING:
    from torch.nn import Module

    from spikedet.compiler.calibration import FrameSource
    from spikedet.compiler.lower import Lowered

NOT_ONNX = {
    ".spk": "a program already. To change its target, compile its .onnx model again",
    **dict.fromkeys([".pt", ".pth"], "a PyTorch file, which can run code. First export it with torch.onnx.export"),
}


@dataclass(frozen=True)
class Compilation:
    """`window` is the time steps of a converted ReLU. Under 8, it clips a spiking network's longer spike trains."""

    model: File | Module
    target: Target
    options: Options
    calibrate: Data = None
    window: int = 8
    dt: float | None = None  # This is the length of a NIR graph's time step, in seconds.
    accept_loss: bool = False

    def run(self, guard: Guard | None = None, progress: Progress = no_progress) -> tuple[Program, Lowered]:
        if isinstance(self.model, Program):
            raise SpikedetError(f"The model is {NOT_ONNX['.spk']}.")
        if isinstance(self.model, File) and (kind := NOT_ONNX.get(Path(self.model).suffix.lower())):
            raise SpikedetError(f"{self.model} is {kind}.")
        if has_suffix(self.model, NIR):
            return self._from_nir(str(self.model), guard, progress)
        if self.dt is not None:
            raise SpikedetError("Only a NIR graph has a time step to state. Leave --dt out.")
        from spikedet.compiler.lower import lower
        from spikedet.compiler.onnx_file import read_model
        from spikedet.compiler.read.frame import read_host
        from spikedet.compiler.schedule import schedule

        typical, frame_shape = with_frame_shape(self.calibrate)
        with as_onnx(self.model, self.options.size, self.options.network, frame_shape) as file:
            host, frames = self._host_and_frames(read_host(read_model(file, with_data=False), file), typical, guard)
            lowered = lower(
                file,
                accumulator_bits=self.target.accumulator_bits,
                frames=frames,
                host=host,
                size=self.options.size,
                window=self.window,
                accept_loss=self.accept_loss,
                progress=progress,
            )
        if host.events:
            lowered = replace(lowered, report=lowered.report.for_events())
        return Program(lowered.network, self.target, schedule(lowered.network, self.target), host.to_json()), lowered

    def _from_nir(self, file: str, guard: Guard | None, progress: Progress) -> tuple[Program, Lowered]:
        from spikedet.compiler.nir.lower import lower_nir, nir_host
        from spikedet.compiler.nir.netlist import read_netlist
        from spikedet.compiler.schedule import schedule

        if self.dt is not None and not 1e-12 <= self.dt <= 1e6:
            raise SpikedetError(f"--dt is a time in seconds above 0, such as 1e-4, and not {self.dt}.")
        if self.options.size or self.window != 8:
            raise SpikedetError("A NIR graph fixes its own size and time steps. Leave --size and --window out.")
        netlist = read_netlist(file)
        try:
            host, frames = self._host_and_frames(nir_host(netlist, self.dt), self.calibrate, guard)
            lowered = lower_nir(
                netlist,
                dt=self.dt,
                accumulator_bits=self.target.accumulator_bits,
                frames=frames,
                host=host,
                accept_loss=self.accept_loss,
                progress=progress,
            )
        except SpikedetError as error:
            raise SpikedetError(f"Cannot compile {file}: {error}") from error
        return Program(lowered.network, self.target, schedule(lowered.network, self.target), host.to_json()), lowered

    def _host_and_frames(self, own: Host, typical: Data, guard: Guard | None) -> tuple[Host, FrameSource | None]:
        """Give what the program will say of its input, and the source of its calibration frames."""
        host = with_overrides(own, self.options)
        if typical is None:
            return host, None
        inputs = open_inputs(typical, host, self.options, "train")
        if guard:
            guard.spare(inputs.files)
        if host.preprocessing is None and inputs.host_work:
            note_default_preprocessing(self.model if isinstance(self.model, File) else "The module")
            host = host.model_copy(update={"preprocessing": Preprocessing()})
        return host, partial(_calibration_frames, inputs)


def as_program(
    model: File | Program | Module, options: Options, progress: Progress, typical: Data = None
) -> File | Program:
    """Leave a program as it is, and compile any other model for the default target, on `typical` inputs if any."""
    model = as_model(model)
    if isinstance(model, Program) or (isinstance(model, File) and not has_suffix(model, ONNX, CHECKPOINT, NIR)):
        return model
    progress("Compiling for the default target", 0, None)
    try:
        return Compilation(model, Target(), options, typical).run(progress=progress)[0]
    except SpikedetError as error:
        if not re.search(r"--(calibrate|size|dt|window)\b", str(error)):
            raise
        raise SpikedetError(f"{error}\nGive such options to `spikedet compile`, and use the program here.") from error


def _calibration_frames(inputs: Inputs, shape: Shape) -> Iterator[np.ndarray]:
    sources = list(inputs.sources)
    random.Random(0).shuffle(sources)  # The compiler takes only the first few hundred frames.
    shuffled = replace(inputs, sources=sources, skipped={})
    try:
        yield from frames_of(shuffled, shape)
    finally:
        for fault in shuffled.skipped.values():
            note_left_out(fault)
