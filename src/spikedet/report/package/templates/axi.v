{{ comment("//") }}
// The core with standard AXI ports. aresetn is taken on the rising edge of aclk. Reset the interconnect with it, since
// a burst cannot be taken back.
module {{ prefix }}_axi #(
  // This is a secure, unprivileged data access. A Zynq-7000's DDR refuses others unless its boot code has opened it.
  parameter [2:0] AXI_PROT = 3'b000,
  // This is normal memory that is not cached and may be buffered.
  parameter [3:0] AXI_CACHE = 4'b0011
) (
  (* X_INTERFACE_INFO = "xilinx.com:signal:clock:1.0 aclk CLK" *)
  (* X_INTERFACE_PARAMETER = "ASSOCIATED_BUSIF s_axi:m_axi, ASSOCIATED_RESET aresetn" *)
  input wire aclk,
  (* X_INTERFACE_INFO = "xilinx.com:signal:reset:1.0 aresetn RST" *)
  (* X_INTERFACE_PARAMETER = "POLARITY ACTIVE_LOW" *)
  input wire aresetn,
{% for port in ports %}
{% if loop.changed(port.bus) %}

  (* X_INTERFACE_PARAMETER = "{{ "PROTOCOL AXI4LITE" if port.bus == "s_axi" else "PROTOCOL AXI4, SUPPORTS_NARROW_BURST 0, MAX_BURST_LENGTH %d" % target.burst_beats }}" *)
{% endif %}
  (* X_INTERFACE_INFO = "xilinx.com:interface:aximm:1.0 {{ port.bus }} {{ port.signal | upper }}" *) {{ port.direction }} wire {{ port.range }}{{ port.name }},
{% endfor %}

  (* X_INTERFACE_INFO = "xilinx.com:signal:interrupt:1.0 irq INTERRUPT" *)
  (* X_INTERFACE_PARAMETER = "SENSITIVITY LEVEL_HIGH" *)
  output wire irq
);
{% for port in ports if port.tied_to %}
  assign {{ port.name }} = {{ port.tied_to }};
{% endfor %}

  {{ prefix }}_core core (
    .clk(aclk),
    .rst(~aresetn),
{% for port in ports if port.in_core %}
    .{{ port.name }}({{ port.name }}),
{% endfor %}
    .irq(irq),
    .trace_issue(),
    .trace_count(),
    .trace_data()
  );
endmodule
