// For any chunks of up to BEATS beats on two lanes, any stalls of the bus and any earlier state: the slot has the header,
// the length and the masks that spec.codec describes, and the decoder gives each beat back, on time.
module proof(input clk, rst, wants_clear, wants_expand, ready, input [15:0] data, input [3:0] any_length, any_watched);
  reg was_reset = 0, busy, expanded;
  reg [3:0] length, watched;  // the last beat, and the one whose values are followed
  reg [4:0] taking, moved, giving;  // cycles since `clear`, beats of the slot, and cycles since `expand`
  reg [31:0] present;  // 16 bits for each lane
  reg [15:0] expected;  // the watched beat, by lane
  wire [4:0] beats = length + 1;

  function [4:0] through(input [4:0] cycles, stage);  // the beats that have passed a stage
    through = cycles < stage ? 0 : cycles - stage > beats ? beats : cycles - stage;
  endfunction
  function [4:0] among(input [15:0] bits, input [4:0] first);
    among = 0;
    for (integer i = 0; i < `BEATS; i++) among = among + (bits[i] && first > 5'(i));
  endfunction
  function [15:0] turned(input [15:0] beat, input second_block);
    turned = second_block ? {beat[7:0], beat[15:8]} : beat;
  endfunction
  function [4:0] fullest(input [4:0] first);
    fullest = among(present[15:0], first);
    if (among(present[31:16], first) > fullest) fullest = among(present[31:16], first);
  endfunction

  wire [15:0] mask0 = {present[23:16], present[7:0]}, mask1 = {present[31:24], present[15:8]};
  wire flag0 = mask0 != 0, flag1 = mask1 != 0;
  wire [4:0] values = fullest(beats), following = values + flag0 + flag1;
  wire [11:0] header = {flag1, flag0, values, following};
  wire sending = taking == beats + 4, arrived = moved > following;

  wire clear = wants_clear && !busy && any_length < `BEATS;
  wire valid = busy && taking < beats, last = taking == length;
  wire expand = wants_expand && busy && arrived && !expanded;
  wire [15:0] by_lane = turned(data, taking[3]);
  wire moving, decoded_valid, done;
  wire [15:0] coded, decoded;
  `PROBES
  circuit codec(.*);

  always @(posedge clk) begin
    if (rst) was_reset <= 1;
    if (clear) {busy, length, watched} <= {1'b1, any_length, any_watched};
    if (clear) {expanded, taking, moved, giving, present} <= 0;
    else if (busy) begin
      if (!sending) taking <= taking + 1;
      if (valid) present <= present | {15'b0, by_lane[15:8] != 0, 15'b0, by_lane[7:0] != 0} << taking;
      if (valid && taking == watched) expected <= by_lane;
      if (sending && !arrived && ready) moved <= moved + 1;
      if (expand) expanded <= 1;
      if (expanded) giving <= giving + 1;
      if (expanded && giving == beats + 3) busy <= 0;
    end
    if (rst) busy <= 0;
  end

  wire running = was_reset && busy;
  always @* if (was_reset) begin
    assert (moving == (busy && sending && !arrived));
    assert (decoded_valid == (busy && expanded && giving >= `LATENCY - 1));
    assert (done == (decoded_valid && giving == beats + 3));
    if (moving && moved == 0) assert (coded == header);
    if (moving && moved > values) assert (coded == (flag0 && moved == values + 1 ? mask0 : mask1));
    if (decoded_valid && giving == watched + 4) assert (decoded == turned(expected, watched[3]));
  end

  wire [4:0] counted = through(taking, 1), closed = through(taking, 2), read = expanded ? through(giving, 2) : 0;
  for (genvar lane = 0; lane < 2; lane++) begin
    wire [15:0] bits = present[16 * lane +: 16];
    wire [7:0] value = expected[8 * lane +: 8];
    wire [4:0] place = among(bits, watched);
    always @* if (running) begin
      if (moving && moved == place + 1 && bits[watched]) assert (coded[8 * lane +: 8] == value);
      if (moving && moved > among(bits, beats) && moved <= values) assert (coded[8 * lane +: 8] == 0);
