"""Generated inputs of any size for the benchmarks."""

import cv2
import numpy as np
import onnx
from onnx import numpy_helper, parser

from spikedet.events import Events
from spikedet.spec.host import METADATA_KEY, Host, Preprocessing
from spikedet.sw.data.synthetic import sar_scene
from spikedet.sw.events.formats.prophesee import simulated_dat

SENSOR = (304, 240)
CHAIN_CHANNELS = 16


def chain(path, layers, shape, events=None, *, channels=CHAIN_CHANNELS, separable=False):
    """An untrained network of 3×3 convolutions and 4-step neurons, which halves its frame of `shape` twice.

    If it is `separable`, depthwise and 1×1 convolutions take turns after the first.
    """
    rng, nodes, constants = np.random.default_rng(0), [], {"half": 0.5, "zero": 0, "top": 15}
    for layer in range(layers):
        inputs, stride = channels if layer else shape[0], 2 if layer < 2 else 1
        groups, side = (1, 3) if not (separable and layer) else (channels, 3) if layer % 2 else (1, 1)
        fan_in = inputs // groups * side**2
        weights = rng.normal(size=(channels, inputs // groups, side, side)) / fan_in**0.5
        weights += 1 / fan_in - weights.mean(axis=(1, 2, 3), keepdims=True)  # so that it keeps firing
        constants[f"w{layer}"] = weights * (1 if layer else 8)
        nodes.append(f"""
            s{layer} = Conv<pads = {[side // 2] * 4}, strides = {[stride] * 2}, group = {groups}>(x{layer}, w{layer})
            h{layer} = Add(s{layer}, half)
            f{layer} = Floor(h{layer})
            x{layer + 1} = Clip(f{layer}, zero, top)""")
    signature = f"(float[1, {str(shape)[1:-1]}] x0) => (float[1, {channels}, H, W] x{layers})"
    model = parser.parse_model(f'<ir_version: 8, opset_import: ["": 17]> chain {signature} {{ {"".join(nodes)} }}')
    model.graph.initializer.extend(numpy_helper.from_array(np.float32(v), name) for name, v in constants.items())
    preprocessing = Preprocessing(resize="native", pad_value=0, divisor=1) if events else Preprocessing()
    onnx.helper.set_model_props(model, {METADATA_KEY: Host(preprocessing=preprocessing, events=events).to_json()})
    onnx.save(model, path)


def frames(path, count, shape):
    """Synthetic radar scenes as a .npy."""
    np.save(path, np.broadcast_to(sar_scene(*shape[1:])[0] / np.float32(255), (count, *shape)))


def dataset(folder, counts, size):
    """Copies of a synthetic radar scene with its labels, so many in each split."""
    scene, boxes = sar_scene()
    first, last = np.hsplit(boxes / np.tile(scene.shape[::-1], 2), 2)
    rows = np.column_stack([np.zeros(len(boxes)), (first + last) / 2, last - first])
    scene = cv2.resize(scene, size[::-1], interpolation=cv2.INTER_AREA)
    for split, count in counts.items():
        (folder / split).mkdir(parents=True)
        for number in range(count):
            cv2.imwrite(str(folder / split / f"{number}.jpg"), scene)
            np.savetxt(folder / split / f"{number}.txt", rows, "%g")


def wide_scene(path, side):
    """A 16-bit TIFF."""
    scene = sar_scene(500, 500)[0] * np.uint16(257)
    cv2.imwrite(str(path), np.tile(scene, [-(-side // 500)] * 2)[:side, :side])


def recording(path, count):
    """A DAT file of random events, one in each microsecond."""
    rng = np.random.default_rng(0)
    events = Events(np.arange(count), *(rng.integers(limit, size=count, dtype=np.uint16) for limit in (*SENSOR, 2)))
    path.write_bytes(simulated_dat(events, SENSOR))
