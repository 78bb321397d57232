"""A small Liberty library with round numbers, so that energies can be worked out by hand.

It runs at 2 V and every input has 1 fF, so a change of a pin takes 2 fJ to charge it.
"""

GATES = {
    "INV": ("A", "!A"),
    "BUF": ("A", "A"),
    "NAND": ("AB", "(A B)'"),
    "NOR": ("AB", "!(A + B)"),
    "XOR": ("AB", "A ^ B"),
    "MUX": ("ABS", "A & !S | B & S"),
}
DELAYS = " ".join(
    f'{name}(table) {{ values("0.01, 0.02", "0.01, 0.02"); }}'
    for name in ("cell_rise", "cell_fall", "rise_transition", "fall_transition")
)


def power(rise, fall, more=""):
    tables = f'rise_power(scalar) {{ values("{rise}"); }} fall_power(scalar) {{ values("{fall}"); }}'
    return f"internal_power() {{ {more} {tables} }}"


def pin(name, direction, body=""):
    return f"    pin({name}) {{ direction : {direction}; capacitance : {int(direction == 'input')}; {body} }}\n"


def cell(name, area, *parts):
    return f"  cell({name}) {{\n    area : {area}; cell_leakage_power : {10 * area};\n{''.join(parts)}  }}\n"


def gate(name, inputs, function):
    """Its output takes 1 fJ to fall. To rise it takes 3 fJ, and 1 more for each fF of its load."""
    arcs = "".join(
        f"""timing() {{ related_pin : "{each}"; {DELAYS} }}
        internal_power() {{
          related_pin : "{each}";
          rise_power(energy) {{ values("3, 3", \\
                                       "13, 13"); }}
          fall_power(scalar) {{ values("1"); }}
        }}"""
        for each in inputs
    )
    pins = [pin(each, "input") for each in inputs]
    return cell(name, len(inputs), *pins, pin("Y", "output", f'function : "{function}"; {arcs}'))


def library_text(clock_gate=True, **functions):
    cells = [gate(name, inputs, functions.get(name, function)) for name, (inputs, function) in GATES.items()]
    cells += cell(
        "DFF",
        5,
        '    ff(IQ, IQN) { next_state : "D"; clocked_on : "CK"; }\n',
        pin("D", "input", power(7, 7, 'when : "!CK";')),
        pin("CK", "input", f"clock : true; {power(2, 4)}"),
        pin("Q", "output", 'function : "IQ"; ' + power(5, 5, 'related_pin : "CK";')),
    )
    cells += clock_gate * cell(
        "GATE",
        4,
        "    clock_gating_integrated_cell : latch_posedge;\n",
        pin("CK", "input", f"clock_gate_clock_pin : true; {power(1, 1)}"),
        pin("E", "input", "clock_gate_enable_pin : true;"),
        pin("GCK", "output", "clock_gate_out_pin : true; " + power(3, 3, 'related_pin : "CK";')),
    )
    return f"""/* Made up, for tests. */
library(round) {{
  delay_model : table_lookup;
  time_unit : "1ns"; voltage_unit : "1V"; leakage_power_unit : "1nW"; capacitive_load_unit(1, ff);
  nom_voltage : 2;
  lu_table_template(table) {{
    variable_1 : input_net_transition; variable_2 : total_output_net_capacitance;
    index_1("0.01, 0.1"); index_2("1, 10");
  }}
  power_lut_template(energy) {{
    variable_1 : total_output_net_capacitance; variable_2 : input_transition_time;
    index_1("0, 10"); index_2("0.01, 0.1");
  }}
{"".join(cells)}}}
"""
