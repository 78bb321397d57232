import pytest
import torch
from torch import nn

from spikedet.nn import LIF, TELIF, SpikeDet, StreamingTELIF, TimeStepped, replace_neurons, spike_train, train_value
from spikedet.support.errors import SpikedetError


@pytest.mark.parametrize("with_gradient", [False, True])
def test_halves_round_up_and_the_top_code_saturates(with_gradient):
    membrane = torch.tensor([-3.0, 0.49, 0.5, 1.5, 2.5, 14.5, 15.5, 99.0], requires_grad=with_gradient)
    assert TELIF(4)(membrane).tolist() == [0, 0, 1, 2, 3, 15, 15, 15]


def test_the_gradient_passes_from_zero_to_the_ceiling():
    membrane = torch.tensor([-0.01, 0.0, 0.2, 7.0, 7.01], requires_grad=True)
    TELIF(3)(membrane).backward(torch.full((5,), 2.0))
    assert membrane.grad.tolist() == [0, 2, 2, 2, 0]


def test_a_spike_train_is_the_binary_number():
    spikes = spike_train(torch.arange(32.0), 5)
    assert ["".join(str(int(bit)) for bit in train) for train in spikes.T] == [f"{n:05b}" for n in range(32)]
    assert train_value(spikes).tolist() == list(range(32))


@pytest.mark.parametrize("window", range(1, 11))
def test_a_layer_stepped_with_single_spikes_equals_the_integer_layer(window):
    torch.manual_seed(window)
    neuron = TELIF(window)
    values = torch.randint(2**window, (200, 6)).float()
    weights, bias = torch.randint(-12, 13, (6, 9)) / 8, torch.randint(-16, 17, (9,)) / 8  # eighths make exact ties
    spikes = neuron.stepped(spike_train(values, window) @ weights, bias)
    expected = neuron(values @ weights + bias)
    assert set(spikes.unique().tolist()) == {0, 1}
    assert expected.min() == 0 and expected.max() == 2**window - 1
    assert torch.equal(train_value(spikes), expected)


@pytest.mark.parametrize("window", [0, 11])
def test_an_impossible_window_is_refused(window):
    with pytest.raises(SpikedetError, match="1 to 10"):
        TELIF(window)


def scalar_neuron(currents, weights, leak, threshold):
    held, spikes = 0.0, []
    for current, weight in zip(currents, weights, strict=True):
        membrane = leak * held + current * weight
        spikes.append(int(membrane > threshold * weight))
        held = membrane - threshold * weight * spikes[-1]
    return spikes


@pytest.mark.parametrize(("kind", "weights"), [(LIF, [1, 1, 1, 1]), (StreamingTELIF, [8, 4, 2, 1])])
@pytest.mark.parametrize("leak", [1.0, 0.5])
def test_stepping_neurons_follow_their_equations(kind, weights, leak):
    torch.manual_seed(0)
    currents = torch.randint(-8, 17, (4, 300)) / 8
    spikes = kind(4, leak, threshold=0.5)(currents.flatten()).view(4, -1)
    assert spikes.T.tolist() == [scalar_neuron(steps, weights, leak, 0.5) for steps in currents.T.tolist()]


def test_the_streaming_neuron_cannot_take_back_an_early_spike():
    currents = torch.tensor([1.25, -2.0, -1.0])  # worth 5 − 4 − 1
    assert train_value(TELIF(3).stepped(currents)) == 0
    assert train_value(StreamingTELIF(3)(currents)) == 4


def test_gradients_reach_the_stem_through_time():
    torch.manual_seed(0)
    network = TimeStepped(replace_neurons(SpikeDet("t", 1, 1), lambda: LIF(2)), 2)
    outputs = network(torch.rand(2, 1, 64, 64))
    outputs[1].sum().backward()
    assert outputs[1].shape == (2, 1, 8, 8)
    assert network.network.stem.conv.weight.grad.any()


def test_the_relu_twin_has_the_same_weights_and_no_spikes():
    network = SpikeDet("t")
    names = list(network.state_dict())
    twin = replace_neurons(network, nn.ReLU)
    assert list(twin.state_dict()) == names
    assert not any(isinstance(module, TELIF) for module in twin.modules())


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
@pytest.mark.parametrize("window", [4, 8, 10])
@pytest.mark.parametrize("training", [False, True])
def test_every_16_bit_membrane_fires_its_nearest_integer(dtype, window, training):
    membranes = torch.arange(-(2**15), 2**15).short().view(dtype)
    membranes = membranes[membranes.isfinite()].requires_grad_(training)
    spikes = TELIF(window)(membranes)
    assert torch.equal(spikes.double(), (membranes.double() + 0.5).floor().clamp(0, 2**window - 1))
    if training:
        spikes.sum().backward()
        assert membranes.grad[membranes == 1] == 1
