from dataclasses import replace

import numpy as np
import pytest

from spikedet.compiler.schedule import schedule, search
from spikedet.sim.ports import encode_inputs
from spikedet.sim.simulator import Simulator
from spikedet.spec import isa
from spikedet.spec.isa import Op
from spikedet.spec.network import Layer, Network, Port, Tensor, Term
from spikedet.spec.program import Program
from spikedet.spec.target import Target
from spikedet.support.errors import SpikedetError
from tests.machine import execute
from tests.networks import random_inputs, random_network, random_target


def port(tensor):
    ones = np.ones(tensor.channels, np.float32)
    return Port(tensor.name, (1, tensor.channels, tensor.height, tensor.width), tensor, ones, 0 * ones)


def residual_chain(height, width, channels=8, depth=4, ceiling=15):
    """3×3 convolutions, each with a shortcut from two layers back."""
    rng = np.random.default_rng(0)
    tensors = [Tensor(f"t{index}", height, width, channels, ceiling) for index in range(depth + 1)]
    no_shifts = np.zeros(channels, np.uint8)
    layers = []
    for index, output in enumerate(tensors[1:]):
        weights = rng.integers(-40, 40, (channels, channels, 3, 3), np.int8)
        ones = np.ones((channels, 1, 1, 1), np.int8)
        terms = (
            Term(tensors[index], weights, no_shifts, kernel=(3, 3), origin=(-1, -1)),
            Term(tensors[max(index - 1, 0)], ones, no_shifts + 6, groups=channels, synaptic=False),
        )
        layers.append(Layer(output.name, output, (height, width), terms, np.full(channels, 64), no_shifts + 7))
    return Network((port(tensors[0]),), tuple(layers), (port(tensors[-1]),))


def assert_computes(network, target, seed=0):
    scheduled = schedule(network, target)
    inputs = random_inputs(network, seed)
    expected = Simulator(Program(network, target, scheduled)).run(inputs, trace=True).tensors  # from the network alone
    for tensor, values in execute(scheduled, target, encode_inputs(network, inputs)).items():
        np.testing.assert_array_equal(values, expected[tensor], tensor.name)
    return scheduled


def transfers(scheduled, op):
    fields = isa.decode(isa.TRANSFER, scheduled.instructions)
    return {name: column[fields["op"] == op] for name, column in fields.items()}


def beats_moved(scheduled, op):
    fields = transfers(scheduled, op)
    return (fields["rows"] * fields["beats"]).sum()


@pytest.mark.parametrize("seed", range(24))
def test_instructions_compute_a_random_network_on_a_random_target(seed, monkeypatch):
    if seed % 3 == 0:  # short segments, so that these small networks hand tensors from one to the next
        monkeypatch.setattr(search, "MAX_FUSED_STAGES", 2)
    target = random_target(seed)
    assert_computes(random_network(seed, target.accumulator_bits, lean=seed % 4 > 1), target, seed)


def test_tensors_larger_than_the_buffer_stay_on_chip_in_bands():
    target = Target()
    scheduled = assert_computes(residual_chain(101, 96, channels=32), target)
    tensor_beats = 101 * 96 * 32 // target.bus_bytes
    assert tensor_beats * target.bus_bytes > target.spike_buffer_bytes
    assert beats_moved(scheduled, Op.LOAD_SPIKES) == beats_moved(scheduled, Op.STORE_SPIKES) == tensor_beats
    assert beats_moved(scheduled, Op.LOAD_WEIGHTS) * target.bus_bytes == len(scheduled.weights)


@pytest.mark.parametrize(("ceiling", "packing"), [(3, 2), (15, 2), (16, 1)])
def test_rows_larger_than_the_buffer_are_tiled_and_short_windows_packed(ceiling, packing):
    target = Target(spike_buffer_bytes=2048, weight_buffer_bytes=2**14, sum_buffer_bytes=2**12)
    scheduled = assert_computes(residual_chain(5, 75, 12, depth=2, ceiling=ceiling), target)
    assert max(scan.packing for scan in scheduled.scans) == packing


