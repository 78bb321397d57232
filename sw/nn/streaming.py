"""Neurons that fire step by step as their input arrives: LIF, parametric LIF, and TE-LIF's equation read literally.

They are here to be compared with `TELIF`, which integrates its whole window first.
"""

from typing import Any

import torch
from torch import Tensor, nn

from spikedet.sw.nn.neuron import train_value


class _Fire(torch.autograd.Function):
    """A step at zero, whose surrogate derivative is 1 within ½ of it."""

    @staticmethod
    def forward(ctx: Any, excess: Tensor) -> Tensor:
        ctx.save_for_backward(excess)
        return (excess > 0).to(excess.dtype)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Tensor:
        return torch.ops.aten.hardtanh_backward(gradient, ctx.saved_tensors[0], -0.5, 0.5)


def fire(excess: Tensor) -> Tensor:
    return _Fire.apply(excess) if excess.requires_grad else (excess > 0).to(excess.dtype)


class LIF(nn.Module):
    """V = leak·H + I;  S = [V > threshold];  H = V − threshold·S.

    Currents and 0/1 spikes have their steps one after another along the batch axis, as `TimeStepped` arranges.
    """

    def __init__(self, window: int = 4, leak: float = 0.5, threshold: float = 1.0, start: float = 0.0) -> None:
        super().__init__()
        self.window, self.leak, self.threshold, self.start = window, leak, threshold, start

    def weights(self) -> list[float]:
        """These are plain numbers, since the exporter cannot follow values that are read out of a tensor."""
        return [1.0] * self.window

    def forward(self, currents: Tensor) -> Tensor:
        held: Tensor | float = self.start
        spikes = []
        for current, weight in zip(currents.chunk(self.window), self.weights(), strict=True):
            membrane = torch.add(self.leak * held, current, alpha=weight)
            spikes.append(fire(membrane / weight - self.threshold))
            held = membrane.sub(spikes[-1], alpha=self.threshold * weight)
        return torch.cat(spikes)


class _FireAtan(torch.autograd.Function):
    """A step at zero, whose surrogate derivative is that of an arctangent: 1 ÷ (1 + (π·excess)²)."""

    @staticmethod
    def forward(ctx: Any, excess: Tensor) -> Tensor:
        ctx.save_for_backward(excess)
        return (excess >= 0).to(excess.dtype)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Tensor:
        return gradient / (1 + (torch.pi * ctx.saved_tensors[0]).square())


class PLIF(nn.Module):
    """Parametric LIF: u = λ·h + x;  s = [u ≥ 1];  h = u − s, with λ = 1 − σ(w) learned. Steps lie as for `LIF`."""

    def __init__(self, window: int = 3) -> None:
        super().__init__()
        self.window, self.w = window, nn.Parameter(torch.zeros(()))

    def forward(self, currents: Tensor) -> Tensor:
        leak, held, spikes = 1 - self.w.sigmoid(), None, []
        for current in currents.chunk(self.window):
            membrane = current if held is None else leak * held + current
            spikes.append(
                _FireAtan.apply(membrane - 1) if membrane.requires_grad else (membrane >= 1).to(current.dtype)
            )
            held = membrane - spikes[-1]
        return torch.cat(spikes)


class StreamingTELIF(LIF):
    """LIF whose current and threshold at step t are both weighted by 2^(T−t)."""

    def __init__(self, window: int = 8, leak: float = 1.0, threshold: float = 1.0, start: float = 0.0) -> None:
        super().__init__(window, leak, threshold, start)

    def weights(self) -> list[float]:
        return [2.0**step for step in reversed(range(self.window))]


class TimeStepped(nn.Module):
    """Shows a network of stepping neurons its image at every step, and averages its outputs over the steps.

    With `weighted`, for `StreamingTELIF`, step t counts 2^(T−t) times. Training this is backpropagation through time.
    """

    def __init__(self, network: nn.Module, window: int, weighted: bool = False) -> None:
        super().__init__()
        self.network, self.window, self.weighted = network, window, weighted

    def forward(self, pixels: Tensor) -> Any:
        outputs = self.network(torch.cat([pixels] * self.window))
        return self._mean(outputs) if isinstance(outputs, Tensor) else tuple(map(self._mean, outputs))

    def _mean(self, output: Tensor) -> Tensor:
        steps = output.unflatten(0, (self.window, -1))
        return train_value(steps) / (2**self.window - 1) if self.weighted else steps.mean(0)
