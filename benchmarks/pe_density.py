"""Accumulates per cycle per thousand LUTs: the PE, and other ways to build its array.

    python benchmarks/pe_density.py [--family xc7]

All have 128 lanes, 8-bit weights and sums as wide as the PE's, and go through the same Yosys flow with no DSP block.
Only the PE has a dispatcher and weight banks; the others are bare arrays, given their operands at their ports. Of the
arrays that the core does not use, one column is synthesised, without the control that all columns would share.
"""

import argparse
from functools import partial, reduce
from operator import or_

from amaranth import Module, Mux, Signal, signed
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out
from rich.console import Console
from rich.table import Table

from spikedet.hw.array import SpikeArray, chained_sum
from spikedet.hw.pipeline import add, delay_or_zero
from spikedet.hw.synthesis import FLOWS, synthesize
from spikedet.hw.verilog import block_verilog, convert, module_name
from spikedet.spec.target import Target

TARGET = Target()
PRODUCTS_BITS = 18


class Column(wiring.Component):
    """`controls` has a word for each port and then one for the accumulator, whose meaning is up to `next_sum`."""

    def __init__(self, next_sum):
        self.next_sum = next_sum
        super().__init__(
            {
                "weights": In(signed(8)).array(TARGET.ports),
                "controls": In(PRODUCTS_BITS).array(TARGET.ports + 1),
                "clear": In(1),
                "sum": Out(signed(TARGET.pass_sum_bits)),
            }
        )

    def elaborate(self, platform):
        m = Module()
        total = Signal.like(self.sum, reset_less=True)
        ports = list(zip(self.weights, self.controls, strict=False))
        m.d.sync += total.eq(Mux(self.clear, 0, self.next_sum(m, total, ports, self.controls[-1])))
        m.d.comb += self.sum.eq(total)
        return m


def shifted(m, value, distances, control):
    """By one of the distances, as in the core: through blanked copies for every other one, and a last choice of two."""
    copies = [delay_or_zero(m, value, control[1 + n], "copy").shift_left(far) for n, far in enumerate(distances[::2])]
    even = reduce(or_, copies)
    return Mux(control[0], even.shift_left(distances.step), even) if len(distances) > 1 else even


def shifting(m, total, ports, shared, port_steps):
    addends = [shifted(m, weight, range(port_steps), control) for weight, control in ports]
    return add(total, shifted(m, chained_sum(m, addends, "partial"), range(0, 8, port_steps), shared))


def doubling(m, total, ports, shared):
    addends = [shifted(m, weight, range(1), control) for weight, control in ports]
    return add(chained_sum(m, addends, "partial"), Mux(shared[0], total.shift_left(1), total))


COLUMNS = {
    "Ports shift by 0 to 7": partial(shifting, port_steps=8),
    "Ports shift by 0 or 1": partial(shifting, port_steps=2),
    "One shifter for each column": partial(shifting, port_steps=1),
    "No shifter: double the sum between steps": doubling,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--family", choices=FLOWS, default="xc7")
    family = parser.parse_args().family
    designs = {
        "The PE": (block_verilog("pe", TARGET), module_name("pe"), 1),
        "Its array alone": (convert(SpikeArray(TARGET), "spike_array"), "spike_array", 1),
    }
    designs |= {name: (convert(Column(rule), "column"), "column", TARGET.columns) for name, rule in COLUMNS.items()}
    table = Table(family, "LUTs", "Flip-flops", "Lanes per 1,000 LUTs")
    for name, (verilog, top, copies) in designs.items():
        cells = synthesize(verilog, top, family)
        assert cells.dsps == 0
        luts = copies * cells.luts
        table.add_row(name, f"{luts:,}", f"{copies * cells.flip_flops:,}", f"{1000 * TARGET.lanes / luts:.1f}")
    Console(width=120).print(table)


if __name__ == "__main__":
    main()
