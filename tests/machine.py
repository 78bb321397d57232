"""Executes a schedule's instructions one by one on plain buffers, knowing nothing of the network that they encode."""

from types import SimpleNamespace

import numpy as np

from spikedet.sim.ports import from_bytes, to_bytes
from spikedet.spec import isa, passes
from spikedet.spec.image import instruction_bytes
from spikedet.spec.isa import Combine, Op
from tests import literal_codec


def execute(schedule, target, inputs):
    """The tensors that the host can see afterwards. Buffers and memory start with noise."""
    machine = Machine(schedule, target)
    rows = {
        each.tensor: each.address
        + np.add.outer(
            np.arange(each.tensor.height) * each.row_step, np.arange(each.tensor.width * each.tensor.pixel_bytes)
        )
        for each in schedule.placements
    }
    for tensor, values in inputs.items():
        machine.memory[rows[tensor]] = to_bytes(tensor, values).reshape(tensor.height, -1)
    machine.run()
    return {
        tensor: from_bytes(tensor, machine.memory[at].reshape(tensor.height, tensor.width, -1))
        for tensor, at in rows.items()
    }


class Machine:
    def __init__(self, schedule, target):
        noise = np.random.default_rng(0)
        self.target, self.instructions = target, schedule.instructions
        self.memory = noise.integers(256, size=schedule.memory_bytes, dtype=np.uint8)
        self.memory[instruction_bytes(len(self.instructions), target) :][: len(schedule.weights)] = schedule.weights
        self.spikes = noise.integers(256, size=target.spike_buffer_bytes, dtype=np.uint8)
        self.weights = noise.integers(256, size=target.weight_buffer_bytes, dtype=np.uint8)
        self.sums = noise.integers(2**20, size=target.sum_buffer_bytes // 4)
        self.weights_in_use = range(0)
        self.read, self.written = [], []  # addresses of the spike buffer, in the instruction under way

    def run(self):
        decoded = {layout: isa.decode(layout, self.instructions) for layout in (isa.TRANSFER, isa.COMPUTE)}
        latest = {}
        for index, op in enumerate(decoded[isa.TRANSFER]["op"][1:-1], start=1):
            fields = {name: int(column[index]) for name, column in decoded[isa.LAYOUTS[Op(op)]].items()}
            self.read, self.written, self.weights_in_use = [], [], range(0)
            (self.compute if op == Op.COMPUTE else self.transfer)(**fields)
            read, written = (
                np.unique(np.concatenate([[], *map(np.ravel, each)])) for each in (self.read, self.written)
            )
            latest[op == Op.COMPUTE] = read, written, self.weights_in_use
            if fields["overlap"] and len(latest) == 2:
                self.check_independent(*latest.values())

    def check_independent(self, one, other):
        """Two instructions that may run together share no port of a bank, no written byte and no weight."""
        for ours, theirs in zip(one[:2], other[:2], strict=True):
            assert not np.isin(ours // self.target.spike_bank_bytes, theirs // self.target.spike_bank_bytes).any()
        assert not np.isin(one[0], other[1]).any() and not np.isin(one[1], other[0]).any()
        assert max(one[2].start, other[2].start) >= min(one[2].stop, other[2].stop)

    def transfer(self, op, coded, address, address_step, rows, beats, buffer, buffer_step, skip_head, skip_tail, **_):
        lanes, longest = self.target.bus_bytes, self.target.chunk_beats
        size = beats * lanes
        assert address % lanes == buffer % lanes == 0 and (beats <= longest or not coded)
        for row in range(rows):
            outside, inside = self.memory[address + row * address_step :], buffer + row * buffer_step + np.arange(size)
            if op == Op.LOAD_WEIGHTS:
                self.weights[inside], self.weights_in_use = outside[:size], range(buffer, inside[-1] + 1)
                continue
            (self.read if op == Op.STORE_SPIKES else self.written).append(inside)
            if op == Op.LOAD_SPIKES:
                self.spikes[inside] = (
                    literal_codec.decode(outside, beats, lanes, longest).ravel() if coded else outside[:size]
                )
            elif coded:
                slot = literal_codec.encode(self.spikes[inside].reshape(beats, lanes), longest).ravel()
                outside[: slot.size] = slot
            else:
                outside[skip_head : size - skip_tail] = self.spikes[inside[skip_head : size - skip_tail]]

    def compute(self, **fields):
        op = SimpleNamespace(**fields)
        block = self.weights[op.weights * self.target.lanes :]
        headers = block[: op.width * isa.HEADER.itemsize].view(isa.HEADER)
        bias, left, right, shortcut_shift = (headers[name].astype(np.int64) for name in isa.HEADER.names[:4])
        y, x = (axis.ravel() for axis in np.mgrid[: op.rows, : op.row_length])
        sums = self.accumulate(op, y, x)
        if op.combine != Combine.START or not op.fire or op.reset:
            unfinished = self.sums[: len(y) * op.width].reshape(len(y), -1)
            assert len(y) <= self.target.sum_positions(op.width)
        if op.combine == Combine.START:
            total = bias + (sums << left)
        else:
            total = {
                Combine.ADD: bias + unfinished + (sums << left),
                Combine.MAXIMUM: np.maximum(unfinished, sums),
                Combine.GATE: bias + unfinished * (sums % 2**op.gate_beats),
            }[op.combine]
        if op.has_shortcut:
            first = op.shortcut + y * op.shortcut_step_y + x * op.shortcut_step_x
            self.read.append(first[:, None] + np.arange(op.width >> op.packed_shortcut))
            stored = self.spikes[self.read[-1]]
            total += unpack(stored, op.packed_shortcut) << shortcut_shift
        if not op.fire:
            unfinished[:] = total
            return
        values = np.clip(total >> right, 0, op.ceiling)
        if op.reset:
            left = np.where(values > 0, 0, total) if op.reset == 1 else total - values * 2**20
            unfinished[:] = left * op.leak // 2**op.gate_beats if op.leak else left
        values = values[:, ::2] + 16 * values[:, 1::2] if op.packed_output else values
        first = op.output + y * op.output_step_y + x * op.output_step_x
        for byte in range(op.value_bytes):
            addresses = first[:, None] + byte * op.output_step_byte + np.arange(values.shape[1])
            self.spikes[addresses] = values >> 8 * byte & 0xFF
            self.written.append(addresses)

    def accumulate(self, op, y, x):
        target, ports = self.target, 1 << op.port_bits
        first_line = op.weights + passes.header_lines(target, op.width)
        sums, last_row = np.zeros((len(y), op.width), np.int64), 0
        for tap, (i, j) in enumerate(np.ndindex(op.taps_y, op.taps_x)):
            source_y = (op.first_y + y * op.step_y + i * op.tap_y)[:, None]
            source_x = (op.first_x + x * op.step_x + j * op.tap_x)[:, None] + np.arange(op.run_bytes)
            starts = op.source + y[:, None] * op.source_step + i * op.source_tap
            addresses = starts - (source_y >= op.wrap_y) * op.wrap_bytes + source_x
            inside = (source_y >= 0) & (source_y < op.height) & (source_x >= 0) & (source_x < op.row_bytes)
            addresses = addresses % 2**target.spike_address_bits * inside
            self.read.append(addresses[inside])
            values = unpack(np.where(inside, self.spikes[addresses], op.pad), op.packed_source)
            if op.lanewise:
                last_row = 0 if op.shared_weights else tap
                weights = self.weight_rows(op, first_line, np.full(ports, last_row), np.arange(ports))
                assert (weights == weights[0]).all()
                sums += values * weights[0]
                continue
            byte, high = np.divmod(np.arange(values.shape[1]), 1 << op.packed_source)
            slices = slice_of(target, i, j, byte)
            octet = tap * len(range(0, op.run_bytes, 8)) + byte // 8
            rows = ((8 * octet + slices) // ports << op.packed_source) + high
            sums += values @ self.weight_rows(op, first_line, rows, slices % ports)
            last_row = rows.max()
        stop_line = first_line + (last_row >> op.packed_weights) + 1
        self.weights_in_use = range(op.weights * target.lanes, stop_line * target.lanes)
        unused_bits = 64 - target.pass_sum_bits
        return sums << unused_bits >> unused_bits

    def weight_rows(self, op, first_line, rows, ports):
        """The weights of every output, in these rows of these ports."""
        target, rows = self.target, rows[:, None]
        block, column = np.divmod(np.arange(op.width), target.columns)
        tile = (block << op.port_bits) + ports[:, None]
        start = (first_line + (rows >> op.packed_weights)) * target.lanes + tile * target.columns
        if not op.packed_weights:
            return self.weights[start + column].view(np.int8)
        nibbles = self.weights[start + (rows % 2 * target.columns + column) // 2] >> 4 * (column % 2) & 15
        return (nibbles ^ 8) - 8


def unpack(stored, packed):
    stored = stored.astype(np.int64)
    return np.stack([stored & 15, stored >> 4], axis=-1).reshape(len(stored), -1) if packed else stored


def slice_of(target, i, j, byte):
    """Of a byte in the run of tap (i, j)."""
    word, within = divmod(byte, target.word_bytes)
    return (within + within // 8 + word + 3 * i + j) % 8
