import csv
import json
import subprocess
import sys
from contextlib import ExitStack

import pytest
import torch
from torch import nn

import spikedet
from spikedet import train
from spikedet.support.errors import SpikedetError
from spikedet.sw.training import devices, run
from spikedet.sw.training.checkpoint import Checkpoint, load_network
from tests.api.test_files import contents, disk_full_at
from tests.sw.training.networks import Small


def weights(path, group="model"):
    return Checkpoint.load(path).groups[group]


def test_a_run_leaves_checkpoints_curves_and_a_model(trained):
    folder = trained.onnx.parent
    expected = {"best.safetensors", "last.safetensors", "model.safetensors", "model.onnx", "history.csv", "curves.png"}
    assert {path.name for path in folder.glob("[!.]*")} == expected
    rows = list(csv.DictReader((folder / "history.csv").read_text().splitlines()))
    assert [float(row["box_loss"]) for row in rows] == [epoch.losses["box"] for epoch in trained.history]
    final, last = (weights(path)["stem.conv.weight"] for path in (trained.checkpoint, folder / "last.safetensors"))
    torch.testing.assert_close(final, last, rtol=0, atol=last.abs().max().item() / 127)


def test_a_users_network_learns_two_classes(make_data, quick, tmp_path):
    data = make_data(("dim", "bright"), count=16)
    torch.manual_seed(0)
    changes = {"epochs": 3, "least_epoch": 600, "batch": 8, "learning_rate": 0.02, "brightness": 0, "gamma": 0}
    result = train(data, tmp_path, model=Small(2), **quick | changes | {"spike_budget": 0})
    scores = spikedet.eval(result.checkpoint, data, network=Small(2))
    assert scores.map50 > 0.8
    assert scores.map50 == pytest.approx(result.history[-1].map50, abs=0.02)
    best = Checkpoint.load(tmp_path / "best.safetensors").description.history[-1]
    assert best.map50_95 == max(epoch.map50_95 for epoch in result.history)
    with pytest.raises(SpikedetError, match="defined in Python"):
        load_network(result.checkpoint)


def test_an_interrupted_run_resumes_to_the_same_weights(data, quick, trained, tmp_path, no_export):
    def interrupt(activity, done, total):
        if done == total - 1:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        train(data, tmp_path, progress=interrupt, **quick)
    repeated = []
    resumed = train(data, tmp_path, on_epoch=repeated.append, **quick)
    assert [epoch.epoch for epoch in repeated] == [2]
    torch.testing.assert_close(weights(resumed.checkpoint), weights(trained.checkpoint), rtol=0, atol=0)


def test_a_full_disk_keeps_the_last_epoch_and_the_run_resumes(data, quick, trained, tmp_path, no_export):
    saved = {}
    with ExitStack() as disk, pytest.raises(SpikedetError, match="Cannot write"):

        def fill_the_disk(epoch):
            saved.update(contents(tmp_path))
            disk.enter_context(disk_full_at(100_000))

        train(data, tmp_path, on_epoch=fill_the_disk, **quick)
    assert contents(tmp_path).items() <= saved.items() and len(list(tmp_path.glob("[!.]*"))) == 4
    torch.testing.assert_close(weights(train(data, tmp_path, **quick).checkpoint), weights(trained.checkpoint))


def test_fine_tuning_keeps_the_network_and_renews_the_classes(make_data, quick, trained, tmp_path, no_export):
    data = make_data(("a", "b", "c"), colour=True)
    tuned = train(data, tmp_path, weights=trained.checkpoint, **quick | {"epochs": 1, "learning_rate": 1e-7})
    before, after = weights(trained.checkpoint), weights(tuned.checkpoint)
    assert after["head.0.scores.weight"].shape[0] == 3
    for name in ("stem.conv.weight", "head.1.boxes.weight"):
        torch.testing.assert_close(after[name], before[name], rtol=0, atol=before[name].abs().max().item() / 100)


