"""SpikeDet's head or YOLOX's, from logits to candidate boxes."""

from collections.abc import Mapping

import numpy as np

from spikedet.spec.host import Head
from spikedet.support.errors import SpikedetError
from spikedet.sw.tasks.detection.boxes import Detections


def decode(head: Head, outputs: Mapping[str, np.ndarray], confidence: float, every_class: bool) -> Detections:
    """One frame's cells that score at least `confidence`, each with its best class or with every such class."""
    found = []
    for level in head.levels:
        box_shape, shape = (np.shape(outputs.get(name, 0)) for name in (level.boxes, level.scores))
        if len(shape) != 4 or not shape[1] or box_shape[1:] != (head.box_channels, *shape[2:]):
            given = ", ".join(f"{name!r} {values.shape}" for name, values in outputs.items())
            raise SpikedetError(
                f"The model describes a head with the outputs {level.scores!r} and {level.boxes!r} "
                f"({head.box_channels} channels), but it gives {given}. Export it again, or give a decoder of your own."
            )
        logits = outputs[level.scores][0]
        chosen = confident(logits, confidence)
        if not every_class and len(logits) > 1:
            chosen &= np.arange(len(logits))[:, None, None] == logits.argmax(axis=0)
        classes, rows, columns = np.nonzero(chosen)
        values, cells = outputs[level.boxes][0][:, rows, columns], np.stack([columns, rows])
        scores = _sigmoid(logits[chosen])
        if head.kind == "yolox":
            centres, half = cells + values[:2], np.exp(np.minimum(values[2:4], 10)) / 2
            corners, scores = np.vstack([centres - half, centres + half]), scores * _sigmoid(values[4])
            found.append(Detections(level.stride * corners.T, scores, classes)[scores >= confidence])
        else:
            distances, centres = _expected_bin(values.reshape(4, head.bins, len(rows))), cells + 0.5
            corners = np.vstack([centres - distances[:2], centres + distances[2:]])
            found.append(Detections(level.stride * corners.T, scores, classes))
    return Detections.join(found)


def confident(logits: np.ndarray, confidence: float) -> np.ndarray:
    with np.errstate(divide="ignore"):
        return logits >= np.log(confidence) - np.log1p(-confidence)


def _sigmoid(logits: np.ndarray) -> np.ndarray:
    return 0.5 + 0.5 * np.tanh(logits.astype(np.float64) / 2)  # This form cannot overflow.


def _expected_bin(logits: np.ndarray) -> np.ndarray:
    weights = np.exp(logits - logits.max(axis=1, keepdims=True))
    return np.arange(logits.shape[1]) @ weights / weights.sum(axis=1)
