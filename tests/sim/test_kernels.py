"""Each kind of processor has its own products, and no machine can run them all."""

import platform
import re
from functools import cache

import numpy as np
import pytest
from llvmlite import binding as llvm

from spikedet.compiler.schedule import schedule
from spikedet.sim.kernels import plan
from spikedet.sim.kernels.builder import KernelBuilder, integer, joined
from spikedet.sim.kernels.jit import Compiled, optimise
from spikedet.sim.kernels.plan import record
from spikedet.sim.kernels.simd import FASTEST_FIRST, available
from spikedet.sim.kernels.sums import TileShape, accumulate
from spikedet.sim.ports import encode_inputs
from spikedet.sim.simulator import Simulator
from spikedet.sim.values.passes import passes_of
from spikedet.spec.network import MAX_CEILING, Layer, Tensor, Term
from spikedet.spec.program import Program
from spikedet.spec.target import Target
from tests.networks import network_of, random_inputs, random_network
from tests.reference import interpret

BY_NAME = {simd.name: simd for simd in FASTEST_FIRST}

needs_x86 = pytest.mark.skipif(platform.machine().lower() not in ("x86_64", "amd64"), reason="needs LLVM for x86")


def machine_for(cpu):
    return llvm.Target.from_triple(llvm.get_process_triple()).create_target_machine(cpu=cpu)


def vpdpbusd(total, first, second):
    """As Intel defines it: four unsigned bytes of the first times four signed ones of the second, wrapping."""
    for byte in range(4):
        total = total + (first >> 8 * byte & 255) * (second << 24 - 8 * byte >> 24)
    return total


def vpdpwssd(total, first, second):
    """Two signed words of each, wrapping."""
    for shift in (16, 0):
        total = total + (first << shift >> 16) * (second << shift >> 16)
    return total


