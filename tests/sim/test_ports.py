from dataclasses import replace

import numpy as np
import pytest
from onnx import parser

from spikedet.sim import ports
from spikedet.sim.simulator import Simulator
from spikedet.spec.network import Layer, Network, Port, Tensor, Term
from spikedet.support.errors import SpikedetError
from tests.hw.programs import TINY, program_for

TENSOR = Tensor("t", 1, 3, 2, 300)
PORT = Port("x", (1, 2, 1, 3), TENSOR, np.float32([0.5, -2]), np.float32([0, 10]))
NETWORK = Network((PORT,), (), (PORT,))


def test_inputs_round_half_up_and_clamp():
    frame = np.float32([[[[0.25, -7, np.inf]], [[1, 3e38, -580]]]])
    assert ports.encode(PORT, frame).tolist() == [[[1, 10], [0, 0], [300, 300]]]


def test_outputs_are_in_the_graphs_layout_and_units():
    decoded = ports.decode(PORT, np.uint32([[[1, 10], [0, 0], [300, 299]]]))
    np.testing.assert_array_equal(decoded, np.float32([[[[0.5, 0, 150]], [[0, 20, -578]]]]), strict=True)


def test_a_pixel_is_stored_as_all_low_bytes_and_then_all_high_ones():
    values = np.uint16([[[1, 258], [0, 0], [300, 255]]])
    stored = ports.to_bytes(TENSOR, values)
    assert stored.tolist() == [[[1, 2, 0, 1], [0, 0, 0, 0], [44, 255, 1, 0]]]
    np.testing.assert_array_equal(ports.from_bytes(TENSOR, stored), values)


def test_the_tail_gives_the_outputs():
    tail = parser.parse_model("""
        <ir_version: 8, opset_import: ["": 17]>
        tail (float[1, 2, 1, 3] x) => (float[1, 2, 1, 3] y) { y = Neg(x) }
    """)
    values = np.arange(6, dtype=np.uint32).reshape(1, 3, 2)
    outputs = ports.OutputDecoder(Network((), (), (PORT,), tail.SerializeToString()))({TENSOR: values})
    assert list(outputs) == ["y"]
    np.testing.assert_array_equal(outputs["y"], -ports.decode(PORT, values))


def test_a_damaged_tail_is_refused():
    with pytest.raises(SpikedetError, match="Compile it again"):
        ports.OutputDecoder(Network((), (), (PORT,), b"not a model"))


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ({"image": np.zeros(PORT.shape)}, "needs an input named 'x'"),
        ({"x": np.zeros((1, 1, 3, 2))}, r"has shape \(1, 1, 3, 2\)"),
        ({"x": np.full(PORT.shape, np.nan)}, "NaN"),
    ],
)
def test_wrong_inputs_are_named(inputs, message):
    with pytest.raises(SpikedetError, match=message):
        ports.encode_inputs(NETWORK, inputs)


def frame_port(scale, zero=0):
    return Port("x", (1, 1, 8, 8), Tensor("x", 8, 8, 1, 255), np.float32([scale]), np.float32([zero]), holds_frame=True)


def copying(port):
    channels = port.tensor.channels
    copy = replace(port, name="y", tensor=replace(port.tensor, name="y"))
    zeros = np.zeros(channels, np.uint8)
    term = Term(port.tensor, np.ones((channels, 1, 1, 1), np.int8), zeros, groups=channels)
    return Network((port,), (Layer("y", copy.tensor, port.shape[2:], (term,), zeros.astype(np.int64), zeros),), (copy,))


def on_the_host(port, frame):
    return ports.encode_inputs(copying(port), {"x": frame})[port.tensor]


def in_the_simulator(port, frame):
    return Simulator(program_for(copying(port), TINY), threads=2).run({"x": frame}, trace=True).tensors[port.tensor]


RAMP = np.linspace(0, 1, 64, dtype=np.float32).reshape(1, 1, 8, 8)


@pytest.mark.parametrize(
    ("port", "frame"),
    [
        (frame_port(1 / 255), 255 * RAMP),
        (frame_port(1 / 255), 2 * RAMP - 1),
        (frame_port(1 / 255), 255 * (RAMP == 1)),
        (frame_port(1 / 255), np.where(RAMP == 1, np.inf, RAMP)),
        (frame_port(1), RAMP),
        (frame_port(1), np.rint(8 * RAMP) - 4),
        (frame_port(1, 103.53), RAMP),
    ],
)
@pytest.mark.parametrize("encode", [on_the_host, in_the_simulator])
def test_a_frame_plainly_outside_the_encoding_is_refused(port, frame, encode):
    with pytest.raises(SpikedetError, match=r"holds values from .* compiled for .* --calibrate"):
        encode(port, frame)


@pytest.mark.parametrize(
    ("port", "frame"),
    [
        (frame_port(1 / 255), 1.1 * RAMP - 0.05),
        (frame_port(1), np.rint(RAMP)),
        (frame_port(1, 103.53), 0 * RAMP),
        (PORT, np.full(PORT.shape, 1e6)),  # The graph itself clips this one.
    ],
)
@pytest.mark.parametrize("encode", [on_the_host, in_the_simulator])
def test_a_frame_that_the_encoding_holds_well_is_taken(port, frame, encode):
    np.testing.assert_array_equal(encode(port, frame), ports.encode(port, frame))


def test_a_range_that_starts_at_zero_has_no_minus_sign():
    with pytest.raises(SpikedetError, match="compiled for 0 to 1 in steps"):
        on_the_host(frame_port(1 / 255), 255 * RAMP)
