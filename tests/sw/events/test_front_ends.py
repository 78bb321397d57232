import numpy as np
import pytest
import torch
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from spikedet.events import EventInput, represent, to_pixels
from spikedet.nn import EventFrontEnd
from tests.sw.events.literal import literal

LEARNED = ("sda", "sda-continuous", "sda-mtf")


def random_case(name, seed, coarse=2, per_coarse=2, slots=2, mask="spike", size=(3, 4)):
    torch.manual_seed(seed)
    shaped = EventInput(front_end=name, slices=coarse * per_coarse, coarse_slices=coarse, slots=slots, mask=mask)
    module = EventFrontEnd(shaped).eval().requires_grad_(False)
    for parameter in module.parameters():
        parameter.normal_(0.05, 0.4)
    rng = np.random.default_rng(seed)
    return module, rng.poisson(rng.uniform(0.4, 1.2), (shaped.slices, 2, *size)).astype(np.uint8)


def as_batch(counts):
    return torch.from_numpy(counts).flatten(0, 1)[None].float()


@pytest.mark.parametrize("name", LEARNED)
@settings(max_examples=40)
@given(
    st.integers(0, 10**6),
    st.integers(1, 4),
    st.integers(1, 3),
    st.integers(1, 3),
    st.sampled_from(["spike", "sigmoid"]),
    st.tuples(st.integers(1, 3), st.integers(1, 4)),
)
def test_numpy_and_pytorch_equal_the_literal_algorithm(name, seed, coarse, per_coarse, slots, mask, size):
    module, counts = random_case(name, seed, coarse, per_coarse, slots, mask, size)
    expected, layers = literal(module.describe(), counts)
    assume(min(layer.margin for layer in layers) > 1e-4)  # where float32 may fire otherwise than float64
    np.testing.assert_allclose(represent(module.describe(), counts), expected, atol=2e-4)
    np.testing.assert_allclose(torch.cat(module.represent(as_batch(counts))), expected, atol=2e-4)


@pytest.mark.parametrize("name", ["counts", *LEARNED])
def test_the_host_gives_the_detector_what_training_did(name):
    module, counts = random_case(name, 3, size=(9, 7))
    pixels, _ = to_pixels(module.describe(), counts)
    assert pixels.shape == (9, 7, module.settings.channels)
    assert pixels.any()
    assert (pixels == module(as_batch(counts))[0].permute(1, 2, 0).numpy()).all()


def test_two_rails_carry_a_signed_result():
    module, counts = random_case("sda-mtf", 3, size=(9, 7))
    expected = np.concatenate(represent(module.describe(), counts)).transpose(1, 2, 0)
    positive, negative = np.split(to_pixels(module.describe(), counts)[0].astype(int), 2, axis=2)
    assert negative.any()
    assert np.abs(positive - negative - expected).max() <= 0.5


def test_training_masks_with_the_sigmoid():
    module, counts = random_case("sda-mtf", 3)
    soft, _ = literal(module.describe().model_copy(update={"mask": "sigmoid"}), counts)
    assert not np.allclose(soft, literal(module.describe(), counts)[0], atol=0.1)
    np.testing.assert_allclose(torch.cat(module.train().represent(as_batch(counts))), soft, atol=2e-4)


@pytest.mark.parametrize("name", LEARNED)
def test_every_weight_learns_from_the_start(name):
    torch.manual_seed(0)
    module = EventFrontEnd(EventInput(front_end=name, slices=8, coarse_slices=4, slots=3))
    counts = np.random.default_rng(0).poisson(0.2, (8, 2, 24, 24))  # sparse, so that not every neuron fires every time
    module(as_batch(counts)).square().sum().backward()
    # Except, in each polarity, the one from a neuron's own spike to its R: after a spike there is nothing to retain.
    unmoved = [(layer.kernel.grad.eq(0).sum(), layer.bias.grad.eq(0).sum()) for layer in module.synapses]
    assert unmoved == [(2, 0)] * module.settings.layers


def test_work_follows_the_supplements_equations():
    module, counts = random_case("sda-mtf", 3, slots=3)
    _, layers = literal(module.describe(), counts)
    _, work = to_pixels(module.describe(), counts)
    inputs = 2 * int(counts.sum()) + sum(layer.spikes_read for layer in layers)
    assert work.accumulates == inputs * 3 * 2 * 3**2  # gates × polarities × kernel
    assert (work.recurrent_macs, work.mask_macs) == ((4 + 2) * 2 * 2 * 12, 4 * 2 * 12)
