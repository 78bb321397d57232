"""Puts a block on three pins, so that it can be placed and routed by itself with every one of its paths timed."""

from __future__ import annotations

import re

PORT = re.compile(r"^ *(input|output) (?:signed )?(?:\[(\d+):0\] )?(\w+);", re.MULTILINE)
TOP = "spikedet_pins"


def wrap(verilog: str, top: str) -> str:
    """Inputs come from a shift register, and outputs are folded into another, so synthesis can remove nothing."""
    module = re.search(rf"^module {top}\(.*?^endmodule", verilog, re.MULTILINE | re.DOTALL)
    assert module is not None
    used = {"input": 0, "output": 0}
    connections = [".clk(clk)"]
    for flow, high, name in PORT.findall(module[0]):
        if name != "clk":
            width = int(high or 0) + 1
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
