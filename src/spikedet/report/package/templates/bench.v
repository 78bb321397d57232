{{ comment("//") }}
// This runs one frame, and prints PASS if the core gives the values and the counts of spikedet's simulator and never
// drives an X. Run it in the folder that holds the .hex files.
//   memory.hex             the program and the input, one bus word in a line
//   expected.hex           each output's values, by row, column and channel
//   expected_counters.hex  the cycles, the accumulates, and the bytes read and written
// With SPIKEDET_NO_INITIAL_VALUES defined, the registers, the RAMs and the rest of the memory start as X. The unused
// bytes after a row may then be X on the bus, and everything else must still be known.
module {{ prefix }}_bench;
  localparam [31:0] ADDRESS = 32'h1000_0000;
  localparam BYTES = {{ target.bus_bytes }}, WORDS = {{ -(-about.memory_bytes // target.bus_bytes) }}, GIVEN_WORDS = {{ given_words }}, VALUES = {{ values }};
  localparam [63:0] CYCLE_LIMIT = 64'd{{ about.cycle_limit }} + 1000;
{% for register in registers.REGISTERS %}
  localparam [7:0] {{ register.name }} = 8'h{{ "%02X" % register.offset }};
{% endfor %}
  localparam DONE = {{ registers.Status.DONE.value }};

  reg aclk = 0, aresetn = 0;
  wire irq;
{% for port in ports %}
{% if port.bus == "s_axi" and port.direction == "input" %}
  reg {{ port.range }}{{ port.name }} = {{ {"wstrb": "4'hF", "rready": 1, "bready": 1}.get(port.signal, 0) }};
{% else %}
  wire {{ port.range }}{{ port.name }};
{% endif %}
{% endfor %}
  always #5 aclk = ~aclk;

  {{ prefix }}_axi dut (
{% for port in ports %}
    .{{ port.name }}({{ port.name }}),
{% endfor %}
    .aclk(aclk), .aresetn(aresetn), .irq(irq)
  );
  {{ prefix }}_memory #(.BASE(ADDRESS), .WORDS(WORDS)) memory (
{% for port in ports if port.bus == "m_axi" %}
    .{{ port.name }}({{ port.name }}),
{% endfor %}
    .aclk(aclk), .aresetn(aresetn)
  );

  reg [31:0] expected [0:VALUES-1];
  reg [63:0] expected_counters [0:2], cycle = 0, count, written;
  integer errors = 0, checked = 0, spare;

  task fail(input [8*48-1:0] cause);
    begin
      $display("FAIL: %0s", cause);
      $fatal;
    end
  endtask

  function unknown(input parity);
    unknown = parity !== 1'b0 && parity !== 1'b1;
  endfunction

  always @(posedge aclk) if (aresetn) begin
    cycle <= cycle + 1;
    if (cycle > CYCLE_LIMIT) fail("the core does not stop");
    if (cycle % 100000 == 99999) begin
      $display("%0d of %0d cycles", cycle + 1, expected_counters[0]);
      $fflush;
    end
    if (unknown(^{irq{% for port in ports if port.direction == "output" and port.signal.endswith(("valid", "ready")) %}, {{ port.name }}{% endfor %}}))
      fail("X on a handshake");
{% for bus, channel in (("m_axi", "ar"), ("m_axi", "aw"), ("m_axi", "w"), ("s_axi", "r"), ("s_axi", "b")) %}
    if ({{ bus }}_{{ channel }}valid)
      if (unknown(^{ {%- for port in ports if port.bus == bus and port.direction == "output" and port.signal.startswith(channel) and port.signal != "wdata" %}{{ port.name }}{{ ", " if not loop.last }}{% endfor -%} }))
        fail("X on {{ bus }}'s {{ channel | upper }} channel");
{% endfor %}
`ifndef SPIKEDET_NO_INITIAL_VALUES
    if (m_axi_wvalid)
      if (unknown(^m_axi_wdata)) fail("X in m_axi's write data");
`endif
  end

  // The bench changes and reads signals at the falling edge, so that no simulator's order of events matters.
  task write_register(input [7:0] offset, input [31:0] value);
    begin
      @(negedge aclk) {s_axi_awaddr, s_axi_wdata, s_axi_awvalid, s_axi_wvalid} = {offset, value, 2'b11};
      while (!s_axi_awready) @(negedge aclk);
      @(negedge aclk) {s_axi_awvalid, s_axi_wvalid} = 2'b00;
      while (!s_axi_bvalid) @(negedge aclk);
    end
  endtask

  task read_register(input [7:0] offset, input integer size, output [63:0] value);
    integer word;
    begin
      value = 0;
      for (word = 0; word < size; word = word + 1) begin
        @(negedge aclk) {s_axi_araddr, s_axi_arvalid} = {offset + {word[5:0], 2'b00}, 1'b1};
        while (!s_axi_arready) @(negedge aclk);
        @(negedge aclk) s_axi_arvalid = 0;
        while (!s_axi_rvalid) @(negedge aclk);
        value[32*word +: 32] = s_axi_rdata;
      end
    end
  endtask

  task check_counter(input [8*16-1:0] name, input [63:0] actual, input [63:0] wanted);
    if (actual !== wanted) begin
      $display("%0s: %0d, expected %0d", name, actual, wanted);
      errors = errors + 1;
    end
  endtask

  task check_output(input integer number, offset, row_step, height, width, channels, value_bytes);
    integer y, x, c, part, at;
    reg [31:0] value;
    for (y = 0; y < height; y = y + 1)
      for (x = 0; x < width; x = x + 1)
        for (c = 0; c < channels; c = c + 1) begin
          value = 0;
          for (part = 0; part < value_bytes; part = part + 1) begin
            at = offset + y * row_step + (x * value_bytes + part) * channels + c;
            value[8*part +: 8] = memory.words[at / BYTES][8*(at % BYTES) +: 8];
          end
          if (value !== expected[checked] || unknown(^value)) begin
            if (errors < 10)
              $display("output %0d, row %0d, column %0d, channel %0d: %0h, expected %0h (line %0d)",
                       number, y, x, c, value, expected[checked], checked + 1);
            errors = errors + 1;
          end
          checked = checked + 1;
        end
  endtask

  initial begin
`ifndef SPIKEDET_NO_INITIAL_VALUES
    for (spare = GIVEN_WORDS; spare < WORDS; spare = spare + 1) memory.words[spare] = {BYTES{8'hA5}};
`endif
    $readmemh("memory.hex", memory.words, 0, GIVEN_WORDS - 1);
    $readmemh("expected.hex", expected);
    $readmemh("expected_counters.hex", expected_counters);
    if (unknown(^{memory.words[GIVEN_WORDS-1], expected[VALUES-1], expected_counters[2]}))
      fail("a .hex file is missing or cut short");
    repeat (4) @(negedge aclk);
    aresetn = 1;

    read_register(SIGNATURE, 1, count);
    check_counter("SIGNATURE", count, 64'h{{ "%08X" % target.signature }});
    write_register(BASE, ADDRESS);
    write_register(CONTROL, 1);
    while (!irq) @(negedge aclk);
    read_register(STATUS, 1, count);
    check_counter("STATUS", count, DONE);

{% for tensor in about.outputs %}
    check_output({{ loop.index0 }}{% for key in ("offset", "row_step", "height", "width", "channels", "value_bytes") %}, {{ tensor[key] }}{% endfor %});
{% endfor %}
    read_register(CYCLES, 2, count);
    check_counter("cycles", count, expected_counters[0]);
    read_register(ACCUMULATES, 2, count);
    check_counter("accumulates", count, expected_counters[1]);
    read_register(BYTES_READ, 2, count);
    read_register(BYTES_WRITTEN, 2, written);
    check_counter("bytes moved", count + written, expected_counters[2]);

    if (errors != 0) fail("the core differs from the expected values");
    $display("PASS: %0d values in %0d cycles", checked, expected_counters[0]);
    $finish;
  end
endmodule
