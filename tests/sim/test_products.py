"""Each kind of processor has its own products, and no machine can run them all."""

import platform

import numpy as np
import pytest
from llvmlite import binding as llvm

from spikedet.compiler.schedule import schedule
from spikedet.sim.native.compiler import optimise
from spikedet.sim.native.plan import record
from spikedet.sim.ports import encode_inputs
from spikedet.sim.simulator import Simulator
from spikedet.sim.values.kernels import accumulate
from spikedet.sim.values.products import FASTEST_FIRST, available
from spikedet.spec.network import MAX_CEILING, Layer, Network, Port, Tensor, Term
from spikedet.spec.program import Program
from spikedet.spec.target import Target
from tests.networks import random_inputs, random_network
from tests.reference import interpret

BY_NAME = {products.name: products for products in FASTEST_FIRST}


@pytest.fixture(params=BY_NAME)
def products(request):
    """Where this machine lacks the instructions, the portable products stand in, in the same tiles."""
    chosen = BY_NAME[request.param]
    return chosen if chosen in available() else chosen._replace(methods=BY_NAME["portable"].methods)


def assert_equal_to_interpreter(network, inputs, products):
    result = Simulator(Program(network, Target(), schedule(network, Target())), products=products).run(inputs, True)
    for tensor, values in interpret(network, encode_inputs(network, inputs))[0].items():
        np.testing.assert_array_equal(result.tensors[tensor], values, tensor.name)


@pytest.mark.parametrize("seed", range(100, 105))
def test_random_networks(products, seed):
    network = random_network(seed)
    assert_equal_to_interpreter(network, random_inputs(network, seed), products)


@pytest.mark.parametrize("value", [31, 32, 127, 128, 255])
def test_the_greatest_products_do_not_saturate(products, value):
    source, output = Tensor("x", 1, 2, 200, 255), Tensor("y", 1, 2, 2, MAX_CEILING)
    weights = np.empty((2, 200, 1, 1), np.int8)
    weights[0], weights[1] = -128, 127
    no_shifts = np.zeros(2, np.uint8)
    layer = Layer("y", output, (1, 2), (Term(source, weights, no_shifts),), np.array([2**23, 0]), no_shifts)
    ports = [
        Port(each.name, (1, each.channels, 1, 2), each, np.ones(each.channels, "f"), np.zeros(each.channels, "f"))
        for each in (source, output)
    ]
    network = Network((ports[0],), (layer,), (ports[1],))
    assert_equal_to_interpreter(network, {"x": np.full(ports[0].shape, value, np.float32)}, products)


@pytest.mark.skipif(platform.machine().lower() not in ("x86_64", "amd64"), reason="needs LLVM's x86 back end")
@pytest.mark.parametrize(
    ("name", "cpu", "register"),
    [("avx512-vnni", "cascadelake", "zmm"), ("avx512-vnni", "znver4", "zmm"), ("avx-vnni", "alderlake", "ymm")],
)
def test_vnni_kernels_compile_to_one_instruction_for_each_vector_of_sums(name, cpu, register):
    machine = llvm.Target.from_triple(llvm.get_process_triple()).create_target_machine(cpu=cpu)
    _, _, lanes, positions, (method,) = BY_NAME[name]
    code = record(accumulate, operation=method, lanes=lanes, vectors=2, tile_positions=positions)
    lines = machine.emit_assembly(optimise(code, machine)).splitlines()
    assert sum("vpdpbusd" in line and register in line for line in lines) == 2 * positions