@pytest.fixture(params=BY_NAME)
def simd(request, monkeypatch):
    """Where this machine lacks VNNI, the real kernels run with its instructions written out and AVX2's packing."""
    chosen, intrinsic = BY_NAME[request.param], KernelBuilder.intrinsic
    if chosen in available():
        return chosen
    if BY_NAME["avx2"] not in available():
        pytest.skip("needs AVX2")

    def written_out(code, name, result, *arguments):
        if name.endswith(".512") and "pack" in name:
            halves = [
                [each.take(range(half * each.lanes // 2, (half + 1) * each.lanes // 2)) for each in arguments]
                for half in (0, 1)
            ]
            narrow = integer(result.element.width, result.count // 2)
            return joined([intrinsic(code, name[:-4].replace("avx512", "avx2"), narrow, *half) for half in halves])
        for definition in (vpdpbusd, vpdpwssd):
            if name == f"llvm.x86.avx512.{definition.__name__}.{32 * chosen.lanes}":
                return definition(*arguments)
        return intrinsic(code, name, result, *arguments)

    monkeypatch.setattr(KernelBuilder, "intrinsic", written_out)
    return chosen


def assert_equal_to_interpreter(network, inputs, simd):
    result = Simulator(Program(network, Target(), schedule(network, Target())), simd=simd).run(inputs, True)
    tensors, accumulates = interpret(network, encode_inputs(network, inputs))
    for tensor, values in tensors.items():
        np.testing.assert_array_equal(result.tensors[tensor], values, tensor.name)
    assert result.counts.ac_ops.sum() == sum(accumulates)


@pytest.mark.parametrize("seed", range(100, 104))
def test_random_networks(simd, seed):
    network = random_network(seed)
    assert_equal_to_interpreter(network, random_inputs(network, seed), simd)


@pytest.mark.parametrize(("ceiling", "value"), [(31, 31), (255, 32), (255, 255), (2**15 - 1,) * 2, (2**15,) * 2])
def test_the_greatest_products_do_not_saturate(simd, ceiling, value):
    channels = 200 if ceiling <= 255 else 2
    source, output = Tensor("x", 1, 2, channels, ceiling), Tensor("y", 1, 2, 2, MAX_CEILING)
    weights = np.empty((2, channels, 1, 1), np.int8)
    weights[0], weights[1] = -128, 127
    no_shifts = np.zeros(2, np.uint8)
    layer = Layer("y", output, (1, 2), (Term(source, weights, no_shifts),), np.array([2**23 + 9, 0]), no_shifts)
    assert_equal_to_interpreter(network_of(layer), {"x": np.full((channels, 1, 2), value, np.float32)}, simd)


@pytest.mark.parametrize(("shift", "passes"), [(7, 1), (8, 2)])
def test_digits_and_pieces_share_a_pass_while_their_weights_fit_a_word(simd, shift, passes):
    """As in a converted ShuffleNet: slices of several tensors, each with two digits of weights."""
    rng, outputs = np.random.default_rng(0), 40
    wide, narrow = Tensor("a", 3, 5, 20, 2047), Tensor("b", 3, 5, 7, 255)
    terms = []
    for source, first, channels, left in [(wide, 2, 17, shift), (wide, 2, 17, 0), (narrow, 0, 7, 3), (wide, 0, 1, 1)]:
        weights = rng.integers(-128, 128, (outputs, channels, 1, 1), np.int8)
        weights[0] = -128
        terms.append(Term(source, weights, np.full(outputs, left, np.uint8), first_channel=first))
    output = Tensor("y", 3, 5, outputs, MAX_CEILING)
    layer = Layer("y", output, (3, 5), tuple(terms), np.full(outputs, 2**27), np.full(outputs, 4, np.uint8))
    assert len(passes_of(layer, simd._replace(bytes=None), ())) == passes
    assert_equal_to_interpreter(network_of(layer), random_inputs(network_of(layer), 1), simd)


@pytest.mark.parametrize(
    ("channels", "outputs", "ceiling", "geometry"),
    [
        (70, 50, 15, {}),
        (67, 7, 255, {"stride": (2, 1), "first_channel": 3}),
        (22, 20, 15, {"kernel": (3, 3), "origin": (-1, -1), "pad": 2}),
        (9, 64, 255, {"kernel": (3, 3), "dilation": (1, 2), "first_channel": 1}),
    ],
)
def test_skipping_silent_inputs_loses_no_lone_spike(simd, channels, outputs, ceiling, geometry):
    """The first two read their source in place, and no row of positions is a whole number of tiles."""
    rng = np.random.default_rng(channels)
    source, output = Tensor("x", 7, 11, channels + 3, ceiling), Tensor("y", 3, 7, outputs, MAX_CEILING)
    weights = rng.integers(-128, 128, (outputs, channels, *geometry.get("kernel", (1, 1))), np.int8)
    no_shifts = np.zeros(outputs, np.uint8)
    term = Term(source, weights, no_shifts, **geometry)
    layer = Layer("y", output, (3, 7), (term,), np.full(outputs, 2**22), no_shifts)
    shape = (source.channels, source.height, source.width)
    frame = rng.integers(1, ceiling + 1, shape) * (rng.random(shape) < 0.04)
    assert_equal_to_interpreter(network_of(layer), {"x": frame.astype(np.float32)}, simd)


@needs_x86
@pytest.mark.parametrize(("name", "cpu"), [("avx512-vnni", "sapphirerapids"), ("avx-vnni", "alderlake")])
def test_every_kernel_of_a_network_compiles_for_processors_with_vnni(name, cpu, monkeypatch):
    machine, assemblies = machine_for(cpu), []

    @cache
    def cross_compile(kernel, options):
        assemblies.append(machine.emit_assembly(optimise(record(kernel, **dict(options)).finish(), machine)))
        return Compiled(0, None)

    monkeypatch.setattr(plan, "_compile", cross_compile)
    network = random_network(100)
    Simulator(Program(network, Target(), schedule(network, Target())), simd=BY_NAME[name])
    assert any("vpdp" in assembly for assembly in assemblies)


@needs_x86
@pytest.mark.parametrize(
    ("name", "cpu", "register"),
    [("avx512-vnni", "cascadelake", "zmm"), ("avx512-vnni", "znver4", "zmm"), ("avx-vnni", "alderlake", "ymm")],
)
@pytest.mark.parametrize(("items", "instruction"), [("bytes", "vpdpbusd"), ("words", "vpdpwssd")])
def test_vnni_kernels_compile_to_one_instruction_for_each_vector_of_sums(name, cpu, register, items, instruction):
    machine = machine_for(cpu)
    method, lanes = getattr(BY_NAME[name], items), BY_NAME[name].lanes
    positions = method.positions[2]
    code = record(accumulate, method=method, shape=TileShape(lanes, 3, positions))
    assembly = machine.emit_assembly(optimise(code.finish(), machine))
    products = re.findall(rf"{instruction}\s.*, (%{register}\d+), %{register}\d+\n", assembly)
    assert len(products) == 3 * positions
    if items == "bytes":  # the middle operand is the unsigned one, so it must be an input, which is broadcast
        assert set(products) <= set(re.findall(r"vpbroadcastd\s.*, (%\w+)\n", assembly))
