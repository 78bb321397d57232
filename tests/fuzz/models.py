"""ONNX models with a wrong attribute, constant, shape, type or wire. What compiles must agree with onnxruntime."""

import math
from functools import cache

import numpy as np
import onnx
from onnx import helper, numpy_helper

import spikedet
from spikedet.compiler import onnx_run
from spikedet.compiler.onnx_file import read_model
from spikedet.compiler.read.operators import READERS
from spikedet.runtime.model_files import open_program
from spikedet.sim.simulator import Simulator
from tests.fuzz.mutations import FLOATS, damaged_array, damaged_bytes, integer
from tests.onnx_graphs import decibels
from tests.random_graphs import BLOCKS, relu_sketch, spiking_sketch

ATTRIBUTES = ["axis", "axes", "group", "strides", "dilations", "pads", "kernel_shape", "ceil_mode", "keepdims", "alpha"]
TEXTS = ["", "VALID", "SAME_LOWER", "nearest", "linear", "cubic", "reflect", "wrap", "align_corners", "CRD", "\0"]
LEAST_DB = 15  # a damaged weight no longer fits 8 bits, and a spike that flips spreads; `compile` must tell of worse


@cache
def whole(number):
    make = relu_sketch if number % 8 == 7 else spiking_sketch
    sketch = make(number, blocks=1, only=BLOCKS[number % len(BLOCKS)])
    return sketch.model().SerializeToString(), sketch.frames[:4]


def damage_attribute(random, node):
    if node.attribute and random.random() < 0.85:
        attribute = node.attribute.pop(random.randrange(len(node.attribute)))
        name, value = attribute.name, helper.get_attribute_value(attribute)
    else:
        name, value = random.choice(ATTRIBUTES), random.choice([1, [1, 1]])
    if isinstance(value, list) and value and random.random() < 0.8:
        at = random.randrange(len(value))
        value[at] = integer(random, int(value[at] % 2**31))
    elif isinstance(value, int) and random.random() < 0.8:
        value = integer(random, value % 2**31)
    else:
        value = random.choice([random.choice(TEXTS), random.choice(FLOATS), [1], [1] * 3, 2, None])
    if value is not None:
        node.attribute.append(helper.make_attribute(name, value))


def damage(random, model):
    graph = model.graph
    node, constant = random.choice(graph.node), random.choice(graph.initializer)
    kind = random.choice([*graph.input, *graph.input, *graph.output]).type.tensor_type
    names = [name for each in graph.node for name in (*each.input, *each.output)]
    match random.randrange(16):
        case 0 | 1 | 2 | 3:
            damage_attribute(random, random.choice([each for each in graph.node if each.attribute] + [node]))
        case 4 | 5 | 6 | 7:
            constant.CopyFrom(
                numpy_helper.from_array(damaged_array(random, numpy_helper.to_array(constant)), constant.name)
            )
        case 8:
            constant.dims[:] = [integer(random, side) if random.random() < 0.4 else side for side in constant.dims]
            constant.data_type = random.choice([constant.data_type, random.randrange(30)])
        case 9:
            side = random.choice(kind.shape.dim)
            side.dim_value = integer(random, side.dim_value)
        case 10:
            kind.elem_type = random.randrange(30)
        case 11:  # also makes cycles
            wires = random.choice([node.input, node.input, node.output])
            wires[random.randrange(len(wires))] = random.choice([*random.choices(names, k=4), "", "missing"])
        case 12:
            parts = random.choice([graph.initializer, graph.node, node.input, graph.output])
            del parts[random.randrange(len(parts))]
        case 13:
            node.op_type = random.choice([*sorted(READERS), "Sigmoid", "Loop", "Tile", "Expand", "NonZero", ""])
        case 14:
            model.opset_import[0].version = random.randrange(30)
        case 15:
            return damaged_bytes(random, model.SerializeToString())
    return model.SerializeToString()


def case(random, folder):
    content, frames = whole(random.randrange(4 * len(BLOCKS)))
    content = damage(random, onnx.load_from_string(content))
    (folder / "a.onnx").write_bytes(content)
    shape = [
        side.dim_value
        for value in read_model(folder / "a.onnx").graph.input[:1]
        for side in value.type.tensor_type.shape.dim
    ]
    if len(shape) != 4 or not 0 < math.prod(map(abs, shape[1:])) < 2**16:
        spikedet.compile(folder / "a.onnx", preprocessing={"divisor": 1})
        return "read-unchecked"
    frames = np.resize(frames, (4, *map(abs, shape[1:])))
    np.save(folder / "frames.npy", frames)
    report = spikedet.compile(folder / "a.onnx", folder / "a.spk", calibrate=folder / "frames.npy").conversion
    try:
        program = open_program(folder / "a.spk")
    except spikedet.SpikedetError as error:
        raise AssertionError("the compiler wrote a program that does not load") from error
    feed = {program.network.inputs[0].name: frames[:1]}
    actual = Simulator(program).run(feed).outputs
    try:
        session = onnx_run.session(onnx.load_from_string(content))
        names = [output.name for output in session.get_outputs()]
        expected = dict(zip(names, session.run(names, feed), strict=True))
    except Exception:  # such as for a fixed batch or mixed types, whose meaning is plain
        return "read-unchecked"
    assert all(actual[name].shape == values.shape for name, values in expected.items())
    unequal = [name for name in names if not np.array_equal(expected[name], actual[name], equal_nan=True)]
    poor = [name for name in unequal if not decibels(expected[name], actual[name]) > LEAST_DB]
    assert all(report.output_snr_db[name] < 2 * LEAST_DB for name in poor)
    return "read-poorly" if poor else "read-closely" if unequal else "read"
