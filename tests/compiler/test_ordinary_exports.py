"""Models as tf2onnx, FINN, QKeras and onnxruntime's quantiser write them."""

import cv2
import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

import spikedet
from spikedet.compiler import onnx_run
from spikedet.compiler.lower import lower
from spikedet.support.errors import SpikedetError
from tests.onnx_graphs import Sketch, Value, decibels, pixels, run, run_float, run_integer

QONNX = "qonnx.custom_op.general"


def assert_exact(sketch, folder):
    np.testing.assert_array_equal(run_integer(sketch.lower(folder), sketch.frames)[0], run_float(sketch)[0])


def tflite_classifier(folder, dtype, channels_last, side=3):
    """Make a model that tells which colour prevails, and photos for it. Their shape does not show their layout."""
    images = pixels((side, side, 3), 6).astype(np.uint8)
    frames = (images - np.int16(128) * (dtype == np.int8)).astype(dtype)
    frames = frames if channels_last else frames.transpose(0, 3, 1, 2)
    sketch = Sketch(frames)
    sketch.frames, sketch.input = frames, Value("frame", frames[:1])
    x = sketch.input if dtype == np.float32 else sketch.op("DequantizeLinear", sketch.input, 1.0, dtype(0))
    x = sketch.op("Transpose", x, perm=[0, 3, 1, 2]) if channels_last else x
    sketch.finish(sketch.op("Flatten", sketch.op("Conv", x, np.eye(3)[:, :, None, None] * np.ones((side, side)))))
    for number, image in enumerate(images):
        path = folder / "photos" / "abc"[image.sum(axis=(0, 1)).argmax()] / f"{number}.png"
        path.parent.mkdir(parents=True, exist_ok=True)
        cv2.imwrite(str(path), image[..., ::-1])
    return sketch


@pytest.mark.parametrize(("dtype", "channels_last"), [(np.uint8, 1), (np.int8, 1), (np.uint8, 0), (np.float32, 1)])
def test_bytes_and_channels_last_run_on_frames_and_images(dtype, channels_last, tmp_path):
    sketch = tflite_classifier(tmp_path, dtype, channels_last)
    model, (expected,) = sketch.save(tmp_path), run_float(sketch)
    stated = {"preprocessing": {"divisor": 1}} if dtype == np.float32 else {}
    program = spikedet.compile(model, tmp_path / "m.spk", integer_onnx=tmp_path / "i.onnx", **stated).program
    np.save(tmp_path / "frames.npy", sketch.frames)
    photos = sorted((tmp_path / "photos").rglob("*.png"), key=lambda path: path.name)
    for number, inputs in enumerate([tmp_path / "frames.npy", photos]):
        spikedet.run(tmp_path / "m.spk", inputs, outputs=tmp_path / f"{number}.npz")
        (actual,) = np.load(tmp_path / f"{number}.npz").values()
        np.testing.assert_array_equal(actual, expected)
    np.testing.assert_array_equal(run(onnx_run.session(onnx.load(tmp_path / "i.onnx")), sketch.frames)[0], expected)
    for scored in (model, program):
        assert spikedet.eval(scored, tmp_path / "photos", **stated).to_json()["top1"] == 1


def test_a_model_of_bytes_refuses_a_divisor(tmp_path):
    model = tflite_classifier(tmp_path, np.uint8, channels_last=True).save(tmp_path)
    for verb, arguments in ((spikedet.compile, []), (spikedet.eval, [tmp_path / "photos"])):
        with pytest.raises(SpikedetError, match="out --divisor"):
            verb(model, *arguments, preprocessing={"divisor": 255})


def test_a_grey_image_with_its_channel_last_is_only_reshaped(tmp_path):
    sketch = Sketch(pixels((6, 8, 1)))
    sketch.finish(sketch.conv(sketch.op("Reshape", sketch.input, [1, 1, 6, 8]), 2))
    lowered = sketch.lower(tmp_path, frames=lambda shape: shape.from_model(sketch.frames))
    assert lowered.network.inputs[0].frame_shape == (1, 6, 8)
    np.testing.assert_array_equal(run_integer(lowered, sketch.frames)[0], run_float(sketch)[0])


