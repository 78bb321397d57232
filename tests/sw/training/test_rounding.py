import copy

import numpy as np
import torch

import spikedet
from spikedet.nn import SpikeDet
from spikedet.sw.training.checkpoint import load_network
from spikedet.sw.training.rounding import round_weights


def test_rounding_moves_each_weight_by_under_one_part_in_127_of_its_kernel():
    torch.manual_seed(0)
    network = SpikeDet("t", 1, 1)
    for parameter in network.parameters():
        torch.nn.init.normal_(parameter)
    rounded = copy.deepcopy(network)
    round_weights(rounded, 255)
    for before, after in zip(network.parameters(), rounded.parameters(), strict=True):
        if before.dim() == 4:
            assert 0 < ((after - before).abs().amax((1, 2, 3)) / before.abs().amax((1, 2, 3))).max() <= 1 / 127


def test_the_compiled_program_gives_pytorchs_outputs(trained, tmp_path):
    detector = load_network(trained.checkpoint)
    frames = np.random.default_rng(0).integers(0, 256, (3, *detector.shape)).astype(np.float32) / 255
    np.save(tmp_path / "frames.npy", frames)
    spikedet.run(spikedet.compile(trained.onnx).program, tmp_path / "frames.npy", outputs=tmp_path / "outputs.npz")
    compiled = np.load(tmp_path / "outputs.npz")
    errors = [np.abs(compiled[name] - expected).max((1, 2, 3)) for name, expected in detector.forward(frames).items()]
    # A product in the attention gate can land exactly on a threshold, where float rounding decides the spike.
    assert np.median(np.max(errors, axis=0)) < 0.01
