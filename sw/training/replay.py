"""CUDA graphs. A small network keeps a GPU waiting for Python, unless its kernels are recorded once and replayed."""

from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_flatten, tree_leaves, tree_unflatten

Forward = Callable[[Tensor], Any]  # It gives tensors, in any nest of tuples.


@cache
def _recording_stream(device: torch.device) -> torch.cuda.Stream:
    return torch.cuda.Stream(device)


@contextmanager
def _rehearsing(device: torch.device) -> Iterator[None]:
    """Libraries set themselves up at their first call on a stream, which must not happen while it is recorded."""
    stream = _recording_stream(device)
    stream.wait_stream(torch.cuda.current_stream(device))
    with torch.cuda.stream(stream):
        yield
    torch.cuda.current_stream(device).wait_stream(stream)


def _recording(graph: torch.cuda.CUDAGraph, device: torch.device, pool: Any = None) -> torch.cuda.graph:
    # The data loader's thread pins memory meanwhile, which the default mode would take for an error.
    return torch.cuda.graph(graph, pool, _recording_stream(device), capture_error_mode="thread_local")


class ReplayedUpdate:
    """A function that changes the same tensors in place at each call. Away from a GPU it is simply called."""

    def __init__(self, update: Callable[[], None]) -> None:
        self.update = update
        self.graph: torch.cuda.CUDAGraph | None = None

    def __call__(self, device: torch.device) -> None:
        if device.type != "cuda":
            self.update()
        elif self.graph is not None:
            self.graph.replay()
        else:
            with _rehearsing(device):  # This does the work of the first call, since recording runs nothing.
                self.update()
            self.graph = torch.cuda.CUDAGraph()
            with _recording(self.graph, device):
                self.update()


class ReplayedPasses:
    """A network's forward and backward passes on a GPU, which add to the gradients that its parameters hold.

    Each shape of frames is recorded once for each `mode`, which stands for all else that changes the kernels.
    """

    def __init__(self, forward: Forward, backward: Callable[[Tensor], None]) -> None:
        self.forward, self.backward = forward, backward
        self.mode: Hashable = None
        self.recorded: dict[torch.Size, _Passes] = {}

    def __call__(self, frames: Tensor, mode: Hashable) -> Any:
        if mode != self.mode:
            self.mode, self.recorded = mode, {}
        if frames.shape not in self.recorded:
            self.recorded[frames.shape] = _Passes(self.forward, self.backward, frames)
        passes = self.recorded[frames.shape]
        return tree_unflatten(_Replay.apply(passes, frames.detach().requires_grad_()), passes.nest)


class _Passes:
    def __init__(self, forward: Forward, backward: Callable[[Tensor], None], frames: Tensor) -> None:
        def pass_back(outputs: list[Tensor]) -> None:
            backward(torch.stack([(a * b).sum() for a, b in zip(outputs, self.gradients, strict=True)]).sum())

        self.frames = frames.clone()
        with _rehearsing(frames.device):
            outputs, self.nest = tree_flatten(forward(self.frames))
            self.gradients = [torch.zeros_like(output) for output in outputs]
            pass_back(outputs)
        self.trained = [output.requires_grad for output in outputs]
        self.forward, self.backward = torch.cuda.CUDAGraph(), torch.cuda.CUDAGraph()
        with _recording(self.forward, frames.device):
            outputs = tree_leaves(forward(self.frames))
        with _recording(self.backward, frames.device, self.forward.pool()):
            pass_back(outputs)
        self.outputs = [output.detach() for output in outputs]


class _Replay(torch.autograd.Function):
    """The frames ask for a gradient only so that autograd comes back here."""

    @staticmethod
    def forward(ctx: Any, passes: _Passes, frames: Tensor) -> tuple[Tensor, ...]:
        ctx.passes = passes
        passes.frames.copy_(frames)
        passes.forward.replay()
        outputs = tuple(output.clone() for output in passes.outputs)
        ctx.mark_non_differentiable(*(each for each, kept in zip(outputs, passes.trained, strict=True) if not kept))
        return outputs

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[None, None]:
        for recorded, gradient in zip(ctx.passes.gradients, gradients, strict=True):
            recorded.copy_(gradient)
        ctx.passes.backward.replay()
        return None, None