@pytest.mark.parametrize("opset", [10, 18])
def test_one_dimensional_layers(opset, tmp_path):
    sketch = Sketch(pixels((3, 41)) // 16, opset=opset)

    def conv(x, shape, op_type="Conv", **attributes):
        return sketch.neuron(sketch.op(op_type, x, sketch.weights(shape, x, 4), **attributes))

    x = conv(sketch.since(11, "Pad", sketch.input, pads=[0, 0, 4, 0, 0, 0]), (4, 3, 3), dilations=[2])
    x = sketch.op("Add", x, conv(x, (4, 2, 5), group=2, auto_pad="SAME_UPPER"))
    x = sketch.op("MaxPool", x, kernel_shape=[3], strides=[2], pads=[1, 0])
    x = sketch.op("AveragePool", conv(x, (4, 5, 4), "ConvTranspose", strides=[2], pads=[1, 2]), kernel_shape=[2])
    x = sketch.op("Mul", x, sketch.neuron(sketch.op("GlobalMaxPool", x), 3))
    assert_exact(sketch.finish(conv(x, (2, 5, 3), strides=[3], pads=[2, 1])), tmp_path)


@pytest.mark.parametrize(
    "attributes",
    [{"output_shape": [12, 13]}, {"output_shape": [14, 14]}, {"auto_pad": "SAME_UPPER"}, {"auto_pad": "SAME_LOWER"}],
)
def test_a_transposed_convolution_that_states_its_size(attributes, tmp_path):
    sketch = Sketch(pixels((3, 6, 6)))
    weights = sketch.weights((3, 2, 3, 4), sketch.input, 4)
    assert_exact(
        sketch.finish(sketch.op("ConvTranspose", sketch.input, weights, strides=[2, 2], **attributes)), tmp_path
    )


@pytest.mark.parametrize("op_type", ["Gemm", "MatMul"])
@pytest.mark.parametrize("spelling", ["BatchNormalization", "Mul and Sub"])
def test_a_batch_norm_after_flattening_folds_into_the_linear_layer(op_type, spelling, tmp_path):
    sketch = Sketch(pixels((3, 4, 5)) // 16)
    x = sketch.op("Flatten", sketch.input)
    gain, shift, mean = 2.0 ** sketch.random.integers(-2, 2, (3, 60))
    if spelling == "BatchNormalization":
        x = sketch.op(spelling, x, gain, shift, mean, np.full(60, 4.0), epsilon=0.0)
    else:
        x = sketch.op("Sub", sketch.op("Mul", gain, x), shift)
    assert_exact(sketch.finish(sketch.linear(x, 3, op_type)), tmp_path)


@pytest.mark.parametrize(("zero", "signed_gate"), [(np.uint8(40), False), (np.int8(-7), False), (np.int8(3), True)])
def test_squeeze_and_excite_after_quantising(zero, signed_gate, tmp_path):
    sketch = Sketch(pixels((3, 4, 4)) // 16)

    def quantised(x, scale, zero):
        return sketch.op("DequantizeLinear", sketch.op("QuantizeLinear", x, scale, zero), scale, zero)

    x = quantised(sketch.conv(sketch.input, 4), 1 / 16, zero)
    gate = sketch.conv(quantised(sketch.op("GlobalAveragePool", x), 1 / 16, zero), 4, 1)
    lowest = zero if signed_gate else type(zero)(np.iinfo(zero).min)
    gate = quantised(gate if signed_gate else sketch.op("HardSigmoid", gate, alpha=0.25), 1 / 128, lowest)
    assert_exact(sketch.finish(sketch.conv(quantised(sketch.op("Mul", x, gate), 1 / 16, zero), 2)), tmp_path)


def lower_qonnx(folder, frames, weights, op_type, constants, opset, **attributes):
    """Quantise the weights, and then the sums that they give, in the same way."""
    names = [f"k{index}" for index in range(len(constants))]
    nodes = [
        helper.make_node(op_type, ["w", *names], ["wq"], domain=QONNX, **attributes),
        helper.make_node("MatMul", ["frame", "wq"], ["sums"]),
        helper.make_node("Mul", ["sums", "eighth"], ["small"]),
        helper.make_node(op_type, ["small", *names], ["y"], domain=QONNX, **attributes),
    ]
    arrays = {"w": weights, "eighth": np.float32(0.125)} | dict(zip(names, constants, strict=True))
    ends = [
        helper.make_tensor_value_info(name, 1, [1, side])
        for name, side in zip(("frame", "y"), weights.shape, strict=True)
    ]
    initialisers = [numpy_helper.from_array(np.asarray(array), name) for name, array in arrays.items()]
    graph = helper.make_graph(nodes, "g", ends[:1], ends[1:], initialisers)
    opsets = [helper.make_opsetid("", opset), helper.make_opsetid(QONNX, 1)]
    onnx.save(helper.make_model(graph, opset_imports=opsets), folder / "q.onnx")
    return lower(folder / "q.onnx", frames=lambda shape: frames[:, None])


@pytest.mark.parametrize("opset", [9, 13])
@pytest.mark.parametrize(
    ("op_type", "constants", "definition"),
    [
        ("BipolarQuant", [np.float32(0.5)], lambda x: np.where(x >= 0, 0.5, -0.5)),
        ("Quant", [np.float32(0.5), np.float32(0), np.float32(1)], lambda x: np.where(x >= 0, 0.5, -0.5)),
        ("Quant", [np.float32(0.5), np.int64(1), np.int64(4)], lambda x: (np.clip(np.rint(2 * x + 1), -8, 7) - 1) / 2),
    ],
)
def test_qonnx_quantisers_follow_their_definitions(op_type, constants, definition, opset, tmp_path):
    frames, weights = pixels((8,), 64) // 64, np.random.default_rng(0).integers(-6, 7, (8, 5)).astype(np.float32) / 4
    lowered = lower_qonnx(tmp_path, frames, weights, op_type, constants, opset)
    np.testing.assert_array_equal(run_integer(lowered, frames)[0], definition(frames @ definition(weights) / 8))


@pytest.mark.parametrize("mode", ["nearest", "linear"])
def test_the_host_resizes_as_opset_10_does(mode, tmp_path):
    sketch = Sketch(pixels((3, 16, 16)), opset=10)
    sketch.finish(sketch.resize(sketch.op("Sigmoid", sketch.conv(sketch.input, 2)), (0.6, 1.7), mode=mode))
    assert_exact(sketch, tmp_path)


def test_the_host_runs_an_operator_of_a_new_opset(tmp_path):
    sketch = Sketch(pixels((3, 6, 6)), opset=24)
    sketch.finish(sketch.op("Swish", sketch.conv(sketch.input, 2)))
    assert decibels(run_float(sketch)[0], run_integer(sketch.lower(tmp_path), sketch.frames)[0]) > 100


@pytest.mark.parametrize("name", ["model.tflite", "model.onnx"])
def test_a_tensorflow_lite_file_is_named_for_what_it_is(name, tmp_path):
    (tmp_path / name).write_bytes(b"\x1c\0\0\0TFL3" + bytes(64))
    np.save(tmp_path / "frames.npy", pixels((3, 4, 4)))
    for verb, arguments in (
        (spikedet.compile, []),
        (spikedet.run, [tmp_path / "frames.npy"]),
        (spikedet.eval, [tmp_path]),
    ):
        with pytest.raises(SpikedetError, match=r"TensorFlow Lite.*tf2onnx"):
            verb(tmp_path / name, *arguments)
