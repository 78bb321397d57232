"""The TE-LIF neuron, as the integer that training uses and as the 0/1 spike train that hardware carries."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from spikedet.spec.neuron import Neuron


def step_weights(window: int, like: Tensor) -> Tensor:
    """ω_t = 2^(T−t) for t = 1…T, shaped to multiply `like`, whose first axis is time."""
    weights = 2.0 ** torch.arange(window - 1, -1, -1, device=like.device)
    return weights.to(like.dtype).view(-1, *[1] * (like.dim() - 1))


def spike_train(values: Tensor, window: int) -> Tensor:
    """Write integers as 0/1 spikes along a new first axis, heaviest step first."""
    values = values.unsqueeze(0)
    return (values / step_weights(window, values)).floor() % 2


def train_value(spikes: Tensor) -> Tensor:
    """Σ ω_t S_t: the integers that a spike train, time first, stands for."""
    return (spikes * step_weights(len(spikes), spikes)).sum(0)


def _round_and_clamp(membrane: Tensor, ceiling: int) -> Tensor:
    """In 16 bits, u + ½ is itself rounded, so that 129 would fire 130. Doubling and halving are always exact."""
    if ceiling > 2 / torch.finfo(membrane.dtype).eps:  # The type cannot hold every value that the neuron fires.
        membrane = membrane.float()
    if membrane.element_size() == 2:
        return membrane.clamp(0, ceiling).mul_(2).floor_().mul_(0.5).ceil_()
    return (membrane + 0.5).floor_().clamp_(0, ceiling)


class _RoundStraightThrough(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, membrane: Tensor, ceiling: int) -> Tensor:
        ctx.save_for_backward(membrane)
        ctx.ceiling = ceiling
        return _round_and_clamp(membrane, ceiling)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        (membrane,) = ctx.saved_tensors
        # One pass over memory. Its bounds are exclusive, so they are moved out by the least amount.
        limits = torch.finfo(membrane.dtype)
        low, high = -limits.tiny, ctx.ceiling * (1 + limits.eps)
        return torch.ops.aten.hardtanh_backward(gradient.to(membrane.dtype), membrane, low, high), None


class TELIF(nn.Module):
    """clamp(⌊u + ½⌋, 0, 2^window − 1), whose gradient passes where 0 ≤ u ≤ 2^window − 1.

    The threshold is 1. The batch norm in front of a neuron learns its effective threshold, channel by channel.
    """

    def __init__(self, window: int = 8) -> None:
        super().__init__()
        self.window = window
        self.ceiling = Neuron(window).ceiling

    def forward(self, membrane: Tensor) -> Tensor:
        if membrane.requires_grad and not torch.onnx.is_in_onnx_export():
            return _RoundStraightThrough.apply(membrane, self.ceiling)
        return _round_and_clamp(membrane if membrane.is_floating_point() else membrane.float(), self.ceiling)

    def stepped(self, currents: Tensor, bias: Tensor | float = 0.0) -> Tensor:
        """The same neuron in time: integrate every step's current W·S_t (time first), then fire 0/1 spikes."""
        membrane = train_value(currents) + bias + 0.5
        spikes = []
        for threshold in step_weights(self.window, currents):
            spikes.append((membrane >= threshold).to(membrane.dtype))
            membrane = membrane - threshold * spikes[-1]
        return torch.stack(spikes)

    def extra_repr(self) -> str:
        return f"window={self.window}"


class ILIF(TELIF):
    """The integer neuron of I-LIF, which fires from 0 to `steps`. Its value v stands for v spikes of equal weight."""

    def __init__(self, steps: int = 4) -> None:
        super().__init__(steps.bit_length())
        self.ceiling = steps

    def stepped(self, currents: Tensor, bias: Tensor | float = 0.0) -> Tensor:
        value = self(currents.sum(0) + bias)
        return torch.stack([(value > step).to(value.dtype) for step in range(self.ceiling)])

    def extra_repr(self) -> str:
        return f"steps={self.ceiling}"


def has_neurons(network: nn.Module) -> bool:
    return any(isinstance(module, TELIF) for module in network.modules())


def replace_neurons(network: nn.Module, make: Callable[[], nn.Module]) -> nn.Module:
    """Put `make()` in the place of every TE-LIF neuron: `replace_neurons(network, nn.ReLU)` gives the ReLU twin."""
    for name, module in list(network.named_modules()):
        if isinstance(module, TELIF):
            network.set_submodule(name, make())
    return network
