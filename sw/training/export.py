"""From PyTorch to ONNX in standard operators, with static shapes and batch norm folded into the convolutions."""

import ast
import copy
import logging
import warnings
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import onnx
import onnx_ir as ir
import torch
from onnx_ir.passes.common import ClearMetadataAndDocStringPass
from torch import nn

from spikedet.spec.host import METADATA_KEY, Host, Preprocessing
from spikedet.support.errors import SpikedetError
from spikedet.support.files import replacing
from spikedet.sw.training.checkpoint import Checkpoint, Description, core_and_host, description_of
from spikedet.sw.training.foreign import possible_channels
from spikedet.sw.training.networks import output_names
from spikedet.sw.training.unused_channels import remove_unused_channels

OPSET = 18
LONGEST_SIDE = 4096
SCOPES_KEY = "pkg.torch.onnx.name_scopes"


def export(
    checkpoint: Path | str | nn.Module,
    output: Path | str,
    *,
    size: tuple[int, int] | None = None,
    network: nn.Module | None = None,
) -> Path:
    """Write a checkpoint, or any module that takes pixels ÷ 255, as ONNX for frames of `size` (height, width).

    `network` is the module for a checkpoint of your own network. A module from `load_checkpoint` is exported as its
    checkpoint would be. Any other module has no description of its head, so `run` gives its raw outputs.
    """
    if isinstance(checkpoint, nn.Module):
        if description := description_of(checkpoint):
            return export_network(checkpoint, description, output, size)
        if size is None:
            raise SpikedetError("To export a module, give `size=(height, width)`.")
        _check_sides(size)
        return _write(
            checkpoint, (_input_channels(checkpoint, size), *size), Host(preprocessing=Preprocessing()), output
        )
    loaded = Checkpoint.load(checkpoint)
    return export_network(loaded.network(network), loaded.description, output, size)


def export_network(
    network: nn.Module, description: Description, output: Path | str, size: tuple[int, int] | None = None
) -> Path:
    _check_sides(size)
    module, host = core_and_host(network, description.host)
    shape = (description.shape[0], *(size or description.shape[1:]))
    if any(side % 32 for side in shape[1:]):
        raise SpikedetError(f"A checkpoint's height and width are multiples of 32, not {shape[1]}×{shape[2]}.")
    return _write(module, shape, host, output)


def _check_sides(size: tuple[int, int] | None) -> None:
    if size and not all(0 < side <= LONGEST_SIDE for side in size):
        raise SpikedetError(f"A frame's sides are at most {LONGEST_SIDE} and positive, not {size[0]}×{size[1]}.")


def _write(module: nn.Module, shape: tuple[int, ...], host: Host, output: Path | str) -> Path:
    model = _to_onnx(module, shape, output_names(host.head) if host.head or host.task else None)
    onnx.helper.set_model_props(model, {METADATA_KEY: host.to_json()})
    with replacing(output) as scratch:
        scratch.write_bytes(model.SerializeToString())
    return Path(output)


def _input_channels(module: nn.Module, size: tuple[int, int]) -> int:
    """The fewest channels, among those that its layers take, on which the module runs."""
    trial, failures = copy.deepcopy(module).cpu().eval().requires_grad_(False), []
    for channels in sorted(set(possible_channels(module, size))):
        try:
            trial(torch.zeros(1, channels, *size))
        except RuntimeError as error:
            failures.append(f"It fails on {channels}×{size[0]}×{size[1]}: {error}")
        else:
            return channels
    raise SpikedetError(
        "To export a module, it must start with a convolution or a linear layer that takes images of this size. "
        f"{''.join(failures[:1])}"
    )


def _to_onnx(module: nn.Module, shape: tuple[int, ...], names: list[str] | None) -> onnx.ModelProto:
    module = copy.deepcopy(module).cpu().eval().requires_grad_(False)
    frame = torch.zeros(1, *shape)
    try:
        outputs = module(frame)
    except RuntimeError as error:
        raise SpikedetError(f"The network fails on a frame of shape {shape}: {error}") from error
    names = names or (["output"] if torch.is_tensor(outputs) else [f"output_{n}" for n in range(len(outputs))])
    try:
        with _without_exporters_notices():
            program = torch.onnx.export(
                module,
                (frame,),
                input_names=["pixels"],
                output_names=names,
                opset_version=OPSET,
                optimize=False,
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        cause = str(error.__cause__ or error).strip().partition("\n")[0]
        raise SpikedetError(
            f"PyTorch cannot export the network: {cause} Its forward pass must not depend on the values of tensors."
        ) from error
    assert program is not None
    _put_norms_in_their_convolutions_scope(program.model.graph)
    program.optimize()
    _name_nodes_after_modules(program.model.graph, module)
    remove_unused_channels(program.model.graph)
    # The exporter's notes hold stack traces, and so the paths of the user's machine.
    ClearMetadataAndDocStringPass()(program.model)
    return program.model_proto


@contextmanager
def _without_exporters_notices() -> Iterator[None]:
    """The exporter reports its own deprecations and the absence of torchvision, which a user cannot act on."""
    logger = logging.getLogger("torch.onnx")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore", category=FutureWarning):
            yield
    finally:
        logger.setLevel(level)


def _put_norms_in_their_convolutions_scope(graph: ir.Graph) -> None:
    """A folded convolution takes the batch norm's scope, and should keep its own."""
    for node in graph:
        if node.op_type == "Conv":
            for reader in node.outputs[0].consumers():
                if reader.op_type == "BatchNormalization":
                    reader.metadata_props[SCOPES_KEY] = node.metadata_props[SCOPES_KEY]


def _name_nodes_after_modules(graph: ir.Graph, module: nn.Module) -> None:
    """Name each node as in `/stages/0/conv/Conv`, from which the compiler names its layers."""
    leaves = {path for path, part in module.named_modules() if path and not list(part.children())}
    uses: Counter[tuple[str, str]] = Counter()
    for node in graph:
        # The scopes are the paths of the modules that were running, from the outermost, and then the node's own name.
        scopes = ast.literal_eval(node.metadata_props.get(SCOPES_KEY, "['', '']"))
        path, operator = scopes[-2], node.op_type
        repeat = f"_{uses[path, operator]}" if uses[path, operator] else ""
        uses[path, operator] += 1
        # A layer that runs twice is `upsample_1/Resize` the second time. A block's second sum is `block/Add_1`.
        name = f"{path}{repeat}.{operator}" if path in leaves else f"{path}.{operator}{repeat}"
        node.name = "/" + name.lstrip(".").replace(".", "/")
