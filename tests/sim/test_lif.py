"""LIF neurons whose membranes stay in the sum buffer, from the slow interpreter to the Verilog."""

from dataclasses import replace

import numpy as np
import pytest

from spikedet.compiler import onnx_run
from spikedet.compiler.integer_onnx import integer_onnx
from spikedet.sim.ports import OutputDecoder, encode_inputs
from spikedet.sim.rtl.backend import RtlSimulator
from spikedet.sim.simulator import Simulator
from spikedet.spec.lif import Carry
from spikedet.spec.program_file import load_program, save_program
from spikedet.spec.target import Target
from spikedet.support.errors import SpikedetError
from tests.hw.programs import TINY, program_for
from tests.machine import execute
from tests.networks import random_inputs, random_lif_network
from tests.reference import interpret
from tests.stepping import step_through


@pytest.mark.parametrize("seed", range(8))
def test_the_simulator_the_instructions_and_the_integer_model_follow_the_interpreter(seed):
    network, target = random_lif_network(seed), (TINY, Target())[seed % 2]
    program, inputs = program_for(network, target), random_inputs(network, seed)
    expected, _ = interpret(network, encode_inputs(network, inputs))
    result = Simulator(program, threads=1 + seed % 2).run(inputs, trace=True)
    np.testing.assert_equal(result.tensors, expected)
    output = network.outputs[0].tensor
    np.testing.assert_equal(execute(program.schedule, target, encode_inputs(network, inputs))[output], expected[output])
    written = onnx_run.session(integer_onnx(network)).run(None, inputs)
    np.testing.assert_equal(written, list(OutputDecoder(network)(expected).values()))
    issues, events = step_through(program, expected)
    assert result.issue_cycles.tolist() == issues
    assert result.counts.sum_buffer_bytes.sum() == sum(each["sum_buffer_bytes"] for each in events.values())


@pytest.mark.parametrize("target", [TINY, TINY.model_copy(update={"pipelined": 1}), Target()])
def test_the_verilog_equals_the_simulator(target):
    for seed in range(4):
        network = random_lif_network(seed)
        result = RtlSimulator(program_for(network, target), quick=True, seed=seed).run(
            random_inputs(network, seed), True
        )
        assert any(0 < np.count_nonzero(result.tensors[layer.output]) < layer.output.values for layer in network.layers)


@pytest.mark.parametrize("hard", [False, True])
def test_the_proved_range_holds_all_that_is_kept(hard):
    rng = np.random.default_rng(0)
    for _ in range(200):
        carry, ceiling = Carry(int(rng.integers(1, 257)), hard), int(rng.choice([1, 4, 255]))
        low, high = np.sort(rng.integers(-(2**24), 2**25, 2) >> rng.integers(8))
        least, most = carry.kept_range(low, high, ceiling)
        kept = carry.kept(np.linspace(low, high, 999).astype(np.int64), ceiling)
        assert least <= kept.min() and kept.max() <= most


def test_a_file_keeps_its_carries_and_is_refused_if_a_step_is_out_of_place(tmp_path):
    program = program_for(random_lif_network(0), TINY)
    save_program(program, tmp_path / "lif.spk")
    layers = program.network.layers
    assert [each.carry for each in load_program(tmp_path / "lif.spk").network.layers] == [each.carry for each in layers]
    broken = replace(program.network, layers=(*layers[:-1], replace(layers[-1], carry=layers[0].carry)))
    save_program(replace(program, network=broken), tmp_path / "lif.spk")
    with pytest.raises(SpikedetError, match="time steps"):
        load_program(tmp_path / "lif.spk")
