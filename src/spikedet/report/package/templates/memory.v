{{ comment("//") }}
// An AXI4 memory for simulation, with the timing that spikedet's cycle counts assume: it answers after LATENCY cycles,
// and moves a beat in BEAT_CYCLES. An address outside it gets DECERR.
module {{ prefix }}_memory #(
  parameter [31:0] BASE = 0,
  parameter WORDS = 1024,
  parameter LATENCY = {{ target.dram_latency }},
  parameter BEAT_CYCLES = {{ beat_cycles }}
) (
  input wire aclk,
{% for port in ports if port.bus == "m_axi" %}
  {{ "input wire" if port.direction == "output" else "output reg" }} {{ port.range }}{{ port.name }},
{% endfor %}
  input wire aresetn
);
  localparam BYTES = {{ target.bus_bytes }}, DEPTH = 65536, OKAY = 2'b00, DECERR = 2'b11;
  reg [8*BYTES-1:0] words [0:WORDS-1];

  // These are queues of bursts and beats. Each has a count of those that have come, and of those that are done.
  reg [31:0] read_word [0:DEPTH-1], write_word [0:DEPTH-1];
  reg [7:0] read_length [0:DEPTH-1];
  reg [8*BYTES-1:0] beat_data [0:DEPTH-1];
  reg [BYTES-1:0] beat_strobes [0:DEPTH-1];
  reg beat_last [0:DEPTH-1], write_failed [0:DEPTH-1];
  reg [63:0] read_due [0:DEPTH-1], response_due [0:DEPTH-1], cycle, last_read;
  reg [15:0] reads, reads_done, writes, writes_done, responses_done, beats, beats_done;
  integer offered, lane;

  always @(posedge aclk) begin
    if (!aresetn) begin
      {reads, reads_done, writes, writes_done, responses_done, beats, beats_done} = 0;
      cycle = 0;
      last_read = 0;
      offered = 0;
    end else begin
      if (m_axi_rvalid && m_axi_rready) begin
        last_read = cycle;
        read_word[reads_done] = read_word[reads_done] + 1;
        read_length[reads_done] = read_length[reads_done] - 1;
        if (m_axi_rlast) reads_done = reads_done + 1;
      end
      if (m_axi_bvalid && m_axi_bready) responses_done = responses_done + 1;
      if (m_axi_arvalid) begin
        read_word[reads] = (m_axi_araddr - BASE) / BYTES;
        read_length[reads] = m_axi_arlen;
        read_due[reads] = cycle + LATENCY;
        reads = reads + 1;
      end
      if (m_axi_awvalid) begin
        write_word[writes] = (m_axi_awaddr - BASE) / BYTES;
        write_failed[writes] = 0;
        writes = writes + 1;
      end
      offered = m_axi_wvalid && !m_axi_wready ? offered + 1 : 0;
      if (m_axi_wvalid && m_axi_wready) begin
        beat_data[beats] = m_axi_wdata;
        beat_strobes[beats] = m_axi_wstrb;
        beat_last[beats] = m_axi_wlast;
        beats = beats + 1;
      end
      while (writes_done != writes && beats_done != beats) begin
        if (write_word[writes_done] >= WORDS) write_failed[writes_done] = 1;
        else for (lane = 0; lane < BYTES; lane = lane + 1)
          if (beat_strobes[beats_done][lane]) words[write_word[writes_done]][8*lane +: 8] = beat_data[beats_done][8*lane +: 8];
        write_word[writes_done] = write_word[writes_done] + 1;
        if (beat_last[beats_done]) begin
          response_due[writes_done] = cycle + LATENCY;
          writes_done = writes_done + 1;
        end
        beats_done = beats_done + 1;
      end
      cycle = cycle + 1;
    end

    {m_axi_arready, m_axi_awready} <= 2'b11;
    m_axi_wready <= offered + 1 >= BEAT_CYCLES;
    {m_axi_rvalid, m_axi_rid, m_axi_rdata, m_axi_rresp, m_axi_rlast, m_axi_bvalid, m_axi_bid, m_axi_bresp} <= 0;
    if (reads_done != reads && cycle >= read_due[reads_done] + BEAT_CYCLES && cycle >= last_read + BEAT_CYCLES) begin
      m_axi_rvalid <= 1;
      m_axi_rlast <= read_length[reads_done] == 0;
      if (read_word[reads_done] < WORDS) m_axi_rdata <= words[read_word[reads_done]];
      else m_axi_rresp <= DECERR;
    end
    if (responses_done != writes_done && cycle >= response_due[responses_done]) begin
      m_axi_bvalid <= 1;
      m_axi_bresp <= write_failed[responses_done] ? DECERR : OKAY;
    end
  end
endmodule
