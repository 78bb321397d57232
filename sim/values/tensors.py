"""Where a frame's tensors lie. They take turns in one stretch of memory, which then stays in the core's own cache."""

from collections import Counter

import numpy as np
from numpy.typing import NDArray

from spikedet.sim import ports
from spikedet.sim.kernels.copies import copy_if_traced
from spikedet.sim.kernels.plan import LINE_BYTES, SLACK_BYTES, Plan, allocate
from spikedet.spec.network import Network, Tensor
from spikedet.support.alignment import round_up


class TensorMemory:
    """Each of `arrays` is height × width × `pixel_bytes`.

    Several threads count a tensor's spikes while later layers run, so then every tensor has memory of its own.
    """

    def __init__(self, plan: Plan, network: Network) -> None:
        self._plan = plan
        starts = _first_fit(_lifetimes(network) if plan.threads == 1 else {})
        shared = allocate((max((start + _size(tensor) for tensor, start in starts.items()), default=0),), np.uint8)
        self.arrays = {
            tensor: shared[starts[tensor] :][: _size(tensor)].reshape(_shape(tensor))
            if tensor in starts
            else allocate(_shape(tensor), np.uint8)
            for tensor in network.tensors
        }
        self._numbers = {tensor: number for number, tensor in enumerate(starts)}
        self._copy_addresses = np.zeros(len(starts), np.int64)
        self._copies: dict[Tensor, NDArray[np.uint8]] = {}

    def plan_copy(self, complete: Tensor) -> None:
        """A trace must save the tensor at this point of the plan, before another takes its place."""
        if complete in self._numbers:
            address = self._copy_addresses[self._numbers[complete] :]
            call = self._plan.call(copy_if_traced, address=address, source=self.arrays[complete], size=_size(complete))
            self._plan.add([call], [range(1)], 0)

    def begin_frame(self, trace: bool) -> None:
        self._copy_addresses[:] = 0
        self._copies = {tensor: np.zeros(_shape(tensor), np.uint8) for tensor in self._numbers} if trace else {}
        self._copy_addresses[: len(self._copies)] = [copy.ctypes.data for copy in self._copies.values()]

    def traced(self) -> dict[Tensor, ports.Values]:
        return {tensor: ports.from_bytes(tensor, stored) for tensor, stored in (self.arrays | self._copies).items()}


def _shape(tensor: Tensor) -> tuple[int, int, int]:
    return tensor.height, tensor.width, tensor.pixel_bytes


def _size(tensor: Tensor) -> int:
    return tensor.height * tensor.width * tensor.pixel_bytes


def _lifetimes(network: Network) -> dict[Tensor, range]:
    """Find the layers during which each tensor is needed. Ports, and tensors that rely on zeros, are left out."""
    written: Counter[Tensor] = Counter()
    lasting = {port.tensor for port in (*network.inputs, *network.outputs)}
    firsts: dict[Tensor, int] = {}
    lasts: dict[Tensor, int] = {}
    for index, layer in enumerate(network.layers):
        for source in [term.source for term in layer.terms] + ([layer.gate.source] if layer.gate else []):
            lasts[source] = index
            if written[source] != source.values:
                lasting.add(source)
        written[layer.output] += layer.size[0] * layer.size[1] * layer.channels
        firsts.setdefault(layer.output, index)
        lasts[layer.output] = index
    return {
        tensor: range(first, lasts[tensor] + 1)
        for tensor, first in firsts.items()
        if tensor not in lasting and written[tensor] == tensor.values
    }


def _first_fit(lifetimes: dict[Tensor, range]) -> dict[Tensor, int]:
    """Give each tensor the lowest place that is free. A kernel may write into the slack after it."""
    starts: dict[Tensor, int] = {}
    live: list[tuple[int, int, int]] = []  # each block's start, its end, and the layer at which it is free again
    for tensor, lifetime in lifetimes.items():
        live = sorted(block for block in live if block[2] > lifetime.start)
        start, size = 0, round_up(_size(tensor) + SLACK_BYTES, LINE_BYTES)
        for taken, end, _ in live:
            if taken - start >= size:
                break
            start = end
        starts[tensor] = start
        live.append((start, start + size, lifetime.stop))
    return starts
