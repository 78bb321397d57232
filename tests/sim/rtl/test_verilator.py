import subprocess

import pytest

from spikedet.sim.rtl import verilator
from spikedet.support.errors import SpikedetError

MAIN = """
#include "Vtop.h"
int main() { Vtop top; top.eval(); return top.answer; }
"""


def test_builds_with_no_system_tools_and_again_only_for_new_verilog(monkeypatch, tmp_path):
    verilator.toolchain()
    monkeypatch.setenv("PATH", str(tmp_path))
    design = "module constant(output [7:0] answer); assign answer = 42; endmodule"
    announced = []
    for text, answer in ((design, 42), (design, 42), (design.replace("= 42", "= 7"), 7)):
        executable = verilator.build(text, "constant", MAIN, progress=lambda *step: announced.append(step))
        assert subprocess.run([executable]).returncode == answer
    assert len(announced) <= 2


def test_a_wrong_place_for_verilator_is_explained(monkeypatch, tmp_path):
    monkeypatch.setenv(verilator.PREFIX_VARIABLE, str(tmp_path))
    with pytest.raises(SpikedetError, match="include is missing"):
        verilator.toolchain()
