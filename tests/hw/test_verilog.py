"""The text that users get."""

import re
from typing import get_args

import pytest

import spikedet
from spikedet.hw.verilog import Block, block_verilog, module_name, without_initial_values
from spikedet.hw.yowasp import run_tool
from spikedet.sim.rtl.verilator import toolchain
from spikedet.spec import registers
from spikedet.spec.target import Target
from spikedet.support.errors import SpikedetError
from tests.hw.programs import TINY

SINGLE = Target(lanes=16, neurons=16, bus_bytes=16, burst_beats=1, sram_kib=8)  # many indices have no bits at all
VARIANTS = {block: (block, Target(), 8) for block in get_args(Block)} | {
    "tiny core": ("core", TINY, 8),
    "core of single parts": ("core", SINGLE, 8),
    "neuron of one step": ("neuron", TINY, 1),
    "streaming neuron of one step": ("streaming-neuron", TINY, 1),
}


@pytest.fixture(scope="module", params=VARIANTS)
def design(request, tmp_path_factory):
    block, target, window = VARIANTS[request.param]
    path = tmp_path_factory.mktemp("verilog") / f"{module_name(block)}.v"
    path.write_text(block_verilog(block, target, window=window))
    return path


def test_is_verilog_2005_and_clean_under_verilators_lint(design):
    toolchain().verilator("--lint-only", "--default-language", "1364-2005", design.name, cwd=design.parent)


@pytest.mark.parametrize(
    ("block", "options", "unused"),
    [
        ("neuron", {"target": "small", "window": 4, "leak_shift": 1}, ["--target", "--leak-shift"]),
        ("streaming-neuron", {"window": 4, "leak_shift": 1}, []),
        ("pe", {"target": TINY, "window": 4}, ["--window"]),
    ],
)
def test_an_option_that_a_block_does_not_use_gets_a_note(tmp_path, caplog, block, options, unused):
    spikedet.verilog(block, tmp_path / "block.v", **options)
    assert [message.split()[0] for message in caplog.messages] == unused


def test_holds_no_multiplier(design):
    log = run_tool("yosys", ["-p", f"read_verilog {design.name}; stat"], design.parent)
    cells = set(re.findall(r"^ +\d+ +(\$\w+)$", log, re.MULTILINE))
    assert "$add" in cells
    assert not cells & {"$mul", "$macc", "$macc_v2", "$pow", "$div", "$mod", "$divfloor", "$modfloor"}


def test_is_ascii_with_plain_port_names_and_no_paths(design):
    text = design.read_text()
    assert text.isascii()
    assert not re.search(r"\w/\w+/|\.py\b|\.cc\b", text)
    (ports,) = re.findall(rf"^module {design.stem}\((.*?)\);", text, re.MULTILINE | re.DOTALL)
    assert all(re.fullmatch(r"[a-z]+(_[a-z0-9]+)*", port.split()[-1]) for port in ports.split(","))


def test_no_signal_is_only_numbered(design):
    assert not re.search(r"\$(?!(un)?signed\()", design.read_text())


def test_initial_values_can_all_be_taken_out(tmp_path):
    def initialised(verilog):
        (tmp_path / "core.v").write_text(verilog)
        script = "read_verilog core.v; proc; select -list a:init"
        return [
            line
            for line in run_tool("yosys", ["-p", script], tmp_path).splitlines()
            if line.startswith("spikedet_core")
        ]

    verilog = block_verilog("core", TINY)
    assert len(initialised(verilog)) > 100
    assert all(line.endswith("/time_zero") for line in initialised(without_initial_values(verilog)))


def test_the_files_of_all_blocks_can_share_a_design():
    modules = [
        name for block in get_args(Block) for name in re.findall(r"(?m)^module ([^ (]+)", block_verilog(block, TINY))
    ]
    assert len(modules) == len(set(modules))


def test_the_core_opens_with_its_register_map():
    header = block_verilog("core", TINY).partition("module ")[0]
    assert all(f"0x{register.offset:02X}  {register.name} " in header for register in registers.REGISTERS)
    assert f"0x{TINY.signature:08X}" in header


def test_the_memory_behind_a_core_does_not_change_it():
    slower = TINY.model_copy(update={"dram_latency": 500, "dram_bytes_per_cycle": 1, "clock_mhz": 3})
    assert block_verilog("core", slower) == block_verilog("core", TINY)


def test_an_unknown_block_is_refused():
    with pytest.raises(SpikedetError, match="neuron, streaming-neuron, pe, core"):
        block_verilog("soma", TINY)
