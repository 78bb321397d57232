"""The optimisers, their schedule and the moving average of the weights."""

import copy
import math
from collections.abc import Iterable
from itertools import product
from typing import Any

import torch
from torch import Tensor, nn

from spikedet.sw.nn.detector import firing_norms
from spikedet.sw.nn.neuron import has_neurons
from spikedet.sw.training.recipes import Recipe

MOMENTUM, WARMUP_MOMENTUM = 0.937, 0.8


def orthogonalised(matrix: Tensor) -> Tensor:
    """The matrix with its singular values brought near 1, by five Newton–Schulz steps (Jordan et al., 2024)."""
    if matrix.shape[0] > matrix.shape[1]:
        return orthogonalised(matrix.T).T
    matrix = matrix / (matrix.norm() + 1e-12)
    for _ in range(5):
        gram = matrix @ matrix.T
        matrix = torch.addmm(matrix, torch.addmm(gram, gram, gram, beta=-4.7750, alpha=2.0315), matrix, beta=3.4445)
    return matrix


class Muon(torch.optim.Optimizer):
    """Muon for convolution kernels. PyTorch's own takes only matrices, and uses bfloat16 even where it is emulated."""

    def __init__(self, kernels: Iterable[Tensor], lr: float, weight_decay: float, dtype: torch.dtype) -> None:
        super().__init__(kernels, {"lr": lr, "weight_decay": weight_decay})
        self.dtype = dtype

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        for group in self.param_groups:
            for kernel in (kernel for kernel in group["params"] if kernel.grad is not None):
                if "velocity" not in self.state[kernel]:
                    self.state[kernel]["velocity"] = torch.zeros_like(kernel)
                velocity = self.state[kernel]["velocity"].lerp_(kernel.grad, 1 - MOMENTUM)
                update = orthogonalised(kernel.grad.lerp(velocity, MOMENTUM).flatten(1).to(self.dtype))
                adam_sized_rate = group["lr"] * 0.2 * math.sqrt(max(update.shape))
                kernel.mul_(1 - group["lr"] * group["weight_decay"])
                kernel.sub_(update.reshape(kernel.shape), alpha=adam_sized_rate)


def make_optimizers(
    network: nn.Module, recipe: Recipe, dtype: torch.dtype = torch.float32
) -> list[torch.optim.Optimizer]:
    """Weights decay; biases and batch norms do not. Rates follow `gain`, so that it changes only the rounding."""
    layers = [module for module in network.modules() if isinstance(module, nn.Conv2d | nn.Linear)]
    outputs = [layer.weight for layer in layers if layer.bias is not None]
    hidden = [layer.weight for layer in layers if layer.bias is None]
    kernels = [weight for weight in hidden if recipe.optimizer == "muon" and weight.shape[1] > 3]
    norms = firing_norms(network)
    if not norms and has_neurons(network):  # It is a converted ReLU network.
        norms = [module for module in network.modules() if isinstance(module, nn.BatchNorm2d)]
    thresholds = [parameter for norm in norms for parameter in norm.parameters()]
    gain = recipe.gain if norms else 1  # A ReLU twin's activations are not scaled, so neither are its rates.

    rate, decay = recipe.learning_rate, recipe.weight_decay
    taken = set(kernels)
    groups = []
    kinds: list[tuple[Iterable[Tensor], float, float]] = [
        (outputs, rate / gain, decay),
        (hidden, rate, decay),
        (thresholds, rate * gain, 0),
        (network.parameters(), rate, 0),
    ]
    named = dict(network.named_parameters())
    heads = {each for name, each in named.items() if "head" in name.split(".") and recipe.head_rate != 1}
    biases = {each for name, each in named.items() if name.endswith("bias") and recipe.warmup_bias_rate}
    for parameters, group_rate, group_decay in kinds:
        fresh = [parameter for parameter in parameters if parameter not in taken]
        taken.update(fresh)
        for in_head, is_bias in product((False, True), repeat=2):
            if members := [each for each in fresh if (each in heads, each in biases) == (in_head, is_bias)]:
                rates = {"lr": group_rate * recipe.head_rate**in_head, "first_lr": recipe.warmup_bias_rate * is_bias}
                groups.append({"params": members, "weight_decay": group_decay, **rates})

    optimizers: list[torch.optim.Optimizer] = [
        torch.optim.SGD(groups, momentum=MOMENTUM, nesterov=True)
        if recipe.optimizer == "sgd"
        else torch.optim.AdamW(groups, betas=(MOMENTUM, 0.99), fused=True)
    ]
    if kernels:
        optimizers.append(Muon(kernels, rate, decay, dtype))
    for optimizer in optimizers:
        for group in optimizer.param_groups:
            group["initial_lr"] = group["lr"]
    return optimizers


def apply_schedule(optimizer: torch.optim.Optimizer, recipe: Recipe, step: int, steps: int) -> None:
    """Warm up, for at least 100 steps but at most a fifth of the run, while the rate falls."""
    warmup = min(max(recipe.warmup_epochs * steps / recipe.epochs, 100), steps / 5)
    warmed = min(1, (step + 1) / warmup)
    fallen = (1 - math.cos(math.pi * step / steps)) / 2 if recipe.schedule == "cosine" else step / steps
    for group in optimizer.param_groups:
        group["lr"] = group["initial_lr"] * warmed * (1 - (1 - recipe.final_rate) * fallen)
        group["lr"] += group.get("first_lr", 0) * (1 - warmed)
        if "momentum" in group:
            group["momentum"] = WARMUP_MOMENTUM + (MOMENTUM - WARMUP_MOMENTUM) * warmed


class MovingAverage:
    """A copy of the network whose weights and batch-norm statistics trail the trained ones."""

    def __init__(self, network: nn.Module, decay: float) -> None:
        self.network = copy.deepcopy(network).eval().requires_grad_(False)
        self.decay = decay
        self._pairs = [
            (average, latest)
            for average, latest in zip(self.network.state_dict().values(), network.state_dict().values(), strict=True)
            if average.is_floating_point()
        ]

    def update(self, step: int) -> None:
        decay = self.decay * (1 - math.exp(-(step + 1) / 2000))
        for average, latest in self._pairs:
            average.lerp_(latest, 1 - decay)
