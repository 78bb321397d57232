"""The rules of spec.timing followed to the letter: instruction by instruction, position by position, word by word."""

from collections import Counter, defaultdict
from types import SimpleNamespace

import numpy as np

from spikedet.sim.ports import to_bytes
from spikedet.spec import isa, passes, timing
from spikedet.spec.isa import Combine, Op
from spikedet.spec.packing import packings, stored_bytes
from tests import literal_codec
from tests.machine import slice_of


def step_through(program, tensors):
    """When each instruction issues, and the events under each layer's name."""
    target, schedule = program.target, program.schedule
    packing = packings(program.network, target)
    stored = {
        tensor: stored_bytes(to_bytes(tensor, values).reshape(tensor.height, -1), packing[tensor]).tolist()
        for tensor, values in tensors.items()
    }
    decoded = {op: isa.decode(layout, schedule.instructions) for op, layout in isa.LAYOUTS.items()}
    packing, in_a_chunk = packings(program.network, target), target.chunk_beats * target.bus_bytes // 64
    chunks = [
        chunk
        for each in schedule.coded
        for chunk in stored_bytes(to_bytes(each.tensor, tensors[each.tensor]), packing[each.tensor]).reshape(
            -1, each.chunk_beats, target.bus_bytes
        )
    ]
    issues, events = [], defaultdict(Counter)
    now = array = dma = 0
    for index, work in enumerate(schedule.work):
        op = Op(decoded[Op.END]["op"][index])
        fields = {name: int(column[index]) for name, column in decoded[op].items()}
        counted = events[program.network.layers[work["layer"]].name]
        if index % in_a_chunk == 0:
            fetched = schedule.instructions[index : index + in_a_chunk].tobytes().ljust(64 * in_a_chunk, b"\0")
            chunk = np.frombuffer(fetched, np.uint8).reshape(-1, target.bus_bytes)
            now = max(now, dma) + coded_transfer(target, Op.LOAD_SPIKES, [chunk], counted)
            counted["dma_bytes"] += chunk.size
        counted["dma_bytes"] += isa.INSTRUCTION_BYTES
        now += timing.DECODE_CYCLES + isa.INSTRUCTION_BYTES // target.bus_bytes
        now = max(now, array if op == Op.COMPUTE else dma) if fields["overlap"] else max(now, array, dma)
        issues.append(now)
        if op == Op.COMPUTE:
            counted["memory_cycles"] += now - array
            array = now + compute(target, fields, stored[schedule.scans[work["scan"]].source], counted)
            counted["ac_ops"] += shortcut_spikes(program, tensors, fields, work)
        elif op in isa.TRANSFER_OPS:
            dma = now + transfer(target, op, fields, chunks[work["chunk"] :], counted)
        now += timing.ISSUE_CYCLES
    counted["memory_cycles"] += now - array
    return issues, events


def transfer(target, op, fields, chunks, counted):
    beats = fields["rows"] * fields["beats"]
    counted["weight_buffer_bytes" if op == Op.LOAD_WEIGHTS else "spike_buffer_bytes"] += beats * target.bus_bytes
    if fields["coded"]:
        return coded_transfer(target, op, chunks[: fields["rows"]], counted)
    counted["dma_bytes"] += 2 * beats * target.bus_bytes * (op == Op.STORE_SPIKES)
    own = timing.STORE_CYCLES + target.pipelined if op == Op.STORE_SPIKES else timing.LOAD_CYCLES
    return timing.TRANSFER_CYCLES + own + on_the_bus(target, beats, counted)


def coded_transfer(target, op, chunks, counted):
    cycles = timing.TRANSFER_CYCLES
    for chunk in chunks:
        slot = literal_codec.encode(chunk, target.chunk_beats)
        cycles += len(chunk) + on_the_bus(target, len(slot), counted)
        kept = np.count_nonzero(chunk) + target.bus_bytes * sum(
            chunk[at : at + 8].any() for at in range(0, len(chunk), 8)
        )
        counted["dma_bytes"] += kept + (kept if op == Op.STORE_SPIKES else slot[1:].size)
        if op == Op.STORE_SPIKES:
            cycles += timing.CODED_STORE_CYCLES + target.pipelined
        else:
            cycles += timing.CODED_LOAD_CYCLES + on_the_bus(target, 1, counted)
    return cycles


def on_the_bus(target, beats, counted):
    counted["dram_bytes"] += beats * target.bus_bytes
    return target.dram_latency + beats * target.bus_bytes // target.dram_bytes_per_cycle


