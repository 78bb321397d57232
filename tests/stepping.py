"""The rules of spec.timing followed to the letter: instruction by instruction, position by position, word by word."""

from collections import Counter, defaultdict

import numpy as np

from spikedet.sim.ports import to_bytes
from spikedet.spec import isa, timing
from spikedet.spec.isa import Combine, Op


def step_through(program, tensors):
    """When each instruction issues, and the events under each layer's name."""
    target, schedule = program.target, program.schedule
    stored = {
        tensor: to_bytes(tensor, values).reshape(tensor.height, -1).tolist() for tensor, values in tensors.items()
    }
    decoded = {op: isa.decode(layout, schedule.instructions) for op, layout in isa.LAYOUTS.items()}
    issues, events = [], defaultdict(Counter)
    now = free = 0
    for index, work in enumerate(schedule.work):
        op = Op(decoded[Op.END]["op"][index])
        fields = {name: int(column[index]) for name, column in decoded[op].items()}
        counted = events[program.network.layers[work["layer"]].name]
        unhidden_from = max(now, free)
        now += timing.FETCH_CYCLES + timing.transfer_cycles(target, isa.INSTRUCTION_BYTES // target.bus_bytes)
        counted["dram_bytes"] += isa.INSTRUCTION_BYTES
        if not (op == Op.LOAD_WEIGHTS and fields["overlap"]):
            now = max(now, free)
        issues.append(now)
        if op == Op.COMPUTE:
            free = now + compute(target, fields, stored[schedule.scans[work["scan"]].source], counted)
        elif op == Op.END:
            now += timing.END_CYCLES
        elif op != Op.BEGIN:
            now += transfer(target, op, fields, counted)
        counted["memory_cycles"] += max(now - unhidden_from, 0)
    return issues, events


def transfer(target, op, fields, counted):
    beats = fields["rows"] * fields["beats"]
    counted["dram_bytes"] += beats * target.bus_bytes
    buffer = "weight_buffer_bytes" if op == Op.LOAD_WEIGHTS else "spike_buffer_bytes"
    counted[buffer] += beats * target.bus_bytes * 2 ** fields["packing"]
    return (timing.STORE_CYCLES if op == Op.STORE_SPIKES else timing.LOAD_CYCLES) + timing.transfer_cycles(
        target, beats
    )


def compute(target, fields, source, counted):
    firing, width = timing.firing_cycles(target, fields), fields["width"]
    row_bytes = target.columns if fields["lanewise"] else len(range(0, width, target.bus_bytes)) * target.bus_bytes
    busy, array_cycles = timing.compute_overhead(target) + firing, 0
    counted["weight_buffer_bytes"] += isa.header_lines(target.ports) * target.lanes
    for y, x in np.ndindex(fields["rows"], fields["row_length"]):
        cycles = 0
        for word in words(target, fields, source, y, x):
            counted["spike_buffer_bytes"] += sum(byte is not None for byte in word)
            values = [fields["pad"] if byte is None else byte for byte in word]
            spikes = [value.bit_count() for value in values]
            if fields["lanewise"]:
                cycles += fields["word_beats"]
                weight_rows = fields["word_beats"] * min(target.ports, 4)
            else:
                cycles += max(busiest_port(target, values, 0x0F), 1) + busiest_port(target, values, 0xF0)
                weight_rows = sum(spikes)
            counted["ac_ops"] += sum(spikes) * (1 if fields["lanewise"] else width)
            counted["weight_buffer_bytes"] += weight_rows * row_bytes
            counted["narrow_lanes"] += weight_rows * (target.columns - width)
        busy += max(cycles, firing)
        array_cycles += cycles
        counted["neuron_updates"] += width * fields["gate_beats"]
        if fields["combine"] != Combine.START:
            counted["sum_buffer_bytes"] += 4 * target.neurons * firing
        if fields["fire"]:
            counted["spike_buffer_bytes"] += width * fields["value_bytes"]
        else:
            counted["sum_buffer_bytes"] += 4 * target.neurons * len(range(0, width, target.neurons))
    counted["array_cycles"] += array_cycles
    counted["firing_cycles"] += busy - array_cycles
    return busy


def busiest_port(target, values, steps):
    spikes = [(value & steps).bit_count() for value in values]
    return max(sum(spikes[port :: target.ports]) for port in range(target.ports))


def words(target, fields, source, y, x):
    """The words of one position, with None for each byte of padding."""
    for i, j, word in np.ndindex(fields["taps_y"], fields["taps_x"], fields["words"]):
        row = fields["first_y"] + y * fields["step_y"] + i * fields["tap_y"]
        first = fields["first_x"] + x * fields["step_x"] + j * fields["tap_x"] + word * target.columns
        length = fields["tail_bytes"] if word == fields["words"] - 1 else target.columns
        yield [
            source[row][byte] if 0 <= row < fields["height"] and 0 <= byte < fields["row_bytes"] else None
            for byte in range(first, first + length)
        ]
