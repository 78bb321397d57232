import csv
import json

import numpy as np
import pytest
import torch
from torch import nn

import spikedet
from spikedet.cli import main
from spikedet.nn import replace_neurons
from spikedet.support.errors import SpikedetError
from spikedet.sw.training.checkpoint import Checkpoint
from spikedet.sw.training.distillation import distillation_loss
from spikedet.sw.training.initial_weights import inherited_keys
from tests.sw.training.networks import Small


@pytest.mark.parametrize("settling", [0, 0.15])
def test_a_short_run_saves_the_statistics_of_its_final_weights(data, quick, tmp_path, settling, no_export):
    torch.manual_seed(0)
    network, seen = replace_neurons(Small(1), nn.ReLU), []
    network.register_forward_pre_hook(lambda module, given: seen.append(given[0]) if module.training else None)
    changes = {"spike_budget": 0, "least_epoch": 60, "learning_rate": 0.05, "settling": settling}
    spikedet.train(data, tmp_path, model=network, **quick | changes)
    with torch.no_grad():
        sums = network.eval().body[2].conv(network.body[:2](torch.cat([x for x in seen if x.shape[3] == 64])))
    norm = network.body[2].norm
    assert ((norm.running_mean - sums.mean((0, 2, 3))) / sums.std((0, 2, 3))).abs().mean() < 0.1
    assert (norm.running_var / sums.var((0, 2, 3))).log().abs().mean() < 0.3
    assert any(frames.shape[2:] == (64, 96) for frames in seen) == bool(settling)


def test_fine_tuning_keeps_the_budget_unless_another_is_given(trained):
    start = Checkpoint.load(trained.checkpoint)
    assert inherited_keys(start, "laptop", {})["spike_budget"] == 0.3
    for preset, changes in [("ships", {}), ("laptop", {"cycle_budget": 1e6}), ("laptop", {"neuron": "relu"})]:
        assert "spike_budget" not in inherited_keys(start, preset, changes)


def test_fine_tuning_takes_the_checkpoints_own_layout_in_any_spelling(trained):
    start = Checkpoint.load(trained.checkpoint)
    assert inherited_keys(start, "laptop", {"attention": "DSSA", "width": "1.00"})["attention"] == "full"
    with pytest.raises(SpikedetError, match=r"has width 1(\.0)?, not 0\.5"):
        inherited_keys(start, "laptop", {"width": "0.5"})


def test_a_result_shows_itself_and_its_module_loads(trained):
    assert repr(trained).startswith(f"<Trained: {trained.onnx}, 2 epochs, mAP50 ")
    assert [row["epoch"] for row in trained.records()] == [1, 2]
    assert trained.records("dead_channels")[0].items() >= {"layer": "stem.neuron", "channels": 16}.items()
    stem = spikedet.nn.load_checkpoint(trained.checkpoint).stem.conv.weight
    assert torch.equal(stem, Checkpoint.load(trained.checkpoint).groups["model"]["stem.conv.weight"])


def test_a_budget_in_cycles_is_met_on_the_simulator(data, quick, tmp_path):
    def cycles(folder, **budget):
        torch.manual_seed(0)
        changes = {"spike_budget": 0, "least_epoch": 100, "learning_rate": 0.02, "validations": 1} | budget
        trained = spikedet.train(data, tmp_path / folder, model=Small(1), **quick | changes)
        frames = spikedet.run(trained.onnx, data.parent / "images" / "train").frames
        return trained, np.mean([frame.figures["cycles"] for frame in frames])

    budget = 0.85 * cycles("free", epochs=1)[1]
    trained, measured = cycles("held", epochs=6, cycle_budget=budget)
    assert trained.cost["cycles"] == pytest.approx(measured) and 0.85 * budget < measured < 1.03 * budget


def test_distillation_compares_the_levels_and_bins_that_both_heads_have():
    torch.manual_seed(0)
    teacher = [torch.randn(2, depth, side, side) for side in (8, 4, 2) for depth in (64, 3)]
    student = [each.unflatten(1, (4, 16))[:, :, :12].flatten(1, 2) + 5 for each in teacher[:4:2]]
    student = [student[0], teacher[1], student[1], teacher[3]]
    assert distillation_loss(student, teacher) == pytest.approx(0, abs=1e-5)
    for changed in range(4):
        other = [each.flip(3) if number == changed else each for number, each in enumerate(student)]
        assert distillation_loss(other, teacher) > 0.01
    even, sure = torch.zeros(1, 2), torch.tensor([[0.9, 0.1]]).log()
    assert distillation_loss(even, sure) == pytest.approx(0.9 * np.log(1.8) + 0.1 * np.log(0.2))


def test_the_command_fine_tunes_the_shipped_model_and_says_what_it_chose(make_data, tmp_path, capsys, no_export):
    words = "--weights ships --teacher ships --logger csv --epochs 1 --set batch=4 --set crop=64 --device cpu"
    main(["train", str(make_data(["ship"])), "-o", str(tmp_path), "--json", str(tmp_path / "a.json"), *words.split()])
    printed, result = capsys.readouterr().out, json.loads((tmp_path / "a.json").read_text())
    for part in (
        "6 images",
        "Preset laptop: scale",
        "64×96 with 1 channel",
        "3 steps of 4 pictures in 1 epoch,",
        "spikes a",
        "channel",
    ):
        assert part in printed
    assert result["choices"]["steps"] == 3 and result["history"][0]["losses"]["teacher"] > 0
    (row,) = csv.DictReader(next(tmp_path.glob("logs/*/metrics.csv")).read_text().splitlines())
    assert float(row["box_loss"]) == result["history"][0]["losses"]["box"]


@pytest.mark.parametrize(
    ("present", "device", "cause"),
    [(0, "cuda", "finds no cuda device"), (1, "cuda", "is 2, but PyTorch finds only 1"), (1, "tpu", "The kinds are")],
)
def test_a_missing_device_is_explained(present, device, cause, monkeypatch, tmp_path):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: present)
    with pytest.raises(spikedet.SpikedetError, match=cause):
        spikedet.train("data.yaml", tmp_path, device=device, devices=2)
