// Each spike is sent exactly once, and no other is. The solver picks any word, any bit of it and any column; whatever
// the words around it, their timing, the resets and the pace, that column gets that bit's spike once if it is set, and
// otherwise never. All this before any later word is sent.
//
// The top two bits of `line`, which the dispatcher only carries, tell the chosen word from earlier and later ones.
module proof(input clk, rst, reserve, word_valid, word_last, input [8 * `COLUMNS - 1:0] values, input [5:0] word_line);
  localparam COLUMNS = `COLUMNS, PORTS = `PORTS, EARLIER = 0, CHOSEN = 1, LATER = 2;
  localparam HALF_BITS = 4 * COLUMNS / PORTS, WORD_BITS = 8 * COLUMNS + 7, OFFSET_BITS = $clog2(COLUMNS / PORTS);
  localparam BEAT_BITS = $clog2(HALF_BITS) + 1, LENGTH_BITS = 2 * BEAT_BITS + 3, NIBBLE_BEATS = 4 / PORTS;

  (* anyconst *) reg [`PACE_BITS - 1:0] pace;
  (* anyconst *) reg [$clog2(COLUMNS) - 1:0] position, column;
  (* anyconst *) reg [2:0] step, low_line;
  (* anyconst *) reg [HALF_BITS - 1:0] neighbours;  // the chosen word's nibbles that go with the chosen one
  wire lanewise = pace[`LANEWISE], in_high = step[2];
  wire [2:0] last_beat = pace[`WORD_BEATS +: 3];
  wire [$clog2(PORTS) - 1:0] port = position;
  wire [OFFSET_BITS - 1:0] offset = position >> $clog2(PORTS);
  wire [$clog2(HALF_BITS) - 1:0] index = {offset, step[1:0]};
  wire [5:0] chosen_line = {2'd1, 1'b0, low_line};
  wire due = neighbours[index];

  wire room, beat_valid, beat_high, beat_last;
  wire [5:0] beat_line, line;
  wire [PORTS - 1:0] sends, picking;
  wire [OFFSET_BITS * PORTS - 1:0] offsets;
  wire [2 * PORTS - 1:0] steps;
  wire [COLUMNS * PORTS - 1:0] masks;
  wire next_word, next_nibbles, busy, working, done, more, high, released, available, head_valid, counted;
  wire [2:0] reserved, words_pushed, words_published, words_pulled, lengths_pushed, lengths_published, lengths_pulled;
  wire [1:0] first_step;
  wire [BEAT_BITS - 1:0] beats_left;
  wire [4 * COLUMNS - 1:0] silent, held;
  wire [9 * WORD_BITS - 1:0] words;  // a queue's eight places, then its output register
  wire [9 * LENGTH_BITS - 1:0] lengths;
  wire [LENGTH_BITS - 1:0] lengths_input, taken;
  circuit dispatcher(`CONNECTIONS, .accumulates(), .*);

  wire [8 * COLUMNS - 1:0] by_port;
  for (genvar i = 0; i < COLUMNS; i++) begin
    localparam PLACE = HALF_BITS * (i % PORTS) + 4 * (i / PORTS);
    assign {by_port[4 * COLUMNS + PLACE +: 4], by_port[PLACE +: 4]} = values[8 * i +: 8];
  end
  function [HALF_BITS - 1:0] at_its_port(input [4 * COLUMNS - 1:0] nibbles);
    at_its_port = nibbles >> {port, {$clog2(HALF_BITS){1'b0}}};
  endfunction
  function [HALF_BITS - 1:0] its_nibbles(input [8 * COLUMNS - 1:0] word);
    its_nibbles = at_its_port(in_high ? word[4 * COLUMNS +: 4 * COLUMNS] : word[0 +: 4 * COLUMNS]);
  endfunction
  wire entering = word_valid && word_line[5:4] == CHOSEN;

  wire [PORTS - 1:0] hits;
  for (genvar p = 0; p < PORTS; p++) begin
    wire [COLUMNS - 1:0] mask = masks[COLUMNS * p +: COLUMNS];
    wire its_weight = beat_line == chosen_line && (lanewise || offsets[OFFSET_BITS * p +: OFFSET_BITS] == offset && port == p);
    assign hits[p] = sends[p] && its_weight && {beat_high, steps[2 * p +: 2]} == step && !mask[column];
  end

  reg was_reset = 0, entered, sent, had_room;
  reg [1:0] just_reset;
  reg [3:0] promised;
  always @(posedge clk) begin
    if (rst) was_reset <= 1;
    {had_room, just_reset} <= {room, just_reset[0], rst};
    entered <= !rst && (entered || entering);
    sent <= !rst && (sent || hits);
    promised <= rst ? 0 : promised + reserve - word_valid;
  end

  always @* begin
    if (lanewise) assume (column == position && last_beat < 2 * NIBBLE_BEATS);
    if (lanewise && due) assume (step >> $clog2(PORTS) <= last_beat);
    if (reserve) assume (room || had_room);
    if (word_valid) assume ((promised || reserve) && !word_line[3]);
    if (word_valid) assume (entered ? word_line[5:4] == LATER : word_line[5:4] <= CHOSEN);
    if (entering) assume (word_line == chosen_line && its_nibbles(by_port) == neighbours);
  end

`ifndef COUNTING_ALONE
  always @* if (was_reset) begin
    if (hits) assert (due && entered && !sent && (hits & hits - 1) == 0);
    if (beat_valid && beat_line[5:4] == LATER) assert (sent == due);
    if (!beat_valid) assert (sends == 0);
    if (!beat_valid && !just_reset) assert (masks == 0);
    if ((!beat_valid || lanewise) && !just_reset) assert (offsets == 0);
  end
`endif

`ifdef LEMMAS  // where the chosen spike is, however long it waits
  function [3:0] ones(input [7:0] bits);
    ones = 0;
    for (int i = 0; i < 8; i++) ones += bits[i];
  endfunction

  wire [2:0] words_stored = words_pushed - words_pulled, lengths_stored = words_published - words_pulled;
  wire [3:0] word_count = words_stored + head_valid, length_count = lengths_stored + head_valid;
  wire leaving = next_word && head_valid;
  wire [HALF_BITS - 1:0] before_it = ~({HALF_BITS{1'b1}} << index), unsent = ~at_its_port(silent);
  wire [1:0] its_turn = step[1:0] >> $clog2(PORTS), turn = first_step >> $clog2(PORTS);

  (* anyconst *) reg [BEAT_BITS - 1:0] its_beat;  // a constant of its own, so that the solver counts it only once
  always @* assume (its_beat == (lanewise ? its_turn : ones(neighbours & before_it)));

  function suits_it(input [LENGTH_BITS - 1:0] length);
    reg has_high, high_is_short, low_is_short;
    reg [BEAT_BITS - 1:0] high_beats, low_beats, beats;
    {has_high, high_is_short, low_is_short, high_beats, low_beats} = length;
    beats = in_high ? high_beats : low_beats;
    suits_it = {has_high, high_is_short, low_is_short} == {high_beats > 0, high_beats <= 1, low_beats <= 1}
      && (!due || beats > its_beat) && (!lanewise || beats <= NIBBLE_BEATS);
  endfunction

  reg queued, sending;
  reg [3:0] ahead;
  reg [`COUNT_LATENCY - 1:0] counting, counting_it;
  reg [`SEND_LATENCY - 1:0] was_gone;
  wire at_it = sending && high == in_high, awaiting_it = sending && in_high && !high;
  wire pending = due && at_it && working && (lanewise ? turn <= its_turn : unsent[index]);
  wire gone = entered && !queued && !awaiting_it && !pending;
  always @(posedge clk) begin
    queued <= !rst && (entering || queued && !(leaving && ahead == 0));
    sending <= !rst && (next_word ? queued && leaving && ahead == 0 : sending);
    ahead <= (queued ? ahead : word_count) - leaving;
    counting <= rst ? 0 : {counting, word_valid};
    counting_it <= rst ? 0 : {counting_it, entering};
    was_gone <= rst ? 0 : {was_gone, gone};
  end

  // The pipeline that counts beats is proved first and then relied on, which keeps the main induction short.
  wire counted_in_time = counted == counting[`COUNT_LATENCY - 1];
  wire counted_enough = !counting_it[`COUNT_LATENCY - 1] || suits_it(lengths_input);
`ifdef COUNTING_ALONE
  always @* if (was_reset) assert (counted_in_time && counted_enough);
`else
  always @* if (was_reset) begin
    assume (counted_in_time && counted_enough);
    assert (picking == {PORTS{!lanewise}});
    assert (word_count == length_count + ones(counting));
    assert ({lengths_pushed, lengths_published, lengths_pulled} == {words_published, words_published, words_pulled});
    assert (reserved == 0 + promised + word_count + released);
    assert (reserved <= (available ? 5 : had_room ? 6 : 7));
    assert (0 + queued + sending <= entered && (!queued || ahead < word_count) && (busy || !sending));
    assert ((counting_it & ~counting) == 0 && (counting_it & counting_it - 1) == 0 && (queued || !counting_it));
    if (counting_it) assert (ahead == length_count + ones(counting & -counting_it & ~counting_it));
    else if (queued) assert (ahead < length_count);
    assert (sent == (due && was_gone[`SEND_LATENCY - 1]));

    if (!busy) assert (next_word && !next_nibbles && !working);
    if (busy) assert (next_nibbles == (done && more) && (!next_word || done && !more));
    if (busy) assert ((working || done && !more) && !(high && more));
    if (busy) assert (!line[3] && line[5:4] == (sending ? CHOSEN : entered && !queued ? LATER : EARLIER));
    if (sending) assert (line == chosen_line && suits_it(taken) && (first_step & PORTS - 1) == 0);
    if (awaiting_it) assert (at_its_port(held) == neighbours && more == taken[LENGTH_BITS - 1]);
    if (at_it && working) assert (done == (beats_left <= 1));
    if (at_it && !due) assert (!unsent[index]);
    if (at_it && lanewise) assert (unsent == neighbours && (!working || turn + beats_left <= NIBBLE_BEATS));
    if (pending) assert (lanewise ? turn + beats_left > 0 + its_turn : beats_left > ones(unsent & before_it));
  end

  for (genvar i = 0; i < 9; i++) begin
    wire [2:0] slot = i - words_pulled;
    wire [3:0] rank = i == 8 ? 0 : slot + head_valid;
    wire holds_it = queued && rank == ahead, precedes_it = !entered || queued && rank < ahead;
    wire [8 * COLUMNS - 1:0] spikes = words[WORD_BITS * i +: 8 * COLUMNS];
    wire [5:0] its_line = words[WORD_BITS * i + 8 * COLUMNS +: 6];
    always @* if (was_reset) begin
      if (i == 8 ? head_valid : slot < words_stored) begin
        if (holds_it) assert (its_line == chosen_line && its_nibbles(spikes) == neighbours);
        else assert (!its_line[3] && its_line[5:4] == (precedes_it ? EARLIER : LATER));
      end
      if (holds_it && (i == 8 ? head_valid : slot < lengths_stored))
        assert (suits_it(lengths[LENGTH_BITS * i +: LENGTH_BITS]));
    end
  end
`endif
`endif
endmodule
