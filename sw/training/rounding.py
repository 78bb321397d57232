"""Rounds a network's weights as the core holds them, so that PyTorch, ONNX and the program agree."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from spikedet.spec.weights import NO_EXPONENT, round_to_int8
from spikedet.sw.nn.attention import DSSA
from spikedet.sw.nn.layers import Aggregation

LEAST_GATED_EXPONENT = -10  # On a finer grid, float32 could not tell a tie at DSSA's gate from its neighbours.
CLEARANCE = 0.25  # This much of a step keeps membranes off the threshold, where float rounding would decide the spike.


class Synapses(NamedTuple):
    """A convolution or linear layer, with everything that the compiler folds into its weights."""

    layer: nn.Conv2d | nn.Linear
    norm: nn.BatchNorm2d | None
    divisor: float  # The stem reads pixels ÷ this.
    scale: Tensor | None  # An `Aggregation` may multiply its last layer by this.
    gate_levels: int | None  # DSSA's gate multiplies this layer's result by a whole number below this.

    def norm_slope(self) -> Tensor:
        if self.norm is None:
            return self.layer.weight.new_ones(len(self.layer.weight))
        assert self.norm.running_var is not None
        return self.norm.weight / (self.norm.running_var + self.norm.eps).sqrt()

    def factor(self) -> Tensor:
        """The program's weights are the layer's times this column, but for their sign."""
        factor = self.norm_slope() / self.divisor * (1 if self.scale is None else self.scale.flatten())
        return factor.abs().clamp(min=1e-12)[:, None]


def find_synapses(network: nn.Module, frame: Tensor, divisor: float) -> dict[str, Synapses]:
    """Run the network once, to see which batch norm follows each layer and which layers read the frame."""
    outputs: dict[nn.Module, Tensor] = {}
    norms: dict[nn.Module, nn.BatchNorm2d] = {}
    stems = set()

    def watch(module: nn.Module, inputs: tuple[Tensor, ...], output: Tensor) -> None:
        if not isinstance(module, nn.BatchNorm2d):
            outputs[module] = output
            stems.update([module] if inputs[0] is frame else [])
        elif module.affine and module.track_running_stats:
            norms.update({layer: module for layer, given in outputs.items() if given is inputs[0]})

    watched = (m for m in network.modules() if isinstance(m, nn.Conv2d | nn.Linear | nn.BatchNorm2d))
    hooks = [module.register_forward_hook(watch) for module in watched]
    modes = {module: module.training for module in network.modules()}
    with torch.no_grad():
        network.eval()(frame)
    for hook in hooks:
        hook.remove()
    for module, training in modes.items():
        module.training = training

    scales: dict[Any, Tensor | None] = {m.leave.conv: m.scale for m in network.modules() if isinstance(m, Aggregation)}
    gated: dict[Any, int] = {}
    for attention in (module for module in network.modules() if isinstance(module, DSSA)):
        streams = [attention.mixer and attention.mixer.expand, attention.amplifier and attention.amplifier.conv]
        gated |= dict.fromkeys(streams, getattr(attention.value.neuron, "ceiling", 0) + 1)
    return {
        name: Synapses(layer, norms.get(layer), divisor if layer in stems else 1, scales.get(layer), gated.get(layer))
        for name, layer in network.named_modules()
        if isinstance(layer, nn.Conv2d | nn.Linear) and layer in outputs
    }


class WeightRounding:
    """Makes each layer's weights, with its batch norm folded in, integers of `bits` times a power of two per output.

    `steps` holds those powers of two by layer. They are chosen once, since weights cannot settle on a moving grid.
    """

    def __init__(self, network: nn.Module, frame: Tensor, divisor: float, bits: int = 8) -> None:
        self.synapses, self.bits = find_synapses(network, frame, divisor), bits
        self.steps: dict[str, Tensor] = {}

    @torch.no_grad()
    def choose_steps(self) -> None:
        for name, synapses in self.synapses.items():
            weights = synapses.layer.weight.flatten(1) * synapses.factor()
            _, exponents = round_to_int8(weights.cpu().double().numpy())
            exponents[exponents == NO_EXPONENT] = LEAST_GATED_EXPONENT
            step = torch.from_numpy(exponents + 8 - self.bits).to(weights).exp2()[:, None]
            if self.bits < 8:  # With few levels, it can be better to clip the largest weights.
                candidates = torch.stack([step, step / 2, step / 4])
                errors = (self._rounded(weights, candidates) - weights).square().sum(2, keepdim=True)
                step = candidates.gather(0, errors.argmin(0, keepdim=True))[0]
            self.steps[name] = step.clamp(min=2.0**LEAST_GATED_EXPONENT) if synapses.gate_levels else step

    @torch.no_grad()
    def round(self) -> None:
        for name, step in self.steps.items():
            synapses = self.synapses[name]
            weight, factor = synapses.layer.weight, synapses.factor()
            weight.copy_((self._rounded(weight.flatten(1) * factor, step) / factor).view(weight.shape))
            if (norm := synapses.norm) is None or synapses.scale is not None:
                continue
            assert norm.running_mean is not None
            shift = norm.running_mean - (0 if synapses.layer.bias is None else synapses.layer.bias)
            bias, step = norm.bias - synapses.norm_slope() * shift, step.flatten()
            # The gate multiplies its clearance, which has to stay under one step so that it only breaks ties upwards.
            clearance = 2.0**LEAST_GATED_EXPONENT / synapses.gate_levels if synapses.gate_levels else CLEARANCE * step
            norm.bias.add_(((bias - clearance) / step).round() * step + clearance - bias)

    @contextmanager
    def applied(self) -> Iterator[None]:
        """Round only inside the block. Gradients taken there then move the unrounded weights, straight through."""
        touched = [self.synapses[name] for name in self.steps]
        tensors = [each.layer.weight for each in touched] + [each.norm.bias for each in touched if each.norm]
        originals = [tensor.detach().clone() for tensor in tensors]
        self.round()
        try:
            yield
        finally:
            for tensor, original in zip(tensors, originals, strict=True):
                tensor.detach().copy_(original)

    def _rounded(self, weights: Tensor, step: Tensor) -> Tensor:
        half = 2 ** (self.bits - 1)
        return (weights / step).round().clamp(-half, half - 1) * step


def round_weights(network: nn.Module, frame: Tensor, divisor: float, bits: int = 8) -> None:
    """Round a trained network that takes frames like `frame`, which are pixels ÷ `divisor`."""
    rounding = WeightRounding(network, frame, divisor, bits)
    rounding.choose_steps()
    rounding.round()
