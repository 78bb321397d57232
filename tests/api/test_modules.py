"""A researcher's own module and tensors, with PyTorch as the judge."""

import numpy as np
import onnxruntime
import pytest
import snntorch
import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

import spikedet
from spikedet.spec.host import Head, Host, Level, Preprocessing
from spikedet.sw.training.checkpoint import Checkpoint, Description
from spikedet.sw.training.recipes import Recipe

STEPS, CLASSES = 3, 4


class Network(nn.Module):
    """Its weights fit int8 and its leak is ½, so its program loses nothing."""

    def __init__(self):
        super().__init__()
        self.conv, self.lif, self.fc = nn.Conv2d(1, 4, 3, padding=1), snntorch.Leaky(beta=0.5), nn.Linear(64, CLASSES)
        for number, values in enumerate(self.parameters()):
            values.data = torch.randint(-15, 16, values.shape, generator=torch.manual_seed(number)) / 64

    def spikes(self, frames):
        membrane = self.lif.reset_mem()
        for _ in range(STEPS):
            spikes, membrane = self.lif(self.conv(frames), membrane)
            yield spikes

    def forward(self, frames):
        return sum(self.fc(nn.functional.max_pool2d(spikes, 2).flatten(1)) for spikes in self.spikes(frames))


@pytest.fixture(scope="module")
def frames():
    return torch.randint(0, 4, (20, 1, 8, 8), generator=torch.manual_seed(0)).float()


@pytest.fixture(scope="module")
def labels(frames):
    """The network gets the first 15 right."""
    said = Network()(frames).argmax(1)
    return torch.cat([said[:15], (said[15:] + 1) % CLASSES])


@pytest.fixture(scope="module")
def compiled(frames):
    return spikedet.compile(Network(), calibrate=frames)


def test_a_module_runs_on_frames_and_gives_its_outputs_and_spikes(frames):
    network = Network()
    result = spikedet.run(network, frames)
    (logits,) = result.outputs(frame=2).values()
    np.testing.assert_array_equal(logits, network(frames[2:3]).detach())
    spikes = torch.cat(list(network.spikes(frames[2:3]))).detach().permute(0, 2, 3, 1).numpy()
    ours = result.spike_map("conv", frame=2)
    assert spikes.any() and ours.shape == spikes.shape
    np.testing.assert_array_equal(np.sort(ours), np.sort(spikes))  # The compiler may reorder the channels.


def test_a_module_and_its_program_are_scored_on_tensors(compiled, frames, labels, tmp_path):
    loader = DataLoader(TensorDataset(frames, labels), batch_size=6)
    assert spikedet.eval(Network(), loader).top1 == 0.75
    scored = spikedet.eval(compiled, (frames, labels), report=tmp_path / "report.html", workers=2)
    assert scored.top1 == 0.75 and scored.summary.count == 20
    assert {row["input"] for row in scored.records("worst")} == {f"input {number}" for number in range(15, 20)}
    rows = spikedet.compare([Network(), compiled], loader).records()
    assert [(row["model"], row["top1"]) for row in rows] == [("Network 1", 0.75), ("program 2", 0.75)]
    assert rows[0]["cycles"] > 0


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (lambda frames, labels: frames, r"\(inputs, labels\)"),
        (lambda frames, labels: TensorDataset(frames, labels), "DataLoader"),
        (lambda frames, labels: (frames, labels[1:]), "one class number for each"),
        (lambda frames, labels: (frames, nn.functional.one_hot(labels)), "one class number for each"),
        (lambda frames, labels: (frames, labels + CLASSES), "classes are 0 to 3"),
    ],
)
def test_labels_that_do_not_fit_are_explained(compiled, frames, labels, data, cause):
    with pytest.raises(spikedet.SpikedetError, match=cause):
        spikedet.eval(compiled, data(frames, labels))


def test_a_module_is_exported_after_training_has_left_membranes_in_it(frames, tmp_path):
    network = Network()
    expected = network(frames).detach()[:1]
    for _ in range(2):  # An export replaces an earlier one.
        file = spikedet.export(network, tmp_path / "network.onnx", size=(8, 8))
    (logits,) = onnxruntime.InferenceSession(file).run(None, {"frame": frames[:1].numpy()})
    np.testing.assert_array_equal(logits, expected)


