"""Which neurons keep their membranes on the core, and that they fire as their graph does either way."""

import numpy as np
import onnx
import pytest
from onnx import numpy_helper, parser

import spikedet
from spikedet.compiler import onnx_run
from spikedet.sim.simulator import Simulator
from spikedet.spec.lif import Carry
from spikedet.spec.target import Target

STEPS = 4
HARD = "q{t} = Sub(one, s{t})  h{t} = Mul(q{t}, u{t})  v{t} = Mul(h{t}, leak)"
SOFT = "r{t} = Mul(s{t}, threshold)  h{t} = Sub(u{t}, r{t})  v{t} = Mul(h{t}, leak)"
LATE = "r{t} = Mul(s{t}, threshold)  h{t} = Mul(u{t}, leak)  v{t} = Sub(h{t}, r{t})"
RECURRENT = "r{t} = Conv<pads=[1,1,1,1]>(s{t}, w2)  h{t} = Sub(u{t}, s{t})  v{t} = Add(h{t}, r{t})"


def compiled(tmp_path, reset, leak, threshold=1.0, comparison="Greater", **keys):
    """A still stem and a second layer, of the same neurons. The last spikes are an output too."""
    nodes = ["stem = Conv(x, w1)"]
    for layer, step in np.ndindex(2, STEPS):
        t, current = f"{layer}_{step}", f"i{step}" if layer else "stem"
        nodes += [f"i{step} = Conv<pads=[1,1,1,1]>(s0_{step}, w2)"] * layer
        nodes.append(f"u{t} = Add(v{layer}_{step - 1}, {current})" if step else f"u{t} = Identity({current})")
        nodes += [f"f{t} = {comparison}(u{t}, threshold)  s{t} = Cast<to=1>(f{t})", reset.format(t=t)]
    nodes.append(f"count = Sum({', '.join(f's1_{step}' for step in range(STEPS))})  y = Conv(count, w3)")
    model = parser.parse_model(f"""<ir_version: 8, opset_import: ["": 18]>
        net (float[1,2,6,5] x) => (float[1,4,6,5] y, float[1,4,6,5] s1_{STEPS - 1})
        <float one = {{1}}, float leak = {{{leak}}}, float threshold = {{{threshold}}}> {{ {" ".join(nodes)} }}""")
    rng = np.random.default_rng(0)
    for name, shape in (("w1", (4, 2, 1, 1)), ("w2", (4, 4, 3, 3)), ("w3", (4, 4, 1, 1))):
        weights = rng.integers(*{"w2": (-4, 5)}.get(name, (0, 5)), shape).astype(np.float32) / 4
        model.graph.initializer.append(numpy_helper.from_array(weights, name))
    onnx.save(model, tmp_path / "model.onnx")
    frames = rng.integers(0, 5, (6, 2, 6, 5)).astype(np.float32) / 4  # So coarse, many membranes meet the threshold.
    program = spikedet.compile(tmp_path / "model.onnx", calibrate=frames, **keys).program
    simulator, reference = Simulator(program), onnx_run.session(model)
    for frame in frames[:, None]:
        expected = reference.run(None, {"x": frame})
        assert expected[0].std() > 0
        np.testing.assert_equal(list(simulator.run({"x": frame}).outputs.values()), expected)
    return program


@pytest.mark.parametrize("comparison", ["Greater", "GreaterOrEqual"])
@pytest.mark.parametrize(("reset", "leak"), [(HARD, 0.5), (HARD, 1), (SOFT, 0.75), (SOFT, 1), (LATE, 0.75)])
def test_each_step_is_one_layer_and_a_still_stem_is_computed_once(reset, leak, comparison, tmp_path):
    layers = compiled(tmp_path, reset, leak, comparison=comparison).network.layers
    assert [layer.carry for layer in layers if layer.carry] == [Carry(int(256 * leak), reset is HARD)] * 2 * (STEPS - 1)
    assert sum(any(term.synaptic for term in layer.terms) for layer in layers) == 1 + STEPS + 1
    assert len(layers) <= 1 + 2 * STEPS + 3


@pytest.mark.parametrize(
    ("reset", "keys"),
    [(RECURRENT, {}), (HARD, {"threshold": 0.75}), (SOFT, {"target": Target(accumulator_bits=20)})],
)
def test_a_neuron_that_does_not_suit_the_core_becomes_ordinary_layers(reset, keys, tmp_path):
    assert not any(layer.carry for layer in compiled(tmp_path, reset, 0.5, **keys).network.layers)
