import numpy as np
import pytest
import torch
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from spikedet.events import EventInput, represent, to_pixels
from spikedet.nn import EventFrontEnd
from spikedet.sw.events.noise import still_events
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


def varied_case(**keys):
    torch.manual_seed(0)
    module = EventFrontEnd(EventInput(slices=4, **keys)).eval().requires_grad_(False)
    for parameter in module.parameters():
        parameter.add_(0.05 * torch.randn(parameter.shape))
    return module, np.random.default_rng(0).poisson(0.5, (4, 2, 7, 9)).astype(np.uint8)


FUSED = {"front_end": "sda-mtf", "coarse_slices": 2, "slots": 2}


@pytest.mark.parametrize(
    "change", [{"threshold_side": 12}, {"leak": 0.9}, {"mask": "none"}, {"frames": 2}, {"real": True}]
)
def test_a_variant_differs_and_is_the_same_on_the_host(change):
    module, counts = varied_case(**FUSED, **change)
    pixels, _ = to_pixels(EventInput.model_validate_json(module.describe().model_dump_json()), counts)
    np.testing.assert_allclose(pixels, module(as_batch(counts))[0].permute(1, 2, 0), atol=1e-4)
    assert pixels.shape[2] == module.settings.channels
    plain = module.describe().model_copy(update={key: EventInput.model_fields[key].default for key in change})
    assert not np.array_equal(pixels, to_pixels(plain, counts)[0])


def test_each_frame_of_a_sequence_starts_afresh():
    module, counts = varied_case(front_end="sda", frames=2)
    single = module.describe().model_copy(update={"frames": 1, "slices": 2})
    expected = [literal(single, half)[0][0] for half in np.split(counts, 2)]
    np.testing.assert_allclose(represent(module.describe(), counts), expected, atol=2e-4)


def test_eas_sums_the_potential_up_to_the_first_spike():
    module, counts = varied_case(front_end="eas")
    np.testing.assert_allclose(represent(module.describe(), counts), module.represent(as_batch(counts))[0], atol=1e-4)
    first, second = np.zeros((4, 2, 5, 5)), np.zeros((4, 4, 5, 5))
    first[0, 0, 2, 2], second[2, 0, 2, 2] = 1, 0.4  # The current is 0.4 of the count, and the gate is ½.
    module.layers[0].kernel.zero_()[:600] = torch.from_numpy(np.concatenate([first.ravel(), second.ravel()]))
    module.layers[0].bias.zero_()
    counts = np.zeros((4, 2, 1, 2), np.uint8)
    counts[:, 0, 0] = [(1, 1), (3, 1), (5, 1), (5, 1)]
    assert represent(module.describe(), counts)[0][0, 0].tolist() == pytest.approx([0.4 + 1.4, 0])


def test_still_noise_comes_from_the_quietest_window():
    quiet, busy, empty = np.zeros((1, 2, 2, 2), np.uint8), np.ones((1, 2, 4, 4), np.uint8), np.zeros((1, 2, 4, 4))
    quiet[0, 1, 0, 1] = 1
    added = still_events(10 * busy, [busy, quiet, empty], 0.25, np.random.default_rng(0))
    assert added.sum() == 80 == added[0, 1, ::2, 1::2].sum()
