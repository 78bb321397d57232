"""Opening a model of any kind on its back end."""

from __future__ import annotations

import logging
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Self

import numpy as np

from spikedet.runtime.model_files import ONNX, PROGRAM, model_kind, open_program
from spikedet.runtime.options import Options
from spikedet.sim.backend import Backend, BoardBackend, FloatBackend, RtlBackend, SimulatorBackend
from spikedet.sim.energy import Cost, Prices, load_prices
from spikedet.sim.ports import OutputDecoder, takes_plain_pixels
from spikedet.spec.counts import Counts
from spikedet.spec.host import Host, TaskName, host_of
from spikedet.spec.program import Program
from spikedet.support.errors import SpikedetError
from spikedet.support.extras import need_pytorch
from spikedet.support.files import File
from spikedet.support.progress import Progress, no_progress
from spikedet.support.result_cache import fingerprint
from spikedet.sw.overrides import with_overrides
from spikedet.sw.sources.source import Inputs, Shape
from spikedet.sw.tasks.choosing import settle_task
from spikedet.sw.tasks.task import Task

if TYPE_CHECKING:
    from onnx import ModelProto

    from spikedet.sim.float_model import FloatModel


@dataclass(frozen=True)
class Model:
    """A model that is ready to run. Only a program has costs."""

    backend: Backend
    shape: Shape
    host: Host  # This is what the model itself states.
    program: Program | None = None
    prices: Prices | None = None

    @property
    def has_state(self) -> bool:
        return bool(self.program and self.program.network.states)

    def cost(self, counts: Counts) -> Cost:
        assert self.program and self.prices
        return Cost(counts, self.program.target, self.prices)

    @cached_property
    def output_shapes(self) -> dict[str, Shape]:
        if self.program is None:
            outputs = self.backend.run(np.zeros((1, *self.shape), np.float32)).outputs
        else:
            network = self.program.network
            outputs = OutputDecoder(network).finish(
                {port.name: np.zeros(port.shape, np.float32) for port in network.outputs}
            )
        return {name: values.shape for name, values in outputs.items()}

    def settled_host(self, options: Options, task_of_data: TaskName | None = None) -> Host:
        """Give the model's description with the user's options, its task and its classes."""
        return settle_task(with_overrides(self.host, options), options, lambda: self.output_shapes, task_of_data)

    def check_takes(self, inputs: Inputs, host: Host) -> None:
        """Without stated preprocessing, a program may take images only if its input's codes are pixels ÷ 255."""
        if host.preprocessing or not inputs.host_work:
            return
        if self.program and not takes_plain_pixels(self.program.network):
            raise SpikedetError(
                "This program does not say how an image becomes its input. State that with --resize, "
                "--channel-order, --divisor, --mean and --std, or give frames in a .npy file."
            )
        note_default_preprocessing("This program" if self.program else "The model")

    def read_only_what_matters(self, task: Task) -> None:
        """Spare a board's slow link the outputs that the task will not look at."""
        if isinstance(self.backend, BoardBackend) and task.sparse_outputs:
            from spikedet.sim.board.backend import Candidates

            self.backend.candidates = Candidates(*task.sparse_outputs)

    def host_work(self, inputs: Inputs, task: Task) -> Iterator[str]:
        """List what the host does around a program, which is in none of its figures."""
        yield from inputs.host_work
        yield "converting inputs and outputs between floats and integers"
        if self.program and self.program.network.tail:
            operators = ", ".join(f"{n} {name}" for name, n in Counter(self.program.network.tail_operators).items())
            yield f"the graph's tail ({operators or 'reordering'})"
        if task.host_work:
            yield task.host_work


