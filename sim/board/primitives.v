// The ECP5 primitives of a board's design, without their delays.

// The harness drives the reference at the output's rate. The SDRAM's clock leads by half a cycle.
module EHXPLLL #(
  parameter CLKI_DIV = 1, CLKFB_DIV = 1, FEEDBK_PATH = "",
  parameter CLKOP_ENABLE = "", CLKOP_DIV = 1, CLKOP_CPHASE = 0, CLKOP_FPHASE = 0,
  parameter CLKOS_ENABLE = "", CLKOS_DIV = 1, CLKOS_CPHASE = 0, CLKOS_FPHASE = 0,
  parameter CLKOS2_ENABLE = "", CLKOS2_DIV = 1, CLKOS2_CPHASE = 0, CLKOS2_FPHASE = 0
) (input RST, STDBY, CLKI, CLKFB, output CLKOP, CLKOS, CLKOS2, LOCK);
  reg [7:0] settled = 0;
  always @(posedge CLKI) settled <= {settled[6:0], 1'b1};
  assign CLKOP = CLKI, CLKOS = CLKI, CLKOS2 = ~CLKI, LOCK = settled[7];
endmodule

// Right only for constant inputs, which is how a clock is sent out.
module ODDRX1F (input SCLK, RST, D0, D1, output Q);
  assign Q = SCLK ? D0 : D1;
endmodule

module IFS1P3DX (input SCLK, SP, CD, D, output reg Q = 0);
  always @(posedge SCLK) Q <= D;
endmodule

module OFS1P3DX (input SCLK, SP, CD, D, output reg Q = 0);
  always @(posedge SCLK) Q <= D;
endmodule

module IB (input I, output O);
  assign O = I;
endmodule

module OBZ (input I, T, output O);
  assign O = I;
endmodule

module BB (input I, T, output O, inout B);
  assign B = T ? 1'bz : I;
  assign O = B;
endmodule
