// What joins the pacer and the pickers. Every byte of a word goes to the slice that the rule names, a slice gets a piece
// just if that holds a spike, and each port grants exactly one of its slices whenever any of them wants to send.
module proof(input clk, rst, word_valid, input [127:0] word_data, input [2:0] word_turn, input [3:0] byte_number);
  (* anyconst *) reg [`PACE_BITS - 1:0] op;
  wire [1:0] port_bits = op[`PORT_BITS +: 2];
  wire [7:0] wants, granted, pushed;
  wire [127:0] pieces;
  circuit dispatcher(.clk, .rst, .op, .word_valid, .word_data, .word_turn, `CONNECTIONS);

  wire [2:0] slice = byte_number + (byte_number >> 3) + word_turn;
  reg [7:0] own;
  always @* begin
    assert (pieces[16 * slice + 8 * (byte_number >> 3) +: 8] == word_data[8 * byte_number +: 8]);
    assert (pushed[slice] == (word_valid && !op[`LANEWISE] && pieces[16 * slice +: 16] != 0));
    assert ((granted & ~wants) == 0);
    for (int s = 0; s < 8; s++) own[s] = ((s ^ slice) & (1 << port_bits) - 1) == 0;
    assert ($countones(granted & own) == ((wants & own) != 0));
  end
endmodule
