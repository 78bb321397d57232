// Positions start in the order in which they came. Each opens just the slices that have spikes in it, and lasts as many
// cycles as its busiest port has spikes, or `least_cycles` if that is more. Their words never outnumber a queue's places.
module proof(input clk, rst, valid, last, places_reserve, input [63:0] pieces);
  localparam DEPTH = 4, LENGTH = 32, BEFORE = 2 * `PIPELINED, AFTER = 4 * `PIPELINED;
  (* anyconst *) reg [11:0] least_cycles;
  wire [1:0] port_bits = `SHAPE;
  wire [`PACE_BITS - 1:0] op = port_bits << `PORT_BITS | least_cycles << `LEAST_CYCLES;
  wire [12:0] least = least_cycles + 1;
  wire places_room, ending, opening, free, head_valid;
  wire [7:0] opens;
  wire [63:0] spikes;
  wire [4:0] counted_words, words;
  wire [12:0] left;
  wire [1:0] pushed, pulled, reserved;
  wire [LENGTH - 1:0] head, word0, word1, word2, word3;
  circuit pacer(`CONNECTIONS, .*);

  // The reference counts each word when the circuit has, and lists each position's words, slices and cycles.
  reg was_reset = 0, first, complete, had_room;
  reg [2 * 66 - 1:0] inputs;
  wire [3 * 66 - 1:0] delayed = {inputs, valid, last, pieces};
  wire [65:0] word = delayed[66 * BEFORE +: 66];
  reg [63:0] sums;
  reg [4:0] word_count, running_words;
  reg [12:0] cycles, to_go;
  reg [10:0] near, far;
  reg [7:0] slices;
  reg [8 * 11 - 1:0] loads;
  always @* begin
    for (int s = 0; s < 8; s++) {slices[s], loads[11 * s +: 11]} = {sums[8 * s +: 8] != 0, 3'b0, sums[8 * s +: 8]};
    for (int apart = 4; apart > 0; apart /= 2)  // slices this far apart share a port, if there are no more ports
      for (int s = 0; s < apart; s++) begin
        {near, far} = {loads[11 * s +: 11], loads[11 * (s + apart) +: 11]};
        loads[11 * s +: 11] = 1 << port_bits <= apart ? near + far : near > far ? near : far;
      end
    cycles = loads[10:0] > least ? loads[10:0] : least;
  end
  reg [4 * (LENGTH + 1) - 1:0] measuring;
  wire [5 * (LENGTH + 1) - 1:0] measured = {measuring, complete, 6'b0, word_count, slices, cycles};
  wire [LENGTH:0] arriving = measured[(LENGTH + 1) * AFTER +: LENGTH + 1];
  reg [DEPTH * LENGTH - 1:0] list;
  reg [2:0] count, outstanding;
  reg recent;
  wire starts = to_go <= 1 && count > recent;

  always @(posedge clk) begin
    if (rst) was_reset <= 1;
    inputs <= rst ? delayed & ~{2{2'b10, 64'b0}} : delayed;
    measuring <= rst ? 0 : measured;
    first <= rst || (word[65] ? word[64] : first);
    complete <= !rst && word[65] && word[64];
    if (word[65]) begin
      word_count <= (first ? 0 : word_count) + 1;
      for (int s = 0; s < 8; s++) sums[8 * s +: 8] <= (first ? 0 : sums[8 * s +: 8]) + $countones(word[8 * s +: 8]);
    end
    list <= starts ? list >> LENGTH : list;
    for (int i = 0; i < DEPTH; i++) if (arriving[LENGTH] && count - starts == i) list[LENGTH * i +: LENGTH] <= arriving;
    count <= rst ? 0 : count - starts + arriving[LENGTH];
    recent <= !rst && arriving[LENGTH];
    to_go <= rst ? 0 : starts ? list[12:0] : to_go - (to_go > 0);
    if (starts) running_words <= list[21 +: 5];
    outstanding <= rst ? 0 : outstanding + places_reserve - (to_go == 1 ? running_words : 0);
    had_room <= !rst && places_room;
  end

  // Every word has been reserved, so there are no more positions than places, and no more is released than was reserved.
  always @* if (was_reset) begin
    if (places_reserve) assume (had_room);
    if (arriving[LENGTH]) assume (count < DEPTH - 1);
    if (to_go == 1) assume (running_words <= outstanding);
  end

  always @* if (was_reset) begin
    assert (opens == (starts ? list[13 +: 8] : 0));
    assert (ending == (to_go == 1));
    assert (outstanding < DEPTH);
  end

`ifdef LEMMAS
  wire [1:0] stored = pushed - pulled;
  wire [DEPTH * LENGTH - 1:0] ram = {word3, word2, word1, word0};
  always @* if (was_reset) begin
    assert (opening == first && (first && !complete || spikes == sums && counted_words == word_count));
    assert (free == (to_go <= 1) && (to_go == 0 || left == to_go && words == running_words));
    for (int i = 0; i < DEPTH; i++) if (i < count) assert (list[LENGTH * i +: 13] > 0);
    assert (reserved == outstanding && (!had_room || outstanding < DEPTH - 1));
    assert (count == 0 + head_valid + stored && count < DEPTH && recent <= stored && (head_valid || stored == recent));
    if (head_valid) assert (head == list[0 +: LENGTH]);
    for (int i = 0; i < DEPTH; i++)
      for (int j = 0; j < DEPTH; j++)
        if (j < stored && i == j + head_valid) assert (list[LENGTH * i +: LENGTH] == ram[LENGTH * ((pulled + j) & 3) +: LENGTH]);
  end
`endif
endmodule
