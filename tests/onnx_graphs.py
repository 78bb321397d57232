"""Writing small ONNX models by hand, and running them before and after lowering."""

from dataclasses import dataclass

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper

from spikedet.compiler import onnx_run
from spikedet.compiler.lower import lower


@dataclass(frozen=True)
class Value:
    name: str
    sample: np.ndarray  # on the first frame

    @property
    def shape(self):
        return self.sample.shape


class Sketch:
    """A model in the making. Each node runs at once, so that later ones can suit its shape and size.

    With `exact`, weights are small integers times a power of two, which float32 and the core both sum exactly.
    """

    def __init__(self, frames, *, seed=0, opset=17, exact=True):
        self.frames, self.opset, self.exact = np.asarray(frames, np.float32), opset, exact
        self.random = np.random.default_rng(seed)
        self.input = Value("frame", self.frames[:1])
        self.nodes, self.constants, self.outputs, self.dense_macs = [], [], [], 0

    def constant(self, values):
        array = np.asarray(values)
        array = array.astype(np.float32) if array.dtype == np.float64 else array
        self.constants.append(numpy_helper.from_array(array, f"k{len(self.constants)}"))
        return Value(self.constants[-1].name, array)

    def op(self, op_type, *inputs, outputs=1, **attributes):
        values = [each if each is None or isinstance(each, Value) else self.constant(each) for each in inputs]
        name = f"n{len(self.nodes)}"
        names = [f"{name}_{index}" for index in range(outputs)]
        node = helper.make_node(op_type, [each.name if each else "" for each in values], names, name, **attributes)
        samples = onnx_run.run_node(node, self.opset, {each.name: each.sample for each in values if each})
        self.nodes.append(node)
        results = [Value(*each) for each in zip(names, samples, strict=True)]
        return results[0] if outputs == 1 else results

    def since(self, opset, op_type, x, outputs=1, attributes=None, **arguments):
        """An operator whose attributes became inputs in `opset`."""
        if self.opset >= opset:
            return self.op(op_type, x, *arguments.values(), outputs=outputs, **attributes or {})
        return self.op(op_type, x, outputs=outputs, **arguments, **attributes or {})

    def weights(self, shape, x, spread):
        fan_in = np.prod(shape[1:])
        deviation = spread / np.sqrt(fan_in * max(np.mean(x.sample.astype(float) ** 2), 1e-2))
        if self.exact:
            return self.random.integers(-7, 8, shape) * 2.0 ** np.rint(np.log2(deviation / 4))
        return self.random.normal(0, deviation, shape)

    def biases(self, count):
        return self.random.integers(-4, 12, count) / 8 if self.exact else self.random.normal(0.3, 0.5, count)

    def conv(self, x, outputs, kernel=3, *, group=1, spread=2.0, **attributes):
        kernel = np.broadcast_to(kernel, 2).tolist()
        if "pads" not in attributes and "auto_pad" not in attributes:
            attributes["pads"] = [side // 2 for side in kernel] * 2
        weights = self.weights((outputs, x.shape[1] // group, *kernel), x, spread)
        result = self.op("Conv", x, weights, self.biases(outputs), group=group, **attributes)
        self.dense_macs += weights.size * result.shape[2] * result.shape[3]
        return result

    def linear(self, x, outputs, op_type="Gemm"):
        weights = self.weights((outputs, x.shape[-1]), x, 2.0)
        self.dense_macs += outputs * x.sample.size
        if op_type == "Gemm":
            return self.op("Gemm", x, weights * 2, self.biases(outputs), transB=1, alpha=0.5, beta=2.0)
        return self.op("Add", self.op("MatMul", x, weights.T), self.biases(outputs))

    def clip(self, x, low, high):
        return self.since(11, "Clip", x, min=float(low), max=float(high))

    def neuron(self, x, ceiling=15):
        return self.clip(self.op("Floor", self.op("Add", x, 0.5)), 0, ceiling)

    def resize(self, x, scale=2.0, **attributes):
        scales = np.array([1, 1, *np.broadcast_to(scale, 2)], np.float32)
        if self.opset < 11:
            return self.op(
                "Upsample" if self.opset < 10 else "Resize", x, scales, mode=attributes.get("mode", "nearest")
            )
        return self.op("Resize", x, np.zeros(0), scales, **attributes)

    def finish(self, *outputs):
        self.outputs = list(outputs)
        return self

    def model(self, batch=1):
        def declared(value):
            element = helper.np_dtype_to_tensor_dtype(value.sample.dtype)
            return helper.make_tensor_value_info(value.name, element, [batch, *value.shape[1:]])

        graph = helper.make_graph(self.nodes, "g", [declared(self.input)], map(declared, self.outputs), self.constants)
        return onnx_run.make_model(graph, self.opset)

    def save(self, folder):
        onnx.save(self.model(), folder / "model.onnx")
        return folder / "model.onnx"

    def lower(self, folder, **options):
        return lower(self.save(folder), **{"frames": lambda shape: self.frames[:, None]} | options)


def run(session, frames):
    """Every output, with the frames along its first axis."""
    results = [session.run(None, {session.get_inputs()[0].name: frame[None]}) for frame in frames]
    return [np.concatenate(each) for each in zip(*results, strict=True)]


def run_float(sketch, frames=None):
    return run(onnx_run.session(sketch.model()), sketch.frames if frames is None else frames)


def run_integer(lowered, frames):
    """With onnxruntime's default optimisations, as a user would."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return run(onnxruntime.InferenceSession(lowered.integer_onnx().SerializeToString(), options), frames)


def decibels(expected, actual):
    expected = expected.astype(float)
    return 10 * np.log10((np.sum(expected**2) + 1e-20) / (np.sum((expected - actual) ** 2) + 1e-30))


def pixels(shape, count=4, seed=0):
    return np.random.default_rng(seed).integers(0, 256, (count, *shape)).astype(np.float32)
