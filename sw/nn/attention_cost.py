"""What a network's attentions cost by the paper's method, which charges only accumulates."""

from typing import Any

import torch
from torch import Tensor, nn

from spikedet.sw.nn.attention import SpikingAttention
from spikedet.sw.nn.budget import mean_set_bits
from spikedet.sw.nn.rival_attention import SDSA3


@torch.no_grad()
def attention_accumulates(network: nn.Module, frames: Tensor) -> float:
    """Count the accumulates of all attentions for a mean frame. As in the paper, sums and ⊙ are free.

    SDSA-3's two products of matrices each cost N·D·d times the mean set bits, of K and then of Q.
    """
    counts: list[float] = []

    def convolved(layer: Any, inputs: tuple[Tensor, ...], output: Tensor) -> None:
        counts.append(output.numel() * layer.weight[0].numel() * mean_set_bits(inputs[0]))

    hooks = []
    for attention in (module for module in network.modules() if isinstance(module, SpikingAttention)):
        hooks += [each.register_forward_hook(convolved) for each in attention.modules() if isinstance(each, nn.Conv2d)]
        if isinstance(attention, SDSA3):

            def multiplied(_: Any, __: Any, spikes: Tensor, width: int = attention.head_width) -> None:
                counts.append(spikes.numel() * width * mean_set_bits(spikes))

            hooks += [branch.register_forward_hook(multiplied) for branch in (attention.query, attention.key)]
    try:
        network(frames)
    finally:
        for hook in hooks:
            hook.remove()
    return sum(counts) / len(frames)
