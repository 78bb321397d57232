// A slice sends each spike of each piece exactly once, in order, and wants to send for just as long as the open position
// has spikes left. The reference is a plain list of pieces, from whose front the spikes are struck off one by one.
module proof(input clk, rst, pieces_valid, open, granted, input [`PIECE_BITS - 1:0] pieces_payload, input [2:0] opened);
  localparam BITS = `SPIKE_BITS, PIECE = `PIECE_BITS, OCTET_BITS = PIECE - BITS - 1, DEPTH = 4;
  (* anyconst *) reg packed_source;
  wire wants, pick_valid, pick_high, pick_fresh, holding, untouched, several, head_valid;
  wire [OCTET_BITS - 1:0] pick_octet, octet;
  wire [2:0] pick_step;
  wire [BITS - 1:0] spikes;
  wire [PIECE - 1:0] head, word0, word1, word2, word3;
  wire [1:0] pushed, pulled;
  wire [$clog2(BITS) - 3:0] previous;
  circuit picker(.\packed (packed_source), .*);

  reg was_reset = 0, begun;  // whether the front piece has lost a spike
  reg [DEPTH * PIECE - 1:0] list;
  reg [2:0] count, owed;  // the pieces in the list, and those of them that belong to the open position
  reg [1:0] recent;  // whether a piece came in each of the last two cycles
  reg [$clog2(BITS) - 1:0] lowest, before_it;
  always @* begin
    lowest = 0;
    for (int i = BITS - 1; i >= 0; i--) if (list[i]) lowest = i;
  end
  wire [BITS - 1:0] rest = list[BITS - 1:0] & ~(1 << lowest);
  wire leaves = granted && rest == 0;
  wire [2:0] staying = count - leaves;
  wire [DEPTH * PIECE - 1:0] kept = leaves ? list >> PIECE : granted ? {list[DEPTH * PIECE - 1:BITS], rest} : list;
  wire [OCTET_BITS - 1:0] its_octet = list[BITS +: OCTET_BITS] + (lowest >> 3);
  wire [2:0] step = packed_source ? lowest[1:0] : lowest[2:0];
  wire fresh = !begun || (packed_source ? lowest >> 2 != before_it >> 2 : lowest >> 3 != before_it >> 3);
  wire [OCTET_BITS + 5:0] due = {granted, its_octet, packed_source && lowest[2], step, fresh};
  reg [OCTET_BITS + 5:0] was_due, was_due_before;
  wire [OCTET_BITS + 5:0] expected = `PIPELINED ? was_due_before : due;

  always @(posedge clk) begin
    if (rst) was_reset <= 1;
    list <= kept;
    for (int i = 0; i < DEPTH; i++) if (pieces_valid && staying == i) list[PIECE * i +: PIECE] <= pieces_payload;
    count <= rst ? 0 : staying + pieces_valid;
    owed <= rst ? 0 : open ? opened : owed - leaves;
    recent <= rst ? 0 : {recent[0], pieces_valid};
    begun <= !rst && (granted ? !leaves : begun);
    if (granted) before_it <= lowest;
    {was_due_before, was_due} <= rst ? 0 : {was_due, due};
  end

  // What the rest of the dispatcher promises.
  always @* if (was_reset) begin
    if (granted) assume (wants);
    if (pieces_valid) assume (pieces_payload[BITS - 1:0] != 0 && count < DEPTH - 1);
    if (open) assume (owed == leaves && opened > 0 && 0 + opened + recent[0] <= staying);
    for (int i = 1; i < DEPTH; i++) if (i < count && i <= owed) assume (list[PIECE * i + PIECE - 1] == (i == owed));
  end

  always @* if (was_reset) begin
    assert (wants == (owed > 0));
    assert (pick_valid == expected[OCTET_BITS + 5]);
    if (pick_valid) assert ({pick_valid, pick_octet, pick_high, pick_step, pick_fresh} == expected);
  end

`ifdef LEMMAS  // the list is the picker's register, then the queue's head, then its RAM
  wire [1:0] stored = pushed - pulled;
  wire [DEPTH * PIECE - 1:0] ram = {word3, word2, word1, word0};
  wire [$clog2(BITS) - 3:0] value_before = {before_it >> 3, packed_source && before_it[2]};
  always @* if (was_reset) begin
    assert (count == 0 + holding + head_valid + stored && count < DEPTH);
    assert (0 + owed + recent[0] + recent[1] <= count && recent[0] <= stored);
    assert (holding || count <= 0 + recent[0] + recent[1]);
    assert (head_valid || stored == recent[0]);
    assert (!begun || owed > 0);
    if (holding) assert ({octet, spikes} == list[PIECE - 2:0] && untouched == !begun && several == (rest != 0));
    if (head_valid) assert (head == list[PIECE * holding +: PIECE]);
    if (begun && !(`PIPELINED && was_due[OCTET_BITS + 5])) assert (previous == value_before);
    for (int i = 0; i < DEPTH; i++) begin
      if (i < count) assert (list[PIECE * i +: BITS] != 0);
      for (int j = 0; j < DEPTH; j++)
        if (i < count && j < stored && i == j + holding + head_valid)
          assert (list[PIECE * i +: PIECE] == ram[PIECE * ((pulled + j) & 3) +: PIECE]);
    end
  end
`endif
endmodule
