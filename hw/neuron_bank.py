"""Joins the array's sums to the bias or to earlier passes, and fires them."""

from __future__ import annotations

from typing import Any

from amaranth import Cat, Const, Module, Mux, Signal, signed
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from spikedet.hw import layouts
from spikedet.hw.layouts import STEPS
from spikedet.hw.pipeline import Countdown, flag, log2, maximum, register, registers, select, split
from spikedet.hw.ram import Ram
from spikedet.spec.isa import Combine
from spikedet.spec.network import MAX_CEILING, MAX_LEFT_SHIFT, MAX_RIGHT_SHIFT
from spikedet.spec.target import Target

TOTAL_STAGE = 5  # cycles from a beat to its total


def header(target: Target) -> data.StructLayout:
    """What a weight block's first rows say of one column."""
    return data.StructLayout(
        {"bias": target.accumulator_bits, "left": range(MAX_LEFT_SHIFT + 1), "right": range(MAX_RIGHT_SHIFT + 1)}
    )


class PipelinedNeuron(wiring.Component):
    """The TE-LIF neuron with its whole window at once: `spikes = clamp(membrane >> shift, 0, ceiling)`.

    The membrane already holds the starting half. One result a cycle, LATENCY cycles after its membrane and shift;
    `ceiling` stands still meanwhile.
    """

    LATENCY = 4

    def __init__(self, bits: int) -> None:
        super().__init__(
            {
                "membrane": In(signed(bits)),
                "shift": In(range(MAX_RIGHT_SHIFT + 1)),
                "ceiling": In(range(MAX_CEILING + 1)),
                "spikes": Out(range(MAX_CEILING + 1)),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        charge = Mux(self.membrane[-1], 0, self.membrane[:-1])
        coarse = register(m, charge >> Cat(Const(0, 3), self.shift[3:]), "coarse")
        level = register(m, coarse >> register(m, self.shift[:3], "fine_shift"), "level")
        over, level = registers(m, [level > self.ceiling, level[: len(self.spikes)]], "compared")
        m.d.comb += self.spikes.eq(register(m, Mux(over, self.ceiling, level), "clamped"))
        return m


class NeuronBank(wiring.Component):
    """Takes a position's sums `neurons` columns at a time. Such a chunk takes one beat, and one more for each further
    step of a gate or byte of an output. `done` follows the last position's last beat by a fixed time.
    """

    def __init__(self, target: Target) -> None:
        self.target = target
        super().__init__(
            {
                "op": In(layouts.COMPUTE),
                "running": In(1),  # low for two cycles after `op` is set
                "headers": In(header(target)).array(target.columns),
                "sums_valid": In(1),
                "sums": In(signed(target.pass_sum_bits)).array(target.columns),
                "fired": Out(layouts.spike_write(target, target.neurons)),
                "done": Out(1),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        target, op, neurons = self.target, self.op, self.target.neurons
        bits, idle = target.accumulator_bits, ~self.running

        unfinished = Signal()
        beat = self.sums_valid | unfinished
        step = Signal(range(STEPS))
        byte = Signal.like(op.value_bytes)
        last_step, last_byte = step == op.gate_beats, byte == op.value_bytes
        chunks = Countdown(m, "chunk", op.width[log2(neurons) :], idle, beat & last_step & last_byte)
        chunk = chunks.running("index", log2(target.columns // neurons), 0, 1)
        with m.If(beat):
            m.d.sync += unfinished.eq(~chunks.wraps)
            with m.If(~last_step):
                m.d.sync += step.eq(step + 1)
            with m.Elif(~last_byte):
                m.d.sync += byte.eq(byte + 1)
            with m.Else():
                m.d.sync += [step.eq(0), byte.eq(0)]

        def at(stage: int, value: Any, name: str) -> Any:
            return register(m, value, f"s{stage}_{name}", cycles=stage)

        m.submodules.sum_buffer = ram = Ram(neurons * bits, log2(target.sum_positions) + len(chunk))
        slot = Signal.like(ram.read_address)
        m.d.sync += slot.eq(Mux(idle, 0, slot + chunks.advance))
        m.d.comb += [
            ram.read_enable.eq(beat & (op.combine != Combine.START)),
            ram.read_address.eq(slot),
            ram.write_enable.eq(flag(m, chunks.advance & ~op.fire, "keep", cycles=TOTAL_STAGE)),
            ram.write_address.eq(at(TOTAL_STAGE, slot, "slot")),
        ]

        gating, maximising, from_bias = registers(
            m,
            [
                op.combine == Combine.GATE,
                op.combine == Combine.MAXIMUM,
                op.combine.matches(Combine.START, Combine.GATE),
            ],
            "mode",
        )
        s1_chunk, s2_chunk, s4_chunk = (at(stage, chunk, "chunk") for stage in (1, 2, 4))
        s1_step, s2_step, s1_adds = at(1, step, "step"), at(2, step, "step"), at(1, byte == 0, "adds")
        s4_first = at(4, (step == 0) & (byte == 0), "first")
        out_stage = TOTAL_STAGE + PipelinedNeuron.LATENCY
        out_byte = at(out_stage, byte, "byte")
        totals = []
        for n, stored in enumerate(split(ram.read_data, bits)):
            sums, headers = self.sums[n::neurons], self.headers[n::neurons]
            s1_sum = register(m, select(chunk, sums), f"s1_sum{n}")
            s1_left = register(m, select(chunk, [each.left for each in headers]), f"s1_left{n}")

            # The left shift is made in two halves, so that a gate can use the second for its steps.
            s2_sum = register(m, (s1_sum << Cat(Const(0, 3), s1_left[3:]))[:bits], f"s2_sum{n}")
            s2_fine, s2_stored = registers(m, [s1_left[:3], stored], f"s2_{n}_")
            operand = Mux(gating, s2_stored, s2_sum)
            larger = maximum(s2_sum[:STEPS], s2_stored[:STEPS])
            s2_adds = register(m, s1_adds & (~gating | select(s1_step, s1_sum[:STEPS])), f"s2_adds{n}")
            s3_operand = register(m, Mux(s2_adds, Mux(maximising, larger, operand), 0), f"s3_operand{n}")
            s3_fine = register(m, Mux(gating, s2_step, s2_fine), f"s3_fine{n}")
            bias = select(s2_chunk, [each.bias for each in headers])
            s4_base = register(m, Mux(maximising, 0, Mux(from_bias, bias, s2_stored)), f"s4_base{n}", cycles=2)
            s4_operand = register(m, (s3_operand << s3_fine)[:bits], f"s4_operand{n}")

            total = Signal(bits, name=f"total{n}", reset_less=True)
            m.d.sync += total.eq(Mux(s4_first, s4_base, total) + s4_operand)
            totals.append(total)
            m.submodules[f"neuron{n}"] = neuron = PipelinedNeuron(bits)
            m.d.comb += [
                neuron.membrane.eq(total),
                neuron.shift.eq(register(m, select(s4_chunk, [each.right for each in headers]), f"s5_right{n}")),
                neuron.ceiling.eq(op.ceiling),
                self.fired.values[n].eq(register(m, select(out_byte, split(neuron.spikes, 8)), f"fired{n}")),
            ]
        m.d.comb += ram.write_data.eq(Cat(totals))

        count = Mux(chunks.last, op.width[: log2(neurons)] + 1, neurons)[: len(self.fired.count)]
        count = flag(m, Mux(beat & last_step & op.fire, count, 0), "count", cycles=out_stage + 1)
        s1_ends = flag(m, chunks.wraps, "s1_ends")
        column = Countdown(m, "column", op.row_length, idle, s1_ends)
        row = column.outer("row", op.rows)
        address_bits = len(self.fired.address)
        position = row.running("address", address_bits, op.output, op.output_step_y)
        position += column.running("address", address_bits, 0, op.output_step_x)
        within = Cat(Const(0, log2(neurons)), s1_chunk)
        within += select(at(1, byte, "byte"), [0, op.output_step_byte, op.output_step_byte << 1])
        s2_position, s2_within = registers(m, [position[:address_bits], within], "s2_address")
        m.d.comb += [
            self.fired.count.eq(count),
            self.fired.address.eq(
                register(m, (s2_position + s2_within)[:address_bits], "address", cycles=out_stage - 1)
            ),
            self.done.eq(flag(m, row.wraps, "done", cycles=out_stage)),
        ]
        return m
