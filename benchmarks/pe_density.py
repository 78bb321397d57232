"""Accumulates per cycle per thousand LUTs: the PE, other ways to build its array, and a dense int8 MAC array.

    python benchmarks/pe_density.py [--family xc7]

All have 128 lanes, 8-bit weights and 32-bit sums, and go through the same Yosys flow with no DSP block. Only the PE
has a dispatcher and weight banks; the others are bare arrays, given their operands at their ports.
"""

import argparse

from rich.console import Console
from rich.table import Table

from spikedet.hw.synthesis import FLOWS, synthesize
from spikedet.hw.verilog import block_verilog, module_name
from spikedet.spec.target import Target

TARGET = Target()
SPIKE = "(spikes[{p}] ? w{p} : 8'sd0)"
# Yosys sends a `*` to a DSP block, so the product is written out as the partial products that it would make in LUTs.
PRODUCT = "(" + " + ".join(f"((values[8 * {{p}} + {bit}] ? w{{p}} : 8'sd0) <<< {bit})" for bit in range(8)) + ")"
ARRAYS = {  # each port's addend and its bits, then the next sum
    "Its array alone: a shifter for each port": (f"{SPIKE} <<< steps[3 * {{p}} +: 3]", 15, "sum + total"),
    "One shifter for each column": (SPIKE, 8, "sum + (total <<< steps[2:0])"),
    "No shifter: double the sum between steps": (SPIKE, 8, "(steps[0] ? sum <<< 1 : sum) + total"),
    "Dense int8 MAC array": (PRODUCT, 16, "sum + total"),
}


def column_verilog(addend, bits, next_sum):
    """One column, of which an array has `Target.columns` that share nothing but their inputs."""
    ports = "".join(
        f"wire signed [7:0] w{p} = weights[{8 * p} +: 8]; reg signed [{bits - 1}:0] a{p};\n"
        f"always @(posedge clk) a{p} <= {addend.format(p=p)};\n"
        for p in range(TARGET.ports)
    )
    return f"""
module column(input clk, clear, input [31:0] weights, values, input [3:0] spikes, input [11:0] steps,
              output reg signed [31:0] sum);
{ports}
reg signed [{bits}:0] left, right;
reg signed [{bits + 1}:0] total;
always @(posedge clk) begin
  left <= a0 + a1; right <= a2 + a3; total <= left + right;
  if (clear) sum <= 0; else sum <= {next_sum};
end
endmodule
"""


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--family", choices=FLOWS, default="xc7")
    family = parser.parse_args().family
    designs = {"The PE, with its dispatcher": (block_verilog("pe", TARGET), module_name("pe"), 1)}
    designs |= {name: (column_verilog(*parts), "column", TARGET.columns) for name, parts in ARRAYS.items()}
    table = Table(family, "LUTs", "Lanes per 1,000 LUTs")
    for name, (verilog, top, copies) in designs.items():
        cells = synthesize(verilog, top, family)
        assert cells.dsps == 0
        table.add_row(name, f"{copies * cells.luts:,}", f"{1000 * TARGET.lanes / (copies * cells.luts):.1f}")
    Console(width=120).print(table)


if __name__ == "__main__":
    main()
