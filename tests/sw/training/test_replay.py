"""Recorded kernels must do what PyTorch does without them. These tests need a GPU."""

import copy

import pytest
import torch
from torch import nn

from spikedet.sw.training.replay import ReplayedPasses, ReplayedUpdate

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="CUDA graphs need an NVIDIA GPU.")


def test_each_call_of_a_replayed_update_does_its_work_once():
    total, step = torch.zeros((), device="cuda"), torch.zeros((), device="cuda")
    update = ReplayedUpdate(lambda: total.add_(step))
    for value in (1, 10, 100):
        step.fill_(value)
        update(total.device)
    assert total.item() == 111


def test_replayed_passes_add_up_the_gradients_of_plain_ones_across_shapes_and_modes():
    torch.manual_seed(0)
    plain = nn.Sequential(nn.Conv2d(1, 4, 3), nn.BatchNorm2d(4), nn.Tanh(), nn.Conv2d(4, 2, 1)).cuda().double()
    recorded = copy.deepcopy(plain)
    passes = ReplayedPasses(lambda frames: {"logits": recorded(frames)}, torch.Tensor.backward)
    for side, training in [(8, True), (8, True), (12, True), (8, True), (8, False), (8, False)]:
        recorded[1].load_state_dict(plain[1].state_dict())  # Recording moves the running statistics once more.
        frames = torch.rand(3, 1, side, side, device="cuda", dtype=torch.double)
        recorded.train(training)
        for logits in (plain.train(training)(frames), passes(frames, training)["logits"]):
            logits.square().sum().backward()
        for ours, theirs in zip(recorded.parameters(), plain.parameters(), strict=True):
            torch.testing.assert_close(ours.grad, theirs.grad)
