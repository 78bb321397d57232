import pytest

from spikedet.hw import yowasp
from spikedet.hw.synthesis import FLOWS, synthesize
from spikedet.hw.verilog import block_verilog, module_name
from spikedet.spec.target import Target
from spikedet.support.errors import SpikedetError

# One of each resource that is counted, and 16 kbit of RAM.
KNOWN = """
module known(input clk, we, input [3:0] bits, input [15:0] a, b, input [9:0] address, output [31:0] product,
             output reg [15:0] word, output reg parity);
  (* no_rw_check *) reg [15:0] words [0:1023];
  assign product = a * b;
  always @(posedge clk) begin
    parity <= ^bits;
    if (we) words[address] <= a;
    word <= words[b[9:0]];
  end
endmodule
"""


@pytest.mark.parametrize("family", FLOWS)
def test_counts_a_design_whose_parts_are_known(family):
    cost = synthesize(KNOWN, "known", family)
    assert (cost.luts, cost.flip_flops, cost.block_rams, cost.dsps) == (1, 1, 4 if family == "ice40" else 1, 1)


def test_the_neuron_places_and_routes_in_logic_alone():
    cost = synthesize(block_verilog("neuron", Target(), window=4), module_name("neuron"), route_at_mhz=100)
    assert (cost.block_rams, cost.dsps) == (0, 0)
    assert 4 * 16 + 20 < cost.flip_flops < 130  # the currents and the membrane, and a little control
    assert 50 < cost.fmax_mhz < 400


def test_refusals_say_what_to_do(monkeypatch):
    with pytest.raises(SpikedetError, match="ecp5, ice40, xc7"):
        synthesize(KNOWN, "known", "asic")
    with pytest.raises(SpikedetError, match="only for ecp5"):
        synthesize(KNOWN, "known", "xc7", route_at_mhz=100)
    monkeypatch.setitem(yowasp.PACKAGES, "yosys", "not_installed")
    with pytest.raises(SpikedetError, match="`fpga` extra"):
        synthesize(KNOWN, "known")
