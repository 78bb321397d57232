"""Programs whose checksum is right and whose contents are not, on kernels whose arrays end at unreadable pages."""

import ctypes
import json
import mmap
import sys
from functools import cache

import numpy as np
import safetensors.numpy

import spikedet
from spikedet.compiler import onnx_run
from spikedet.compiler.integer_onnx import integer_onnx
from spikedet.compiler.schedule import schedule
from spikedet.report.package.description import c_header, describe_program
from spikedet.runtime.model_files import open_program
from spikedet.sim.kernels import plan
from spikedet.sim.rtl.memory import memory_image, read_outputs
from spikedet.sim.simulator import Simulator
from spikedet.sim.values import tensors as tensor_memory
from spikedet.spec import program_file
from spikedet.spec.host import host_of
from spikedet.spec.program import Program
from spikedet.spec.target import Target
from spikedet.support.alignment import round_up
from tests.fuzz.mutations import damage_json, damaged_array, places
from tests.networks import random_network

SEEDS = range(6)
plain_allocate, libc = plan.allocate, ctypes.CDLL(None)


def guard_arrays(at_end):
    """One step past an array's slack, on the side chosen, ends the process."""

    def allocate(shape, dtype):
        size, page = plain_allocate(shape, dtype).nbytes, mmap.PAGESIZE
        needed = round_up(size, plan.LINE_BYTES) + 2 * plan.SLACK_BYTES
        memory = np.frombuffer(mmap.mmap(-1, round_up(needed, page) + 2 * page, mmap.MAP_PRIVATE), np.uint8)
        for guard in (memory, memory[-page:]):
            assert libc.mprotect(ctypes.c_void_p(guard.ctypes.data), page, 0) == 0
        start = (len(memory) - page - needed if at_end else page) + plan.SLACK_BYTES
        return memory[start : start + size].view(dtype).reshape(shape)

    tensor_memory._lifetimes = lambda network: {}  # so that each tensor has its own guards
    for name, module in list(sys.modules.items()):
        if name.startswith("spikedet.sim") and hasattr(module, "allocate"):
            module.allocate = allocate


@cache
def whole(seed):
    network, target, arrays = random_network(seed, tensors=2), Target(lanes=64, sram_kib=17), {}
    content = program_file._flatten(Program(network, target, schedule(network, target)), arrays)
    return json.dumps(content | {"instruction_set": program_file.instruction_set()}), arrays


def damage(random, content, arrays):
    fields = content["Program"]
    instructions = fields["schedule"]["Schedule"]["instructions"]["array"]
    match random.randrange(6):
        case 0:
            name = random.choice(list(arrays))
            arrays[name] = damaged_array(random, arrays[name])
        case 1:  # an instruction, whose own check stays right
            halves = arrays[instructions].copy().view("<u2")
            halves[random.randrange(len(halves)), [random.randrange(10), -1]] ^= 1 << random.randrange(16)
            arrays[instructions] = halves.view(np.uint8)
        case 2:  # a tensor, wherever it is named
            tensors = [home[key] for home, key in places(fields) if key == "Tensor"]
            old = dict(random.choice(tensors))
            damage_json(random, new := dict(old))
            for tensor in [tensor for tensor in tensors if tensor == old]:
                tensor.update(new)
        case _:
            damage_json(random, random.choice([fields["network"]] * 3 + [fields["schedule"]] * 2 + [fields]))
    if random.random() < 0.2:
        content["instruction_set"] = 0


def case(random, folder):
    text, arrays = whole(random.choice(SEEDS))
    content, arrays = json.loads(text), dict(arrays)
    damage(random, content, arrays)
    text = json.dumps(content)
    header = f"{program_file.FORMAT_VERSION} {program_file._checksum(text, arrays)} {text}"
    safetensors.numpy.save_file(arrays, folder / "a.spk", {program_file.METADATA_KEY: header})

    program = open_program(folder / "a.spk")
    network = program.network
    assert str(spikedet.inspect(program, json=folder / "a.json")) and c_header(
        describe_program(program, host_of(program)), "a"
    )
    guard_arrays(at_end=random.random() < 0.7)
    ports = {port.name: port for port in network.inputs}
    noise = np.random.default_rng(0)
    inputs = {
        name: (noise.random(port.shape) * port.tensor.ceiling * port.scale.mean()).astype(np.float32)
        for name, port in ports.items()
    }
    result = Simulator(program, threads=random.choice([1, 2])).run(inputs, trace=True)
    if program.schedule.memory_bytes < 2**20:
        read_outputs(program, memory_image(program, result.tensors))
    if ports.keys() & result.outputs.keys():  # which ONNX cannot express
        return
    expected = onnx_run.session(integer_onnx(network)).run(list(result.outputs), inputs)
    np.testing.assert_equal(list(result.outputs.values()), expected)
