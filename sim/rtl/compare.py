"""Finds the earliest point at which a run of the hardware departs from the fast simulator."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from spikedet.sim.ports import Values
from spikedet.sim.rtl.harness import CoreRun
from spikedet.sim.rtl.memory import read_outputs
from spikedet.spec import isa, registers
from spikedet.spec.counts import Counts
from spikedet.spec.network import Tensor
from spikedet.spec.program import Program
from spikedet.spec.registers import Status


@dataclass(frozen=True)
class Difference:
    cycle: int  # in which it shows, as a waveform counts
    description: str


def first_difference(
    program: Program, run: CoreRun, tensors: Mapping[Tensor, Values], issue_cycles: NDArray[np.int64], counts: Counts
) -> Difference | None:
    """Return the earliest, because one wrong spike changes the values and the times of much that follows it."""
    during = [*_fired_values(program, run, tensors), *_issue_times(program, run, issue_cycles)]
    if during:
        return min(during, key=lambda difference: difference.cycle)
    afterwards = [*_status(program, run), *_stored_outputs(program, run, tensors), *_counters(run, counts)]
    return Difference(int(run.issues.max(initial=0)), afterwards[0]) if afterwards else None


def _fired_values(program: Program, run: CoreRun, tensors: Mapping[Tensor, Values]) -> Iterator[Difference]:
    schedule = program.schedule
    fields = isa.decode(isa.COMPUTE, schedule.instructions)
    start = 0
    for index in np.flatnonzero((fields["op"] == isa.Op.COMPUTE) & (fields["fire"] == 1)):
        work = schedule.work[index]
        layer = program.network.layers[work["layer"]]
        rows = layer.origin[0] + layer.step[0] * (work["y"] + np.arange(fields["rows"][index]))
        columns = layer.origin[1] + layer.step[1] * (work["x"] + np.arange(fields["row_length"][index]))
        channels, shifts = _firing_order(fields["width"][index], layer.output.value_bytes, program.target.neurons)
        channels += layer.first_channel + work["channel"]
        values = tensors[layer.output][np.ix_(rows, columns, channels)]
        expected = (values >> shifts).astype(np.uint8).ravel()
        fired = run.fired[start : start + expected.size]
        if wrong := np.flatnonzero(fired != expected[: fired.size])[:1].tolist():
            row, column, place = np.unravel_index(wrong[0], values.shape)
            part = f" in byte {shifts[place] // 8}" if layer.output.value_bytes > 1 else ""
            yield Difference(
                run.cycle_of(start + wrong[0]),
                f"layer {layer.name!r}, channel {channels[place]} at row {rows[row]}, column {columns[column]} fired"
                f" {fired[wrong[0]]}{part} where the simulator has {expected[wrong[0]]} (instruction {index})",
            )
            return
        start += expected.size


def _firing_order(width: int, value_bytes: int, neurons: int) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Return the channel and shift of each byte of a position: chunk by chunk, and byte by byte within a chunk."""
    byte, channel = np.divmod(np.arange(value_bytes * width), width)
    order = np.argsort(channel // neurons, kind="stable")
    return channel[order], 8 * byte[order]


def _issue_times(program: Program, run: CoreRun, issue_cycles: NDArray[np.int64]) -> Iterator[Difference]:
    expected, measured = np.diff(issue_cycles[: len(run.issues)]), np.diff(run.issues[: len(issue_cycles)])
    for before in np.flatnonzero(expected != measured)[:1]:
        yield Difference(
            int(run.issues[before] + min(expected[before], measured[before])),
            f"{_instruction(program, before + 1)} issued {measured[before]} cycles after"
            f" {_instruction(program, before)}, where the simulator has {expected[before]}",
        )


def _status(program: Program, run: CoreRun) -> Iterator[str]:
    issued = min(len(run.issues), len(program.schedule.instructions))
    where = f"after {_instruction(program, issued - 1)}" if issued else "at the first instruction"
    if run.status == Status.RUNNING:
        yield f"the core was still running long after the simulator had finished, {where}"
    elif run.status != Status.DONE:
        yield f"the core stopped with {run.status.name} {where}: {registers.STATUS_MEANINGS[run.status]}"


def _stored_outputs(program: Program, run: CoreRun, tensors: Mapping[Tensor, Values]) -> Iterator[str]:
    for tensor, stored in read_outputs(program, run.memory).items():
        for row, column, channel in np.argwhere(stored != tensors[tensor])[:1]:
            yield (
                f"output {tensor.name!r}, channel {channel} at row {row}, column {column} is"
                f" {stored[row, column, channel]} in memory, though {tensors[tensor][row, column, channel]} was fired"
            )


def _counters(run: CoreRun, counts: Counts) -> Iterator[str]:
    pairs = {
        "cycles": (run.read(registers.CYCLES), counts.cycles),
        "accumulates": (run.read(registers.ACCUMULATES), counts.ac_ops),
        "stalls": (run.read(registers.STALLS), counts.memory_cycles),
        "bytes of memory traffic": (run.dram_bytes, counts.dram_bytes),
    }
    for name, (measured, by_layer) in pairs.items():
        if measured != by_layer.sum():
            yield f"the core counted {measured:,} {name} where the simulator has {by_layer.sum():,}"


def _instruction(program: Program, index: int) -> str:
    schedule = program.schedule
    op = isa.Op(isa.decode((isa.OPCODE,), schedule.instructions[index : index + 1])["op"][0])
    if op in (isa.Op.BEGIN, isa.Op.END):
        return f"instruction {index} ({op.name})"
    return f"instruction {index} ({op.name} of layer {program.network.layers[schedule.work[index]['layer']].name!r})"
