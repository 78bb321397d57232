"""Seeded random ONNX models, in the many spellings that exporters and people use.

`spiking_sketch(seed)` must lower to exactly onnxruntime's result, and `relu_sketch(seed)` to one close to it.
"""

import numpy as np

from tests.onnx_graphs import Sketch


def spiking_sketch(seed, blocks=4, only=None):
    random = np.random.default_rng(seed)
    shape = (4, random.integers(1, 5), *random.integers(5, 14, 2))
    least, most, step = [(0, 256, 1), (0, 2, 1), (0, 256, 2**-8), (-20, 20, 1), (0, 600, 1)][random.integers(5)]
    sketch = Sketch(random.integers(least, most, shape) * step, seed=seed, opset=_opset(random))
    return _Grower(sketch, _Grower.fire).grow(blocks, only)


def relu_sketch(seed, blocks=4, only=None):
    random = np.random.default_rng(seed)
    frames = random.integers(0, 256, (48, 3, *random.integers(6, 14, 2))) / 255
    if random.integers(2):
        frames = (frames - np.reshape([0.485, 0.456, 0.406], (3, 1, 1))) / np.reshape([0.229, 0.224, 0.225], (3, 1, 1))
    sketch = Sketch(frames, seed=seed, opset=_opset(random), exact=False)
    return _Grower(sketch, _Grower.rectify).grow(blocks, only)


def _opset(random):
    return int(random.choice([9, 10, 11, 12, 13, 17, 18, 19, 21]))


