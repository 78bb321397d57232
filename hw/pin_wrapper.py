"""Puts a block on three pins, so that it can be placed and routed by itself with every one of its paths timed."""

from __future__ import annotations

from collections.abc import Mapping

TOP = "spikedet_pins"


def wrap(verilog: str, top: str, ports: Mapping[str, tuple[str, int]]) -> str:
    """Inputs come from a shift register, and outputs are folded into another, so synthesis can remove nothing.

    `ports` gives each port's direction and width.
    """
    used = {"input": 0, "output": 0}
    connections = [".clk(clk)"]
    for name, (flow, width) in ports.items():
        if name != "clk":
            connections.append(f".{name}({flow}s[{used[flow]} +: {width}])")
            used[flow] += width
    return f"""{verilog}
module {TOP}(input clk, input serial_in, output serial_out);
  reg [{used["input"] - 1}:0] inputs;
  reg [{used["output"] - 1}:0] captured, folded;
  wire [{used["output"] - 1}:0] outputs;
  always @(posedge clk) begin
    inputs <= inputs << 1 | serial_in;
    captured <= outputs;
    folded <= folded >> 1 ^ captured;
  end
  assign serial_out = folded[0];
  {top} block({", ".join(connections)});
endmodule
"""
