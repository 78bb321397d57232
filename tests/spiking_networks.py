"""Seeded random networks from SpikingJelly, snnTorch and sinabs. Their weights fit int8, so they compile exactly."""

import warnings

import numpy as np
import torch
from torch import nn

SHAPE = (3, 8, 8)


class OverTime(nn.Module):
    """Sums a network's outputs over time. `layout` says how it takes the steps of a still image, or of a sequence."""

    def __init__(self, body, steps, layout, still):
        super().__init__()
        self.body, self.steps, self.layout, self.still = body, steps, layout, still

    def forward(self, x):
        self.reset()
        if self.layout == "loop":
            return torch.stack([self.body(x if self.still else x[step]) for step in range(self.steps)]).sum(0)
        x = x.unsqueeze(0).repeat(self.steps, 1, 1, 1, 1) if self.still else x
        return self.body(x).sum(0) if self.layout == "first axis" else self.body(x.flatten(0, 1)).sum(0, keepdim=True)

    def reset(self):
        for module in self.body.modules():
            for name in ("reset", "reset_states", "reset_mem"):
                if callable(getattr(module, name, None)):
                    getattr(module, name)()

    def frames(self, count, seed=0):
        """Each is one input of the network, with its batch of 1."""
        shape = (1, *SHAPE) if self.still else (self.steps, 1, *SHAPE)
        return np.random.default_rng(seed).integers(0, 16, (count, *shape)).astype(np.float32) / 16


class Shortcut(nn.Sequential):
    """The block of SEW ResNet: spikes are added to spikes."""

    def forward(self, x):
        return x + super().forward(x)


def _pick(rng, *choices):
    return choices[rng.integers(len(choices))]


def _body(rng, layers, neuron, pools):
    blocks = [layers.Conv2d(SHAPE[0], 8, 3, padding=1), neuron(), _pick(rng, *pools)(2)]
    if rng.random() < 0.5:
        blocks.append(Shortcut(layers.Conv2d(8, 8, 3, padding=1), neuron()))
    blocks += [layers.Conv2d(8, 4, 3, stride=2, padding=1), neuron(), layers.Flatten(), layers.Linear(16, 5)]
    body = nn.Sequential(*blocks)
    for module in body.modules():
        if isinstance(module, nn.Conv2d | nn.Linear):
            for parameter in (module.weight, module.bias):
                parameter.data = torch.from_numpy(rng.integers(-7, 8, parameter.shape).astype(np.float32) / 8)
    return body


def spikingjelly(rng):
    from spikingjelly.activation_based import functional, layer, neuron

    def node():
        keys = {"v_threshold": _pick(rng, 1.0, 1.0, 0.5, 0.75), "v_reset": _pick(rng, 0.0, 0.0, None, None, -0.25)}
        kinds = [
            lambda: neuron.IFNode(**keys),
            lambda: neuron.LIFNode(tau=2.0, decay_input=_pick(rng, True, False), **keys),
            lambda: neuron.LIFNode(tau=4.0, decay_input=False, **keys),
            lambda: neuron.ParametricLIFNode(init_tau=2.0, **keys),
        ]
        if hasattr(neuron, "ILIFNode"):
            kinds.append(neuron.ILIFNode)
        return _pick(rng, *kinds)()

    body, mode = _body(rng, layer, node, [layer.MaxPool2d, layer.AvgPool2d]), _pick(rng, "m", "m", "s")
    functional.set_step_mode(body, mode)
    return body, "first axis" if mode == "m" else "loop"


def snntorch(rng):
    import snntorch

    def node():
        keys = {"threshold": _pick(rng, 1.0, 1.0, 0.5, 0.75), "reset_mechanism": _pick(rng, "subtract", "zero")}
        if rng.random() < 0.2:
            return snntorch.Synaptic(alpha=0.5, beta=0.5, init_hidden=True, **keys)
        beta, delay = _pick(rng, 0.5, 0.75, 1.0), _pick(rng, True, True, False)
        return snntorch.Leaky(beta=beta, reset_delay=delay, init_hidden=True, **keys)

    return _body(rng, nn, node, [nn.MaxPool2d, nn.AvgPool2d]), "loop"


def sinabs(rng):
    from sinabs import activation, layers

    def node():
        return layers.IAFSqueeze(
            batch_size=1,
            spike_threshold=torch.tensor(_pick(rng, 1.0, 1.0, 2.0)),
            spike_fn=_pick(rng, activation.MultiSpike, activation.SingleSpike),
            reset_fn=_pick(rng, activation.MembraneSubtract, activation.MembraneSubtract, activation.MembraneReset)(),
            min_v_mem=_pick(rng, None, None, -1.0),
        )

    return _body(rng, nn, node, [layers.SumPool2d, nn.AvgPool2d]), "batch"


LIBRARIES = {library.__name__: library for library in (spikingjelly, snntorch, sinabs)}


def random_network(library, seed):
    rng = np.random.default_rng(seed)
    body, layout = LIBRARIES[library](rng)
    return OverTime(body, int(rng.integers(2, 5)), layout, still=rng.random() < 0.6).eval()


def export(network, path, dynamo):
    frame = torch.from_numpy(network.frames(1)[0])
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        network(frame)  # these libraries size their membranes in the first call
        torch.onnx.export(network, (frame,), path, input_names=["x"], output_names=["y"], dynamo=dynamo, verbose=False)
    return path
