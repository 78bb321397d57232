"""Counting a network's spikes per synapse, and the loss that holds them to a budget."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor, nn

from spikedet.spec.neuron import MAX_WINDOW

_SET_BITS = torch.tensor([value.bit_count() for value in range(2**MAX_WINDOW)], dtype=torch.float32)
_SAMPLE_STEP = 13  # It is prime, so that every column is sampled.
_LEAST_SAMPLED = 5000  # A map with fewer positions than this is counted whole.
FREE_RATE = 0.03  # A channel with fewer set bits for each value is not charged for them.


def _channel_rates(values: Tensor, axis: int, sampled: bool, scale: int = 1) -> Tensor:
    """Count the mean set bits of each channel."""
    rows = values.detach().movedim(axis, -1).reshape(-1, values.shape[axis])
    rows = rows[::_SAMPLE_STEP] if sampled and len(rows) > _LEAST_SAMPLED else rows
    integers = (rows.float() * scale).round_().int().clamp_(0, len(_SET_BITS) - 1)
    return _SET_BITS.to(values.device).index_select(0, integers.flatten()).view(rows.shape).mean(0)


def mean_set_bits(spikes: Tensor) -> float:
    return float(_channel_rates(spikes, 1, sampled=False).mean())


class _Counted(torch.autograd.Function):
    """Passes spikes on, with their mean set bits. That mean takes the gradient of mean(log(1 + value)).

    Channels that fire less than `free_rate` get none of it. Adam and Muon follow a steady gradient at full speed
    however small it is, so it would push them below zero, where a neuron has no gradient and never fires again.
    """

    @staticmethod
    def forward(ctx: Any, spikes: Tensor, axis: int, free_rate: float) -> tuple[Tensor, Tensor]:
        rates = _channel_rates(spikes, axis, sampled=True)
        ctx.save_for_backward(spikes, (rates >= free_rate).view(-1, *[1] * (-1 - axis)))
        return spikes.view_as(spikes), rates.mean()

    @staticmethod
    def backward(ctx: Any, gradient: Tensor, rate_gradient: Tensor) -> tuple[Tensor, None, None]:
        spikes, charged = ctx.saved_tensors
        price, divisor = (charged * (rate_gradient / spikes.numel())).to(spikes.dtype), spikes + 1
        return torch.addcdiv(gradient, price, divisor, out=divisor), None, None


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
def count_spikes(network: nn.Module, free_rate: float = FREE_RATE) -> Iterator[SpikeCount]:
    """Count the spikes of the forward passes made inside the block. The network's input is pixels ÷ 255.

    The count's gradient spares the channels that fire less than `free_rate`, which should be well under the budget.
    """
    count = SpikeCount()
    pixels: list[Tensor] = []

    def remember_pixels(_: nn.Module, inputs: tuple[Tensor, ...]) -> None:
        pixels[:] = inputs[:1]

    def count_input(layer: nn.Module, inputs: tuple[Tensor, ...]) -> Tensor:
        (values,) = inputs
        axis = -1 if isinstance(layer, nn.Linear) else -3
        if values.requires_grad:
            values, rate = _Counted.apply(values, axis, free_rate)
        else:
            scale = 255 if any(values is given for given in pixels) else 1
            rate = _channel_rates(values, axis, torch.is_grad_enabled(), scale).mean()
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

    Its weight is set by a proportional-integral controller. The target falls from the network's first rate to the
    budget over the first `RAMP` of the `steps`, because a network silenced before it has learned does not recover.
    """

    RAMP = 0.4
    PROPORTIONAL = 1.0
    INTEGRAL = 60.0  # per whole run

    integral: Tensor
    first_rate: Tensor

    def __init__(self, budget: float, steps: int) -> None:
        super().__init__()
        self.budget, self.steps = budget, steps
        self.register_buffer("integral", torch.zeros(()))
        self.register_buffer("first_rate", torch.zeros(()))

    def target(self, step: int) -> Tensor:
        remaining = max(0.0, 1 - step / (self.RAMP * self.steps))
        return self.budget * (self.first_rate / self.budget).clamp(min=1) ** remaining

    def forward(self, per_synapse: Tensor, step: int) -> Tensor:
        self.first_rate.copy_(torch.where(self.first_rate > 0, self.first_rate, per_synapse.detach()))
        excess = (per_synapse.detach() / self.target(step)).log().clamp(-1, 1)
        self.integral.add_(excess * self.INTEGRAL / self.steps).clamp_(min=0)
        return (self.integral + self.PROPORTIONAL * excess).clamp(min=0) * per_synapse
