"""DASNN and RVT-T, the detectors behind SDA, with YOLOX's head and loss."""

import math

import numpy as np
import pytest
import torch
from torch.nn import functional

from spikedet import nn
from spikedet.sw.nn.rvt import PartitionAttention
from spikedet.sw.tasks.detection import head
from spikedet.sw.tasks.detection.loss import Targets
from spikedet.sw.tasks.detection.yolox_loss import assign, yolox_loss
from spikedet.sw.training.networks import describe_head, output_names


@pytest.mark.parametrize(("make", "millions"), [(lambda: nn.DASNN("s"), 8.9), (nn.DASNN, 25.3), (nn.RVT, 4.4)])
def test_parameters_are_as_published(make, millions):
    with torch.device("meta"):
        assert sum(each.numel() for each in make().parameters()) == pytest.approx(1e6 * millions, rel=0.01)


def test_plif_leaks_by_half_and_resets_by_subtraction():
    currents = torch.tensor([[0.8, 2.5, 0.5], [0.6, 0.2, 0.7], [0.9, 0.6, 0.6]], requires_grad=True)
    spikes = nn.PLIF(3)(currents)  # The membranes are 0.8, 1, 0.9; then 2.5, 0.95, 1.075; then 0.5, 0.95, 1.075.
    assert spikes.T.tolist() == [[0, 1, 0], [1, 0, 1], [0, 0, 1]]
    spikes[0, 2].backward()
    assert float(currents.grad[0, 2]) == pytest.approx(1 / (1 + (math.pi / 2) ** 2))


def test_each_slot_is_one_of_dasnns_steps():
    network, frames = nn.DASNN("t", 1, 12, slots=3).eval(), torch.rand(1, 12, 32, 32)
    for slot, currents in enumerate(network._stem_currents(frames)):
        both_rails = frames[:, [2 * slot, 2 * slot + 1, 2 * slot + 6, 2 * slot + 7]]
        torch.testing.assert_close(currents, network.stem(both_rails)[0])


@pytest.mark.parametrize(("grid", "rows", "columns"), [(False, [0, 1], [3, 4, 5]), (True, [1, 3], [0, 2, 4])])
def test_rvt_attends_within_a_window_or_a_grid(grid, rows, columns):
    values = torch.rand(1, 4, 6, 64, requires_grad=True)
    PartitionAttention(64, grid)(values, (2, 3))[0, 1, 4].square().sum().backward()
    assert values.grad[0].abs().sum(2).nonzero().tolist() == [[row, column] for row in rows for column in columns]


def test_rvt_remembers_older_frames():
    network, frames = nn.RVT(1, 4, frames=2).eval(), torch.rand(1, 4, 32, 64)
    newest, older = frames.chunk(2, 1)
    states = network.step(newest, network.step(older))
    torch.testing.assert_close(network(frames), network.detect(states), rtol=0, atol=0)
    assert not torch.allclose(states[0][0], network.step(newest)[0][0], atol=1e-3)


def test_simota_takes_as_many_cells_as_its_overlaps_sum_to():
    centres, strides = torch.tensor([[4.0 + 8 * cell, 4] for cell in range(5)]), torch.full((5, 1), 8.0)
    # The first three cells predict boxes about x = 12, which overlap the label by 1, 0.8 and 0.5. The last is far away.
    values = torch.tensor([[1.5, 0.5, 0, 0, 0], [0.5, 0.5, math.log(0.8), 0, 0], [-0.5, 0.5, math.log(0.5), 0, 0]])
    values = functional.pad(values, (0, 0, 0, 2))
    values[4, 0] = -2.5
    targets = Targets(torch.tensor([[8.0, 0, 16, 8]]), torch.tensor([0]), torch.tensor([0]))
    assert assign(values[None], torch.zeros(1, 5, 1), centres, strides, targets)[1].tolist() == [0, 1]


def test_the_host_decodes_the_boxes_that_the_loss_teaches():
    torch.manual_seed(0)
    described = describe_head(nn.DASNN("t", 2, 1, window=1), 1, 64, 2)
    logits = [torch.zeros(1, depth, grid, grid, requires_grad=True) for grid in (8, 4, 2) for depth in (5, 2)]
    targets = Targets(torch.tensor([[4.0, 6, 20, 30], [30, 20, 60, 44]]), torch.tensor([1, 0]), torch.tensor([0, 0]))
    optimizer = torch.optim.Adam(logits, 0.1)
    for step in range(120):
        optimizer.param_groups[0]["lr"] = 0.1 * (1 - step / 120)
        optimizer.zero_grad()
        sum(yolox_loss(logits, targets, 64, l1=step > 60).values()).backward()
        optimizer.step()
    outputs = {name: each.detach().numpy() for name, each in zip(output_names(described), logits, strict=True)}
    found = head.decode(described, outputs, 0.4, every_class=False)
    assert (described.kind, described.nms_iou, set(found.classes)) == ("yolox", 0.65, {0, 1})
    np.testing.assert_allclose(found.boxes, targets.boxes[1 - found.classes], atol=1.5)
