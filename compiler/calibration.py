"""Parts the user's frames into those that calibrate and those that check, and gathers statistics on the first."""

import itertools
import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from spikedet.compiler.evaluate import FeatureMap, column
from spikedet.compiler.graph import Graph
from spikedet.compiler.quantise.roles import Roles
from spikedet.compiler.quantise.statistics import Statistics, gather
from spikedet.compiler.refusal import UnsupportedError
from spikedet.spec.frames import FrameShape
from spikedet.spec.network import Port
from spikedet.support.errors import SpikedetError
from spikedet.support.progress import Progress

FEWEST_FRAMES, MOST_FRAMES = 6, 256
MOST_HELD_OUT, ONE_HELD_OUT_IN = 8, 4
# These limits are for all frames together.
FRAME_BYTES = 2**29
CONVERSION_MACS, SPIKING_MACS, NOISE_MACS = 5e11, 2e10, 2e9

FrameSource = Callable[[FrameShape], Iterable[NDArray]]


@dataclass
class Calibration:
    graph: Graph
    frames: Sequence[FeatureMap]
    held_out: Sequence[FeatureMap]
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

    def unseen(self, port: Port) -> Sequence[FeatureMap]:
        """Return the frames to measure on: those held out or, failing that, noise within the input's encoding."""
        count = int(np.clip(NOISE_MACS / max(sum(self.graph.dense_macs.values()), 1), 1, MOST_HELD_OUT))
        return self.held_out or [_noise(port, number) for number in range(count)]


def calibrate(graph: Graph, source: FrameSource | None, progress: Progress) -> Calibration:
    if graph.converted and not source:
        raise SpikedetError(
            "it has ReLU-like activations, whose ranges are not known. To convert it to a spiking network, give "
            "--calibrate with some typical images, or with a .npy of frames."
        )
    frames = list({frame.tobytes(): frame for frame in (_first_frames(graph, source) if source else [])}.values())
    count = min(-(-len(frames) // ONE_HELD_OUT_IN), MOST_HELD_OUT) if len(frames) > 1 else 0
    # Frames may be sorted by class or time, so those held out are spread over all of them.
    held = {(2 * number + 1) * len(frames) // (2 * count) for number in range(count)}
    kept = [frame for index, frame in enumerate(frames) if index not in held]
    return Calibration(graph, kept, [frames[index] for index in sorted(held)], progress)


def _first_frames(graph: Graph, source: FrameSource) -> list[FeatureMap]:
    """Take as many frames as time and memory allow."""
    shape, planes = graph.frame_shape, (graph.input.channels, *graph.input.size)
    budget = (CONVERSION_MACS if graph.converted else SPIKING_MACS) / max(sum(graph.dense_macs.values()), 1)
    count = int(np.clip(min(budget, FRAME_BYTES / (4 * math.prod(shape))), FEWEST_FRAMES, MOST_FRAMES))
    seen = [np.asarray(frame, np.float32) for frame in itertools.islice(source(shape), count)]
    if not seen:
        raise SpikedetError("there are no calibration frames. Give --calibrate some images, or a .npy of frames.")
    for frame in seen:
        if frame.shape not in (shape, (1, *shape), planes, (1, *planes)):
            raise SpikedetError(
                f"it takes frames of {list(shape)}, not {list(frame.shape)}. Calibrate with such frames."
            )
        if not np.isfinite(frame).all():
            raise SpikedetError("a calibration frame holds infinite or NaN values. Leave it out.")
    return [frame.reshape(planes) for frame in seen]


def _noise(port: Port, number: int) -> FeatureMap:
    """Make a frame of patches from bright to nearly silent, since a layer can be poor at one level only."""
    tensor, random = port.tensor, np.random.default_rng(number)
    rows, columns = (np.arange(side) // max(side // 8, 4) for side in (tensor.height, tensor.width))
    strength = (
        0.5 ** ((number + np.add.outer(2 * np.arange(rows[-1] + 1), np.arange(columns[-1] + 1))) % 6)[rows][:, columns]
    )
    rest = np.clip(column(port.zero), 0, tensor.ceiling)
    levels = rest + strength * (random.random((tensor.channels, *strength.shape)) * tensor.ceiling - rest)
    return ((np.rint(levels) - column(port.zero)) * column(port.scale)).astype(np.float32)