def test_a_refusal_names_the_module_and_no_temporary_file(frames):
    with pytest.raises(spikedet.SpikedetError, match="Cannot compile the module: "):
        spikedet.compile(nn.Sequential(nn.Conv2d(1, 2, 3), nn.SiLU(), nn.Conv2d(2, 2, 3)), calibrate=frames)


def test_a_lif_layers_rate_and_map_leave_out_its_currents_and_its_pooling(compiled, frames, tmp_path):
    spikes = torch.stack(list(Network().spikes(frames))).detach()  # steps × frames × channels × height × width
    result = spikedet.run(compiled, frames, report=tmp_path / "report.html")
    row = next(row for row in result.records("layers") if row["name"] == "conv")
    assert row["firing_rate"] == result.summary.mean["firing_rate"] == pytest.approx(float(spikes.mean()))
    peak = spikes[:, 0].sum(0).mean(0).max()
    assert f"conv<br>3×8×8×4, peak {peak:.2f}" in (tmp_path / "report.html").read_text()


def test_a_lif_layer_has_a_heat_map(tmp_path):
    image = np.random.default_rng(0).integers(0, 256, (8, 8), np.uint8)
    program = spikedet.compile(Network(), size=(8, 8), preprocessing={"divisor": 64}, task="classify").program
    (drawn,) = spikedet.eigencam(program, image, tmp_path, layer="conv")
    assert drawn.picture.is_file()


class Perceptron(nn.Module):
    def __init__(self, neuron):
        super().__init__()
        self.hidden, self.neuron, self.last = nn.Linear(3 * 4 * 6, 5), neuron, nn.Linear(5, CLASSES)

    def forward(self, frames):
        return self.last(self.neuron(self.hidden(frames.flatten(1))))


@pytest.mark.parametrize("neuron", [nn.ReLU, lambda: snntorch.Leaky(beta=0.5, init_hidden=True)])
def test_the_size_gives_a_perceptron_its_input(neuron, tmp_path):
    file = spikedet.export(Perceptron(neuron()), tmp_path / "network.onnx", size=(4, 6))
    assert onnxruntime.InferenceSession(file).get_inputs()[0].shape == [1, 3, 4, 6]
    with pytest.raises(spikedet.SpikedetError, match="takes images of"):
        spikedet.export(Perceptron(neuron()), tmp_path / "network.onnx", size=(7, 7))


class Cells(nn.Module):
    """It puts a box on every white cell of 8×8 pixels."""

    def __init__(self):
        super().__init__()
        self.stem, self.neuron = nn.Conv2d(1, 1, 8, 8, bias=False), spikedet.nn.TELIF(4)
        self.box, self.score = nn.Conv2d(1, 8, 1, bias=False), nn.Conv2d(1, 1, 1)
        for values, value in zip(self.parameters(), (7 / 64, 1, 1, -5), strict=True):
            nn.init.constant_(values, value)

    def forward(self, frames):
        spikes = self.neuron(self.stem(frames))
        return self.box(spikes), self.score(spikes)


def test_a_loaded_module_keeps_its_head_and_names_until_its_outputs_change(tmp_path):
    head = Head(levels=(Level(stride=8, boxes="boxes_8", scores="scores_8"),), bins=2)
    host = Host(preprocessing=Preprocessing(), head=head, names=("buoy",))
    description = Description(own_network=True, recipe=Recipe(), shape=(1, 32, 64), host=host)
    Checkpoint(tmp_path / "cells.safetensors", description, {"model": Cells().state_dict()}).save()
    module = spikedet.nn.load_checkpoint(tmp_path / "cells.safetensors", Cells())
    image = np.zeros((32, 64), np.uint8)
    image[8:16, 40:48] = 255
    for model in (module, spikedet.export(module, tmp_path / "cells.onnx")):
        (found,) = spikedet.run(model, image).frames[0].detections
        assert (found.label, found.box) == ("buoy", (40, 8, 48, 16))
    module.score = nn.Conv2d(1, 2, 1)
    assert spikedet.run(module, image, size=(32, 64)).summary.outcome == "outputs not decoded"
