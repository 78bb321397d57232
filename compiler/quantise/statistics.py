"""What the calibration frames show of each node's values and of each weighted link's inputs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from spikedet.compiler.evaluate import FeatureMap, evaluate, read_by, under_taps
from spikedet.compiler.graph import Graph, Link, Node, Reals
from spikedet.spec.network import Pair
from spikedet.support.errors import SpikedetError

BLOCK = 288  # The covariance of this many inputs is kept together.
PATCHES = 16_384  # So many patches are sampled for each link over all frames.
BINS_PER_OCTAVE = 8
MANTISSA_DROPPED = 23 - 3  # The remaining top bits of a float32 are its bin.
FIRST_BIN, BINS = (127 - 24) * BINS_PER_OCTAVE, 48 * BINS_PER_OCTAVE  # The bins hold magnitudes from 2^-24 to 2^24.
BIN_CENTRES = ((np.arange(BINS, dtype=np.int32) + FIRST_BIN << 1) + 1 << MANTISSA_DROPPED - 1).view(np.float32)


class ChannelStats:
    """Holds each channel's mean, its extremes before any clipping, and a histogram of magnitudes for each sign."""

    def __init__(self, channels: int) -> None:
        self.count = 0
        self.total = np.zeros(channels)
        self.minimum, self.maximum = np.full(channels, np.inf), np.full(channels, -np.inf)
        self.frames = 0
        # This sums each frame's least and greatest value, and their squares.
        self.extremes = np.zeros((channels, 2, 2))
        self.histogram = np.zeros((channels, 2, BINS), np.float32)
        self.influence = np.zeros(channels)  # An error of 1 adds this power to the readers, against their ranges.

    def add(self, unclipped: FeatureMap, values: FeatureMap, with_histogram: bool) -> None:
        values, unclipped = values.reshape(len(values), -1), unclipped.reshape(len(values), -1)
        self.count += values.shape[1]
        self.total += values.sum(axis=1)
        ends = np.stack([unclipped.min(axis=1), unclipped.max(axis=1)], axis=1).astype(float)
        self.minimum, self.maximum = np.minimum(self.minimum, ends[:, 0]), np.maximum(self.maximum, ends[:, 1])
        self.frames += 1
        self.extremes += ends[:, :, None] ** (1, 2)
        if with_histogram:
            bins = np.abs(values).view(np.int32)
            bins >>= MANTISSA_DROPPED
            bins.clip(FIRST_BIN, FIRST_BIN + BINS - 1, out=bins)
            bins += np.arange(len(values), dtype=np.int32)[:, None] * (2 * BINS) - FIRST_BIN
            if values.min() < 0:
                bins += (values < 0) * np.int32(BINS)
            self.histogram += np.bincount(bins.ravel(), minlength=self.histogram.size).reshape(self.histogram.shape)

    def take(self, channel: int) -> "ChannelStats":
        part = ChannelStats(1)
        vars(part).update({key: each[[channel]] if np.ndim(each) else each for key, each in vars(self).items()})
        return part

    @property
    def scatter(self) -> Reals:
        """The standard deviation, between frames, of each channel's least and greatest value."""
        moments = self.extremes / self.frames
        return np.sqrt(np.maximum(moments[..., 1] - moments[..., 0] ** 2, 0))

    @property
    def mean(self) -> Reals:
        return self.total / self.count


def in_blocks(columns: NDArray) -> NDArray:
    """Cut groups × rows × inputs into groups × blocks × rows × inputs of a block, with zeros at the end."""
    blocks = -(-columns.shape[2] // BLOCK)
    if short := -columns.shape[2] % blocks:
        columns = np.pad(columns, [(0, 0), (0, 0), (0, short)])
    return columns.reshape(*columns.shape[:2], blocks, -1).swapaxes(1, 2)


@dataclass
class Patches:
    """Holds the moments of what lies under a link's taps."""

    count: int = 0
    centre: FeatureMap | None = None  # The first frame's mean is taken out, so that float32 is enough.
    total: FeatureMap = field(default_factory=lambda: np.zeros((), np.float32))
    products: FeatureMap = field(default_factory=lambda: np.zeros((), np.float32))

    def add(self, link: Link, values: FeatureMap, size: Pair, wanted: int, random: np.random.Generator) -> None:
        chosen = random.choice(size[0] * size[1], min(wanted, size[0] * size[1]), replace=False)
        ys, xs = np.divmod(chosen, size[1])
        taps = under_taps(values, link.geometry, size)[:, ys, xs].swapaxes(0, 1)
        blocks = np.ascontiguousarray(in_blocks(taps.reshape(len(chosen), len(link.inputs), -1).swapaxes(0, 1)))
        if self.centre is None:
            self.centre = blocks.mean(axis=2, keepdims=True)
        blocks -= self.centre
        self.count += len(chosen)
        self.total = self.total + blocks.sum(axis=2, keepdims=True)
        self.products = self.products + blocks.swapaxes(2, 3) @ blocks

    def covariance(self) -> Reals:
        """Return a covariance that is never indefinite, whatever float32 has lost on constant or tiny inputs."""
        mean, moments = self.total.astype(float) / self.count, self.products.astype(float) / self.count
        power = np.einsum("gbii->gbi", moments)[:, :, None]
        covariance = moments - mean.swapaxes(2, 3) * mean + 1e-4 * power * np.eye(power.shape[-1])
        return covariance * (power > 1e-24) * (power > 1e-24).swapaxes(2, 3)


@dataclass
class Statistics:
    channels_of: dict[Node, ChannelStats]
    patches: dict[Link, Patches]


def gather(graph: Graph, frames: Sequence[FeatureMap], narrow: set[Node], step: Callable[[int], object]) -> Statistics:
    """Run the graph on the frames. The range of a `narrow` node will be a compromise, so it gets a histogram."""
    nodes = graph.nodes()
    channels_of = {node: ChannelStats(node.channels) for node in nodes}
    patches = {link: Patches() for node in nodes for link in node.links if link.source_op_name}
    random = np.random.default_rng(0)
    for done, frame in enumerate(frames, 1):
        with np.errstate(over="ignore", invalid="ignore"):
            for node, total, values in evaluate(graph, frame):
                channels_of[node].add(total, values[node], node in narrow)
                if not np.isfinite(channels_of[node].maximum - channels_of[node].minimum).all():
                    raise SpikedetError(f"{node.name!r} overflows on the calibration frames. Check their scaling.")
                for piece in node.pieces:
                    for link in filter(patches.__contains__, piece.sum.links):
                        wanted = -(-PATCHES // len(frames))
                        patches[link].add(link, read_by(link, values), piece.sum.size, wanted, random)
        step(done)
    for node in nodes:
        extent = np.maximum(channels_of[node].maximum - channels_of[node].minimum, 1e-9)
        for link in node.links:
            power = np.square(link.weights, dtype=float).sum(axis=(2, 3)) * (link.gain / extent)[:, None] ** 2
            read = link.inputs[link.group].ravel()
            channels_of[link.source].influence += np.bincount(read, power.ravel(), link.source.channels)
    return Statistics(channels_of, patches)