class _Grower:
    """Each block takes activations and returns activations."""

    def __init__(self, sketch, activate):
        self.sketch, self.op, self.random = sketch, sketch.op, sketch.random
        self.activate = activate.__get__(self)

    def pick(self, *choices):
        return choices[self.random.integers(len(choices))]

    def count(self, least, most):
        return int(self.random.integers(least, most + 1))

    def grow(self, blocks, only):
        x = self.activate(self.sketch.conv(self.sketch.input, self.count(2, 9)))
        kinds = [getattr(self, name) for name in ([only] if only else BLOCKS)]
        outputs = []
        for _ in range(blocks):
            if self.count(0, 5) == 0:
                outputs.append(self.head(x))
            x = self.pick(*kinds)(x)
        return self.sketch.finish(*{each.name: each for each in [*outputs, self.head(x)]}.values())

    def powers(self, x, signed=False):
        signs = self.random.choice([-1, 1], (x.shape[1], 1, 1)) if signed else 1
        return 2.0 ** self.random.integers(-1, 2, (x.shape[1], 1, 1)) * signs

    def fire(self, u, ceiling=None):
        op, clip, ceiling = self.op, self.sketch.clip, ceiling or self.pick(1, 3, 4, 7, 15, 255, 1023)
        spelling = self.count(0, 6)
        if spelling == 0 and self.sketch.opset >= 11:
            return op("Round", clip(u, 0, ceiling))
        if spelling == 1:
            return op("Floor", op("Add", 0.5, clip(u, 0, ceiling)))
        if spelling == 2:
            return op("Min", op("Relu", op("Floor", op("Add", u, 0.5))), float(ceiling))
        if spelling == 3:
            threshold = self.powers(u)
            return op("Mul", self.sketch.neuron(op("Div", u, threshold), ceiling), threshold)
        if spelling == 4:
            return clip(op("Div", op("Floor", op("Add", op("Mul", u, 2.0), 0.5)), 2.0), 0, ceiling / 2)
        return self.sketch.neuron(u, ceiling)

    def rectify(self, u, ceiling=None):
        kind = self.count(0, 3 if ceiling else 6)
        if kind == 3:
            return self.sketch.clip(u, 0, 6)
        if kind == 4:
            return self.op("LeakyRelu", u, alpha=0.1)
        if kind == 5:
            return self.op("PRelu", u, self.random.uniform(0, 0.3, (u.shape[1], 1, 1)))
        if kind == 6 and self.sketch.opset >= 14:
            return self.op("HardSwish", u)
        return self.op("Relu", u)

    def conv(self, x, outputs=None, **attributes):
        return self.sketch.conv(x, outputs or self.count(2, 9), self.pick(1, 3), **attributes)

    def either_side(self, x, apply):
        """`apply` to activations, or to sums before their activation."""
        return self.activate(apply(self.conv(x))) if self.count(0, 1) else self.activate(self.conv(apply(x)))

    def normalised(self, u):
        channels = u.shape[1]
        variance = 4.0 ** self.random.integers(0, 2, channels)
        shift, mean = self.sketch.biases(channels), self.sketch.biases(channels)
        return self.op("BatchNormalization", u, self.powers(u, True).ravel(), shift, mean, variance - 0.5, epsilon=0.5)

    def block_odd_convolution(self, x):
        kernel, strides = [self.count(1, 3), self.count(1, 4)], [self.count(1, 2), self.count(1, 2)]
        if self.count(0, 2) == 0:
            attributes = {"auto_pad": self.pick("SAME_UPPER", "SAME_LOWER")}
        else:
            dilations = [self.count(1, 2), self.count(1, 2)]
            before = [self.count(0, 2), self.count(0, 2)]
            short = (np.array(kernel) - 1) * dilations + 1 - x.shape[2:] - before
            attributes = {"dilations": dilations, "pads": before + np.maximum(short, self.count(0, 2)).tolist()}
        return self.activate(
            self.normalised(self.sketch.conv(x, self.count(1, 40), kernel, strides=strides, **attributes))
        )

    def block_grouped(self, x):
        group = self.pick(*(each for each in range(1, x.shape[1] + 1) if x.shape[1] % each == 0))
        return self.activate(self.conv(x, group * self.count(1, 2), group=group))

    def block_normalised_input(self, x):
        return self.activate(self.sketch.conv(self.normalised(x), self.count(2, 9)))

    def block_residual(self, x):
        branch = self.conv(self.activate(self.conv(x)), x.shape[1])
        shortcut = self.pick(x, self.op("Mul", x, self.powers(x, True) * 0.75))
        return self.activate(self.op(self.pick("Add", "Sub"), branch, shortcut))

    def block_added_activations(self, x):
        return self.activate(self.conv(self.op("Add", x, self.activate(self.conv(x, x.shape[1])))))

    def block_membrane_shortcuts(self, x):
        u = self.conv(x)
        for _ in range(self.count(1, 2)):
            u = self.op("Add", u, self.conv(self.activate(self.pick(u, self.normalised(u))), u.shape[1]))
        return self.activate(u)

    def block_bottleneck_without_activation(self, x):
        return self.activate(self.conv(self.sketch.conv(x, x.shape[1], 1, group=x.shape[1])))

    def split(self, x):
        cut = self.count(1, x.shape[1] - 1)
        if self.count(0, 1):
            return self.sketch.since(13, "Split", x, 2, {"axis": 1}, split=[cut, x.shape[1] - cut])
        return [self.sketch.since(10, "Slice", x, starts=[a], ends=[b], axes=[1]) for a, b in ((0, cut), (cut, 999))]

    def block_split_and_join(self, x):
        u = self.conv(x)
        if self.count(0, 1):
            first, second = self.split(self.activate(u))
            return self.op("Concat", second, self.activate(self.conv(second)), first, axis=1)
        first, second = self.split(u)
        return self.activate(self.op("Concat", self.conv(self.activate(second)), first, x, axis=1))

    def block_shuffle(self, x):
        joined = self.op("Concat", x, self.activate(self.conv(x, x.shape[1])), axis=1)
        halves = self.op("Reshape", joined, [1, 2, -1, *x.shape[2:]])
        shape = self.op("Concat", [-1], self.op("Gather", self.op("Shape", joined), [1, 2, 3]), axis=0)
        return self.op("Reshape", self.op("Transpose", halves, perm=[0, 2, 1, 3, 4]), shape)

    def block_max_pool(self, x):
        kernel = self.count(2, 3)
        attributes = {
            "kernel_shape": [kernel] * 2,
            "strides": [self.count(1, 2)] * 2,
            "pads": [1, kernel - 1, kernel - 2, 0],
        }
        if self.sketch.opset >= 10:
            attributes["ceil_mode"] = self.count(0, 1)
        return self.either_side(x, lambda each: self.op("MaxPool", each, **attributes))

    def block_pyramid(self, x):
        maps = [self.conv(x)]
        for _ in range(2):
            maps.append(self.op("MaxPool", maps[-1], kernel_shape=[3, 3], pads=[1] * 4))
        return self.activate(self.op("Concat", *maps, axis=1))

    def block_average_pool(self, x):
        kernel = 2 if self.sketch.exact else 3
        attributes = {
            "kernel_shape": [kernel] * 2,
            "strides": [self.count(1, 2)] * 2,
            "pads": [1, kernel - 1, kernel - 2, 0],
        }
        attributes["count_include_pad"] = self.count(0, 1)
        if self.sketch.opset >= 10 and not attributes["count_include_pad"]:
            attributes["ceil_mode"] = self.count(0, 1)
        return self.either_side(x, lambda each: self.op("AveragePool", each, **attributes))

    def block_resize(self, x):
        if max(x.shape[2:]) > 16:
            return x
        alignment = self.pick("half_pixel", "asymmetric", "pytorch_half_pixel")
        attributes = {"mode": self.pick("nearest", "linear"), "coordinate_transformation_mode": alignment}
        return self.either_side(x, lambda each: self.sketch.resize(each, **attributes))

    def block_pad(self, x):
        mode = self.pick("constant", "constant", "edge", "reflect" if min(x.shape[2:]) > 2 else "edge")
        pads = [0, 0, self.count(0, 2), self.count(0, 2), 0, 0, self.count(0, 2), self.count(0, 2)]
        padded = self.sketch.since(11, "Pad", x, 1, {"mode": mode}, pads=pads, value=self.pick(0.0, 1.0, -0.5))
        return self.activate(self.conv(self.pick(padded, self.op("MaxPool", padded, kernel_shape=[1, 1]))))

    def block_depth_to_space(self, x):
        if max(x.shape[2:]) > 16:
            return x
        mode = {"mode": self.pick("DCR", "CRD")} if self.sketch.opset >= 11 else {}
        return self.activate(self.conv(self.op("DepthToSpace", self.activate(self.conv(x, 8)), blocksize=2, **mode)))

    def block_space_to_depth(self, x):
        if x.shape[2] % 2 or x.shape[3] % 2:
            return x
        return self.activate(self.conv(self.op("SpaceToDepth", x, blocksize=2)))

    def block_transposed(self, x):
        if max(x.shape[2:]) > 16:
            return x
        kernel = self.count(2, 4)
        weights = self.sketch.weights((3, x.shape[1], kernel, kernel), x, 3.0).swapaxes(0, 1)
        self.sketch.dense_macs += weights.size * x.shape[2] * x.shape[3]
        attributes = {"strides": [2, self.count(1, 3)], "pads": [1, 0, kernel - 2, 1], "output_padding": [1, 0]}
        return self.activate(self.op("ConvTranspose", x, weights, self.sketch.biases(3), **attributes))

    def block_attention(self, x):
        channels = self.count(2, 9)
        query, value = (self.activate(self.conv(x, channels), ceiling=15) for _ in range(2))
        total = self.sketch.since(13, "ReduceSum", query, axes=[2, 3])
        pooled = self.activate(self.op("Div", total, 2.0 ** np.rint(np.log2(x.shape[2] * x.shape[3]))))
        streams = self.op(
            "Add", self.sketch.conv(pooled, channels, 1), self.sketch.conv(query, channels, group=channels)
        )
        return self.activate(self.op("Mul", *self.pick((streams, value), (value, streams))))

    def head(self, x):
        kind = self.count(0, 6)
        if kind == 0:
            return x
        if kind == 1:
            return self.sketch.linear(self.op("Flatten", x), self.count(4, 9), self.pick("Gemm", "MatMul"))
        if kind == 2:
            return self.sketch.linear(self.op("Flatten", self.op("GlobalMaxPool", x)), self.count(4, 9))
        if kind == 3:
            return self.sketch.linear(self.op("Transpose", x, perm=[0, 2, 3, 1]), self.count(2, 9), "MatMul")
        if kind == 4:
            flat = self.op("Reshape", self.conv(x, 4), [1, 4, -1])
            return self.op("Abs", self.op("Transpose", flat, perm=[0, 2, 1]))
        return self.conv(x)


BLOCKS = [name for name in dir(_Grower) if name.startswith("block_")]
