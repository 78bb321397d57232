// Every membrane, shift and ceiling give clamp(membrane >> shift, 0, ceiling), one result in each cycle.
module proof(input clk, rst, valid, input signed [`BITS - 1:0] membrane, input [4:0] shift);
  (* anyconst *) reg [23:0] ceiling;
  wire [23:0] spikes;
  circuit neuron(.*);

  wire signed [32:0] whole = membrane >>> shift;
  wire [23:0] value = whole < 0 ? 0 : whole > ceiling ? ceiling : whole;
  reg [24 * `LATENCY - 1:0] values;
  reg [`LATENCY - 1:0] filled = 0;
  always @(posedge clk) begin
    values <= {values, value};
    filled <= rst ? 0 : {filled, valid};
  end
  always @* if (filled[`LATENCY - 1]) assert (spikes == values[24 * `LATENCY - 1 -: 24]);
endmodule