def test_tensors_between_segments_are_coded_and_the_hosts_are_not(monkeypatch):
    monkeypatch.setattr(search, "MAX_FUSED_STAGES", 1)
    network = residual_chain(24, 64, 16, depth=3)
    scheduled = assert_computes(network, Target(spike_buffer_bytes=10_240))
    assert [each.tensor.name for each in scheduled.coded] == ["t1", "t2"]
    for op in (Op.LOAD_SPIKES, Op.STORE_SPIKES):
        fields = transfers(scheduled, op)
        assert (fields["coded"] == (fields["region"] == isa.Region.PROGRAM)).all()


def test_heavy_weights_are_held_while_the_input_streams_past():
    source, output = Tensor("in", 32, 8, 64, 255), Tensor("out", 16, 4, 128, 255)
    weights, shifts = np.random.default_rng(0).integers(-90, 90, (128, 64, 3, 3), np.int8), np.zeros(128, np.uint8)
    term = Term(source, weights, shifts, kernel=(3, 3), stride=(2, 2), origin=(-1, -1))
    layer = Layer("out", output, (16, 4), (term,), np.zeros(128, np.int64), shifts + 11)
    target = Target(spike_buffer_bytes=12_288, weight_buffer_bytes=2**15)
    scheduled = assert_computes(Network((port(source),), (layer,), (port(output),)), target)
    assert source.values > target.spike_buffer_bytes and weights.size > 2 * target.weight_buffer_bytes
    assert beats_moved(scheduled, Op.LOAD_WEIGHTS) * target.bus_bytes == len(scheduled.weights)


def test_whole_tensors_stay_on_chip_between_segments(monkeypatch):
    monkeypatch.setattr(search, "MAX_FUSED_STAGES", 1)
    scheduled = assert_computes(residual_chain(20, 48, channels=64, depth=2, ceiling=255), Target())
    assert beats_moved(scheduled, Op.STORE_SPIKES) * Target().bus_bytes == 20 * 48 * 64  # the output alone


@pytest.mark.parametrize("weight", [-128, 127])
@pytest.mark.parametrize(("inputs", "kernel", "stored_kernel"), [(300, 1, 1), (32, 3, 3), (1, 17, 1)])
def test_a_sum_too_wide_for_the_array_is_cut_into_passes(weight, inputs, kernel, stored_kernel):
    source, output = Tensor("in", kernel, kernel, inputs, 255), Tensor("out", 1, 1, 1, 2**24 - 1)
    weights, no_shift = np.full((1, inputs, stored_kernel, stored_kernel), weight, np.int8), np.zeros(1, np.uint8)
    exact = 255 * weight * inputs * kernel**2
    assert abs(exact) > 2 ** (Target().pass_sum_bits - 1)
    term = Term(source, weights, no_shift, kernel=(kernel, kernel))
    layer = Layer("sum", output, (1, 1), (term,), np.array([1000 - exact]), no_shift)
    scheduled = schedule(Network((port(source),), (layer,), (port(output),)), Target())
    assert execute(scheduled, Target(), {source: np.full((kernel, kernel, inputs), 255)})[output].item() == 1000


def test_most_of_the_time_of_transfers_is_hidden():
    network, target = residual_chain(101, 96, channels=32), Target()
    counts = Simulator(Program(network, target, schedule(network, target))).run(random_inputs(network, 0)).counts
    assert counts.memory_cycles.sum() < counts.dram_bytes.sum() / target.dram_bytes_per_cycle / 3


def test_a_pixel_that_cannot_fit_is_refused_by_layer():
    target = Target(lanes=16, spike_buffer_bytes=256, weight_buffer_bytes=1024, sum_buffer_bytes=1024)
    with pytest.raises(SpikedetError, match=r"t1 needs \d+ bytes .* Raise sram_kib"):
        schedule(residual_chain(2, 2, channels=200, depth=1), target)


def test_sums_too_wide_for_the_target_are_refused_by_layer():
    network = residual_chain(2, 2, depth=1)
    network = replace(network, layers=(replace(network.layers[0], bias=np.full(8, 2**20)),))
    with pytest.raises(SpikedetError, match="t1 needs 22 accumulator bits; this target has 20"):
        schedule(network, Target(accumulator_bits=20))
