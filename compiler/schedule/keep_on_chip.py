"""Keeps whole tensors at the top of the spike buffer from one segment to a later one, where that pays."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

from spikedet.compiler.schedule.allocation import Claim, allocate
from spikedet.compiler.schedule.bands import Bands, band_counts, grow
from spikedet.compiler.schedule.fusion import Segment, cost
from spikedet.compiler.schedule.memory import MemoryMap, View
from spikedet.spec.network import Tensor
from spikedet.support.alignment import round_up


def keep_on_chip(segments: list[Segment], memory: MemoryMap) -> list[Segment]:
    """Greedily, the shortest stays first. The segments in between make room by running in more bands."""
    stays: dict[Tensor, Claim] = {}
    for step, segment in enumerate(segments):
        for tensor in segment.loaded:
            if tensor in stays:
                stays[tensor] = stays[tensor]._replace(last=step)
        for tensor in segment.stored:
            size = round_up(memory.view(tensor, 0, range(tensor.height)).size, memory.target.columns)
            if tensor not in memory.ports and size < memory.target.spike_buffer_bytes:
                stays[tensor] = Claim(size, step, step)
    kept: dict[Tensor, Claim] = {}
    for tensor, stay in sorted(stays.items(), key=lambda entry: (entry[1].last - entry[1].first, -entry[1].size)):
        trial = _place_residents(segments, kept | {tensor: stay}, memory)
        if trial and sum(map(cost, trial)) < sum(map(cost, segments)):
            segments, kept[tensor] = trial, stay
    return segments


def _place_residents(segments: list[Segment], stays: Mapping[Tensor, Claim], memory: MemoryMap) -> list[Segment] | None:
    depths, _ = allocate(stays, memory.target.columns)
    top = memory.target.spike_buffer_bytes
    views = {t: memory.view(t, top - depths[t] - stay.size, range(t.height)) for t, stay in stays.items()}
    housed = []
    for step, segment in enumerate(segments):
        residents = {tensor: views[tensor] for tensor, stay in stays.items() if stay.first <= step <= stay.last}
        refitted = _refit(segment, residents) if residents else segment
        if refitted is None:
            return None
        housed.append(refitted)
    return housed


def _refit(segment: Segment, residents: Mapping[Tensor, View]) -> Bands | None:
    if not isinstance(segment, Bands):
        return None
    if segment.residents == residents:
        return segment
    if (bands := replace(segment, residents=residents)).fits():
        return bands
    for count in band_counts(segment.stages[-1].tensor.height):
        if count <= segment.count:
            continue
        for grown in grow(segment.stages, count, segment.needed_later, segment.memory):
            if len(grown.stages) == len(segment.stages) and (bands := replace(grown, residents=residents)).fits():
                return bands
    return None
