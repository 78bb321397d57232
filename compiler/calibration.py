"""The calibration frames, and the statistics of the graph's values on them."""

import itertools
import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from spikedet.compiler.evaluate import FeatureMap
from spikedet.compiler.graph import Graph
from spikedet.compiler.quantise.roles import Roles
from spikedet.compiler.quantise.statistics import Statistics, gather
from spikedet.compiler.refusal import UnsupportedError
from spikedet.support.errors import SpikedetError
from spikedet.support.progress import Progress

FEWEST_FRAMES, MOST_FRAMES = 4, 256
COMPARED_FRAMES, FEWEST_TO_HOLD_OUT = 4, 32
# These limits are for all frames together.
FRAME_BYTES = 2**29
CONVERSION_MACS, SPIKING_MACS = 5e11, 2e10

FrameSource = Callable[[tuple[int, int, int]], Iterable[NDArray]]


@dataclass
class Calibration:
    graph: Graph
    frames: Sequence[FeatureMap]
    compared: Sequence[FeatureMap]
    progress: Progress
    gathered: Statistics | None = None

    def statistics(self) -> Statistics:
        """Run the graph on the frames, the first time that anyone asks."""
        if not self.frames:
            raise UnsupportedError(
                "a layer reads its sums with no neuron between, and their range is not known. Give --calibrate."
            )
        if self.gathered is None:
            narrow = {node for node in Roles.of(self.graph).spikes if self.graph.converted and not node.integer}
            self.gathered = gather(
                self.graph, self.frames, narrow, lambda done: self.progress("Calibrating", done, len(self.frames))
            )
        return self.gathered


def calibrate(graph: Graph, source: FrameSource | None, progress: Progress) -> Calibration:
    if graph.converted and not source:
        raise SpikedetError(
            "it has ReLU-like activations, whose ranges are not known. To convert it to a spiking network, give "
            "--calibrate with some typical images, or with a .npy of frames."
        )
    frames = _first_frames(graph, source) if source else []
    compared = frames[-COMPARED_FRAMES:]
    if graph.converted and len(frames) >= FEWEST_TO_HOLD_OUT:
        frames = frames[:-COMPARED_FRAMES]
    return Calibration(graph, frames, compared, progress)


def _first_frames(graph: Graph, source: FrameSource) -> list[FeatureMap]:
    """Take as many frames as time and memory allow."""
    shape = (graph.input.channels, *graph.input.size)
    budget = (CONVERSION_MACS if graph.converted else SPIKING_MACS) / max(sum(graph.dense_macs.values()), 1)
    count = int(np.clip(min(budget, FRAME_BYTES / (4 * math.prod(shape))), FEWEST_FRAMES, MOST_FRAMES))
    seen = [np.asarray(frame, np.float32) for frame in itertools.islice(source(shape), count)]
    if not seen:
        raise SpikedetError("there are no calibration frames. Give --calibrate some images, or a .npy of frames.")
    for frame in seen:
        if frame.shape not in (shape, (1, *shape), graph.input_shape):
            raise SpikedetError(
                f"it takes frames of {list(shape)}, not {list(frame.shape)}. Calibrate with such frames."
            )
        if not np.isfinite(frame).all():
            raise SpikedetError("a calibration frame holds infinite or NaN values. Leave it out.")
    return [frame.reshape(graph.input_shape) for frame in seen]
