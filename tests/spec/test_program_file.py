from dataclasses import replace

import numpy as np
import pytest

from spikedet.compiler.schedule import schedule
from spikedet.report.listing import listing
from spikedet.runtime.model_files import open_program
from spikedet.sim.simulator import Simulator
from spikedet.spec import program_file
from spikedet.spec.program import Program
from spikedet.spec.program_file import load_program, save_program
from spikedet.spec.target import Target
from spikedet.support.errors import SpikedetError
from tests.networks import random_inputs, random_network


@pytest.fixture(scope="module")
def program():
    network, target = random_network(3), Target(lanes=64)
    return Program(network, target, schedule(network, target), '{"names": ["navío"]}')


@pytest.fixture
def saved(program, tmp_path):
    save_program(program, tmp_path / "model.spk")
    return tmp_path / "model.spk"


def test_a_saved_program_runs_the_same(program, saved):
    loaded, inputs = load_program(saved), random_inputs(program.network, 0)
    before, after = Simulator(program).run(inputs), Simulator(loaded).run(inputs)
    np.testing.assert_equal(after.outputs, before.outputs)
    np.testing.assert_equal(after.counts.cycles, before.counts.cycles)
    assert (loaded.host, loaded.target) == (program.host, program.target)


def test_its_network_can_be_scheduled_for_another_target(program, saved):
    network, target, inputs = load_program(saved).network, Target(lanes=16), random_inputs(program.network, 0)
    moved = Simulator(Program(network, target, schedule(network, target)))
    np.testing.assert_equal(moved.run(inputs).outputs, Simulator(program).run(inputs).outputs)


def test_any_damage_is_recognised(saved):
    content, rng = saved.read_bytes(), np.random.default_rng(0)
    header_bytes = int.from_bytes(content[:8], "little")
    damaged = [b"", b"lanes = 64", content[:100], content[:-1], content + b"\0"]
    for at in [*rng.integers(header_bytes, size=150), *rng.integers(len(content), size=50)]:
        damaged.append(content[:at] + bytes([content[at] ^ 1 << rng.integers(8)]) + content[at + 1 :])
    for variant in damaged:
        saved.write_bytes(variant)
        with pytest.raises(SpikedetError, match=r"model\.spk"):
            load_program(saved)


def test_a_newer_format_asks_for_an_upgrade(program, saved, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(program_file, "FORMAT_VERSION", program_file.FORMAT_VERSION + 1)
        save_program(program, saved)
    with pytest.raises(SpikedetError, match="Upgrade spikedet"):
        load_program(saved)


def test_a_program_for_another_instruction_set_is_scheduled_again(program, saved, monkeypatch, caplog):
    with monkeypatch.context() as patch:
        patch.setattr(program_file, "SCHEDULE_REVISION", 0)
        patch.setattr(Target, "model_dump", lambda target: {**dict(target), "a_key_that_has_gone": 1})
        save_program(replace(program, schedule="in a form that no release reads now"), saved)
    opened = open_program(saved)
    assert (opened.target, opened.host) == (program.target, program.host)
    assert list(listing(opened)) == list(listing(program))
    assert "scheduled again" in caplog.text


def test_the_listing_has_every_layer_and_instruction_on_lines_of_their_own(program):
    layers = (replace(program.network.layers[0], name="two\nlines\x1b[31m"), *program.network.layers[1:])
    lines = list(listing(replace(program, network=replace(program.network, layers=layers))))
    assert all(line.isprintable() for line in lines)
    assert sum(line.startswith("layer ") for line in lines) == len(layers)
    assert lines[-1].split() == [str(len(program.schedule.instructions) - 1), "END"]
