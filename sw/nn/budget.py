"""Counting a network's spikes per synapse, and the loss that holds them to a budget."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor, nn

from spikedet.spec.neuron import MAX_WINDOW

_SET_BITS = torch.tensor([value.bit_count() for value in range(2**MAX_WINDOW)], dtype=torch.float32)
_TRAINING_SAMPLE_STEP = 13  # prime, so that every channel and column is sampled


def _mean_set_bits(values: Tensor, step: int, scale: int = 1) -> Tensor:
    in_memory_order = values.permute(sorted(range(values.dim()), key=values.stride, reverse=True))
    sample = in_memory_order.detach().flatten()[::step].float()
    return _SET_BITS.to(values.device)[(sample * scale).round().long().clamp(0, len(_SET_BITS) - 1)].mean()


class _Counted(torch.autograd.Function):
    """Passes spikes on, with their mean set bits. That mean takes the gradient of mean(log(1 + value))."""

    @staticmethod
    def forward(ctx: Any, spikes: Tensor) -> tuple[Tensor, Tensor]:
        ctx.save_for_backward(spikes)
        return spikes.view_as(spikes), _mean_set_bits(spikes, _TRAINING_SAMPLE_STEP)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor, rate_gradient: Tensor) -> Tensor:
        (spikes,) = ctx.saved_tensors
        slope = (spikes + 1).reciprocal_()
        return torch.addcmul(gradient, slope, (rate_gradient / spikes.numel()).to(slope.dtype), out=slope)


@dataclass
class SpikeCount:
    """For each convolution or linear layer that ran: its dense MACs, and the mean set bits of its input."""

    macs: list[int] = field(default_factory=list)
    rates: list[Tensor] = field(default_factory=list)

    @property
    def per_synapse(self) -> Tensor:
        """Accumulates per dense MAC. While training it is taken from a sample, and has a gradient."""
        rates = torch.stack(self.rates)
        return (rates * rates.new_tensor(self.macs)).sum() / sum(self.macs)


@contextmanager
def count_spikes(network: nn.Module) -> Iterator[SpikeCount]:
    """Count the spikes of the forward passes made inside the block. The network's input is pixels ÷ 255."""
    count = SpikeCount()
    pixels: list[Tensor] = []

    def remember_pixels(_: nn.Module, inputs: tuple[Tensor, ...]) -> None:
        pixels[:] = inputs[:1]

    def count_input(_: nn.Module, inputs: tuple[Tensor, ...]) -> Tensor:
        (values,) = inputs
        if values.requires_grad:
            values, rate = _Counted.apply(values)
        else:
            step = _TRAINING_SAMPLE_STEP if torch.is_grad_enabled() else 1
            rate = _mean_set_bits(values, step, 255 if any(values is given for given in pixels) else 1)
        count.rates.append(rate)
        return values

    def count_macs(layer: Any, _: tuple[Tensor, ...], output: Tensor) -> None:
        count.macs.append(output.numel() * layer.weight[0].numel())

    hooks = [network.register_forward_pre_hook(remember_pixels)]
    for layer in network.modules():
        if isinstance(layer, nn.Conv2d | nn.Linear):
            hooks += [layer.register_forward_pre_hook(count_input), layer.register_forward_hook(count_macs)]
    try:
        yield count
    finally:
        for hook in hooks:
            hook.remove()


class SpikeBudget(nn.Module):
    """A loss that brings spikes per synapse down to `budget`, and is zero for a network that stays under it.

    Its weight is set by a proportional-integral controller. The target falls from `START` to the budget over the
    first `RAMP` of the `steps`, because a network silenced before it has learned anything does not recover.
    """

    START = 0.6
    RAMP = 0.4
    PROPORTIONAL = 1.0
    INTEGRAL = 60.0  # per whole run

    integral: Tensor

    def __init__(self, budget: float, steps: int) -> None:
        super().__init__()
        self.budget, self.steps = budget, steps
        self.register_buffer("integral", torch.zeros(()))

    def target(self, step: int) -> float:
        remaining = max(0.0, 1 - step / (self.RAMP * self.steps))
        return self.budget * math.pow(max(self.START / self.budget, 1), remaining)

    def forward(self, per_synapse: Tensor, step: int) -> Tensor:
        excess = (per_synapse.detach() / self.target(step)).log().clamp(-1, 1)
        self.integral.add_(excess * self.INTEGRAL / self.steps).clamp_(min=0)
        return (self.integral + self.PROPORTIONAL * excess).clamp(min=0) * per_synapse
