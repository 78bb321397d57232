"""`power` on a small core and a made-up library, whose round numbers allow checks by hand."""

import json
import re
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import spikedet
from spikedet.runtime.model_files import open_program
from spikedet.sim.energy import load_prices
from spikedet.sim.power import probe
from spikedet.sim.power.gates import GateLevelCore
from spikedet.sim.power.liberty import Library
from spikedet.sim.power.liberty_syntax import parse_function
from spikedet.spec.program_file import save_program
from spikedet.support.errors import SpikedetError
from tests.hw.programs import TINY, program_for, random_program
from tests.networks import random_inputs
from tests.sim.power.cells import library_text


@pytest.fixture(scope="module")
def liberty(tmp_path_factory):
    path = tmp_path_factory.mktemp("cells") / "round.lib"
    path.write_text(library_text())
    return path


@pytest.fixture(scope="module")
def core(liberty):
    return GateLevelCore(TINY, Library(liberty))


@pytest.fixture
def case(model, folder):
    save_program(spikedet.compile(model, target=TINY).program, Path("tiny.spk"))
    np.save("frames.npy", np.random.default_rng(0).integers(256, size=(2, 1, 32, 48)) / np.float32(255))
    return "tiny.spk", "frames.npy"


def test_the_command_measures_fits_and_exports(command, case, liberty):
    command("power", *case, "--liberty", liberty, "-o", "round.toml", "--export", "asic", "--json", "power.json")
    result = json.loads(Path("power.json").read_text())
    assert result["frames"] == 2 and 0 < result["logic_error_mj"] < 0.02 * result["logic_mj"]
    assert sum(unit["logic_mj"] for unit in result["units"]) == pytest.approx(result["logic_mj"])

    cells = Counter(re.findall(r"^  ([A-Z]+) ", Path("asic/netlist.v").read_text(), re.MULTILINE))
    areas = {"INV": 1, "BUF": 1, "NAND": 2, "NOR": 2, "XOR": 2, "MUX": 3, "GATE": 4, "DFF": 5}
    area = sum(areas[name] * count for name, count in cells.items())
    assert (result["area_um2"], result["leakage_mw"]) == pytest.approx((area, area * 1e-5))

    # A change of a flip-flop's clock pin takes 5 fJ on average. A clock gate's take 3 fJ, or 2 for its enable.
    saif = Path("asic/activity.saif").read_text()
    assert saif.count("(") == saif.count(")") and f"(DURATION {round(2 * result['cycles'] * 10)})" in saif
    clock_fj = 0
    for pins in re.findall(r"^ \(INSTANCE .*\(CK .*", saif, re.MULTILINE):
        changes = {pin: int(count) for pin, count in re.findall(r"\((\w+) \(T0 [^C]*C (\d+)", pins)}
        prices = {"CK": 3, "GCK": 3, "E": 2} if "GCK" in changes else {"CK": 5}
        clock_fj += sum(changes[pin] * fj for pin, fj in prices.items())
    assert result["by_kind_mj"]["clock"] == pytest.approx(clock_fj / 2 * 1e-12, rel=1e-3)

    modelled = spikedet.run(*case, energy_table="round.toml").summary
    assert modelled.cost.logic_mj.sum() / 2 == pytest.approx(result["logic_mj"], rel=0.03)
    static_mj = result["leakage_mw"] * result["cycles"] / 1e8
    assert modelled.mean["energy_mj"]["static"] == pytest.approx(static_mj, rel=0.01)
    # Each MAC of the dense array clocks at least 9 bits of a sum, at 10 fJ a bit.
    fitted = load_prices("round.toml")
    assert 0.09 < fitted.dense_mac.pj + fitted.dense_nonzero_mac.pj < 5


def test_a_program_keeps_its_state_from_frame_to_frame(liberty):
    stored = Path(__file__).parents[1] / "stored/0.2.0"
    program, frames = open_program(stored / "state.spk"), np.load(stored / "state.npz")["frames"][:4]
    program = replace(program_for(program.network, TINY), host=program.host)
    result = spikedet.power(program, frames, liberty=liberty, samples=64)
    afresh = [spikedet.run(program, frame[None]).summary.mean["ac_ops"] for frame in frames]
    assert result.to_json()["ac_ops"] == spikedet.run(program, frames).summary.mean["ac_ops"] != np.mean(afresh)
    assert sum(unit["logic_mj"] for unit in result.records("units")) == pytest.approx(result.logic_mj)


@pytest.mark.parametrize("seed", range(6))
def test_gates_verilog_and_counts_agree_on_random_networks(core, seed):
    """`run` raises at a register that differs from the Verilog's, and at a count that the RAMs' enables do not show."""
    program = random_program(seed, tensors=4)
    measured = core.run(program, random_inputs(program.network, seed), samples=256)
    assert np.nansum(measured.by_layer) == pytest.approx(measured.by_cell.sum(), rel=0.25)


def test_the_stated_error_covers_that_of_sampling(core):
    program = random_program(1, tensors=2)
    inputs = random_inputs(program.network, 1)
    close = core.run(program, inputs, samples=8192).by_cell.sum()
    draws = [core.run(program, inputs, samples=64, seed=seed) for seed in range(6)]
    errors = [(each.by_cell.sum() - close) / each.variance**0.5 for each in draws]
    assert 0.2 < np.sqrt(np.mean(np.square(errors))) < 2


def test_a_wrong_gate_is_found(core, monkeypatch):
    pins = next(each.cell for each in core.netlist.instances if set(each.cell.inputs) == {"A", "B"}).outputs
    monkeypatch.setitem(pins, "Y", replace(pins["Y"], function=parse_function("A & B")))
    program = random_program(0, tensors=2)
    with pytest.raises(SpikedetError, match="The gates differ from the Verilog"):
        core.run(program, random_inputs(program.network, 0), samples=64)


@pytest.mark.parametrize("column", probe.RAM_COUNTS.values())
def test_a_wrong_count_is_found(core, monkeypatch, column):
    def miscounted(folder, counts, target):
        probe.check_ram_counts(folder, replace(counts, **{column: getattr(counts, column) + 1}), target)

    monkeypatch.setattr("spikedet.sim.power.gates.check_ram_counts", miscounted)
    program = random_program(0, tensors=2)
    with pytest.raises(SpikedetError, match=f"RAMs show .* for {column}"):
        core.run(program, random_inputs(program.network, 0), samples=64)


def test_mistakes_are_refused_before_the_mapping(case, liberty):
    Path("plain.lib").write_text(library_text(clock_gate=False))
    for options, message in [
        ({"liberty": "plain.lib"}, "--no-clock-gating"),
        ({"liberty": "missing.lib"}, "Cannot read missing.lib"),
        ({"liberty": "tiny.spk"}, "not a usable Liberty library"),
        ({"liberty": "plain.lib", "output": "plain.lib"}, "plain.lib"),
        ({"liberty": liberty, "samples": 0}, "samples of a tile"),
    ]:
        with pytest.raises(SpikedetError, match=message):
            spikedet.power(*case, **options)
    assert Path("plain.lib").read_text() == library_text(clock_gate=False)