@pytest.mark.parametrize(
    "changes",
    [
        {"preset": "coco", "model": "n", "size": "64", "device_batch": 2, "channels": "3"},
        {"preset": "nwpu", "model": "t", "size": 64, "neuron": "relu", "spike_budget": 0, "attention": "no_global"},
    ],
)
def test_the_papers_presets_run(data, quick, tmp_path, changes, no_export):
    result = train(data, tmp_path, **quick | {"epochs": 1} | changes)
    assert load_network(result.checkpoint).shape[1:] == (64, 64)
    assert all(0 < loss < 100 for loss in result.history[0].losses.values())


@pytest.mark.parametrize(
    ("features", "precision"), [({"avx2": True}, "32-true"), ({"avx512_bf16": True}, "bf16-mixed")]
)
def test_precision_is_mixed_only_where_the_hardware_has_it(monkeypatch, features, precision):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: features)
    assert devices.best_precision("cpu") == precision


def test_mixed_precision_gives_nearly_the_same_loss(data, quick, tmp_path, monkeypatch, no_export):
    losses = []
    for precision in ("32-true", "bf16-mixed"):
        monkeypatch.setattr(run, "best_precision", lambda _, precision=precision: precision)
        torch.manual_seed(0)
        result = train(data, tmp_path / precision, model=Small(1), **quick | {"epochs": 1})
        losses.append(sum(result.history[0].losses.values()))
    assert losses[0] != losses[1] and losses[0] == pytest.approx(losses[1], rel=0.1)


def test_two_processes_train_one_network(data, quick, tmp_path):
    script = tmp_path / "two.py"
    script.write_text(f"""
import os, torch
from spikedet.nn import SpikeDet
from spikedet import train
network = SpikeDet("t", 1, 1)
train({str(data)!r}, {str(tmp_path / "run")!r}, model=network, devices=2, **{json.dumps(quick)})
torch.save(dict(network.named_parameters()), {str(tmp_path)!r} + "/rank" + os.environ["LOCAL_RANK"])
torch.distributed.barrier()
""")
    subprocess.run([sys.executable, script], check=True, timeout=300)
    first, second = (torch.load(tmp_path / f"rank{rank}", weights_only=True) for rank in (0, 1))
    torch.testing.assert_close(first, second, rtol=0, atol=0)
    assert torch.equal(first["stem.conv.weight"], weights(tmp_path / "run" / "model.safetensors")["stem.conv.weight"])


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"preset": "fast"}, "no preset 'fast'"),
        ({"epoch": 3}, "no key 'epoch'"),
        ({"epochs": 0}, "epochs is 0 but must be greater"),
        ({"model": "q"}, "model is 'q' but must be"),
        ({"spike_budget": "nan"}, "spike_budget is 'nan' but must be"),
        ({"neuron": "relu"}, "no spikes to budget"),
        ({"device": "tpu"}, "kinds are cpu"),
        ({"devices": 3}, "equal share"),
        ({"model": nn.Conv2d(1, 1, 1)}, "DetectionHead"),
        ({"model": Small(1), "neuron": "relu", "spike_budget": 0}, "would not change your own network"),
        ({"model": nn.Sequential(nn.Conv2d(1, 1, 1), nn.ReLU())}, "convert_relu"),
        ({"loggers": ["diary"]}, "no logger 'diary'"),
        ({"teacher": "ships"}, "has the classes"),
        ({"cycle_budget": 1e6, "target": "vast"}, "vast"),
        ({"model": Small(2)}, "To train on 1 classes"),
        ({"model": Small(1), "channels": 3}, "fails on a 3×64×64"),
    ],
)
def test_mistakes_are_named_before_anything_is_written(data, quick, tmp_path, changes, message):
    with pytest.raises(SpikedetError, match=message):
        train(data, tmp_path / "run", **quick | changes)
    assert not (tmp_path / "run").exists()
