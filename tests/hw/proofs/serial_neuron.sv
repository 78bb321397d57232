// For any currents, gaps and resets, the neuron sends clamp(floor(u + 1/2), 0, 2^T - 1), heaviest step first.
module proof(input clk, rst, x_valid, input signed [15:0] x_data);
  localparam T = `WINDOW, FRACTION = 8, FIRST_SPIKE = 3 * T + 5;

  wire y_valid, y_data;
  wire [2:0] fsm_state;
  wire signed [$clog2(T):0] step;
  wire signed [15 + T:0] membrane;
  wire [16 * T - 1:0] currents;
  wire [T - 1:0] spikes;
  wire [FRACTION + T - 1:0] spent;
  circuit neuron(.*);

  reg was_reset = 0;
  reg [3:0] taken;
  reg [5:0] age;  // cycles since the window's last current
  reg [16 * T - 1:0] given;
  always @(posedge clk) begin
    if (rst) was_reset <= 1;
    if (rst || age == FIRST_SPIKE + T - 1) {taken, age} <= 0;
    else if (age != 0) age <= age + 1;
    else if (x_valid) begin
      given[16 * taken +: 16] <= x_data;
      taken <= taken + 1;
      age <= taken == T - 1;
    end
  end

  wire signed [31:0] sum [0:T];  // of the half and the first t weighted currents
  assign sum[0] = 1 << FRACTION - 1;
  for (genvar t = 0; t < T; t++) begin
    reg signed [31:0] partial;
    always @(posedge clk) if (taken == t) partial <= sum[t] + (x_data <<< T - 1 - t);
    assign sum[t + 1] = partial;
  end
  wire signed [31:0] whole = sum[T] >>> FRACTION;
  wire [T - 1:0] value = whole < 0 ? 0 : whole > 2**T - 1 ? 2**T - 1 : whole;

  always @* if (was_reset) begin
    assert (y_valid == (age >= FIRST_SPIKE));
    if (y_valid) assert (y_data == value[T - 1 - (age - FIRST_SPIKE)]);
  end

`ifdef LEMMAS  // what the neuron holds at each age, so that one step of induction is enough
  localparam IDLE = 0, LOAD = 1, ACCUMULATE = 2, GENERATE = 3, OUTPUT = 4, UPDATE = 5;
  always @* if (was_reset) assert (age < FIRST_SPIKE + T && taken <= T && (taken == T) == (age != 0));
  for (genvar t = 0; t < T; t++) always @* if (was_reset && taken > t) begin
    assert (sum[t + 1] == sum[t] + ($signed(given[16 * t +: 16]) <<< T - 1 - t));
    assert (sum[t + 1] >= 2**(14 + T - t) - 2**(15 + T) && sum[t + 1] < 2**(15 + T) - 2**(14 + T - t) + sum[0]);
  end
  for (genvar t = 0; t <= T; t++) begin
    wire in_step = step == T - 1 - t;
    wire [T - 1:0] sent = value >> T - t, unsent = value << t, early = spikes << T - t, next = value & 1 << T - 1 - t;
    wire [16 * T - 1:0] queued = given << 16 * (T - t), waiting = currents << 16 * t;
    wire signed [31:0] left = sum[T] - (sent << T - t + FRACTION);
    always @* if (was_reset) begin
      if (age <= 1 && taken == t) begin
        assert (in_step && fsm_state == (t ? LOAD : IDLE));
        if (t) assert (membrane == sum[0] && currents >> 16 * (T - t) == queued >> 16 * (T - t));
      end
      if (age == 2 + t) begin
        assert (in_step && fsm_state == ACCUMULATE && membrane == sum[t]);
        assert (waiting >> 16 * t == given >> 16 * t);
      end
      if (age == T + 3 + 2 * t) assert (in_step && fsm_state == GENERATE && membrane == left && early >> T - t == sent);
      if (age == T + 4 + 2 * t && t < T) begin
        assert (in_step && fsm_state == UPDATE && membrane == left && spent == next << FRACTION);
        assert ((spikes & 2**(t + 1) - 1) == value >> T - 1 - t);
      end
      if (age == FIRST_SPIKE - 1 + t) assert (in_step && fsm_state == OUTPUT && spikes == unsent);
    end
  end
`endif
endmodule
