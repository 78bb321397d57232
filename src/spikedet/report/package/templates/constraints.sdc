{{ comment("#") }}
# These are for {{ prefix }}_axi as a block of its own. It has one clock, and no false or multicycle path.
# The logic around it is assumed to take 40% of a cycle: put in your own budget.
set period {{ "%.3f" % (1000 / target.clock_mhz) }}
set outside [expr {0.4 * $period}]

create_clock -name aclk -period $period [get_ports aclk]
set_input_delay -clock aclk $outside [get_ports {
  aresetn
{% for port in ports if port.direction == "input" %}
  {{ port.name }}{{ "[*]" if port.range }}
{% endfor %}
}]
set_output_delay -clock aclk $outside [all_outputs]
