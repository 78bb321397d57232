"""Drives the Verilog of the PE and of the pipelined neuron, and reports what comes out."""

from collections import deque
from itertools import count
from typing import NamedTuple

import numpy as np
from cocotb.triggers import FallingEdge

from spikedet.hw import layouts
from spikedet.hw.dispatcher import lead
from spikedet.hw.pe import drain_latency
from spikedet.hw.pipelined_neuron import PipelinedNeuron, neuron_latency
from spikedet.hw.verilog import block_verilog, convert, module_name
from tests.hw.kit import cycle, reset, simulate, stalls


class Pass(NamedTuple):
    lines: np.ndarray  # the weight buffer from its start
    words: np.ndarray  # positions × words × bytes; word w of a position has the turn w
    ports: int
    width: int
    least_cycles: int
    packed_source: bool = False
    packed_weights: bool = False
    word_beats: int = 0  # if lanewise


class Outcome(NamedTuple):
    sums: np.ndarray  # positions × width
    cycles: list  # from each position's end to the next one's
    accumulates: int


def run_pe(folder, target, passes, stall_share=0.0):
    return simulate(folder, block_verilog("pe", target), module_name("pe"), drive_pe, target, passes, stall_share)


async def drive_pe(dut, target, passes, stall_share):
    await reset(dut, weights_valid=0, word_valid=0, places_reserve=0, start=0, peek=0, drain_valid=0)
    return [await drive_pass(dut, target, each, stalls(stall_share)) for each in passes]


async def drive_pass(dut, target, work, gaps):
    for address, beat in enumerate(work.lines.astype(np.uint8).reshape(-1, target.bus_bytes)):
        await cycle(dut, weights_valid=1, weights_address=address, weights_data=int.from_bytes(beat, "little"))
    fields = {"lanewise": bool(work.word_beats), "port_bits": work.ports.bit_length() - 1}
    fields |= {"packed_source": work.packed_source, "packed_weights": work.packed_weights}
    fields |= {"width": work.width - 1, "least_cycles": work.least_cycles - 1}
    for start in (0, 1, 0, 0, 0, 0, 0, 0):
        await cycle(dut, weights_valid=0, op=layouts.PACE.const(fields).as_bits(), start=start)

    chunks, offered = len(range(0, work.width, target.neurons)), offers(dut, target, work, gaps)
    sums, ends, asked, accumulates = [], [], {}, 0
    for now in count():
        await FallingEdge(dut.clk)  # to see this cycle's `room` and `finishing`
        ends += [now] * int(dut.drain_finishing.value)
        if draining := bool(ends) and now - ends[-1] < chunks:
            asked[now + drain_latency(target)] = dut.drain_chunk.value = now - ends[-1]
        await cycle(dut, drain_valid=draining, **next(offered))
        accumulates += int(dut.accumulates.value)
        if now in asked:
            used = min(target.neurons, work.width - asked[now] * target.neurons)
            sums += [getattr(dut, f"drain_sums_{neuron}").value.to_signed() for neuron in range(used)]
        if len(sums) == len(work.words) * work.width:
            break
    return Outcome(np.reshape(sums, (-1, work.width)), np.diff(ends).tolist(), accumulates)


def offers(dut, target, work, gaps):
    """Each cycle's inputs. Like the walker, it paces lanewise words itself, and reserves a place for the others."""
    coming = deque([{"word_valid": 0}] * lead(target))

    def offer(reserve, **word):
        coming.append({"word_valid": bool(word)} | word)
        return coming.popleft() | {"places_reserve": reserve}

    for position in work.words:
        for index, word in enumerate(position):
            while next(gaps) or not dut.places_room.value:
                yield offer(0)
            shown = {"word_data": int.from_bytes(word, "little"), "word_turn": index % 8}
            shown["word_index"] = index * (1 if work.word_beats else target.word_bytes // 8)
            for beat in range(work.word_beats or 1):
                last = index == len(position) - 1 and beat >= work.word_beats - 1
                yield offer(not work.word_beats, word_beat=beat, word_last=last, **shown)
        for _ in range(work.word_beats and work.least_cycles - len(position) * work.word_beats):
            yield offer(0)
    while True:
        yield offer(0)


def run_neuron(folder, target, cases):
    """The spikes for each membrane and shift, one in each cycle. A case is a ceiling with its pairs of those."""
    return simulate(
        folder, convert(PipelinedNeuron(target), "neuron"), "neuron", drive_neuron, cases, neuron_latency(target)
    )


async def drive_neuron(dut, cases, latency):
    await reset(dut, valid=1)
    results = []
    for ceiling, pairs in cases:
        spikes = []
        for membrane, shift in [*pairs, *[(0, 0)] * latency]:
            await cycle(dut, membrane=int(membrane), shift=int(shift), ceiling=ceiling)
            spikes.append(int(dut.spikes.value))
        results.append(spikes[latency:])
    return results