@dataclass(frozen=True)
class ModelSpec:
    """A program, or the file of a float model, and how it is to be run. Unlike a `Model`, it can go to a worker."""

    content: Program | Path
    options: Options

    @classmethod
    def of(cls, model: File | Program, options: Options) -> Self:
        compiled = not isinstance(model, File) or model_kind(model) == PROGRAM
        if not compiled and (options.energy_table or options.backend != "sim"):
            raise not_a_program(model)
        content = Path(model).absolute() if isinstance(model, File) and not compiled else open_program(model)
        return cls(content, replace(options, energy_table=load_prices(options.energy_table)))

    def open(self, progress: Progress = no_progress) -> Model:
        content, size = self.content, self.options.size
        if isinstance(content, Program):
            shape = content.network.inputs[0].frame_shape
            if size and tuple(size) != shape[1:]:
                raise SpikedetError("A program's size is fixed. Compile or export the model at the size that you want.")
            backend = _program_backend(content, self.options, progress)
            return Model(backend, shape, host_of(content), content, load_prices(self.options.energy_table))
        if model_kind(content) == ONNX:
            session = open_float_model(content, size, _as_frames(content, size))
            return Model(FloatBackend(session), session.shape, session.host)
        need_pytorch("Scoring a checkpoint")
        from spikedet.sw.training.checkpoint import load_network

        forward, sides, host = load_network(content, self.options.network)
        if size and any(side <= 0 or side % 32 for side in size):
            raise SpikedetError(f"A checkpoint's height and width are multiples of 32, not {size[0]}×{size[1]}.")
        return Model(FloatBackend(forward), (sides[0], *(size or sides[1:])), host)

    def fingerprint(self) -> str:
        if isinstance(self.content, Path) and model_kind(self.content) == ONNX:
            from spikedet.compiler.onnx_file import read_model

            return fingerprint(read_model(self.content).SerializeToString())  # This has its external data too.
        return fingerprint(self.content)


def open_float_model(path: File, size: tuple[int, int] | None, model: ModelProto | None = None) -> FloatModel:
    """Open an ONNX file, or a `model` made from it, so that it takes its frames as its program would."""
    from spikedet.compiler.onnx_file import read_model
    from spikedet.compiler.read.frame import read_host, read_signature
    from spikedet.sim.float_model import FloatModel

    source = model or read_model(path, with_data=False)
    content = model.SerializeToString() if model else None
    return FloatModel(path, size, content, read_signature(source.graph).channels_last, read_host(source, path))


def _as_frames(model: Path, size: tuple[int, int] | None) -> ModelProto | None:
    """Rewrite a model that takes a whole sequence so that it takes the frames of its program."""
    from spikedet.compiler.onnx_file import read_model
    from spikedet.compiler.read.frame import frame_inputs

    frames = frame_inputs(read_model(model, with_data=False).graph)
    sides = frames[0].type.tensor_type.shape.dim if frames else []
    if len(sides) % 2 == 0 and (not sides or sides[0].dim_value <= 1):
        return None
    from spikedet.compiler.spiking.unroll import unroll

    unrolled = unroll(read_model(model), size)
    return unrolled.model if unrolled else None


def _program_backend(program: Program, options: Options, progress: Progress) -> Backend:
    if (options.backend == "board") != bool(options.port):
        raise SpikedetError("--backend board and --port go together, as in: --backend board --port /dev/ttyUSB0")
    if options.waveform and options.backend != "rtl":
        raise SpikedetError("Only the hardware has a waveform. Add --backend rtl.")
    if options.port:
        return BoardBackend(program, options.port, progress=progress)
    if options.backend == "rtl":
        from spikedet.sim.rtl.harness import Waveform

        waveform = Waveform(Path(options.waveform), *options.waveform_cycles) if options.waveform else None
        return RtlBackend(program, waveform, progress)
    if options.backend != "sim":
        raise SpikedetError(f"There is no back end {options.backend!r}. Choose sim, rtl or board.")
    return SimulatorBackend(program)


def not_a_program(model: object) -> SpikedetError:
    return SpikedetError(f"{model} is not a program, so it has no back end and no costs. Compile it first.")


def note_default_preprocessing(model: object) -> None:
    message = "%s does not state its preprocessing, so images are letterboxed, in RGB, and divided by 255."
    logging.getLogger(__name__).warning(message, model)
