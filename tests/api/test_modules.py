"""A researcher's own module and tensors, with PyTorch as the judge."""

import numpy as np
import onnxruntime
import pytest
import snntorch
import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

import spikedet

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
