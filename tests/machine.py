"""Executes a schedule's instructions one by one on plain buffers, knowing nothing of the network that they encode."""

from types import SimpleNamespace

import numpy as np

from spikedet.sim.ports import from_bytes, to_bytes
from spikedet.spec import isa
from spikedet.spec.isa import Combine, Op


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
        self.memory[self.instructions.size :][: len(schedule.weights)] = schedule.weights
        self.spikes = noise.integers(256, size=target.spike_buffer_bytes, dtype=np.uint8)
        self.weights = noise.integers(256, size=target.weight_buffer_bytes, dtype=np.uint8)
        self.sums = noise.integers(2**20, size=(target.sum_positions, target.columns))
        self.weights_in_use = range(0)

    def run(self):
        decoded = {layout: isa.decode(layout, self.instructions) for layout in (isa.TRANSFER, isa.COMPUTE)}
        for index, op in enumerate(decoded[isa.TRANSFER]["op"][1:-1], start=1):
            fields = {name: int(column[index]) for name, column in decoded[isa.LAYOUTS[Op(op)]].items()}
            (self.compute if op == Op.COMPUTE else self.transfer)(**fields)

    def transfer(self, op, overlap, packing, address, address_step, rows, beats, buffer, buffer_step, **skips):
        size, bits = beats * self.target.bus_bytes, 8 >> packing
        shifts = np.arange(0, 8, bits)
        assert address % self.target.bus_bytes == 0 and buffer % (self.target.bus_bytes << packing) == 0
        if overlap:
            assert buffer + size <= self.weights_in_use.start or self.weights_in_use.stop <= buffer
        for row in range(rows):
            outside = address + row * address_step + np.arange(size)
            inside = buffer + row * buffer_step + np.arange(size << packing).reshape(size, -1)
            if op == Op.STORE_SPIKES:
                written = slice(skips["skip_head"], size - skips["skip_tail"])
                self.memory[outside[written]] = ((self.spikes[inside[written]] & 2**bits - 1) << shifts).sum(1)
            else:
                destination = self.weights if op == Op.LOAD_WEIGHTS else self.spikes
                destination[inside] = (self.memory[outside, None] >> shifts) % 2**bits

    def compute(self, **fields):
        op = SimpleNamespace(**fields)
        target = self.target
        block = self.weights[op.weights * target.lanes :].reshape(-1, target.columns)[:, : op.width]
        bias = block[: isa.BIAS_ROWS].T.copy().view("<i4")[:, 0]
        left, right = block[isa.BIAS_ROWS : isa.HEADER_ROWS].astype(np.int64)
        y, x = (axis.ravel() for axis in np.mgrid[: op.rows, : op.row_length])
        sums = self.accumulate(op, y, x, block.view(np.int8))
        if op.combine == Combine.START:
            total = bias + (sums << left)
        else:
            unfinished = self.sums[: len(y), : op.width]
            total = {
                Combine.ADD: unfinished + (sums << left),
                Combine.MAXIMUM: np.maximum(unfinished, sums),
                Combine.GATE: bias + unfinished * (sums % 2**op.gate_beats),
            }[op.combine]
        if not op.fire:
            self.sums[: len(y), : op.width] = total
            return
        first = op.output + y * op.output_step_y + x * op.output_step_x
        for byte in range(op.value_bytes):
            addresses = first[:, None] + byte * op.output_step_byte + np.arange(op.width)
            self.spikes[addresses] = np.clip(total >> right, 0, op.ceiling) >> 8 * byte & 0xFF

    def accumulate(self, op, y, x, block):
        target = self.target
        run = (op.words - 1) * target.columns + op.tail_bytes
        row = isa.header_lines(target.ports) * target.ports
        sums = np.zeros((len(y), op.width), np.int64)
        for i, j in np.ndindex(op.taps_y, op.taps_x):
            source_y = (op.first_y + y * op.step_y + i * op.tap_y)[:, None]
            source_x = (op.first_x + x * op.step_x + j * op.tap_x)[:, None] + np.arange(run)
            starts = op.source + y[:, None] * op.source_step + i * op.source_tap
            addresses = starts - (source_y >= op.wrap_y) * op.wrap_bytes + source_x
            inside = (source_y >= 0) & (source_y < op.height) & (source_x >= 0) & (source_x < op.row_bytes)
            values = np.where(inside, self.spikes[addresses % len(self.spikes)], op.pad).astype(np.int64)
            sums += values * block[row] if op.lanewise else values @ block[row : row + run]
            row += (op.words - 1) * target.columns + op.tail_lines * target.ports
        stop = row if op.tail_lines else row + target.ports
        self.weights_in_use = range(op.weights * target.lanes, op.weights * target.lanes + stop * target.columns)
        unused_bits = 64 - target.pass_sum_bits
        return sums << unused_bits >> unused_bits
