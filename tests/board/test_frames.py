"""Whole programs on the simulated board."""

import dataclasses
import json
import os
import select
import threading
from contextlib import closing, contextmanager

import numpy as np
import pytest

import spikedet
from spikedet.cli import main
from spikedet.sim.board import link, simulation
from spikedet.sim.board.backend import BoardRunner
from spikedet.sim.simulator import Simulator
from spikedet.spec.host import Head, Host, Level
from spikedet.spec.image import raw_image
from spikedet.spec.link import BAUD
from spikedet.spec.program_file import save_program
from spikedet.support.errors import SpikedetError
from tests.board.rig import BINS, TARGET, NoisyPort, detector_network, frame
from tests.hw.programs import program_for, random_program
from tests.networks import random_inputs

HOST = Host(head=Head(levels=(Level(stride=1, boxes="boxes", scores="scores"),), bins=BINS))
DETECTOR = dataclasses.replace(program_for(detector_network(), TARGET), host=HOST.to_json())


def assert_same(result, expected):
    assert result.outputs.keys() == expected.outputs.keys()
    for name, values in expected.outputs.items():
        np.testing.assert_array_equal(result.outputs[name], values)
    assert (result.ac_ops, result.dram_bytes) == (expected.counts.ac_ops.sum(), expected.counts.dram_bytes.sum())


@pytest.mark.parametrize("seed", range(3))
def test_a_random_network_gives_the_simulators_outputs_in_about_its_cycles(board, seed):
    program = random_program(seed, TARGET)
    board.preload(raw_image(program))
    inputs = random_inputs(program.network, seed)
    result, expected = BoardRunner(program, board, "test").run(inputs), Simulator(program).run(inputs)
    assert_same(result, expected)
    assert expected.counts.cycles.sum() == pytest.approx(result.cycles, rel=0.05)


def test_a_model_goes_wholly_over_a_noisy_link(board):
    rng, port = np.random.default_rng(0), NoisyPort(board)

    def noise(at, byte):
        return [byte] if rng.random() > 1 / 4000 else [byte ^ 1] * int(rng.integers(3))

    port.disturb(outward=noise, inward=noise)
    runner = BoardRunner(DETECTOR, port, "test")
    assert_same(runner.run({"pixels": frame(0)}), Simulator(DETECTOR).run({"pixels": frame(0)}))
    assert runner.driver.link.sent > len(raw_image(DETECTOR))
    assert runner.driver.link.retries


def test_a_program_that_the_board_holds_is_not_sent_again(board):
    board.preload(raw_image(DETECTOR))
    assert BoardRunner(DETECTOR, board, "test").driver.link.sent < len(raw_image(DETECTOR)) / 4


def test_a_reset_between_frames_is_reported(board):
    board.preload(raw_image(DETECTOR))
    runner = BoardRunner(DETECTOR, board, "test")
    board.press_reset()
    with pytest.raises(SpikedetError, match="was reset"):
        runner.run({"pixels": frame(0)})


@pytest.mark.parametrize(("part", "message"), [("instructions", "BAD_INSTRUCTION"), ("weights", "simulator differ")])
def test_memory_that_changes_under_a_program_is_reported(board, part, message):
    board.preload(raw_image(DETECTOR))
    runner = BoardRunner(DETECTOR, board, "test")
    damaged = dataclasses.replace(DETECTOR.schedule, **{part: getattr(DETECTOR.schedule, part) ^ 2})
    board.preload(raw_image(dataclasses.replace(DETECTOR, schedule=damaged)))
    with pytest.raises(SpikedetError, match=message):
        runner.run({"pixels": frame(0)})


@pytest.mark.parametrize(
    ("keys", "message"),
    [({"neurons": 4}, "another core"), ({"clock_mhz": 33}, "runs at"), ({"dram_bytes_per_cycle": 8}, "2 bytes a")],
)
def test_a_program_for_another_target_is_refused(board, keys, message):
    with pytest.raises(SpikedetError, match=message):
        BoardRunner(program_for(detector_network(), TARGET.model_copy(update=keys)), board, "test")


@contextmanager
def serial_device(board):
    """A pseudo-terminal whose other end is the board."""
    ours, theirs = os.openpty()
    stop = threading.Event()

    def carry():
        while not stop.is_set():
            if select.select([ours], [], [], 0.01)[0]:
                board.write(os.read(ours, 4096))
                while data := board.read(256):
                    os.write(ours, data)

    thread = threading.Thread(target=carry)
    thread.start()
    try:
        yield os.ttyname(theirs)
    finally:
        stop.set()
        thread.join()
        os.close(ours)
        os.close(theirs)


def test_the_command_finds_the_simulators_boxes_and_reads_only_those(board, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(link, "TIMEOUT_SECONDS", 120)  # this board is far slower than a real one
    program, frames, results = tmp_path / "model.spk", tmp_path / "frames.npy", tmp_path / "run.json"
    save_program(DETECTOR, program)
    np.save(frames, np.concatenate([frame(0), frame(1)]))
    with serial_device(board) as port:
        main(["run", str(program), str(frames), "--backend", "board", "--port", port, "--json", str(results)])
    assert f"The board on {port} counted" in capsys.readouterr().out

    found = json.loads(results.read_text())["frames"]
    for ours, simulated in zip(found, spikedet.run(DETECTOR, frames).frames, strict=True):
        assert ours["detections"]
        assert ours["detections"] == json.loads(json.dumps(simulated.to_json()["detections"]))
        assert ours["link_bytes"] < 12 * 12 * 4 * BINS * 2 / 2  # half of the boxes


def test_saved_outputs_are_whole_on_the_port_sim(tmp_path, monkeypatch):
    monkeypatch.setattr(simulation, "FASTEST_CYCLES_PER_BIT", 1e6 * TARGET.clock_mhz / BAUD)  # saves a second build
    np.save(tmp_path / "frame.npy", frame(0))
    files = {"outputs": tmp_path / "outputs.npz", "report": tmp_path / "report.html"}
    spikedet.run(DETECTOR, tmp_path / "frame.npy", backend="board", port="sim:ulx3s-85f", **files)
    with closing(np.load(files["outputs"])) as saved:
        np.testing.assert_array_equal(saved["boxes"], Simulator(DETECTOR).run({"pixels": frame(0)}).outputs["boxes"])
    assert "The board on sim:ulx3s-85f counted" in files["report"].read_text(encoding="utf-8")


@pytest.mark.parametrize("options", [{"backend": "board"}, {"port": "COM3"}])
def test_a_board_and_a_port_go_together(options):
    with pytest.raises(SpikedetError, match="go together"):
        spikedet.run(DETECTOR, "frames.npy", **options)
