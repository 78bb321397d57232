import numpy as np
import pytest

from spikedet.sim.power.fit import Observation, solve

AMOUNTS = np.random.default_rng(0).random((40, 3)) * [1e6, 1, 1e3]


def observed(amounts, prices):
    pj = amounts @ prices
    return [Observation(amounts, np.where(np.arange(len(pj)) % 5, pj, np.nan), pj.sum())]


def test_known_prices_are_found_again_though_some_layers_had_no_sample():
    assert solve(observed(AMOUNTS, [1e-3, 500, 0])) == pytest.approx([1e-3, 500, 0], abs=1e-9)


def test_no_price_is_negative():
    prices = solve(observed(np.add(AMOUNTS, [1e6, 0, 0]), [1e-3, 500, -0.2]))
    assert prices[2] == 0 and prices[:2].min() > 0


def test_terms_that_one_target_cannot_tell_apart_keep_their_proportion():
    cycles = AMOUNTS[:, :1] * [1, 128, 0]  # The last term does not apply to this target at all.
    assert solve(observed(cycles, [3 * 228, 0, 0]), prior=np.array([100, 1, 5])) == pytest.approx([300, 3, 15])
