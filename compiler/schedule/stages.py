"""A stage is one tensor with the layers that write it: the unit that is fused, tiled and stored."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, groupby
from typing import NamedTuple

from spikedet.compiler.schedule.split_layers import Group, alignment_slack, cut_layer, reach
from spikedet.spec.network import Layer, Network, Pair, Tensor, accumulator_bits, neuron_steps
from spikedet.spec.packing import packings
from spikedet.spec.program import Scan
from spikedet.spec.target import Target
from spikedet.support.errors import SpikedetError

Rectangle = tuple[range, range]  # rows, columns


class Footprint(NamedTuple):
    """Where in a tensor a layer's positions read."""

    source: Tensor
    origin: Pair
    stride: Pair
    reach: Pair

    @classmethod
    def of(cls, scan: Scan) -> Footprint:
        return cls(scan.source, scan.origin, scan.stride, reach(scan))

    def under(self, positions: Rectangle) -> Rectangle:
        def span(axis: int, size: int) -> range:
            first, last = (self.origin[axis] + positions[axis][end] * self.stride[axis] for end in (0, -1))
            return range(max(first, 0), min(last + self.reach[axis], size))

        return span(0, self.source.height), span(1, self.source.width)


@dataclass(frozen=True, eq=False)
class Writer:
    index: int  # in Network.layers
    layer: Layer
    groups: tuple[Group, ...]
    time_steps: int = 1  # It also stands for the later steps of LIF neurons, so it writes this many rows at a time.

    @cached_property
    def inputs(self) -> tuple[tuple[Footprint, ...], ...]:
        """What each kind of pass needs in the spike buffer at one time: its source, and perhaps a shortcut."""
        return tuple(
            dict.fromkeys(tuple(map(Footprint.of, each.scans)) for group in self.groups for each in group.passes)
        )

    @cached_property
    def footprints(self) -> tuple[Footprint, ...]:
        return tuple(dict.fromkeys(footprint for together in self.inputs for footprint in together))

    def positions(self, outputs: Rectangle) -> Rectangle:
        """Those that write within this part of the output."""

        def span(axis: int) -> range:
            origin, step = self.layer.origin[axis], self.layer.step[axis]
            start, stop = (-((origin - edge) // step) for edge in (outputs[axis].start, outputs[axis].stop))
            return range(max(start, 0), min(stop, self.layer.size[axis]))

        return span(0), span(1)


@dataclass(frozen=True, eq=False)
class Stage:
    tensor: Tensor
    writers: tuple[Writer, ...]

    @property
    def row_unit(self) -> int:
        """Bands and tiles start and end at multiples of this many rows."""
        return self.writers[0].time_steps

    @cached_property
    def sources(self) -> tuple[Tensor, ...]:
        return tuple(dict.fromkeys(footprint.source for writer in self.writers for footprint in writer.footprints))

    @cached_property
    def pass_count(self) -> int:
        return sum(len(group.passes) for writer in self.writers for group in writer.groups)

    @cached_property
    def weight_bytes(self) -> int:
        blocks = {each.block for writer in self.writers for group in writer.groups for each in group.passes}
        return sum(map(len, blocks))


def find_stages(network: Network, target: Target) -> list[Stage]:
    packing = packings(network, target)
    runs = list(neuron_steps(network.layers))
    numbered = zip(accumulate(map(len, runs), initial=0), runs, strict=False)
    stages = [
        Stage(tensor, tuple(_writer(index, steps, target, packing) for index, steps in writers))
        for tensor, writers in groupby(numbered, key=lambda entry: entry[1][0].output)
    ]
    return _depth_first(stages, [port.tensor for port in network.inputs])


def _depth_first(stages: list[Stage], inputs: list[Tensor]) -> list[Stage]:
    """Each tensor's readers as soon after it as they can be, short branches first, so that they can be fused."""
    readers: dict[Tensor, list[Stage]] = defaultdict(list)
    for stage in stages:
        for source in stage.sources:
            readers[source].append(stage)
    depth: dict[Stage, int] = {}
    for stage in reversed(stages):
        depth[stage] = 1 + max((depth[reader] for reader in readers[stage.tensor]), default=0)
    missing = {stage: len(stage.sources) for stage in stages}
    ready: list[Stage] = []

    def release(tensor: Tensor) -> None:
        for reader in sorted(readers[tensor], key=depth.__getitem__, reverse=True):
            missing[reader] -= 1
            if not missing[reader]:
                ready.append(reader)

    for tensor in inputs:
        release(tensor)
    ordered = []
    while ready:
        ordered.append(ready.pop())
        release(ordered[-1].tensor)
    return ordered


def _writer(index: int, steps: Sequence[Layer], target: Target, packing: Mapping[Tensor, int]) -> Writer:
    layer = steps[0]
    if (bits := accumulator_bits(steps)) > target.accumulator_bits:
        raise SpikedetError(
            f"{layer.name} needs {bits} accumulator bits; this target has {target.accumulator_bits}. "
            "Compile the ONNX model for this target, which coarsens the weights, or choose a wider one."
        )
    room = (
        target.spike_buffer_bytes - len(steps) * (layer.output.pixel_bytes + alignment_slack(target)) - target.columns
    )
    sources = [term.source for step in steps for term in step.terms] + ([layer.gate.source] if layer.gate else [])
    missing = max(source.pixel_bytes for source in sources) + alignment_slack(target) - room
    if missing > 0:
        raise SpikedetError(
            f"{layer.name} needs {target.spike_buffer_bytes + missing} bytes for one pixel of its input and one of its "
            f"output; this target's spike buffer has {target.spike_buffer_bytes}. Raise sram_kib or spike_buffer_bytes."
        )
    return Writer(index, layer, cut_layer(steps, target, packing, room), len(steps))