def compute(target, fields, source, counted):
    op, ports = SimpleNamespace(**fields), 1 << fields["port_bits"]
    chunks, tiles = len(range(0, op.width, target.neurons)), len(range(0, op.width, target.columns))
    header_lines = len(range(0, 8 * op.width, target.lanes))
    firing = chunks * (op.gate_beats + op.value_bytes - 1)
    word_cycles = op.taps_y * op.taps_x * len(range(0, op.run_bytes, target.word_bytes)) * op.word_beats
    scanning = word_cycles + op.has_shortcut * chunks
    assert op.least_cycles == max(scanning, firing)
    busy, array_cycles = header_lines + word_cycles + firing, 0
    if op.lanewise:  # the array takes each word as it is read, so the last position needs no stretching
        busy += passes.LANEWISE_CYCLES[target.pipelined] - op.least_cycles
    else:
        busy += passes.DENSE_CYCLES[target.pipelined]
    counted["weight_buffer_bytes"] += header_lines * target.lanes
    for y, x in np.ndindex(op.rows, op.row_length):
        by_port = [0] * ports
        for slices, word in words(target, op, source, y, x):
            counted["spike_buffer_bytes"] += sum(byte is not None for byte in word)
            word = [op.pad if byte is None else byte for byte in word]
            spikes = sum(byte.bit_count() for byte in word)
            if op.lanewise:
                counted["ac_ops"] += spikes
                counted["weight_buffer_bytes"] += ports * tiles * target.columns
                counted["narrow_lanes"] += op.word_beats * (target.lanes - ports * op.width)
                continue
            for place, byte in zip(slices, word, strict=True):
                by_port[place % ports] += byte.bit_count()
            values = sum(bool(byte & mask) for byte in word for mask in ([15, 240] if op.packed_source else [255]))
            pieces = {place for place, byte in zip(slices, word, strict=True) if byte}
            counted["ac_ops"] += spikes * op.width
            counted["weight_buffer_bytes"] += values * tiles * target.columns >> op.packed_weights
            counted["narrow_lanes"] += spikes * (target.lanes // ports - op.width)
            counted["queue_bytes"] += 2 * len(pieces) * passes.piece_bytes(target)
        busy += max(*by_port, op.least_cycles)
        array_cycles += max(*by_port, scanning)
        counted["queue_bytes"] += 0 if op.lanewise else 2 * passes.LENGTH_BYTES
        counted["neuron_updates"] += op.width * op.gate_beats
        counted["sum_buffer_bytes"] += (
            4 * target.neurons * chunks * ((op.combine != Combine.START) + (not op.fire or op.reset > 0))
        )
        counted["spike_buffer_bytes"] += op.has_shortcut * op.width >> op.packed_shortcut
        counted["spike_buffer_bytes"] += op.fire * op.width * op.value_bytes >> op.packed_output
    counted["array_cycles"] += array_cycles
    counted["firing_cycles"] += busy - array_cycles
    return busy


def shortcut_spikes(program, tensors, fields, work):
    """Those that a COMPUTE's neuron bank adds. It takes its layer's first term that is a plain copy."""
    layer, rows, columns = program.network.layers[work["layer"]], fields["rows"], fields["row_length"]
    for term in layer.terms if fields["has_shortcut"] else ():
        plain = (term.kernel, term.stride, term.origin) == ((1, 1), (1, 1), (0, 0)) and (term.weights == 1).all()
        fits = term.source.height >= layer.size[0] and term.source.width >= layer.size[1] and term.source.window <= 8
        if term.depthwise and plain and fits:
            values = tensors[term.source][work["y"] :, work["x"] :, term.first_channel + work["channel"] :]
            return int(np.bitwise_count(values[:rows, :columns, : fields["width"]]).sum())
    return 0


def words(target, op, source, y, x):
    """The words of one position: each byte's slice, and the byte or None where it is padding."""
    for i, j in np.ndindex(op.taps_y, op.taps_x):
        row, first = op.first_y + y * op.step_y + i * op.tap_y, op.first_x + x * op.step_x + j * op.tap_x
        for start in range(0, op.run_bytes, target.word_bytes):
            places = range(start, min(start + target.word_bytes, op.run_bytes))
            inside = [0 <= row < op.height and 0 <= first + place < op.row_bytes for place in places]
            word = [source[row][first + place] if here else None for place, here in zip(places, inside, strict=True)]
            yield [slice_of(target, i, j, place) for place in places], word
