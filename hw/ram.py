"""The one kind of RAM in the design, as a Verilog module that an ASIC flow can swap for its own macros."""

from __future__ import annotations

from amaranth import ClockSignal, Instance, Module
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

RAM_VERILOG = """\
// One write port and one read port, which answers after a cycle. The core never uses a word that it reads while
// writing it, nor one that it has not written.
module spikedet_ram #(parameter DATA_BITS = 8, parameter ADDRESS_BITS = 8, parameter WORDS = 256) (
  input clk,
  input write_enable,
  input [ADDRESS_BITS-1:0] write_address,
  input [DATA_BITS-1:0] write_data,
  input read_enable,
  input [ADDRESS_BITS-1:0] read_address,
  output reg [DATA_BITS-1:0] read_data
);
  (* no_rw_check *) reg [DATA_BITS-1:0] words [0:WORDS-1];
  always @(posedge clk) begin
    if (write_enable) words[write_address] <= write_data;
    if (read_enable) read_data <= words[read_address];
  end
endmodule
"""


class Ram(wiring.Component):
    """Without `words`, every address exists."""

    def __init__(self, data_bits: int, address_bits: int, words: int | None = None) -> None:
        words = words or 1 << address_bits
        self.parameters = {"p_DATA_BITS": data_bits, "p_ADDRESS_BITS": address_bits, "p_WORDS": words}
        super().__init__(
            {
                "write_enable": In(1),
                "write_address": In(address_bits),
                "write_data": In(data_bits),
                "read_enable": In(1),
                "read_address": In(address_bits),
                "read_data": Out(data_bits),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        ports = {
            f"{'i' if member.flow == In else 'o'}_{name}": getattr(self, name)
            for name, member in self.signature.members.items()
        }
        m.submodules.ram = Instance("spikedet_ram", i_clk=ClockSignal(), **self.parameters, **ports)
        return m
