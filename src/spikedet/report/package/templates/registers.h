#ifndef SPIKEDET_REGISTERS_H
#define SPIKEDET_REGISTERS_H

#define SPIKEDET_ALIGNMENT {{ alignment }}u
{% for register, (offset, words) in registers.items() %}
#define SPIKEDET_REGISTER_{{ register }} {{ offset }}u
{% endfor %}
{% for status, meaning in statuses %}
#define SPIKEDET_STATUS_{{ status }} {{ loop.index0 }}u /* {{ meaning }} */
{% endfor %}

#endif
