/* {{ notice | join(" ") }}
 * This describes the memory image of the same name. Pass &{{ name }}_program to the runtime. */
{% set NAME = name | upper %}
{% set sizes = {
    "HEADER_VERSION": header_version, "SIGNATURE": signature, "IMAGE_BYTES": image_bytes, "MEMORY_BYTES": memory_bytes,
    "FRAME_BYTES": frame_bytes, "INPUTS_OFFSET": inputs_offset, "INPUTS_BYTES": inputs_bytes,
    "OUTPUTS_OFFSET": outputs_offset, "OUTPUTS_BYTES": outputs_bytes, "INPUT_COUNT": inputs | length,
    "OUTPUT_COUNT": outputs | length, "CLASSES": classes, "HAS_TAIL": has_tail | int} %}
#ifndef {{ guard }}
#define {{ guard }}

{% include "registers.h" %}

{% include "spikedet_types.h" %}

{% for key, value in sizes.items() %}
#define {{ NAME }}_{{ key }} {{ value }}u
{% endfor %}

{% for kind, tensors in (("inputs", inputs), ("outputs", outputs)) %}
{% for tensor in tensors %}
{% set own = "%s_%s_%d" % (name, kind, loop.index0) %}
{% for part in ("scale", "zero", "tie_origin") if tensor[part] %}
static const float {{ own }}_{{ part }}[] = { {{- tensor[part] | c_floats -}} };
{% endfor %}
{% if tensor.from_pixel %}
static const uint32_t {{ own }}_from_pixel[] = {
{% for row in tensor.from_pixel | batch(16) %}
    {{ row | join(", ") }},
{% endfor %}
};
{% endif %}
{% endfor %}
static const spikedet_tensor {{ name }}_{{ kind }}[] = {
{% for tensor in tensors %}
{% set own = "%s_%s_%d" % (name, kind, loop.index0) %}
    { {{- tensor.name | c_string }},
     {% for key in ("offset", "row_step", "height", "width", "channels", "value_bytes", "ceiling") %} {{ tensor[key] }}u,{% endfor %}

     {% for part in ("scale", "zero", "tie_origin", "from_pixel") %} {{ own ~ "_" ~ part if tensor[part] else 0 }},{% endfor %} {{ tensor.state_from }}},
{% endfor %}
};

{% endfor %}
{% if names %}
static const char *const {{ name }}_names[] = { {{- names | map("c_string") | join(", ") -}} };
{% endif %}
{% if fixed_point %}
static const int64_t {{ name }}_fixed_point[] = { {{- fixed_point | join(", ") -}} };
{% endif %}
{% if levels %}
static const spikedet_level {{ name }}_levels[] = { {%- for level in levels %}{ {{- level | join(", ") -}} }{{ ", " if not loop.last }}{% endfor -%} };
{% endif %}
static const spikedet_model {{ name }}_program = {
    {{ NAME }}_SIGNATURE, {{ NAME }}_IMAGE_BYTES, {{ NAME }}_MEMORY_BYTES,
    {{ NAME }}_INPUTS_OFFSET, {{ NAME }}_INPUTS_BYTES, {{ NAME }}_OUTPUTS_OFFSET, {{ NAME }}_OUTPUTS_BYTES,
    {{ NAME }}_INPUT_COUNT, {{ NAME }}_OUTPUT_COUNT, {{ name }}_inputs, {{ name }}_outputs,
    SPIKEDET_{{ resize | upper }}, {{ pad_value }}, {{ bgr | int }}, {{ crop }}, {{ overlap }},
    SPIKEDET_{{ task | upper }}, {{ NAME }}_CLASSES, {{ names | length }}, {{ name ~ "_names" if names else 0 }},
    {{ result }}, {{ ends_in_softmax | int }}, {{ name ~ "_fixed_point" if fixed_point else 0 }},
    {{ levels | length }}, {{ bins }}, {{ name ~ "_levels" if levels else 0 }}, {{ [nms_iou] | c_floats }},
    {{ voting | int }}
};

/* A file with only one model may use these names too. A second model's header takes them away, as they are then unclear. */
#ifndef SPIKEDET_PROGRAM_H
#define SPIKEDET_PROGRAM_H
{% for key in sizes %}
#define SPIKEDET_{{ key }} {{ NAME }}_{{ key }}
{% endfor %}
#define spikedet_inputs {{ name }}_inputs
#define spikedet_outputs {{ name }}_outputs
#else
{% for key in sizes %}
#undef SPIKEDET_{{ key }}
{% endfor %}
#undef spikedet_inputs
#undef spikedet_outputs
#endif

#endif
