"""A user's own function from a network's outputs to boxes."""

from typing import Any

import numpy as np

from spikedet.support.errors import SpikedetError
from spikedet.support.user_code import load_named
from spikedet.sw.options import Decoder
from spikedet.sw.tasks.detection.boxes import Detections


def load_decoder(decoder: Decoder | str | None) -> Decoder | None:
    """Take a function, or one named as `file.py:function` or `module:function`. Only the user ever names one."""
    if not isinstance(decoder, str):
        return decoder
    function = load_named(f"{decoder}:decode" if decoder.endswith(".py") else decoder, "decoder", "FUNCTION")

    def guarded(outputs: Any) -> Any:
        try:
            return function(outputs)
        except Exception as error:
            shapes = ", ".join(f"{name!r} {values.shape}" for name, values in outputs.items())
            raise SpikedetError(
                f"The decoder {decoder} raised {error!r}. It was given the outputs {shapes}."
            ) from error

    return guarded


def candidates(decoded: object, confidence: float, every_class: bool) -> Detections:
    """Keep a decoder's boxes that score at least `confidence`, each with its best class or with every such class."""
    parts = [np.asarray(part) for part in decoded] if isinstance(decoded, tuple | list) else []
    if len(parts) != 2 or parts[1].ndim != 2 or parts[0].shape != (len(parts[1]), 4):
        gave = " and ".join(str(part.shape) for part in parts[:4]) or type(decoded).__name__
        raise SpikedetError(
            f"A decoder returns two arrays, boxes (n, 4) and scores (n, classes); this one gave {gave}."
        )
    finite = np.isfinite(parts[0]).all(axis=1)
    boxes, scores = parts[0][finite].astype(np.float64), parts[1][finite]
    chosen = scores >= confidence
    if not every_class:
        chosen &= np.arange(scores.shape[1]) == scores.argmax(axis=1, keepdims=True)
    rows, classes = np.nonzero(chosen)
    return Detections(boxes[rows], scores[chosen], classes)
