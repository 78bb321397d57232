"""All of a build but the minutes of synthesis and routing, which `spikedet bitstream` itself checks."""

import json
from pathlib import Path

import pytest
from amaranth import Signal

import spikedet
from spikedet.cli import main
from spikedet.hw import synthesis
from spikedet.hw.board import bitstream
from spikedet.hw.board.pll import Pll
from spikedet.hw.board.top import TOP, board_target, design
from spikedet.hw.synthesis import Synthesis
from spikedet.hw.yowasp import run_tool
from spikedet.spec.board import BOARDS
from spikedet.spec.target import Target, load_target
from spikedet.support.errors import SpikedetError
from tests.board.rig import BOARD, TARGET


@pytest.mark.parametrize("board", BOARDS.values(), ids=BOARDS)
def test_a_boards_target_is_the_default_core_before_its_own_memory(board):
    target = load_target(board.name)
    assert target == board_target(board, load_target("default"))
    assert (target.lanes, target.pipelined) == (Target().lanes, 1)
    assert target.dram_mib * 2**20 == board.sdram.bytes


def test_a_chosen_target_keeps_its_core_and_its_clock():
    wanted = Target(lanes=64, pipelined=1, spike_banks=4, clock_mhz=50, dram_latency=1, burst_beats=256)
    target = board_target(BOARD, wanted)
    assert (target.signature, target.clock_mhz, target.burst_beats) == (wanted.signature, 50, 16)
    assert (target.dram_latency, target.dram_bytes_per_cycle) == (BOARD.target["dram_latency"], 2)


@pytest.mark.parametrize("mhz", [25, 50, 75, 80, 81.25, 87.5, 100])
def test_the_plls_clocks_are_within_the_ranges_that_litex_gives(mhz):
    settings = Pll.between(25, mhz).instance(Signal(), Signal()).parameters
    detector = 25 / settings["CLKI_DIV"]
    vco = detector * settings["CLKFB_DIV"] * settings["CLKOP_DIV"]
    assert 10 <= detector <= 400 and 400 <= vco <= 800
    assert vco / settings["CLKOS_DIV"] == vco / settings["CLKOS2_DIV"] == mhz
    lead = (settings["CLKOS_CPHASE"] - settings["CLKOS2_CPHASE"] - settings["CLKOS2_FPHASE"] / 8) / vco + 1 / mhz
    assert 1000 * lead == pytest.approx(3.75, abs=0.16)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"board": "ulx3s"}, "Choose one of: ulx3s-85f"),
        ({"target": "large"}, "Set bus_bytes = 8"),
        ({"target": Target(clock_mhz=200)}, "25 to 100 MHz"),
        ({"target": Target(clock_mhz=83.2)}, "Set clock_mhz = 83.333"),
        ({"seed": -1}, "A seed is from 1"),
    ],
)
def test_a_mistake_is_refused_before_anything_is_written(tmp_path, options, message):
    with pytest.raises(SpikedetError, match=message):
        spikedet.bitstream(**{"board": BOARD.name, "output": tmp_path / "out"} | options)
    assert not list(tmp_path.iterdir())


def test_yosys_knows_every_primitive_and_finds_no_multiplier(tmp_path):
    (tmp_path / "design.v").write_text(design(BOARD, TARGET).verilog)
    script = f"read_verilog design.v; synth_ecp5 -top {TOP} -run begin:coarse; select -assert-none t:$mul"
    run_tool("yosys", ["-q", "-p", script], tmp_path)


@pytest.fixture
def tools(monkeypatch, tmp_path_factory):
    """Stand-ins for the tools, whose routing reaches 20 MHz for each unit of the seed."""
    netlist = tmp_path_factory.mktemp("netlist")
    for name in ("design.json", "yosys.log"):
        (netlist / name).touch()

    def run(tool, arguments, folder):
        if tool == "ecppack":
            return (folder / arguments[-1]).write_bytes((folder / "design.config").read_bytes())
        seed = arguments[arguments.index("--seed") + 1]
        (folder / "design.config").write_text(seed)
        return (folder / "report.json").write_text(json.dumps({"fmax": {"clk": {"achieved": 20 * int(seed)}}}))

    monkeypatch.setattr(bitstream, "run_tool", run)
    monkeypatch.setattr(synthesis, "run_tool", run)
    monkeypatch.setattr(bitstream, "netlist_folder", lambda *arguments: netlist)
    monkeypatch.setattr(bitstream, "synthesize", lambda *arguments, progress: Synthesis("ecp5", 4, 3, 2, 0, "", {}))


def test_a_missed_clock_is_an_error_that_writes_no_bitstream_and_spares_an_earlier_one(tools, tmp_path):
    with pytest.raises(SpikedetError, match=r"reaches 20\.00 MHz"):
        spikedet.bitstream(BOARD.name, tmp_path, target=TARGET, seed=1)
    assert not list(tmp_path.rglob("*.bit"))
    built = spikedet.bitstream(BOARD.name, tmp_path, target=TARGET, seed=6)
    with pytest.raises(SpikedetError, match="gives no bitstream"):
        spikedet.bitstream(BOARD.name, tmp_path, target=TARGET, seed=1)
    assert built.file.read_text() == "6"
    assert load_target(built.target_file) == TARGET


def test_the_command_reports_resources_and_clocks(tools, tmp_path):
    target, report = tmp_path / "core.toml", tmp_path / "report.json"
    target.write_text("".join(f"{key} = {value}\n" for key, value in TARGET.model_dump().items()))
    options = {"--board": "ULX3S-85F", "--target": target, "-o": tmp_path / "out", "--seed": 6, "--json": report}
    main(["bitstream", *(str(word) for option in options.items() for word in option)])
    keys = json.loads(report.read_text())
    assert [keys[name] for name in ("luts", "flip_flops", "block_rams", "dsps")] == [4, 3, 2, 0]
    assert (keys["fmax_mhz"], keys["clock_mhz"]) == (120, TARGET.clock_mhz)
    assert Path(keys["file"]).is_file()
