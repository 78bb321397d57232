"""Turns a trained ReLU network into one of TE-LIF neurons, ready to be fine-tuned under a spike budget."""

import copy
import operator
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, fx, nn
from torch.nn import functional

from spikedet.support.errors import SpikedetError
from spikedet.sw.nn.neuron import TELIF

RELUS = {nn.ReLU, torch.relu, functional.relu, "relu"}
WEIGHTED = {nn.Conv2d, nn.Linear, nn.BatchNorm2d}
# Scaling all the inputs of one of these scales its result alike.
SCALE_FREE = RELUS | {nn.Identity, nn.Dropout, nn.Flatten, nn.Upsample, nn.MaxPool2d, nn.AvgPool2d}
SCALE_FREE |= {nn.AdaptiveAvgPool2d, operator.add, torch.add, torch.cat, torch.flatten, "flatten", "mean"}
SCALE_FREE |= {functional.max_pool2d, functional.adaptive_avg_pool2d, functional.dropout, functional.interpolate}
MOST_SAMPLES = 100_000  # of one ReLU's outputs


def convert_relu(
    network: nn.Module,
    frames: Tensor,
    *,
    window: int = 4,
    mean: Sequence[float] = (0.0,),
    std: Sequence[float] = (1.0,),
) -> nn.Module:
    """Return a copy of `network` with a TE-LIF neuron for each ReLU, which takes pixels ÷ 255.

    `frames` are a few dozen typical ones, as pixels ÷ 255. They set the activation that one spike stands for, which
    is folded into the weights. So are the `mean` and `std` with which the network's input was normalised.
    """
    try:
        traced = fx.symbolic_trace(copy.deepcopy(network).eval())
    except (fx.proxy.TraceError, TypeError) as error:
        raise SpikedetError(f"torch.fx cannot trace the network, so it cannot be converted: {error}") from error
    if not any(_kind(node) in RELUS for node in traced.graph.nodes):
        raise SpikedetError("The network has no ReLU to convert.")
    with torch.no_grad():
        _fold_normalisation(traced, torch.tensor(mean), torch.tensor(std))
        _rescale(traced, _choose_steps(traced, frames, TELIF(window).ceiling))
    for node in list(traced.graph.nodes):
        if _kind(node) in RELUS:
            traced.add_module(name := f"{node.name}_neuron", TELIF(window))
            node.op, node.target, node.args, node.kwargs = "call_module", name, node.args[:1], {}
    traced.delete_all_unused_submodules()
    traced.recompile()
    return traced.eval()


def _module(node: fx.Node) -> Any:
    assert node.graph.owning_module is not None
    return node.graph.owning_module.get_submodule(str(node.target))


def _kind(node: fx.Node) -> Any:
    """Give the module's class, the function or the method's name."""
    return type(_module(node)) if node.op == "call_module" else node.target if node.op.startswith("call") else node.op


def _feeds_a_norm(node: fx.Node) -> bool:
    return _kind(node) is nn.Conv2d and all(_kind(user) is nn.BatchNorm2d for user in node.users)


def _fold_normalisation(traced: fx.GraphModule, mean: Tensor, std: Tensor) -> None:
    """This is exact but at the border, where the padding becomes black and no longer the mean colour."""
    if not mean.any() and (std == 1).all():
        return
    for stem in next(iter(traced.graph.nodes)).users:
        layer = _module(stem) if _kind(stem) is nn.Conv2d else None
        if layer is None or layer.groups != 1:
            raise SpikedetError("To fold `mean` and `std` into a network, it must start with a plain convolution.")
        layer.weight /= std.to(layer.weight).view(-1, 1, 1)
        shift = (layer.weight * mean.to(layer.weight).view(-1, 1, 1)).sum((1, 2, 3))
        if _feeds_a_norm(stem):
            for norm in stem.users:
                _module(norm).running_mean += shift
        else:
            layer.bias = nn.Parameter(-shift if layer.bias is None else layer.bias - shift)


def _choose_steps(traced: fx.GraphModule, frames: Tensor, ceiling: int) -> dict[fx.Node, float]:
    """Find what one spike stands for in each tensor. Tensors that a shortcut joins have to share it."""
    groups = {node: {node} for node in traced.graph.nodes}
    for node in traced.graph.nodes:
        if _kind(node) not in WEIGHTED or _feeds_a_norm(node):
            joined = groups[node].union(*(groups[source] for source in node.all_input_nodes))
            groups |= dict.fromkeys(joined, joined)

    samples = defaultdict(list)

    class Sampler(fx.Interpreter):
        def run_node(self, node: fx.Node) -> Any:
            result = super().run_node(node)
            if _kind(node) in RELUS:
                active = result[result > 0]
                samples[frozenset(groups[node])].append(active[:: len(active) // MOST_SAMPLES + 1].clone())
            return result

    Sampler(traced).run(frames)
    steps = dict.fromkeys(traced.graph.nodes, 1.0)
    for group, parts in samples.items():
        for node in group:
            adds_a_constant = _kind(node) in (operator.add, torch.add) and len(node.all_input_nodes) < 2
            if _kind(node) not in SCALE_FREE | WEIGHTED or adds_a_constant:
                raise SpikedetError(
                    f"{node.name} meets a ReLU's values with no convolution or linear layer between them. "
                    "Only networks of those layers, batch norms, pooling, shortcuts and ReLUs can be converted."
                )
        if len(active := torch.cat(parts)):
            candidates = active.max() / ceiling * 2 ** torch.linspace(-4, 0, 17).to(active)
            errors = [
                ((active / step).round().clamp(max=ceiling) * step - active).square().sum() for step in candidates
            ]
            steps |= dict.fromkeys(group, float(candidates[torch.stack(errors).argmin()]))
    return steps


def _rescale(traced: fx.GraphModule, steps: dict[fx.Node, float]) -> None:
    """Make every tensor count in its own steps."""
    layers = [node for node in traced.graph.nodes if _kind(node) in WEIGHTED]
    if len({node.target for node in layers}) < len(layers):
        raise SpikedetError("The network uses one layer in two places, so it cannot be converted.")
    for node in layers:
        layer, given, made = _module(node), steps[node.all_input_nodes[0]], steps[node]
        if isinstance(layer, nn.BatchNorm2d):
            assert layer.running_mean is not None and layer.running_var is not None
            layer.running_mean /= given
            layer.running_var.add_(layer.eps).div_(given**2).sub_(layer.eps).clamp_(min=0)
            layer.weight.div_(made)
        else:
            layer.weight *= given / made
        if layer.bias is not None:
            layer.bias /= made
