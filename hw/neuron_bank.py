"""Joins the array's sums to the bias, a shortcut or earlier passes, and fires them."""

from __future__ import annotations

from collections.abc import Sequence

from amaranth import Cat, Module, Mux, Signal, Value
from amaranth.build import Platform
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from spikedet.hw import layouts
from spikedet.hw.layouts import STEPS
from spikedet.hw.membrane import keep_membranes
from spikedet.hw.pe import drain_latency
from spikedet.hw.pipeline import Countdown, count_ones, delay_with_reset, log2, maximum, select, split, total, wire
from spikedet.hw.pipelined_neuron import FINE_BITS, PipelinedNeuron, neuron_latency
from spikedet.hw.ram import Ram
from spikedet.hw.spike_buffer import WRITE_LATENCY
from spikedet.hw.stage import Stage
from spikedet.spec.isa import Combine
from spikedet.spec.lif import THRESHOLD_BIT
from spikedet.spec.passes import PACKED_STEPS
from spikedet.spec.target import SUM_BYTES, Target


class NeuronBank(wiring.Component):
    """Takes a position's sums `neurons` outputs at a time. Such a chunk takes one beat, and one more for each further
    step of a gate, bit of a leak or byte of an output. A shortcut's values come on `word` with the chunk's sums.

    `done` follows the last position's last beat by a fixed time, when all that was fired is in the spike buffer.
    """

    def __init__(self, target: Target) -> None:
        self.target = target
        super().__init__(
            {
                "op": In(layouts.COMPUTE),
                "start": In(1),  # a cycle or more after `op` is set
                "headers": In(layouts.header(target)).array(target.lanes),
                "drain": Out(layouts.drain(target)),
                "word": In(8 * target.neurons),
                "fired": Out(layouts.fired(target)),
                "write": Out(layouts.spike_write(target)),
                "accumulates": Out(range(STEPS * target.neurons + 1)),  # the spikes of shortcuts
                "done": Out(1),
            }
        )

    def elaborate(self, platform: Platform | None) -> Module:
        m = Module()
        target, op = self.target, self.op
        beat = self._count_beats(m)
        m.d.comb += [self.drain.valid.eq(beat.valid), self.drain.chunk.eq(beat.chunk)]

        slots = target.sum_buffer_bytes // (SUM_BYTES * target.neurons)
        m.submodules.sum_buffer = ram = Ram(target.neurons * target.accumulator_bits, log2(slots))
        early = beat.at(drain_latency(target) - 1)
        summed = early.then("summed", left=self._header(early, "left"), shift=self._header(early, "shortcut"))
        shortcuts = wire(m, Mux(op.has_shortcut, self.word, 0), "shortcuts")
        adding = Stage.first(m, "tally", target, summed.valid & op.has_shortcut)
        counted = adding.cut("counted", spikes=[count_ones(byte) for byte in split(shortcuts, 8)])
        tallied = counted.then("tallied", spikes=total(counted.spikes))
        m.d.comb += self.accumulates.eq(Mux(tallied.valid, tallied.spikes, 0))
        joined = self._join(
            m, summed, layouts.unpacked(shortcuts, op.packed_shortcut), split(ram.read_data, target.accumulator_bits)
        )
        m.d.comb += [
            ram.read_enable.eq(early.valid & early.opens & (op.combine != Combine.START)),
            ram.read_address.eq(self._slot(m, early.valid & early.closes, len(ram.read_address))),
        ]
        self._keep(m, joined, ram)
        self._write(m, self._fire(m, joined))
        return m

    def _keep(self, m: Module, joined: Stage, ram: Ram) -> None:
        """Writes the sum buffer: unfinished sums, or the membranes that LIF neurons have left after firing."""
        op, writes, sums = self.op, joined.valid & joined.closes & ~self.op.fire, Cat(joined.totals)
        if self.target.accumulator_bits >= THRESHOLD_BIT + 2:
            kept = keep_membranes(m, self.target, joined, op.reset, op.leak, op.ceiling)
            writes, sums = writes | kept.valid & kept.closes, Mux(op.reset.any(), Cat(kept.membranes), sums)
        m.d.comb += [
            ram.write_enable.eq(writes),
            ram.write_address.eq(self._slot(m, writes, len(ram.write_address))),
            ram.write_data.eq(sums),
        ]

    def _count_beats(self, m: Module) -> Stage:
        op, neurons = self.op, self.target.neurons
        unfinished = Signal()
        beating = self.drain.finishing | unfinished
        step = Signal(range(STEPS))
        byte = Signal.like(op.value_bytes, name="byte")
        last_step, last_byte = step == op.gate_beats, byte == op.value_bytes
        closes = last_step & last_byte
        chunk = Countdown(m, "chunk", op.width[log2(neurons) : log2(self.target.lanes)], self.start, beating & closes)
        with m.If(beating):
            m.d.sync += unfinished.eq(~chunk.wraps)
            with m.If(~last_step):
                m.d.sync += step.eq(step + 1)
            with m.Elif(~last_byte):
                m.d.sync += byte.eq(byte + 1)
            with m.Else():
                m.d.sync += [step.eq(0), byte.eq(0)]
        return Stage.first(
            m,
            "beats",
            self.target,
            beating,
            chunk=chunk.running("index", len(self.drain.chunk), 0, 1),
            last_chunk=chunk.last,
            step=step,
            byte=byte,
            opens=(step == 0) & (byte == 0),
            fires=last_step & op.fire,
            closes=closes,
        )

    def _header(self, beat: Stage, field: str) -> list[Value]:
        neurons = self.target.neurons
        return [select(beat.chunk, [each[field] for each in self.headers[n::neurons]]) for n in range(neurons)]

    def _slot(self, m: Module, advance: Value, bits: int) -> Value:
        """Returns the chunk's place in the sum buffer."""
        slot = Signal(bits, reset_less=True)
        with m.If(self.start):
            m.d.sync += slot.eq(0)
        with m.Elif(advance):
            m.d.sync += slot.eq(slot + 1)
        return slot

    def _join(self, m: Module, summed: Stage, shortcuts: Sequence[Value], stored: Sequence[Value]) -> Stage:
        """Adds each neuron's `totals`. The left shift has two halves, and a gate uses the second for its steps."""
        op, bits, neurons = self.op, self.target.accumulator_bits, range(self.target.neurons)
        sums = self.drain.sums
        adding, maximising, gating = (op.combine == each for each in (Combine.ADD, Combine.MAXIMUM, Combine.GATE))

        def by_bytes(value: Value, shift: Value) -> Value:
            return (value << shift[FINE_BITS:].shift_left(FINE_BITS))[:bits]

        # An earlier pass's sum takes the shortcut's place, unshifted.
        coarse = summed.cut(
            "coarse",
            sums=[by_bytes(sums[n], summed.left[n]) for n in neurons],
            others=[
                Mux(op.combine == Combine.START, by_bytes(shortcuts[n], summed.shift[n]), stored[n]) for n in neurons
            ],
            fine=[summed.left[n][:FINE_BITS] for n in neurons],
            other_fine=[summed.shift[n][:FINE_BITS] for n in neurons],
            counts=[
                Mux(gating, (summed.byte == 0) & select(summed.step, list(sums[n][:STEPS])), summed.opens)
                for n in neurons
            ],
        )
        larger = [maximum(coarse.sums[n][:STEPS], coarse.others[n][:STEPS]) for n in neurons]
        operands = [Mux(gating, coarse.others[n], Mux(maximising, larger[n], coarse.sums[n])) for n in neurons]
        others = [(coarse.others[n] << coarse.other_fine[n])[:bits] for n in neurons]
        chosen = coarse.cut(
            "chosen",
            operands=[Mux(coarse.counts[n], operands[n], 0) for n in neurons],
            fine=[Mux(gating, coarse.step, coarse.fine[n]) for n in neurons],
            others=[Mux(adding | op.has_shortcut, others[n], 0) for n in neurons],
            bias=self._header(coarse, "bias"),
        )
        exact = chosen.cut(
            "exact",
            operands=[(chosen.operands[n] << chosen.fine[n])[:bits] for n in neurons],
            bases=[(chosen.bias[n] + chosen.others[n])[:bits] for n in neurons],
        )
        so_far = [Signal(bits, name=f"total{n}") for n in neurons]
        totals = [(Mux(exact.opens, exact.bases[n], so_far[n]) + exact.operands[n])[:bits] for n in neurons]
        joined = exact.then("joined", totals=totals, right=self._header(exact, "right"))
        m.d.comb += Cat(so_far).eq(Cat(joined.totals))
        return joined

    def _fire(self, m: Module, joined: Stage) -> Stage:
        """Returns the stage at which `fired` shows the beat's bytes."""
        op, neurons = self.op, self.target.neurons
        fired = joined.at(joined.cycle + neuron_latency(self.target))
        for n, value in enumerate(self.fired.values):
            m.submodules[f"neuron{n}"] = neuron = PipelinedNeuron(self.target)
            m.d.comb += [
                neuron.valid.eq(joined.valid & joined.fires),
                neuron.membrane.eq(joined.totals[n]),
                neuron.shift.eq(joined.right[n]),
                neuron.ceiling.eq(op.ceiling),
                value.eq(select(fired.byte, split(neuron.spikes, 8))),
            ]
        count = Mux(fired.last_chunk, op.width[: log2(neurons)] + 1, neurons)
        m.d.comb += self.fired.count.eq(Mux(fired.valid & fired.fires, count, 0))
        return fired

    def _write(self, m: Module, fired: Stage) -> None:
        op, address_bits = self.op, len(self.write.address)
        position = Countdown(m, "position", op.row_length, self.start, fired.valid & fired.closes & fired.last_chunk)
        row = position.outer("row", op.rows)
        start = row.running("address", address_bits, op.output, op.output_step_y)
        start += position.running("address", address_bits, 0, op.output_step_x)
        within = fired.chunk.shift_left(log2(self.target.neurons)) >> op.packed_output
        within += select(fired.byte, [0, op.output_step_byte, op.output_step_byte << 1])
        values = self.fired.values
        placed = fired.cut(
            "placed",
            start=start[:address_bits],
            within=within,
            count=self.fired.count >> op.packed_output,
            data=Mux(op.packed_output, Cat(value[:PACKED_STEPS] for value in values), Cat(values)),
        )
        written = placed.cut("written", address=(placed.start + placed.within)[:address_bits])
        m.d.comb += [
            self.write.count.eq(Mux(written.valid, written.count, 0)),
            self.write.address.eq(written.address),
            self.write.data.eq(written.data),
            self.done.eq(delay_with_reset(m, row.wraps, "done", cycles=written.cycle - fired.cycle + WRITE_LATENCY)),
        ]
