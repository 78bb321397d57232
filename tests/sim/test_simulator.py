import os
from collections import Counter
from dataclasses import fields, replace
from functools import cache

import numpy as np
import pytest

from spikedet.compiler.schedule import schedule
from spikedet.sim.ports import decode, encode_inputs
from spikedet.sim.simulator import Simulator, default_threads
from spikedet.sim.timing.worst_case import worst_case_cycles
from spikedet.sim.values import layers
from spikedet.spec.counts import Counts
from spikedet.spec.network import Layer, Tensor, Term
from spikedet.spec.program import Program
from spikedet.spec.target import Target
from spikedet.spec.timing import ISSUE_CYCLES
from spikedet.support.errors import SpikedetError
from tests.networks import network_of, random_inputs, random_network, random_target
from tests.reference import interpret, place
from tests.stepping import step_through

FRAMES = [(seed, "random") for seed in range(20)] + [(seed, kind) for seed in (0, 1, 16) for kind in ("silent", "full")]


@cache
def random_program(seed):
    target = random_target(seed)
    network = random_network(seed, target.accumulator_bits, tensors=5 - (seed > 15), lean=seed > 15)
    return Program(network, target, schedule(network, target))


@cache
def simulated(seed, kind):
    """The program, the simulator's result, and the interpreter's tensors and accumulates."""
    program = random_program(seed)
    inputs = random_inputs(program.network, seed, kind)
    result = Simulator(program).run(inputs, trace=True)
    return program, result, *interpret(program.network, encode_inputs(program.network, inputs))


def by_name(counts, column):
    return dict(zip(counts.names, getattr(counts, column).tolist(), strict=True))


def assert_same(result, expected):
    for tensor, values in expected.tensors.items():
        np.testing.assert_array_equal(result.tensors[tensor], values)
    for field in fields(Counts):
        np.testing.assert_array_equal(getattr(result.counts, field.name), getattr(expected.counts, field.name))


@pytest.mark.parametrize(("seed", "kind"), FRAMES)
def test_values_equal_the_interpreters(seed, kind):
    program, result, tensors, _ = simulated(seed, kind)
    for tensor in program.network.tensors:
        np.testing.assert_array_equal(result.tensors[tensor], tensors[tensor], tensor.name)
    for port in program.network.outputs:
        np.testing.assert_array_equal(result.outputs[port.name], decode(port, tensors[port.tensor]), strict=True)


@pytest.mark.parametrize(("seed", "kind"), FRAMES)
def test_operations_equal_the_interpreters(seed, kind):
    program, result, tensors, accumulates = simulated(seed, kind)
    expected = {name: Counter() for name in program.network.layer_names}
    for layer, ac_ops in zip(program.network.layers, accumulates, strict=True):
        written = place(layer, tensors[layer.output])
        expected[layer.name].update(
            ac_ops=ac_ops,
            dense_macs=layer.dense_macs,
            neurons=written.size,
            steps=written.size * layer.output.window,
            spikes=int(np.bitwise_count(written).sum()),
        )
        for term in (term for term in layer.terms if term.synaptic):
            read = tensors[term.source][..., term.first_channel : term.first_channel + term.channels]
            macs = term.tap_weights.size * layer.size[0] * layer.size[1]
            expected[layer.name]["paper_ops"] += macs * np.bitwise_count(read).mean()
            expected[layer.name]["nonzero_macs"] += macs * (read != 0).mean()
    for column in ("ac_ops", "dense_macs", "neurons", "steps", "spikes", "paper_ops", "nonzero_macs"):
        totals = {name: counted[column] for name, counted in expected.items()}
        assert by_name(result.counts, column) == pytest.approx(totals, rel=1e-12), column


