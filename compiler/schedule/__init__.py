"""Fits an integer network to a target: cuts layers into passes, fuses them in bands, and writes the instructions."""

from __future__ import annotations

from spikedet.compiler.schedule.assembler import Assembler
from spikedet.compiler.schedule.memory import MemoryMap
from spikedet.compiler.schedule.search import cheapest_segments
from spikedet.compiler.schedule.stages import find_stages
from spikedet.spec.network import Network
from spikedet.spec.program import Schedule
from spikedet.spec.target import Target


def schedule(network: Network, target: Target) -> Schedule:
    stages = find_stages(network, target)
    memory = MemoryMap(network, target)
    segments = cheapest_segments(stages, memory)
    memory.place(segments)
    assembler = Assembler(network, memory)
    for segment in segments:
        segment.emit(assembler)
    return assembler.finish()
