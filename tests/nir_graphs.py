"""NIR's equations, stepped in float64 by Euler's method. It shares no code with the compiler."""

import numpy as np
import torch
from torch.nn import functional


def _stateless(node, x):
    match type(node).__name__:
        case "Affine" | "Linear":
            return node.weight.astype(float) @ x + getattr(node, "bias", 0)
        case "Conv1d" | "Conv2d" as kind:
            stride, padding, dilation = (np.asarray(v).tolist() for v in (node.stride, node.padding, node.dilation))
            tensors = (torch.tensor(each, dtype=torch.float64) for each in (x, node.weight, node.bias))
            return getattr(functional, kind.lower())(*tensors, stride, padding, dilation, int(node.groups)).numpy()
        case "SumPool2d" | "AvgPool2d" as kind:
            sizes = (each.tolist() for each in (node.kernel_size, node.stride, node.padding))
            return functional.avg_pool2d(
                torch.tensor(x), *sizes, divisor_override=1 if kind[0] == "S" else None
            ).numpy()
        case "Flatten":
            return x.ravel()
        case "Scale":
            return x * node.scale
    return x


def step_graph(graph, order, frames, dt):
    """Return the output at each step. A node that is read before its turn in `order` gives its last value."""
    last, currents, membranes, outputs = {}, {}, {}, []
    for frame in frames:
        for name in order:
            node, kind = graph.nodes[name], type(graph.nodes[name]).__name__
            sources = [source for source, sink in graph.edges if sink == name]
            silence = np.zeros(node.weight.shape[1]) if kind in ("Affine", "Linear") else 0
            x = frame.astype(float) if kind == "Input" else sum(last.get(source, silence) for source in sources)
            if not hasattr(node, "r"):
                last[name] = _stateless(node, x)
                continue
            if kind.startswith("Cuba"):
                current = currents.get(name, 0)
                x = currents[name] = current + dt / node.tau_syn.astype(float) * (node.w_in * x - current)
            v = membranes.get(name, getattr(node, "v_leak", 0))
            if kind in ("I", "IF"):
                v = v + dt * node.r * x
            else:
                tau = node.tau_mem if kind.startswith("Cuba") else node.tau
                v = v + dt / tau.astype(float) * (node.v_leak - v + node.r * x)
            last[name] = (v > node.v_threshold).astype(float) if kind.endswith("F") else v
            membranes[name] = np.where(last[name], node.v_reset, v) if kind.endswith("F") else v
        outputs.append(last[order[-1]])
    return np.array(outputs)
