"""Joins the array's sums to the bias or to earlier passes, and fires them."""

from __future__ import annotations

from typing import Any, NamedTuple

from amaranth import Cat, Module, Mux, Signal, signed
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from spikedet.hw import layouts
from spikedet.hw.layouts import STEPS
from spikedet.hw.pipeline import (
    Countdown,
    delay_with_reset,
    log2,
    maximum,
    named_registers,
    register,
    registers,
    select,
    split,
)
from spikedet.hw.pipelined_neuron import FINE_BITS, PipelinedNeuron
from spikedet.hw.ram import Ram
from spikedet.spec.isa import Combine
from spikedet.spec.network import MAX_LEFT_SHIFT, MAX_RIGHT_SHIFT
from spikedet.spec.target import Target

TOTAL_STAGE = 5  # cycles from a beat to its total
OUT_STAGE = TOTAL_STAGE + PipelinedNeuron.LATENCY


class Beat(NamedTuple):
    """What a beat works on, in each cycle from its own up to OUT_STAGE."""

    chunk: list[Any]
    step: list[Any]
    byte: list[Any]


def header(target: Target) -> data.StructLayout:
    """What a weight block's first rows say of one column."""
    return data.StructLayout(
        {"bias": target.accumulator_bits, "left": range(MAX_LEFT_SHIFT + 1), "right": range(MAX_RIGHT_SHIFT + 1)}
    )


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
        target, op, neurons, idle = self.target, self.op, self.target.neurons, ~self.running

        unfinished = Signal()
        beating = self.sums_valid | unfinished
        step = Signal(range(STEPS))
        byte = Signal.like(op.value_bytes, name="byte")
        last_step, last_byte = step == op.gate_beats, byte == op.value_bytes
        chunks = Countdown(m, "chunk", op.width[log2(neurons) :], idle, beating & last_step & last_byte)
        chunk = chunks.running("index", log2(target.columns // neurons), 0, 1)
        with m.If(beating):
            m.d.sync += unfinished.eq(~chunks.wraps)
            with m.If(~last_step):
                m.d.sync += step.eq(step + 1)
            with m.Elif(~last_byte):
                m.d.sync += byte.eq(byte + 1)
            with m.Else():
                m.d.sync += [step.eq(0), byte.eq(0)]
        beat = Beat(*(_in_each_stage(m, value) for value in (chunk, step, byte)))

        bits = target.accumulator_bits
        m.submodules.sum_buffer = ram = Ram(neurons * bits, log2(target.sum_positions) + len(chunk))
        slot = Signal.like(ram.read_address)
        m.d.sync += slot.eq(Mux(idle, 0, slot + chunks.advance))
        totals = self._combine(m, beat, split(ram.read_data, bits))
        m.d.comb += [
            ram.read_enable.eq(beating & (op.combine != Combine.START)),
            ram.read_address.eq(slot),
            ram.write_enable.eq(delay_with_reset(m, chunks.advance & ~op.fire, "keep", cycles=TOTAL_STAGE)),
            ram.write_address.eq(register(m, slot, "kept_slot", cycles=TOTAL_STAGE)),
            ram.write_data.eq(Cat(totals)),
        ]

        self._fire(m, beat, totals)
        count = Mux(chunks.last, op.width[: log2(neurons)] + 1, neurons)[: len(self.fired.count)]
        count = Mux(beating & last_step & op.fire, count, 0)
        m.d.comb += self.fired.count.eq(delay_with_reset(m, count, "count", cycles=OUT_STAGE + 1))
        self._address_outputs(m, beat, delay_with_reset(m, chunks.wraps, "s1_ends"))
        return m

    def _combine(self, m: Module, beat: Beat, unfinished_sums: list[Any]) -> list[Signal]:
        """Each neuron's total. The left shift has two halves, so that a gate can use the second for its steps."""
        neurons, bits, combine = self.target.neurons, self.target.accumulator_bits, self.op.combine
        gating, maximising, from_bias, s1_adds = named_registers(
            m,
            gating=combine == Combine.GATE,
            maximising=combine == Combine.MAXIMUM,
            from_bias=combine.matches(Combine.START, Combine.GATE),
            s1_adds=beat.byte[0] == 0,
        )
        s4_first = register(m, (beat.step[0] == 0) & (beat.byte[0] == 0), "s4_first", cycles=4)
        totals = []
        for n, stored in enumerate(unfinished_sums):
            sums, headers = self.sums[n::neurons], self.headers[n::neurons]
            s1_sum = register(m, select(beat.chunk[0], sums), f"s1_sum{n}")
            s1_left = register(m, select(beat.chunk[0], [each.left for each in headers]), f"s1_left{n}")

            s2_sum = register(m, (s1_sum << s1_left[FINE_BITS:].shift_left(FINE_BITS))[:bits], f"s2_sum{n}")
            s2_fine, s2_stored = registers(m, [s1_left[:FINE_BITS], stored], f"s2_{n}_")
            operand = Mux(gating, s2_stored, s2_sum)
            larger = maximum(s2_sum[:STEPS], s2_stored[:STEPS])
            s2_adds = register(m, s1_adds & (~gating | select(beat.step[1], s1_sum[:STEPS])), f"s2_adds{n}")
            s3_operand = register(m, Mux(s2_adds, Mux(maximising, larger, operand), 0), f"s3_operand{n}")
            s3_fine = register(m, Mux(gating, beat.step[2], s2_fine), f"s3_fine{n}")
            bias = select(beat.chunk[2], [each.bias for each in headers])
            s4_base = register(m, Mux(maximising, 0, Mux(from_bias, bias, s2_stored)), f"s4_base{n}", cycles=2)
            s4_operand = register(m, (s3_operand << s3_fine)[:bits], f"s4_operand{n}")

            total = Signal(bits, name=f"total{n}", reset_less=True)
            m.d.sync += total.eq(Mux(s4_first, s4_base, total) + s4_operand)
            totals.append(total)
        return totals

    def _fire(self, m: Module, beat: Beat, totals: list[Signal]) -> None:
        for n, total in enumerate(totals):
            m.submodules[f"neuron{n}"] = neuron = PipelinedNeuron(len(total))
            shift = select(beat.chunk[TOTAL_STAGE - 1], [each.right for each in self.headers[n :: len(totals)]])
            fired = select(beat.byte[OUT_STAGE], split(neuron.spikes, 8))
            m.d.comb += [
                neuron.membrane.eq(total),
                neuron.shift.eq(register(m, shift, f"s5_right{n}")),
                neuron.ceiling.eq(self.op.ceiling),
                self.fired.values[n].eq(register(m, fired, f"fired{n}")),
            ]

    def _address_outputs(self, m: Module, beat: Beat, s1_ends: Any) -> None:
        op, address_bits = self.op, len(self.fired.address)
        position = Countdown(m, "position", op.row_length, ~self.running, s1_ends)
        row = position.outer("row", op.rows)
        start = row.running("address", address_bits, op.output, op.output_step_y)
        start += position.running("address", address_bits, 0, op.output_step_x)
        within = beat.chunk[1].shift_left(log2(self.target.neurons))
        within += select(beat.byte[1], [0, op.output_step_byte, op.output_step_byte << 1])
        s2_start, s2_within = registers(m, [start[:address_bits], within], "s2_address")
        m.d.comb += [
            self.fired.address.eq(register(m, (s2_start + s2_within)[:address_bits], "address", cycles=OUT_STAGE - 1)),
            self.done.eq(delay_with_reset(m, row.wraps, "done", cycles=OUT_STAGE)),
        ]


def _in_each_stage(m: Module, value: Signal) -> list[Any]:
    stages = [value]
    for stage in range(1, OUT_STAGE + 1):
        stages.append(register(m, stages[-1], f"s{stage}_{value.name}"))
    return stages
