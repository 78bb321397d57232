"""The integer model in onnxruntime against the spike-by-spike interpreter, which shares no code with it."""

import numpy as np
import onnx
import onnxruntime
import pytest

from spikedet.compiler.integer_onnx import integer_onnx
from spikedet.sim.ports import OutputDecoder, encode_inputs
from tests.networks import random_inputs, random_network
from tests.reference import interpret


@pytest.mark.parametrize("seed", range(12))
def test_random_networks_give_the_interpreters_outputs(seed):
    network = random_network(seed)
    model = integer_onnx(network, {"key": "value"})
    onnx.checker.check_model(model, full_check=True)
    session = onnxruntime.InferenceSession(model.SerializeToString())
    assert session.get_modelmeta().custom_metadata_map == {"key": "value"}
    for kind in ("random", "full"):
        inputs = random_inputs(network, seed, kind)
        expected = OutputDecoder(network)(interpret(network, encode_inputs(network, inputs))[0])
        for name, actual in zip(expected, session.run(list(expected), inputs), strict=True):
            np.testing.assert_array_equal(actual, expected[name])