@pytest.mark.parametrize(("seed", "kind"), FRAMES)
def test_cycles_and_traffic_equal_those_of_stepping_through_the_instructions(seed, kind):
    program, result, tensors, _ = simulated(seed, kind)
    issues, events = step_through(program, tensors)
    assert result.issue_cycles.tolist() == issues
    assert result.counts.cycles.sum() == issues[-1] + ISSUE_CYCLES
    for counted in events.values():
        counted["narrow_cycles"] = counted["narrow_lanes"] // program.target.lanes
        most_useful = counted["array_cycles"] - counted["narrow_cycles"]
        counted["useful_cycles"] = min(counted["ac_ops"] // program.target.lanes, most_useful)
        counted["imbalance_cycles"] = counted["array_cycles"] - counted["useful_cycles"] - counted["narrow_cycles"]
    for column in (field.name for field in fields(Counts) if field.name.endswith(("_cycles", "_bytes", "_updates"))):
        assert by_name(result.counts, column) == {name: counted[column] for name, counted in events.items()}, column


@pytest.mark.parametrize(("seed", "kind"), FRAMES)
def test_no_frame_takes_longer_than_the_worst_case(seed, kind):
    program, result, *_ = simulated(seed, kind)
    assert result.counts.cycles.sum() <= worst_case_cycles(program)


def test_a_frame_full_of_spikes_takes_the_worst_case():
    source, output, zeros = Tensor("x", 4, 9, 64, 255), Tensor("y", 4, 9, 32, 255), np.zeros(32, np.uint8)
    term = Term(source, np.ones((32, 64, 1, 1), np.int8), zeros)
    network = network_of(Layer("y", output, (4, 9), (term,), np.arange(32), zeros))
    program = Program(network, Target(), schedule(network, Target()))
    assert Simulator(program).run(random_inputs(network, 0, "full")).counts.cycles.sum() == worst_case_cycles(program)


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize(("threads", "band_bytes"), [(1, 1), (2, 1000), (3, layers.HEAVY_BAND_BYTES)])
def test_results_do_not_depend_on_threads_or_bands(seed, threads, band_bytes, monkeypatch):
    program, expected, *_ = simulated(seed, "random")
    monkeypatch.setattr(layers, "HEAVY_BAND_BYTES", band_bytes)
    assert_same(Simulator(program, threads).run(random_inputs(program.network, seed), trace=True), expected)


@pytest.mark.parametrize("seed", range(3))
def test_a_frame_neither_depends_on_nor_changes_an_earlier_result(seed):
    program = random_program(seed)
    simulator = Simulator(program, threads=2)
    kinds = ("full", "random", "silent")
    results = [simulator.run(random_inputs(program.network, seed, kind), trace=True) for kind in kinds]
    for kind, result in zip(kinds, results, strict=True):
        assert_same(result, simulated(seed, kind)[1])


@pytest.mark.parametrize(("columns", "ports"), [(4, 4), (16, 1), (16, 2), (64, 8), (256, 1), (256, 4), (128, 8)])
@pytest.mark.parametrize("kind", ["random", "full"])
def test_whole_words_are_costed_on_any_number_of_ports(columns, ports, kind):
    source, output = Tensor("x", 2, 9, 260, 255), Tensor("y", 2, 9, 2, 255)
    zeros = np.zeros(2, np.uint8)
    layer = Layer("y", output, (2, 9), (Term(source, np.ones((2, 260, 1, 1), np.int8), zeros),), np.arange(2), zeros)
    network, target = (
        network_of(layer),
        Target(lanes=columns * ports, columns=columns, bus_bytes=4, dram_bytes_per_cycle=4, sram_kib=4096),
    )
    program = Program(network, target, schedule(network, target))
    result = Simulator(program).run(random_inputs(network, 0, kind), trace=True)
    issues, events = step_through(program, result.tensors)
    assert (result.issue_cycles.tolist(), result.counts.ac_ops.sum()) == (issues, events["y"]["ac_ops"])


def test_inputs_are_encoded_as_for_the_other_back_ends_and_nan_is_refused():
    program = random_program(0)
    simulator, inputs = Simulator(program), random_inputs(program.network, 0)
    port = program.network.inputs[0]
    frame = inputs[port.name] = np.asfortranarray(inputs[port.name], np.float64)
    frame.flat[:4] = np.inf, -np.inf, 3e38, -0.0
    encoded = simulator.run(inputs, trace=True).tensors[port.tensor]
    np.testing.assert_array_equal(encoded, encode_inputs(program.network, inputs)[port.tensor])
    frame.flat[-1] = np.nan
    with pytest.raises(SpikedetError, match="holds NaN"):
        simulator.run(inputs)


@pytest.mark.parametrize(
    ("setting", "macs", "threads"),
    [("", 10**10, 8), ("3", 10**10, 3), ("99", 10**10, 12), ("0", 10**10, 1), ("", 9, 1)],
)
def test_threads_follow_the_cores_the_setting_and_the_work(setting, macs, threads, monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(12)), raising=False)
    monkeypatch.setenv("OMP_NUM_THREADS", setting)
    network = random_program(0).network
    assert default_threads(replace(network, layers=(replace(network.layers[0], dense_macs=macs),))) == threads


def with_first_layer(program, **changes):
    first, *others = program.network.layers
    return replace(program, network=replace(program.network, layers=(replace(first, **changes), *others)))


def with_first_term(program, **changes):
    return with_first_layer(program, terms=(replace(program.network.layers[0].terms[0], **changes),))


def with_work(program, field, value):
    work = program.schedule.work.copy()
    work[field] = value
    return replace(program, schedule=replace(program.schedule, work=work))


DAMAGE = [
    lambda program: with_first_layer(program, origin=(500, 0)),
    lambda program: with_first_layer(program, step=(1, -1)),
    lambda program: with_first_layer(program, first_channel=500),
    lambda program: with_first_layer(program, shifts=np.zeros(500, np.uint8)),
    lambda program: with_first_layer(program, terms=()),
    lambda program: with_first_term(program, first_channel=-1),
    lambda program: with_first_term(program, stride=(-1, 1)),
    lambda program: with_first_term(program, dilation=(1, 0.5)),
    lambda program: with_first_term(program, groups=0),
    lambda program: with_work(program, "y", -1),
    lambda program: with_work(program, "scan", 10**6),
    lambda program: with_work(program, "layer", 10**6),
    lambda program: replace(
        program, schedule=replace(program.schedule, instructions=program.schedule.instructions[1:])
    ),
]


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_program_that_would_leave_its_arrays_is_refused(damage):
    with pytest.raises(SpikedetError, match="out of bounds"):
        Simulator(damage(random_program(0)))


def test_a_program_that_would_exhaust_memory_is_refused():
    weights = random_program(0).network.layers[0].terms[0].weights
    with pytest.raises(SpikedetError, match="limit is 4 GiB"):
        Simulator(
            with_first_term(random_program(0), weights=weights[..., :1, :1], kernel=(9, 9), dilation=(2**14, 2**14))
        )
