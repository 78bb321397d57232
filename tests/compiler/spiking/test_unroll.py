"""Ways of writing time that the libraries at hand do not export."""

import numpy as np
import onnx
import pytest
from onnx import numpy_helper, parser

import spikedet
from spikedet.compiler import onnx_run
from spikedet.compiler.spiking.unroll import unroll
from spikedet.sim.simulator import Simulator
from spikedet.support.errors import SpikedetError

CONSTANTS = """<float zero = {0}, float half = {0.5}, float one = {1}, float four = {4}, int64 three = {3},
    int64[1] first = {0}, int64[4] one_map = {1, 4, 4, 4}, int64[5] steps = {3, 1, 4, 4, 4},
    int64[4] flat = {3, 4, 4, 4}, int64[4] images = {3, 2, 4, 4}, int64[2] one_index = {1, 1}>"""
BODIES = {
    "a loop that writes each step into a buffer": """(float[3,1,2,4,4] x) => (float[1,4,4,4] y) CONSTANTS {
        batch = Reshape(x, images)  sums = Conv(batch, w1)  currents = Reshape(sums, steps)
        rest = ConstantOfShape(one_map)  empty = ConstantOfShape(steps)
        last, spikes = Loop(three, , rest, empty) <body = step (int64 t, bool go, float v, float buffer)
            => (bool again, float kept, float written) {
            again = Identity(go)  current = Gather(currents, t)  leaked = Mul(v, half)  u = Add(leaked, current)
            fires = GreaterOrEqual(u, one)  kept = Where(fires, zero, u)  s = Cast<to=1>(fires)
            index = Reshape(t, one_index)  row = Unsqueeze(s, first)  written = ScatterND(buffer, index, row)
        }>
        joined = Reshape(spikes, flat)  logits = Conv(joined, w2)  y = ReduceSum(logits, first)
    }""",
    "a loop that stacks its outputs": """(float[1,2,4,4] x) => (float[3,4,4,4] y) CONSTANTS {
        current = Conv(x, w1)  rest = ConstantOfShape(one_map)
        last, spikes = Loop(three, , rest) <body = step (int64 t, bool go, float v)
            => (bool again, float kept, float s) {
            again = Identity(go)  u = Add(v, current)  silent = LessOrEqual(u, one)  fires = Not(silent)
            s = Cast<to=1>(fires)  kept = Sub(u, s)
        }>
        joined = Reshape(spikes, flat)  y = Conv(joined, w2)
    }""",
    "time in the input's batch": """(float[3,2,4,4] x) => (float[1,4,4,4] y) CONSTANTS {
        sums = Conv(x, w1)  a, b, c = Split<num_outputs=3>(sums)
        ra = Floor(a)  sa = Clip(ra, zero, four)  va = Sub(a, sa)  ub = Add(va, b)
        rb = Floor(ub)  sb = Clip(rb, zero, four)  vb = Sub(ub, sb)  uc = Add(vb, c)
        rc = Floor(uc)  sc = Clip(rc, zero, four)
        spikes = Concat<axis=0>(sa, sb, sc)  logits = Conv(spikes, w2)  y = ReduceSum(logits, first)
    }""",
}


def model_of(text, tmp_path):
    model = parser.parse_model(f'<ir_version: 8, opset_import: ["": 18]> net {text.replace("CONSTANTS", CONSTANTS)}')
    rng = np.random.default_rng(0)
    for name, shape in (("w1", (4, 2, 1, 1)), ("w2", (4, 4, 1, 1))):
        model.graph.initializer.append(numpy_helper.from_array(rng.integers(-3, 8, shape).astype(np.float32) / 4, name))
    for node in (node for node in model.graph.node if node.op_type == "Loop"):
        body = node.attribute[0].g
        for value in (*body.input[2:], *body.output[1:]):
            value.type.tensor_type.ClearField("shape")
    onnx.save(model, tmp_path / "model.onnx")
    return model


@pytest.mark.parametrize("body", BODIES)
def test_each_way_of_writing_time_is_exact(body, tmp_path):
    model = model_of(BODIES[body], tmp_path)
    unrolled = unroll(model)
    frames = np.random.default_rng(1).integers(0, 5, (6, *unrolled.input_shape)).astype(np.float32) / 4
    np.save(tmp_path / "frames.npy", frames)
    integer = tmp_path / "integer.onnx"
    compiled = spikedet.compile(tmp_path / "model.onnx", calibrate=tmp_path / "frames.npy", integer_onnx=integer)
    simulator, source, written = Simulator(compiled.program), *map(onnx_run.session, (model, onnx.load(integer)))
    assert unrolled.steps == 3
    for frame in frames:
        (expected,) = source.run(None, {"x": frame})
        np.testing.assert_equal(simulator.run({"x": frame}).outputs["y"], expected)
        np.testing.assert_equal(written.run(None, {"x": frame})[0], expected)


def test_a_batch_is_not_taken_for_time(tmp_path):
    text = """(float[3,2,4,4] x) => (float[3,4,4,4] y) CONSTANTS {
        sums = Conv(x, w1)  fires = Greater(sums, one)  spikes = Cast<to=1>(fires)  y = Conv(spikes, w2)
    }"""
    unrolled = unroll(model_of(text, tmp_path))
    assert (unrolled.steps, unrolled.input_shape) == (1, (1, 2, 4, 4))


def test_a_batch_that_is_built_into_a_reshape_is_refused(tmp_path):
    text = """(float[1,3,2,4,4] x) => (float[3,4,4,4] y) CONSTANTS {
        batch = Reshape(x, images)  sums = Conv(batch, w1)  fires = Greater(sums, one)  spikes = Cast<to=1>(fires)
        y = Conv(spikes, w2)
    }"""
    with pytest.raises(SpikedetError, match="batch of 1"):
        unroll(model_of(text, tmp_path))


def test_a_loop_whose_length_depends_on_the_frame_is_refused(tmp_path):
    text = BODIES["a loop that stacks its outputs"].replace("Loop(three", "Loop(count")
    model_of(text.replace("rest =", "most = ReduceMax<keepdims=0>(x)  count = Cast<to=7>(most)  rest ="), tmp_path)
    with pytest.raises(SpikedetError, match=r"Loop.*depends on the frame"):
        spikedet.compile(tmp_path / "model.onnx", preprocessing={"divisor": 255})
