import pytest
import torch

from spikedet.nn import SpikeDet
from spikedet.sw.training.optimizer import apply_schedule, make_optimizers, orthogonalised
from spikedet.sw.training.recipes import PRESETS, make_recipe


@pytest.mark.parametrize("shape", [(8, 40), (40, 8)])
def test_orthogonalising_approaches_the_polar_factor(shape):
    torch.manual_seed(0)
    matrix = torch.randn(shape) * 1e-3
    left, _, right = torch.linalg.svd(matrix, full_matrices=False)
    assert torch.linalg.matrix_norm(orthogonalised(matrix) - left @ right, 2) < 0.35


@pytest.mark.parametrize("preset", PRESETS)
def test_every_parameter_is_optimised_once_and_only_weights_decay(preset):
    network = SpikeDet("t")
    groups = [group for optimizer in make_optimizers(network, make_recipe(preset)) for group in optimizer.param_groups]
    assert sorted(id(parameter) for group in groups for parameter in group["params"]) == sorted(
        map(id, network.parameters())
    )
    decays = preset not in ("dasnn", "rvt")  # Their papers use no weight decay.
    for group in groups:
        assert all((decays and parameter.dim() > 1) == (group["weight_decay"] > 0) for parameter in group["params"])


def test_the_papers_schedule():
    recipe = make_recipe("coco")
    (optimizer,) = make_optimizers(SpikeDet("t"), recipe)
    for epoch, rate, momentum in [(0, 0, 0.8), (3, 0.01, 0.937), (300, 0.00505, 0.937), (600, 0.0001, 0.937)]:
        apply_schedule(optimizer, recipe, epoch * 1000, 600_000)
        group = optimizer.param_groups[0]
        assert (group["lr"], group["momentum"]) == pytest.approx((rate, momentum), rel=0.01, abs=1e-5)
