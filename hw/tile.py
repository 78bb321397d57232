"""One tile of the array: a bank of weights, and a lane for each of its columns that shifts a weight and adds it."""

from __future__ import annotations

from amaranth import Cat, Module, Mux, Signal, Value, signed
from amaranth.build import Platform
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from spikedet.hw import layouts
from spikedet.hw.pipeline import log2, split, wire
from spikedet.hw.ram import Ram
from spikedet.hw.stage import Stage, latency
from spikedet.spec.passes import PACKED_STEPS
from spikedet.spec.target import Target

# Sums start here and not at zero, round which every bit would switch.
EMPTY_SUM = 0x5500


def tile_latency(target: Target) -> int:
    """Returns the cycles from a beat to its additions."""
    return latency(target, registers=1, cuts=2)


class Tile(wiring.Component):
    """`row` is the line that was fetched last, from a cycle after its beat. `sums` are a position's plus EMPTY_SUM,
    from the cycle after the additions of its `last` beat until the next position's. Nothing is clocked without a beat.
    """

    def __init__(self, target: Target, index: int) -> None:
        self.target, self.index = target, index
        super().__init__(
            {
                "weights": In(layouts.weight_write(target)),
                "beat": In(layouts.beat(target)),
                "row": Out(8 * target.columns),
                "sums": Out(signed(target.pass_sum_bits)).array(target.columns),
            }
        )

    def elaborate(self, platform: Platform | None) -> Module:
        m = Module()
        beat = self.beat
        self._keep_weights(m)
        fields = {name: getattr(beat, name) for name in ("lanes", "step", "packed", "half", "last")}
        fetched = Stage.first(m, "lanes", self.target, beat.valid, **fields).then("fetched")
        nibbles = split(wire(m, Mux(fetched.half, *split(self.row, len(self.row) // 2)[::-1]), "half"), PACKED_STEPS)
        weights = [
            Mux(adds, Mux(fetched.packed, nibble.as_signed(), byte.as_signed()), 0)[:8].as_signed()
            for adds, nibble, byte in zip(fetched.lanes, nibbles, split(self.row, 8), strict=True)
        ]
        unpacked = fetched.cut("unpacked", weights=weights)
        shifted = unpacked.cut("shifted", addends=[weight << unpacked.step for weight in unpacked.weights])
        assert shifted.cycle == tile_latency(self.target)

        for column, (addend, result) in enumerate(zip(shifted.addends, self.sums, strict=True)):
            finished = Signal.like(result, name=f"finished{column}", reset_less=True)
            total = self._accumulate(m, shifted, addend, column)
            m.d.comb += result.eq(finished)
            with m.If(shifted.valid & shifted.last):
                m.d.sync += finished.eq(total)
        return m

    def _accumulate(self, m: Module, beat: Stage, addend: Value, column: int) -> Value:
        """Returns the sum with this addend. Its bits above the addend's rarely change, so they are rarely clocked."""
        if self.target.pipelined:  # An FPGA gains nothing from that, and the late enable would set its clock.
            whole = Signal(self.target.pass_sum_bits, name=f"sum{column}", reset_less=True)
            total = wire(m, (whole + addend)[: len(whole)], f"total{column}")
            with m.If(beat.valid):
                m.d.sync += whole.eq(Mux(beat.last, EMPTY_SUM, total))
            return total
        low = Signal(len(addend), name=f"low{column}", reset_less=True)
        high = Signal(self.target.pass_sum_bits - len(low), name=f"high{column}", reset_less=True)
        added = wire(m, low + addend.as_unsigned(), f"added{column}")
        carry, negative = added[-1], addend[-1]
        change = wire(m, Cat(carry ^ negative, negative & ~carry).as_signed(), f"change{column}")
        total = wire(m, Cat(added[:-1], (high + change)[: len(high)]), f"total{column}")
        with m.If(beat.valid):
            m.d.sync += low.eq(Mux(beat.last, EMPTY_SUM, total[: len(low)]))
        with m.If(wire(m, beat.valid & (beat.last | change[0]), f"clock_high{column}")):
            m.d.sync += high.eq(Mux(beat.last, 0, total[len(low) :]))
        return total

    def _keep_weights(self, m: Module) -> None:
        """The bank is several RAMs side by side, so that a row of packed weights reads only half of them."""
        target, write, beat = self.target, self.weights, self.beat
        width, line_beats = target.weight_ram_width, log2(target.lanes // target.bus_bytes)
        outputs: list[Value] = []
        for column in range(0, target.columns, width):
            m.submodules[f"bank{column // width}"] = ram = Ram(8 * width, len(beat.line))
            bus_beat, bus_byte = divmod(self.index * target.columns + column, target.bus_bytes)
            m.d.comb += [
                ram.write_enable.eq(write.valid & (write.address[:line_beats] == bus_beat)),
                ram.write_address.eq(write.address[line_beats:]),
                ram.write_data.eq(write.data[8 * bus_byte :]),
                ram.read_enable.eq(beat.fetch & (~beat.packed | (beat.half == 2 * column // target.columns))),
                ram.read_address.eq(beat.line),
            ]
            outputs.append(ram.read_data)
        m.d.comb += self.row.eq(Cat(outputs))