`ifdef LEMMAS
      assert (bits >> through(taking, 0) == 0);
      if (through(taking, 0) > watched) assert (bits[watched] == (value != 0));
      assert ((lane ? encoder_count1 : encoder_count0) == among(bits, counted));
      if (counted > watched && bits[watched]) assert (encoder_values[{lane[0], place[3:0], 3'b0} +: 8] == value);
      if (moved > place + 1 && bits[watched]) assert (decoder_values[{lane[0], place[3:0], 3'b0} +: 8] == value);
      if (expanded) assert ((lane ? decoder_count1 : decoder_count0) == 4'(among(bits, read)));

      if (encoder_s1_valid) assert (encoder_s1_present[lane] == bits[taking - 5'd1]);
      if (encoder_s1_valid && taking == watched + 1) assert (encoder_s1_values[8 * lane +: 8] == value);
      if (decoder_valid[2]) assert (decoder_s2_present[lane] == bits[giving - 5'd2]);
      if (decoder_valid[3]) assert (decoder_s3_present[lane] == bits[giving - 5'd3]);
      if (expanded && giving == watched + 3 && bits[watched]) assert ((lane ? decoder_value1 : decoder_value0) == value);
`endif
    end
  end

`ifdef LEMMAS  // what the counters and the RAMs hold at each point, so that one step of induction is enough
  wire [7:0] so_far = ~(8'hfe << 3'(counted - 1));
  wire [15:0] open_mask = (counted > 8 ? mask1 : mask0) & {so_far, so_far};
  wire kept0 = flag0 && (closed >= 8 || closed == beats), kept1 = flag1 && closed == beats;
  wire [4:0] masks_moved = moved > values ? moved - values - 1 : 0, asked = through(giving, 0);
  wire [4:0] s1_beat = giving - 1;
  for (genvar stage = 0; stage < `LATENCY; stage++) always @* if (was_reset) begin
    assert (decoder_valid[stage] == (busy && expanded && giving >= stage && giving < beats + stage));
    if (stage && decoder_valid[stage]) assert (decoder_last[stage ? stage - 1 : 0] == (giving == length + stage));
  end
  always @* if (was_reset) begin
    assert (encoder_s1_valid == (busy && taking > 0 && taking <= beats));
    assert (encoder_s2_closes == (busy && (taking == beats + 1 || taking == 9 && beats > 8)));
    assert (encoder_s2_last == (busy && taking == beats + 1) && encoder_s3_last == (busy && taking == beats + 2));
    assert (encoder_done == (busy && taking == beats + 3));
  end
  always @* if (running) begin
    assert (beats <= `BEATS && taking <= beats + 4 && moved <= following + 1 && giving <= beats + 3);
    assert ((sending || moved == 0) && (arrived || !expanded) && (expanded || giving == 0));
    assert (encoder_beat == 4'(through(taking, 0)) && encoder_header[9:5] == fullest(counted));
    if (encoder_s1_valid) assert (encoder_s1_beat == taking - 1 && encoder_s1_last == (taking == beats));
    if (counted) assert (encoder_s2_block == (counted > 8));
    if (counted) assert (encoder_s2_masks == open_mask && encoder_s2_flag == (open_mask != 0));
    assert (encoder_header[11:10] == {kept1, kept0} && encoder_flagged == kept0 + kept1);
    if (kept0) assert (encoder_masks[15:0] == mask0);
    if (kept1) assert (encoder_masks[{flag0, 4'b0} +: 16] == mask1);
    if (taking >= beats + 3) assert (encoder_header == header);
    if (moving) assert (encoder_sent == moved && encoder_in_values == (moved <= values));
    if (moving) assert (encoder_mask_address == (moved > values && moved[0] != values[0]));

    assert (decoder_awaits_header == (moved == 0) && (moved == 0 || decoder_header == header));
    assert (decoder_received == (moved == 0 ? 0 : moved > values ? values : moved - 1));
    if (!expanded) assert (decoder_mask_address == masks_moved[0]);
    if (flag0 && masks_moved > 0) assert (decoder_masks[15:0] == mask0);
    if (flag1 && masks_moved > flag0) assert (decoder_masks[{flag0, 4'b0} +: 16] == mask1);
    if (decoder_valid[1]) assert (decoder_s1_place == s1_beat[2:0] && decoder_s1_flag == (s1_beat[3] ? flag1 : flag0));
    if (expanded) begin
      assert (decoder_beat == asked[3:0] && decoder_s4_beat == 4'(through(giving, 4)));
      assert (decoder_mask_address == ((flag0 && asked > 0) ^ (flag1 && asked > 8)));
      if (asked > 8 ? flag1 : asked > 0 && flag0) assert (decoder_mask == (asked > 8 ? mask1 : mask0));
    end
  end
`endif
endmodule
