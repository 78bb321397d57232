"""Turns a budget in cycles or energy into one in spikes, from what the compiled network was measured to cost."""

import logging
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from spikedet.sw.data import Dataset
from spikedet.sw.training.checkpoint import Epoch
from spikedet.sw.training.recipes import Recipe

MeasureCost = Callable[[Path, str, Dataset], Mapping[str, float]]
"""It compiles an ONNX file for a target, and gives the `cycles` and `energy_mj` of a mean training item."""

MARGIN = 0.98  # The aim is a little under the budget, so that the last epoch's noise does not cross it.
ELASTICITY = 0.6  # A first guess at d log(cost) / d log(spikes). It decides only how fast the loop converges.
LEAST_SPIKES, UNLIMITED = 0.03, 10.0  # Under the first, a budget that cannot be met would silence the network.
SPIKE_TOLERANCE = 1.1

log = logging.getLogger(__name__)


def next_spike_budget(recipe: Recipe, history: Sequence[Epoch]) -> float:
    if not (recipe.cost_budgets and history):
        return recipe.spike_budget or UNLIMITED
    last = history[-1]
    assert last.spikes_per_synapse is not None
    room = min(MARGIN * budget / getattr(last, figure) for figure, budget in recipe.cost_budgets.items())
    wanted = last.spikes_per_synapse * min(max(room ** (1 / ELASTICITY), 0.5), 2)
    return max(wanted, LEAST_SPIKES)


def note_missed_budgets(recipe: Recipe, last: Epoch, cost: Mapping[str, float]) -> None:
    remedy = "Train for more epochs, raise the budget, or choose a smaller scale."
    for figure, budget in recipe.cost_budgets.items():
        if cost[figure] > budget:
            log.warning("The budget is not met: %s is %.4g, over %.4g. %s", figure, cost[figure], budget, remedy)
    spikes, budget = last.spikes_per_synapse or 0, recipe.spike_budget
    if budget and not recipe.cost_budgets and spikes > SPIKE_TOLERANCE * budget:
        log.warning("The budget is not met: there are %.3f spikes a synapse, over %.3g. %s", spikes, budget, remedy)
