"""Keeps channels able to fire, and cuts those that never do off from the layers that read them."""

from collections.abc import Iterable
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor, nn

from spikedet.sw.nn.detector import firing_norms
from spikedet.sw.nn.neuron import TELIF


class DeadChannels(NamedTuple):
    dead: int
    channels: int


class Thresholds:
    """Keeps each channel's threshold within `highest` standard deviations of its membrane's mean.

    A neuron has no gradient below zero, so a channel whose threshold drifts out of reach would never come back.
    """

    def __init__(self, network: nn.Module, highest: float) -> None:
        self.norms, self.highest = firing_norms(network) if highest else [], highest

    @torch.no_grad()
    def hold(self) -> None:
        for norm in self.norms:
            norm.bias.clamp_(min=0.5 - self.highest * norm.weight.abs())  # A neuron first fires at a half.


@torch.no_grad()
def disconnect_dead_channels(network: nn.Module, batches: Iterable[Tensor]) -> dict[str, DeadChannels]:
    """Zero every weight that read nothing but zeros, so that `export` can remove what feeds it.

    The outputs for `batches` stay as they were. The result has a count for each layer of neurons, by its name.
    """
    alive: dict[nn.Module, Tensor] = {}

    def watch(module: nn.Module, inputs: tuple[Tensor, ...], output: Tensor, *, reads: bool) -> None:
        values = inputs[0] if reads else output
        if values.dim() == 4 and values is not batch:
            fired = values.abs().amax((0, 2, 3)) > 0
            # Some networks use one ReLU for maps of several widths. It is counted for the last of them.
            alive[module] = fired | alive[module] if len(alive.get(module, ())) == len(fired) else fired

    readers = [module for module in network.modules() if isinstance(module, nn.Conv2d)]
    neurons = {name: module for name, module in network.named_modules() if isinstance(module, TELIF | nn.ReLU)}
    hooks = [layer.register_forward_hook(partial(watch, reads=True)) for layer in readers]
    hooks += [neuron.register_forward_hook(partial(watch, reads=False)) for neuron in neurons.values()]
    try:
        for batch in batches:
            network(batch)
    finally:
        for hook in hooks:
            hook.remove()

    for layer in (layer for layer in readers if layer in alive):
        by_output = alive[layer].view(layer.groups, -1).repeat_interleave(layer.out_channels // layer.groups, 0)
        layer.weight.mul_(by_output[:, :, None, None])
    return {
        name: DeadChannels(int((~alive[neuron]).sum()), len(alive[neuron]))
        for name, neuron in neurons.items()
        if neuron in alive
    }
