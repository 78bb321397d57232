"""Every release opens the files that earlier ones wrote, and gets the results that were recorded then."""

import json
import lzma
import shutil
from pathlib import Path

import numpy as np
import pytest

import spikedet
from spikedet.sim.energy import load_prices
from spikedet.sim.float_model import FloatModel
from spikedet.sim.ports import OutputDecoder, encode_inputs
from spikedet.spec import program_file
from spikedet.spec.target import load_target
from spikedet.sw.training.checkpoint import Checkpoint, load_network
from tests.machine import execute

RELEASES = sorted(file.parent for file in Path(__file__).parent.glob("*/recorded.json"))


@pytest.fixture(params=RELEASES, ids=lambda folder: folder.name)
def recorded(request, tmp_path, monkeypatch):
    """A release's results, with its files in the working folder."""
    monkeypatch.chdir(shutil.copytree(request.param, tmp_path / "files"))
    for packed in Path().glob("*.xz"):
        packed.with_suffix("").write_bytes(lzma.decompress(packed.read_bytes()))
    return json.loads(Path("recorded.json").read_text())


def assert_keeps(model, keys):
    """A later release may have more keys."""
    found = model.model_dump(mode="json") if hasattr(model, "model_dump") else model
    for key, value in keys.items():
        if isinstance(value, dict):
            assert_keeps(found[key], value)
        else:
            assert found[key] == value, key


def assert_recorded_outputs(name, outputs):
    expected = np.load(f"{name}_outputs.npz")
    assert set(outputs) == set(expected)
    for key in expected:
        np.testing.assert_allclose(outputs[key], expected[key][: len(outputs[key])], atol=1e-3)


def assert_runs_as_recorded(name, program):
    spikedet.run(program, f"{name}_frames.npy", outputs="now.npz")
    assert_recorded_outputs(name, np.load("now.npz"))


def test_the_checkpoint(recorded):
    """A new key of the recipe needs a default that means what older checkpoints did."""
    description = Checkpoint.load("detector.safetensors").description
    assert_keeps(description.recipe, recorded["recipe"])
    assert_keeps(description.host, recorded["host"])
    assert_recorded_outputs("detector", load_network("detector.safetensors").forward(np.load("detector_frames.npy")))


def test_the_export(recorded):
    assert_keeps(FloatModel("detector.onnx").host, recorded["host"])
    assert_runs_as_recorded("detector", spikedet.compile("detector.onnx").program)


@pytest.mark.parametrize("later_core", [False, True])
def test_the_program(recorded, later_core, monkeypatch):
    monkeypatch.setattr(program_file, "SCHEDULE_REVISION", program_file.SCHEDULE_REVISION + later_core)
    program = program_file.load_program("blocks.spk")
    assert_keeps(program.target, recorded["target"])
    assert_runs_as_recorded("blocks", program)


def test_the_programs_instructions(recorded):
    """The simulator takes values from the network. If only this fails, raise `program_file.SCHEDULE_REVISION`."""
    program = program_file.load_program("blocks.spk")
    inputs = encode_inputs(program.network, {program.network.inputs[0].name: np.load("blocks_frames.npy")[:1]})
    assert_recorded_outputs("blocks", OutputDecoder(program.network)(execute(program.schedule, program.target, inputs)))


def test_the_program_for_events(recorded):
    frames = spikedet.run("events.spk", "events.dat", outputs="now.npz").frames
    assert [[list(found.box) for found in frame.detections] for frame in frames] == recorded["event_boxes"]
    outputs = np.load("now.npz")
    np.testing.assert_allclose(outputs["scores"], 1 / (1 + np.exp(-outputs["logits"])), atol=1e-6)


def test_the_target_and_the_energy_table(recorded):
    assert_keeps(load_target("target.toml"), recorded["target"])
    assert_keeps(load_prices("energy.toml"), recorded["prices"])
