import numpy as np
import pytest
from onnx import numpy_helper

from tests.onnx_graphs import Sketch, pixels, run_float, run_integer

CEILING = 63


@pytest.mark.parametrize("window", [2, 4])
def test_a_short_window_equals_lower_ceilings_in_the_hidden_neurons(window, tmp_path):
    s = Sketch(pixels((3, 8, 8)))
    first = s.neuron(s.conv(s.neuron(s.input, 255), 8, spread=16.0), CEILING)
    pooled = s.resize(s.op("MaxPool", first, kernel_shape=[2, 2], strides=[2, 2]))
    second = s.neuron(s.op("Add", s.conv(pooled, 8, 1), first), CEILING)
    s.finish(s.neuron(s.conv(second, 4, 1, spread=64.0), 255))
    (unclipped,), lowered = run_float(s), s.lower(tmp_path, window=window)
    assert f"up to 6 steps are clipped to {window}" in " ".join(lowered.report.lines())

    for constant in s.constants:
        if np.array_equal(numpy_helper.to_array(constant), CEILING):
            constant.CopyFrom(numpy_helper.from_array(np.array(2**window - 1, np.float32), constant.name))
    (expected,) = run_float(s)
    assert expected.max() >= 2**window and not np.array_equal(expected, unclipped)
    assert np.array_equal(run_integer(lowered, s.frames)[0], expected)
