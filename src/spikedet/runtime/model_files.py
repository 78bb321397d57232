"""Telling and opening the files that hold models: programs, ONNX graphs and checkpoints."""

from __future__ import annotations

import os
import re
import sys
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from spikedet.spec.target import Target, load_target
from spikedet.support.errors import SpikedetError
from spikedet.support.extras import need_pytorch
from spikedet.support.files import File
from spikedet.support.validation import validated
from spikedet.sw.pretrained import SHIPPED_ONNX, names_shipped

if TYPE_CHECKING:
    from torch.nn import Module

    from spikedet.report.inspection import Inspection
    from spikedet.spec.program import Program
    from spikedet.sw.events.recording import Stated, Summary

PROGRAM, ONNX, CHECKPOINT = ".spk", ".onnx", ".safetensors"
NIR = ".nir"
INPUT_SUFFIXES = (".png", ".jpg", ".jpeg", ".tif", ".tiff", ".npy", ".yaml", ".json")


def as_model(given: Any) -> Any:
    """Give the file, program or module that a user means by a model, or say what is wrong with it."""
    from spikedet.report.inspection import Inspection
    from spikedet.spec.program import Program

    if isinstance(given, str | os.PathLike):
        return _model_file(given if isinstance(given, str) else Path(given))
    if isinstance(given, Inspection):  # This is what `compile` returns.
        return given.program
    if isinstance(given, Program) or is_module(given):
        return given
    if has_suffix(trained := getattr(given, "onnx", None), ONNX):  # This is what `train` returns.
        return trained
    kind = f"the class {given.__name__}" if isinstance(given, type) else f"of the type {type(given).__name__}"
    raise SpikedetError(f"The model is {kind}. Give a file, a program or a PyTorch module, and then the data.")


def is_module(model: object) -> bool:
    """Nothing is a module until PyTorch has been loaded, which takes seconds."""
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(model, torch.nn.Module)


def _model_file(name: File) -> File:
    path = Path(name)
    if names_shipped(name):
        return SHIPPED_ONNX
    if path.is_dir() and (path / "model.onnx").is_file():
        raise SpikedetError(f"{path} is a folder. Give a model in it, such as {path / 'model.onnx'}.")
    if path.is_dir() or has_suffix(path, *INPUT_SUFFIXES):
        raise SpikedetError(f"{path} is not a model. Give the model's file first, and then the data.")
    return name


def model_kind(model: File) -> str:
    path, choices = Path(model), "a .spk program, a .onnx model or a .safetensors checkpoint"
    if not path.is_file():
        raise SpikedetError(f"There is no file {path}. Give {choices}.")
    if path.suffix.lower() == NIR:
        raise SpikedetError(
            f"{path} is a NIR graph, which runs as a program. First: spikedet compile {path} -o model.spk"
        )
    if path.suffix.lower() not in (PROGRAM, ONNX, CHECKPOINT):
        _name_tflite(path)
        raise SpikedetError(f"{path} is not {choices}.")
    return path.suffix.lower()


def _name_tflite(path: Path) -> None:
    if has_suffix(path, ".tflite") and path.is_file():
        from spikedet.compiler.onnx_file import refuse_tflite

        refuse_tflite(path)


def has_suffix(model: object, *suffixes: str) -> bool:
    return isinstance(model, File) and Path(model).suffix.lower() in suffixes


def open_program(program: File | Program) -> Program:
    from spikedet.spec.program_file import load_program  # This brings NumPy, which `verilog` does without.

    if isinstance(program, File):
        _name_tflite(Path(program))
    if has_suffix(program, ONNX, NIR, CHECKPOINT):
        raise SpikedetError(f"{program} is a model, not a program. First: spikedet compile {program} -o model.spk")
    return load_program(Path(program)) if isinstance(program, File) else program


def describe_file(file: File | Program, stated: Stated) -> Inspection | Summary:
    from spikedet.report.inspection import Inspection
    from spikedet.sw.events.formats import named_as_recording, open_recording

    if isinstance(file, File) and named_as_recording(Path(file)):
        return open_recording(file, stated).summary
    return Inspection(open_program(file if isinstance(file, File) else as_model(file)))


def target_of(target: Target | File | Mapping[str, Any]) -> Target:
    """Take a target as `load_target` does, or by its keys, or a program for the core that runs it."""
    if isinstance(target, Mapping):
        return validated(Target, target, "That target cannot be")
    if isinstance(target, File) and has_suffix(target, PROGRAM):
        return open_program(target).target
    return load_target(target)


@contextmanager
def as_onnx(
    model: File | Module,
    size: tuple[int, int] | None,
    network: Module | None = None,
    frame_shape: tuple[int, ...] | None = None,
) -> Iterator[Path]:
    """Yield a model's own file, or a temporary export of a checkpoint or a module, which may go by `frame_shape`."""
    if isinstance(model, File) and not has_suffix(model, CHECKPOINT):
        yield Path(model)
        return
    need_pytorch("A checkpoint or a module")
    from spikedet.sw.training.checkpoint import description_of
    from spikedet.sw.training.export import export, export_network
    from spikedet.sw.training.foreign import export_for, image_shape, keeps_state

    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder) / "model.onnx"
        if not isinstance(model, File) and (description := description_of(model)):
            framed = (frame_shape[-2], frame_shape[-1]) if frame_shape and len(frame_shape) > 1 else None
            export_network(model, description, file, size or framed)
        elif isinstance(model, File) or not (keeps_state(model) or (frame_shape and not size)):
            export(model, file, size=size, network=network)
        else:
            export_for(model, frame_shape or image_shape(model, size), file)
        try:
            yield file
        except SpikedetError as error:
            if str(file) not in str(error):
                raise
            # The export is gone by the time that the user reads the message.
            name = str(model) if isinstance(model, File) else "the module"
            raise SpikedetError(str(error).replace(str(file), name)) from error


@contextmanager
def module_as_file(
    model: File | Program | Module, size: tuple[int, int] | None, frame_shape: tuple[int, ...] | None
) -> Iterator[File | Program]:
    """Yield a temporary export of a module, and any other model as it is."""
    from spikedet.spec.program import Program

    if isinstance(model, File | Program):
        yield model
    else:
        with as_onnx(model, size, frame_shape=frame_shape) as file:
            yield file


def files_behind(inputs: Iterable[object]) -> Iterator[File]:
    """Give the inputs that are files, with a model's external data and the file of a decoder."""
    for each in inputs:
        if isinstance(each, File):
            yield re.sub(r"(?<=\.py):\w+$", "", str(each))
            if has_suffix(each, ONNX):
                from spikedet.compiler.onnx_file import data_files

                yield from data_files(each)
