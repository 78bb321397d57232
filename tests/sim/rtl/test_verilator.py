import subprocess
from pathlib import Path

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


@pytest.mark.parametrize("system", ["darwin", "linux"])
def test_only_macos_links_with_the_weak_symbols_left_undefined(system, monkeypatch):
    tools, commands = verilator.toolchain(), []
    monkeypatch.setattr(verilator, "toolchain", lambda progress: tools)
    monkeypatch.setattr(verilator, "cached_folder", lambda kind, inputs, fill: fill(Path()) or Path())
    monkeypatch.setattr(verilator.Toolchain, "_run", lambda self, command, cwd: commands.append(command))
    monkeypatch.setattr(verilator.sys, "platform", system)
    verilator.build("", "constant", MAIN)
    (link,) = (" ".join(map(str, command)) for command in commands if "-o" in command)
    for symbol in ("__Z15vl_time_stamp64v", "__Z13sc_time_stampv"):
        assert (f"-U,{symbol}" in link) == (system == "darwin")
