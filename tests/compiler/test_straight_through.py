import numpy as np
import pytest

from spikedet.compiler.straight_through import drop_straight_through
from tests.onnx_graphs import Sketch, pixels, run_float, run_integer

SPELLINGS = {
    "x + (n - x)": lambda op, x, n: op("Add", x, op("Sub", n, x)),
    "(n - x).detach() + x": lambda op, x, n: op("Add", op("Identity", op("Sub", n, x)), x),
    "n - x.detach() + x": lambda op, x, n: op("Add", op("Sub", n, op("Identity", x)), x),
    "x - (x - n)": lambda op, x, n: op("Sub", x, op("Sub", x, n)),
    "n + (x - x.detach())": lambda op, x, n: op("Add", n, op("Sub", x, x)),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_a_neuron_inside_an_estimator_compiles_as_a_neuron(spelling, tmp_path):
    sketch = Sketch(pixels((3, 8, 8)))
    clipped = sketch.clip(sketch.conv(sketch.input, 4), 0, 4)
    spikes = SPELLINGS[spelling](sketch.op, clipped, sketch.op("Floor", clipped))
    lowered = sketch.finish(sketch.conv(spikes, 2)).lower(tmp_path)
    assert (lowered.report.converted, len(lowered.network.layers)) == (False, 2)
    np.testing.assert_array_equal(run_integer(lowered, sketch.frames)[0], run_float(sketch)[0])


def test_sums_that_do_not_cancel_stay():
    sketch = Sketch(pixels((1, 2, 2)))
    x, n = sketch.input, sketch.op("Floor", sketch.input)
    difference = sketch.op("Sub", x, n)
    kept = [sketch.op("Add", x, difference), sketch.op("Sub", difference, x), sketch.op("Sub", n, difference)]
    model = sketch.finish(*kept).model()
    drop_straight_through(model.graph)
    assert model == sketch.model()
