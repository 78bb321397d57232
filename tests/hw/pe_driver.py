"""Drives the Verilog of the PE and of the pipelined neuron, and reports what comes out."""

from typing import NamedTuple

import numpy as np
from cocotb.triggers import FallingEdge

from spikedet.hw import layouts
from spikedet.hw.pipelined_neuron import PipelinedNeuron
from spikedet.hw.verilog import block_verilog, convert, module_name
from tests.hw.kit import cycle, reset, simulate, stalls


class Pass(NamedTuple):
    weights: np.ndarray  # the weight buffer from its start, as rows of `columns`
    words: np.ndarray  # positions × words × columns
    lines: list  # of each word of a position
    width: int
    firing_cycles: int = 1
    word_beats: int = 0  # if lanewise


class Outcome(NamedTuple):
    sums: np.ndarray  # positions × width
    cycles: int  # from the first word to the last sums
    accumulates: int


def run_pe(folder, target, passes, stall_share=0.0):
    """An outcome for each pass. Its cycles leave out the pipeline's latency, which is measured on one silent word."""
    silent = Pass(np.zeros((0, target.columns), np.int8), np.zeros((1, 1, target.columns), np.uint8), [0], 1)
    verilog = block_verilog("pe", target)
    empty, *outcomes = simulate(folder, verilog, module_name("pe"), drive_pe, target, [silent, *passes], stall_share)
    return [outcome._replace(cycles=outcome.cycles - empty.cycles + 1) for outcome in outcomes]


async def drive_pe(dut, target, passes, stall_share):
    await reset(dut, weights_valid=0, word_valid=0, reserve=0, peek=0)
    return [await drive_pass(dut, target, each, stalls(stall_share)) for each in passes]


async def drive_pass(dut, target, work, gaps):
    for address, beat in enumerate(work.weights.astype(np.int8).reshape(-1, target.bus_bytes)):
        await cycle(dut, weights_valid=1, weights_address=address, weights_data=int.from_bytes(beat, "little"))
    counts = {"width": work.width, "firing_cycles": work.firing_cycles, "word_beats": max(work.word_beats, 1)}
    pace = layouts.PACE.const({"lanewise": bool(work.word_beats)} | {name: n - 1 for name, n in counts.items()})
    for _ in range(3):
        await cycle(dut, weights_valid=0, pace=pace.as_bits())

    values = [getattr(dut, f"word_values_{column}") for column in range(target.columns)]
    results = [getattr(dut, f"sums_{column}") for column in range(work.width)]
    words = work.words.reshape(-1, target.columns).tolist()
    sums, reserved, sent, cycles, accumulates = [], 0, 0, 0, 0
    while len(sums) < len(work.words):
        sending = sent < reserved and not next(gaps)
        if sending:
            for port, value in zip(values, words[sent], strict=True):
                port.value = value
            dut.word_line.value = work.lines[sent % len(work.lines)]
            dut.word_last.value = (sent + 1) % len(work.lines) == 0
        await FallingEdge(dut.clk)  # to see this cycle's `room`
        reserving = reserved < len(words) and bool(dut.room.value) and not next(gaps)
        await cycle(dut, word_valid=sending, reserve=reserving)
        reserved, sent = reserved + reserving, sent + sending
        cycles += sent > 0
        accumulates += int(dut.accumulates.value)
        if dut.sums_valid.value:
            sums.append([result.value.to_signed() for result in results])
    return Outcome(np.array(sums), cycles, accumulates)


def run_neuron(folder, bits, cases):
    """The spikes for each membrane and shift, one in each cycle. A case is a ceiling with its pairs of those."""
    return simulate(folder, convert(PipelinedNeuron(bits), "neuron"), "neuron", drive_neuron, cases)


async def drive_neuron(dut, cases):
    results = []
    for ceiling, pairs in cases:
        spikes = []
        for membrane, shift in [*pairs, *[(0, 0)] * PipelinedNeuron.LATENCY]:
            await cycle(dut, membrane=int(membrane), shift=int(shift), ceiling=ceiling)
            spikes.append(int(dut.spikes.value))
        results.append(spikes[PipelinedNeuron.LATENCY :])
    return results
