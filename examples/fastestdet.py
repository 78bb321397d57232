"""What would a ReLU detector cost as spikes? Convert FastestDet, with no retraining, and score it both ways.

    python examples/fastestdet.py FastestDet.onnx CALIBRATION_IMAGES DATA

This file is also a decoder for the command line: --decoder examples/fastestdet.py:decode
"""

import sys

import numpy as np

import spikedet

SIDE = 352
PREPROCESSING = {"resize": "stretch", "channel_order": "bgr"}


def decode(outputs):
    """One frame's outputs to boxes (n × 4, in the frame's pixels) and scores (n × classes)."""
    (output,) = outputs.values()
    objectness, offsets, sizes, classes = np.split(output[0], [1, 3, 5])
    cells = objectness.shape[-1]
    centres = (np.mgrid[:cells, :cells][::-1] + np.tanh(offsets)) / cells
    halves = 0.5 / (1 + np.exp(-sizes))
    boxes = SIDE * np.concatenate([centres - halves, centres + halves])
    scores = objectness.clip(0) ** 0.6 * classes.clip(0) ** 0.4
    return boxes.reshape(4, -1).T, scores.reshape(len(scores), -1).T


def main(model, calibration, data):
    program = spikedet.compile(model, calibrate=calibration, preprocessing=PREPROCESSING).program
    as_floats = spikedet.eval(model, data, decoder=decode, preprocessing=PREPROCESSING)
    as_spikes = spikedet.eval(program, data, decoder=decode)

    mean = as_spikes.summary.mean
    print(f"mAP50: {100 * as_floats.map50:.1f} as floats, {100 * as_spikes.map50:.1f} as spikes")
    print(f"{mean['cycles']:,.0f} cycles, {mean['ac_ops'] / mean['dense_macs']:.2f} accumulates for each dense MAC")
    for name, millijoules in mean["energy_mj"].items():
        print(f"{name:>17}: {millijoules:.3f} mJ (modelled)")


if __name__ == "__main__":
    if len(sys.argv) != 4:
        sys.exit(__doc__)
    main(*sys.argv[1:])
