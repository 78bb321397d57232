"""With SPIKEDET_CACHE set, no tool needs the user's home."""

import os
import subprocess
from pathlib import Path

import pytest
from platformdirs import user_cache_path

from spikedet.hw.synthesis import synthesize
from spikedet.hw.verilog import block_verilog, module_name
from spikedet.hw.yowasp import tool_environment
from spikedet.sim.rtl import verilator
from spikedet.spec.target import Target
from spikedet.support.cache import CACHE_VARIABLE, cache_root


@pytest.fixture(autouse=True)
def home_that_nobody_can_write(monkeypatch, tmp_path):
    """A file in place of the folder stops root too. The new cache shares the tools that are slow to set up."""
    usual, library = user_cache_path(), cache_root() / "library"
    monkeypatch.setenv(verilator.PREFIX_VARIABLE, str(verilator.toolchain().prefix))
    (tmp_path / "home").touch()
    monkeypatch.setenv(CACHE_VARIABLE, str(tmp_path / "cache"))
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.delenv("XDG_CACHE_HOME", raising=False)
    tools = Path(tool_environment()["XDG_CACHE_HOME"])
    links = {
        tools / "wasmtime": usual / "wasmtime",
        tools / "YoWASP": usual / "YoWASP",
        cache_root() / "library": library,
    }
    for link, folder in links.items():
        folder.mkdir(parents=True, exist_ok=True)
        link.symlink_to(folder)


def test_verilog_is_written_and_synthesised():
    before = dict(os.environ)
    cost = synthesize(block_verilog("neuron", Target(), window=2), module_name("neuron"), "ice40")
    assert cost.flip_flops > 0
    assert dict(os.environ) == before


def test_verilator_builds():
    design = "module constant(output [7:0] answer); assign answer = 42; endmodule"
    main = '#include "Vtop.h"\nint main() { Vtop top; top.eval(); return top.answer; }'
    assert subprocess.run([verilator.build(design, "constant", main, optimise=False)]).returncode == 42
