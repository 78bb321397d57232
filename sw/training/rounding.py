"""Rounding a trained SpikeDet's weights as the compiler would, so that PyTorch, ONNX and the program agree."""

import torch
from torch import Tensor, nn

from spikedet.sw.nn.attention import LocalAmplifier
from spikedet.sw.nn.layers import Aggregation, ConvNorm

LARGEST_WEIGHT = 127


@torch.no_grad()
def round_weights(network: nn.Module, divisor: float) -> None:
    """Make every kernel, with its batch norm folded in, int8 times a power of two per output.

    The stem reads pixels ÷ `divisor`, which folds in as well.
    """
    blocks = [module for module in network.modules() if isinstance(module, ConvNorm)]
    scales = {
        m.leave: m.scale.flatten() for m in network.modules() if isinstance(m, Aggregation) and m.scale is not None
    }
    for block in blocks:
        norm = block.norm
        assert norm.running_mean is not None and norm.running_var is not None
        slope = norm.weight / (norm.running_var + norm.eps).sqrt()
        if block in scales:
            _round_kernel(block.conv, slope * scales[block])
            continue
        step = _round_kernel(block.conv, slope / (divisor if block is network.stem else 1))
        bias = norm.bias - slope * norm.running_mean
        # A quarter step keeps membranes clear of the threshold, where float rounding would decide the spike.
        # The gate multiplies the amplifier's bias, which therefore has to be whole.
        clearance = 0 if isinstance(block, LocalAmplifier) else 0.25
        norm.bias.add_(((bias / step - clearance).round() + clearance) * step - bias)

    normed = {block.conv for block in blocks}
    for layer in network.modules():
        if isinstance(layer, nn.Conv2d) and layer not in normed:
            _round_kernel(layer, layer.weight.new_ones(layer.out_channels))


def _round_kernel(layer: nn.Conv2d, slope: Tensor) -> Tensor:
    """Round the weights times `slope`, and return each output's step."""
    slope = slope.abs().clamp(min=1e-12).view(-1, 1, 1, 1)
    largest = (layer.weight * slope).abs().amax((1, 2, 3), keepdim=True).clamp(min=1e-12)
    step = (largest / LARGEST_WEIGHT).log2().ceil().exp2()
    layer.weight.copy_((layer.weight * slope / step).round() * step / slope)
    return step.flatten()
