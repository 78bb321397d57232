// Each spike is sent exactly once, and no other is. The solver picks any word, any bit of it and any column; whatever
// the words around it, their timing, the resets and the pace, that column gets that bit's spike once if it is set and
// the column is in use, and otherwise never. All this before any later word is sent.
//
// The top two bits of `line`, which the dispatcher only carries, tell the chosen word from earlier and later ones.
module proof(input clk, rst, reserve, word_valid, word_last, input [8 * `COLUMNS - 1:0] values, input [5:0] word_line);
  localparam COLUMNS = `COLUMNS, PORTS = `PORTS, EARLIER = 0, CHOSEN = 1, LATER = 2;
  localparam PORT_BITS = 8 * COLUMNS / PORTS, WORD_BITS = 8 * COLUMNS + 7, LENGTH_BITS = `LENGTH_BITS;

  (* anyconst *) reg [`PACE_BITS - 1:0] pace;
  (* anyconst *) reg [$clog2(COLUMNS) - 1:0] position, column;
  (* anyconst *) reg [2:0] step, low_line;
  (* anyconst *) reg [PORT_BITS - 1:0] neighbours;  // the chosen word's bytes that share the chosen byte's port
  wire lanewise = pace[`LANEWISE];
  wire [7:0] last_column = pace[`WIDTH +: 8];
  wire [2:0] last_beat = pace[`WORD_BEATS +: 3];
  wire [$clog2(PORTS) - 1:0] port = position;
  wire [2:0] line_offset = position >> $clog2(PORTS);
  wire [$clog2(PORT_BITS) - 1:0] index = {line_offset, step};
  wire [5:0] chosen_line = {2'd1, 1'b0, low_line};

  wire room, beat_valid, beat_last;
  wire [6 * PORTS - 1:0] lines;
  wire [3 * PORTS - 1:0] steps;
  wire [COLUMNS * PORTS - 1:0] columns;
  wire take, busy, released, available, head_valid, counted, seen_lanewise;
  wire [2:0] reserved, words_pushed, words_published, words_pulled, lengths_pushed, lengths_published, lengths_pulled;
  wire [3:0] first_step;
  wire [5:0] line;
  wire [LENGTH_BITS - 2:0] beats_left;
  wire [8 * COLUMNS - 1:0] remaining;
  wire [9 * WORD_BITS - 1:0] words;  // a queue's eight places, then its output register
  wire [9 * LENGTH_BITS - 1:0] lengths;
  wire [LENGTH_BITS - 1:0] lengths_input;
  circuit dispatcher(`CONNECTIONS, .*);

  wire [8 * COLUMNS - 1:0] by_port;
  for (genvar i = 0; i < COLUMNS; i++)
    assign by_port[PORT_BITS * (i % PORTS) + 8 * (i / PORTS) +: 8] = values[8 * i +: 8];
  function [PORT_BITS - 1:0] at_its_port(input [8 * COLUMNS - 1:0] word);
    at_its_port = word >> {port, {$clog2(PORT_BITS){1'b0}}};
  endfunction
  wire entering = word_valid && word_line[5:4] == CHOSEN;

  wire [PORTS - 1:0] hits;
  for (genvar p = 0; p < PORTS; p++) begin
    wire [COLUMNS - 1:0] fed = columns[COLUMNS * p +: COLUMNS];
    wire [5:0] lines_on = lines[6 * p +: 6] - chosen_line;
    wire its_weight = lanewise ? lines_on == 0 : lines_on == line_offset && port == p;
    assign hits[p] = beat_valid && its_weight && steps[3 * p +: 3] == step && fed[column];
  end
  wire due = neighbours[index] && column <= last_column;

  reg was_reset = 0, entered, sent, had_room, just_reset;
  reg [3:0] promised;
  always @(posedge clk) begin
    if (rst) was_reset <= 1;
    {had_room, just_reset} <= {room, rst};
    entered <= !rst && (entered || entering);
    sent <= !rst && (sent || hits);
    promised <= rst ? 0 : promised + reserve - word_valid;
  end

  always @* begin
    assume (last_column < COLUMNS);
    if (lanewise) assume (column == position && (!neighbours[index] || step >> $clog2(PORTS) <= last_beat));
    if (reserve) assume (room || had_room);
    if (word_valid) assume ((promised || reserve) && !word_line[3]);
    if (word_valid) assume (entered ? word_line[5:4] == LATER : word_line[5:4] <= CHOSEN);
    if (entering) assume (word_line == chosen_line && at_its_port(by_port) == neighbours);
  end

`ifndef COUNTING_ALONE
  always @* if (was_reset) begin
    if (hits) assert (due && entered && !sent && (hits & hits - 1) == 0);
    if (beat_valid && lines[5:4] == LATER) assert (sent == due);
    if (!beat_valid && !just_reset) assert (columns == 0);
  end
`endif

`ifdef LEMMAS  // where the chosen spike is, however long it waits
  function [$clog2(PORT_BITS):0] ones(input [PORT_BITS - 1:0] bits);
    reg [3:0] in_byte;  // byte by byte, as the circuit counts, which spares the solver much search
    ones = 0;
    for (int i = 0; i < PORT_BITS; i += 8) begin
      in_byte = 0;
      for (int j = 0; j < 8; j++) in_byte += bits[i + j];
      ones += in_byte;
    end
  endfunction

  wire [2:0] words_stored = words_pushed - words_pulled, lengths_stored = words_published - words_pulled;
  wire [3:0] word_count = words_stored + head_valid, length_count = lengths_stored + head_valid;
  wire taken = take && head_valid;
  wire [PORT_BITS - 1:0] before_it = ~({PORT_BITS{1'b1}} << index), unsent = at_its_port(remaining);

  (* anyconst *) reg [$clog2(PORT_BITS):0] its_beat;  // a constant of its own, so that the solver counts it only once
  always @* assume (its_beat == (lanewise ? last_beat : neighbours[index] ? ones(neighbours & before_it) : 0));

  reg queued, sending;
  reg [3:0] ahead;
  reg [`COUNT_LATENCY - 1:0] counting, counting_it;
  reg [`SEND_LATENCY - 1:0] was_gone;
  wire pending = lanewise ? first_step <= step : unsent[index];
  wire gone = entered && !queued && !(sending && pending);
  always @(posedge clk) begin
    queued <= !rst && (entering || queued && !(taken && ahead == 0));
    sending <= !rst && (take ? queued && taken && ahead == 0 : sending);
    ahead <= (queued ? ahead : word_count) - taken;
    counting <= rst ? 0 : {counting, word_valid};
    counting_it <= rst ? 0 : {counting_it, entering};
    was_gone <= rst ? 0 : {was_gone, gone};
  end

  // The pipeline that counts beats is proved first and then relied on, which keeps the main induction short.
  wire counted_in_time = counted == counting[`COUNT_LATENCY - 1];
  wire counted_enough = !counting_it[`COUNT_LATENCY - 1] || lengths_input >> 1 >= its_beat;
`ifdef COUNTING_ALONE
  always @* if (was_reset) assert (counted_in_time && counted_enough);
`else
  always @* if (was_reset) begin
    assume (counted_in_time && counted_enough);
    assert (seen_lanewise == lanewise);
    assert (word_count == length_count + ones(counting));
    assert ({lengths_pushed, lengths_published, lengths_pulled} == {words_published, words_published, words_pulled});
    assert (reserved == 0 + promised + word_count + released);
    assert (reserved <= (available ? 5 : had_room ? 6 : 7));
    assert (0 + queued + sending <= entered && (!queued || ahead < word_count) && (busy || !sending));
    assert ((counting_it & ~counting) == 0 && (counting_it & counting_it - 1) == 0 && (queued || !counting_it));
    if (counting_it) assert (ahead == length_count + ones(counting & -counting_it & ~counting_it));
    else if (queued) assert (ahead < length_count);
    assert (take == (!busy || beats_left == 0));
    assert (sent == (due && was_gone[`SEND_LATENCY - 1]));
    if (busy) assert (!line[3] && line[5:4] == (sending ? CHOSEN : entered && !queued ? LATER : EARLIER));
    if (sending) assert (line == chosen_line && (first_step & PORTS - 1) == 0 && first_step < 8 + PORTS);
    if (sending && lanewise) assert (unsent == neighbours);
    if (sending && lanewise && pending) assert ((first_step >> $clog2(PORTS)) + beats_left >= last_beat);
    if (sending && !lanewise && pending) assert (neighbours[index] && beats_left >= ones(unsent & before_it));
  end

  for (genvar i = 0; i < 9; i++) begin
    wire [2:0] slot = i - words_pulled;
    wire [3:0] rank = i == 8 ? 0 : slot + head_valid;
    wire holds_it = queued && rank == ahead, precedes_it = !entered || queued && rank < ahead;
    wire [8 * COLUMNS - 1:0] spikes = words[WORD_BITS * i +: 8 * COLUMNS];
    wire [5:0] its_line = words[WORD_BITS * i + 8 * COLUMNS +: 6];
    wire [LENGTH_BITS - 2:0] extra_beats = lengths[LENGTH_BITS * i + 1 +: LENGTH_BITS - 1];
    always @* if (was_reset) begin
      if (i == 8 ? head_valid : slot < words_stored) begin
        if (holds_it) assert (its_line == chosen_line && at_its_port(spikes) == neighbours);
        else assert (!its_line[3] && its_line[5:4] == (precedes_it ? EARLIER : LATER));
      end
      if (i == 8 ? head_valid : slot < lengths_stored) begin
        assert (lengths[LENGTH_BITS * i] == (extra_beats == 0));
        if (holds_it) assert (extra_beats >= its_beat);
      end
    end
  end
`endif
`endif
endmodule
