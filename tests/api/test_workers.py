import shutil
import socket

import cv2
import numpy as np
import onnx
import pytest
from onnx import numpy_helper

import spikedet
from spikedet.runtime import evaluation
from spikedet.sim.backend import SimulatorBackend
from spikedet.support import workers
from spikedet.support.result_cache import ResultCache

IMAGES = 4 * evaluation.PART_SAMPLES


@pytest.fixture(autouse=True)
def many(tmp_path, monkeypatch):
    """Images of one tile each, whose cells are of random brightness. The brightest is not always the labelled one."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("SPIKEDET_CACHE", str(tmp_path / "cache"))
    (tmp_path / "val").mkdir()
    for number, cells in enumerate(np.random.default_rng(0).integers(0, 200, (IMAGES, 4, 6), np.uint8)):
        cells[1, 2] = 160 + 3 * number
        cv2.imwrite(f"val/{number:02}.png", np.kron(cells, np.ones((8, 8), np.uint8)))
        (tmp_path / f"val/{number:02}.txt").write_text(f"0 {20 / 48} {12 / 32} {8 / 48} {8 / 32}")


@pytest.fixture
def simulated(monkeypatch):
    """Each frame that this process simulates."""
    frames, call = [], SimulatorBackend.run
    monkeypatch.setattr(SimulatorBackend, "run", lambda self, frame: frames.append(frame) or call(self, frame))
    return frames


def interrupt(model, **options):
    def progress(task, done, total):
        if done > 3 * evaluation.PART_SAMPLES:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        spikedet.eval(model, "val", progress=progress, workers=1, **options)


def test_eval_resumes_with_the_same_result_and_then_keeps_nothing(program, simulated, tmp_path):
    whole = spikedet.eval(program, "val", workers=1)
    assert whole.summary.mean["cycles"] == spikedet.run(program, "val").summary.mean["cycles"]
    interrupt(program)
    simulated.clear()
    assert spikedet.eval(program, "val", workers=1).to_json() == whole.to_json()
    assert len(simulated) == 2 * evaluation.PART_SAMPLES  # the first part, and the one that was cut short
    assert not list(tmp_path.glob("cache/results/*"))


@pytest.mark.parametrize("change", ["target", "image", "option", "damage"])
def test_nothing_is_reused_after_a_change(model, simulated, tmp_path, change):
    spikedet.compile(model, "m.spk")
    interrupt("m.spk")
    if change == "target":
        spikedet.compile(model, "m.spk", target="small")
    if change == "image":
        shutil.copy("val/00.png", "val/10.png")
    for kept in tmp_path.glob("cache/results/*/*") if change == "damage" else ():
        kept.write_bytes(kept.read_bytes()[:100])
    simulated.clear()
    spikedet.eval("m.spk", "val", workers=1, nms_iou=0.3 if change == "option" else None)
    assert len(simulated) == IMAGES


def test_other_weights_in_external_data_are_another_model(model, tmp_path):
    def save(gain):
        changed = onnx.load(model)
        weights = next(each for each in changed.graph.initializer if each.name == "score_weights")
        weights.CopyFrom(numpy_helper.from_array(np.full((1, 1, 1, 1), gain, np.float32), weights.name))
        (tmp_path / "data").unlink(missing_ok=True)
        onnx.save(changed, "m.onnx", save_as_external_data=True, location="data", size_threshold=0)

    save(-1)
    expected = spikedet.eval("m.onnx", "val")
    save(1)
    interrupt("m.onnx")
    save(-1)
    assert spikedet.eval("m.onnx", "val") == expected


def test_a_cache_that_cannot_be_written_does_not_stop_the_work(program, monkeypatch, caplog):
    monkeypatch.setenv("SPIKEDET_CACHE", "val/00.png")
    assert spikedet.eval(program, "val", workers=1).images == IMAGES
    assert caplog.text.count("cannot resume") == 1


def test_long_work_moves_to_other_processes(program, simulated, monkeypatch):
    alone = spikedet.eval(program, "val", workers=1)
    monkeypatch.setattr(workers, "WORTH_PROCESSES_SECONDS", 0)
    monkeypatch.setattr(workers, "usable_cores", lambda: 2)
    simulated.clear()
    assert spikedet.eval(program, "val").to_json() == alone.to_json()
    assert len(simulated) == IMAGES - evaluation.PART_SAMPLES


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    distributed = pytest.importorskip("distributed")
    local = {"host": "127.0.0.1", "dashboard_address": None, "local_directory": tmp_path_factory.mktemp("dask")}
    local["scheduler_kwargs"] = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(n_workers=1, threads_per_worker=2, processes=True, **local) as started:
        yield started.scheduler_address


def test_a_cluster_gives_the_same_results(cluster, model, program, simulated):
    small = {"lanes": [16, 32], "sram_kib": [8], "bandwidth": [8], "windows": [3], "frames": 2}
    scored = spikedet.eval(program, "val", cluster=cluster)
    assert len(simulated) == evaluation.PART_SAMPLES
    assert scored.to_json() == spikedet.eval(program, "val", workers=1).to_json()
    swept = spikedet.explore(model, "val", cluster=cluster, **small)
    shutil.rmtree("cache")
    assert swept.to_json() == spikedet.explore(model, "val", workers=1, **small).to_json()


def test_an_address_with_no_scheduler_is_a_mistake(command, program, monkeypatch):
    pytest.importorskip("distributed")
    monkeypatch.setattr(workers, "CLUSTER_SECONDS", 0.2)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{deaf.getsockname()[1]}"
        assert f"Dask cluster at {address}" in command("eval", program, "val", "--cluster", address, status=2)


def test_a_worker_with_other_files_or_code_is_refused(cluster, program, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(spikedet.SpikedetError, match="same files"):
        patch.setattr(evaluation.Evaluator, "_files", lambda self, part: "as this process sees them")
        spikedet.eval(program, "val", cluster=cluster)
    monkeypatch.setattr(workers, "code_fingerprint", lambda: "another release")
    with workers.Workers(cluster=cluster) as team, pytest.raises(spikedet.SpikedetError, match="another spikedet"):
        list(team.map(lambda: dict, dict, {"task": ()}, ResultCache(None)))
