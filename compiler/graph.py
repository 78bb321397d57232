"""The typed graph between ONNX and the integers: real-valued, but already cut into the tensors that the core stores."""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import ArrayLike, NDArray

from spikedet.compiler.listing import format_graph
from spikedet.spec.frames import FrameShape
from spikedet.spec.network import Pair

Reals = NDArray[np.floating]
Indices = NDArray[np.intp]


@dataclass(frozen=True)
class ConvGeometry:
    """Position p reads, with tap t, its source at `origin + p·stride + t·dilation`."""

    kernel: Pair = (1, 1)
    stride: Pair = (1, 1)
    dilation: Pair = (1, 1)
    origin: Pair = (0, 0)

    def reads(self, axis: int, positions: int) -> Indices:
        """Return the source coordinates along one axis, as positions × taps."""
        starts = self.origin[axis] + np.arange(positions) * self.stride[axis]
        return starts[:, None] + np.arange(self.kernel[axis]) * self.dilation[axis]

    def margins(self, size: Pair, source_size: Pair) -> tuple[Pair, Pair]:
        """Return how far the taps reach before and past the source on each axis. Inside it, that is negative."""
        last_y, last_x = (int(self.reads(axis, size[axis])[-1, -1]) for axis in (0, 1))
        return (-self.origin[0], last_y + 1 - source_size[0]), (-self.origin[1], last_x + 1 - source_size[1])


@dataclass(frozen=True, eq=False)
class Link:
    """Adds to channel `rows[o]` the convolution of source channels `inputs[group[o]]` with `gain[o] · weights[o]`."""

    source: Node
    rows: Indices
    inputs: Indices  # Its shape is groups × inputs per group.
    group: Indices
    weights: Reals  # Its shape is rows × inputs per group × kernel. A kernel of 1×1 here serves every tap.
    gain: Reals  # It is kept apart from the weights, so that scaling does not copy them.
    geometry: ConvGeometry = ConvGeometry()
    outside: Reals | None = None  # For rows × kernel, this is what a tap adds where it misses the source.
    source_op_name: str = ""  # This names the convolution or linear layer of the source network, if the link is one.

    def scaled(self, factor: Reals) -> Link:
        outside = None if self.outside is None else self.outside * factor[:, None, None]
        return replace(self, gain=self.gain * factor, outside=outside)

    def take(self, picks: Indices, rows: Indices) -> Link:
        """Send the outputs `picks` to the channels `rows`, and drop the others."""
        if np.array_equal(picks, np.arange(len(self.rows))):
            return replace(self, rows=rows)
        used, group = np.unique(self.group[picks], return_inverse=True)
        outside = None if self.outside is None else self.outside[picks]
        return replace(
            self,
            rows=rows,
            inputs=self.inputs[used],
            group=group,
            weights=self.weights[picks],
            gain=self.gain[picks],
            outside=outside,
        )

    def copies(self, size: Pair) -> bool:
        """Tell whether each output is just a multiple of one source channel."""
        return (
            self.inputs.shape[1] == 1
            and self.geometry == ConvGeometry()
            and self.source.size == size
            and not self.source_op_name
        )

    def pads(self, size: Pair) -> bool:
        return np.max(self.geometry.margins(size, self.source.size)) > 0

    @property
    def factors(self) -> Reals:
        """Return the multiples of a link that copies."""
        return self.gain * self.weights[:, 0, 0, 0]

    @property
    def picked(self) -> Indices:
        """Return the first source channel that each output reads."""
        return self.inputs[self.group, 0]


@dataclass(frozen=True, eq=False)
class Sum:
    """A feature map that is not stored anywhere: a bias for each channel, plus links from nodes."""

    size: Pair
    bias: Reals
    links: tuple[Link, ...]

    @property
    def channels(self) -> int:
        return len(self.bias)

    @property
    def is_view(self) -> bool:
        """Tell whether each channel is a scaled and shifted channel of a node, so that reading it needs no layer."""
        rows = np.concatenate([np.empty(0, np.intp), *(link.rows for link in self.links)])
        return all(link.copies(self.size) for link in self.links) and len(np.unique(rows)) == len(rows)

    def affine(self, gain: ArrayLike = 1.0, offset: ArrayLike = 0.0) -> Sum:
        factor = np.broadcast_to(np.asarray(gain, float), self.channels)
        links = tuple(link.scaled(factor[link.rows]) for link in self.links)
        return Sum(self.size, self.bias * factor + np.broadcast_to(offset, self.channels), links)

    def select(self, channels: Indices) -> Sum:
        links = []
        for link in self.links:
            output_of = np.full(self.channels, -1)
            output_of[link.rows] = np.arange(len(link.rows))
            rows = np.flatnonzero(output_of[channels] >= 0)
            if len(rows):
                links.append(link.take(output_of[channels[rows]], rows))
        return Sum(self.size, self.bias[channels], tuple(links))


@dataclass(frozen=True, eq=False)
class Piece:
    """Some positions of a node. Every link has an output for each of the node's channels, in order."""

    ys: range
    xs: range
    sum: Sum

    @property
    def slices(self) -> tuple[slice, slice]:
        return slice(self.ys.start, self.ys.stop, self.ys.step), slice(self.xs.start, self.xs.stop, self.xs.step)


@dataclass(frozen=True, eq=False)
class Product:
    """Turns a node's sum into `sum · source[channels] + offset`."""

    source: Node
    channels: Indices
    offset: Reals


@dataclass(eq=False)
class Node:
    """A stored tensor: `clip(sum, low, high)`, rounded down first if it is `integer`. Passes rewrite it in place.

    With a `tie_origin`, a sum that is exactly whole goes down by one if it is an odd distance from that origin. As the
    sum of a rounding holds its half, this is how ties go to the even side.

    A `maximum` takes the greatest value under its one link's window. The graph's input has no pieces.
    """

    name: str
    size: Pair
    pieces: tuple[Piece, ...] = field(repr=False)
    low: Reals = field(repr=False)
    high: Reals = field(repr=False)
    integer: bool = False
    strict: bool = False  # A sum that is a whole number is rounded down too, as the threshold `>` needs.
    maximum: bool = False
    selects: bool = False  # Its sum always equals some value of the channel that its first link reads.
    product: Product | None = None
    tie_origin: Reals | None = field(default=None, repr=False)
    serial: int = field(default_factory=itertools.count().__next__)

    @classmethod
    def unbounded(cls, name: str, channels: int, size: Pair, pieces: tuple[Piece, ...] = ()) -> Node:
        return cls(name, size, pieces, np.full(channels, -np.inf), np.full(channels, np.inf))

    @property
    def channels(self) -> int:
        return len(self.low)

    @property
    def clipped(self) -> bool:
        return bool(np.isfinite(self.low).any() or np.isfinite(self.high).any())

    @property
    def links(self) -> list[Link]:
        return [link for piece in self.pieces for link in piece.sum.links]

    @property
    def sources(self) -> list[Node]:
        return [link.source for link in self.links] + ([self.product.source] if self.product else [])

    @property
    def copied(self) -> Link | None:
        """Return the only link, if this node just scales, rounds or clips channels of one other node."""
        links = self.links
        if len(links) == 1 and links[0].copies(self.size) and not self.maximum and not self.product:
            return links[0]
        return None

    def view(self, channels: Indices | None = None) -> Sum:
        inputs = np.arange(self.channels) if channels is None else channels
        rows, ones = np.arange(len(inputs)), np.ones(len(inputs))
        link = Link(self, rows, inputs[:, None], rows, ones.reshape(-1, 1, 1, 1), ones)
        return Sum(self.size, np.zeros(len(inputs)), (link,))

    def take(self, channels: Indices) -> Node:
        """Return a new node that computes these channels of this one."""
        pieces = tuple(replace(piece, sum=piece.sum.select(channels)) for piece in self.pieces)
        product = self.product and Product(
            self.product.source, self.product.channels[channels], self.product.offset[channels]
        )
        origin = None if self.tie_origin is None else self.tie_origin[channels]
        low, high = self.low[channels], self.high[channels]
        return replace(self, pieces=pieces, low=low, high=high, product=product, tie_origin=origin)

    def affine(self, gain: Reals, offset: Reals) -> Node:
        """Return a new node whose sum and bounds are this one's, scaled and shifted."""
        product = self.product and replace(self.product, offset=self.product.offset * gain + offset)
        pieces = tuple(replace(piece, sum=piece.sum.affine(gain, 0 if product else offset)) for piece in self.pieces)
        low, high = scale_bounds(self.low, self.high, gain)
        origin = None if self.tie_origin is None else self.tie_origin + offset
        return replace(self, pieces=pieces, product=product, low=low + offset, high=high + offset, tie_origin=origin)

    def relink(self, change: Callable[[Link], list[Link]]) -> None:
        """Put what `change` makes of each link in its place."""
        totals = (piece.sum for piece in self.pieces)
        changed = [replace(total, links=tuple(new for old in total.links for new in change(old))) for total in totals]
        self.pieces = tuple(replace(piece, sum=total) for piece, total in zip(self.pieces, changed, strict=True))

    def redirect(self, old: Node, new: Node, position: Indices) -> None:
        """Read channel `position[c]` of `new` wherever this node read channel `c` of `old`."""
        self.relink(
            lambda link: [replace(link, source=new, inputs=position[link.inputs]) if link.source is old else link]
        )
        if self.product and self.product.source is old:
            self.product = Product(new, position[self.product.channels], self.product.offset)

    def become(self, other: Node) -> None:
        """Compute what `other` does, for this node's readers."""
        vars(self).update(vars(other))


def scale_bounds(low: Reals, high: Reals, factor: Reals) -> tuple[Reals, Reals]:
    ends = np.where(factor == 0, 0, np.stack([low, high])) * factor
    return ends.min(axis=0), ends.max(axis=0)


def whole(total: Sum) -> tuple[Piece, ...]:
    return (Piece(range(total.size[0]), range(total.size[1]), total),)


@dataclass(eq=False)
class Output:
    """An ONNX tensor that the host receives: `gain · node + offset`, reshaped."""

    name: str
    shape: tuple[int, ...]
    node: Node
    gain: Reals
    offset: Reals


@dataclass(eq=False)
class Graph:
    input: Node
    frame_shape: FrameShape
    outputs: list[Output]
    dense_macs: dict[str, int]  # Each convolution and linear layer has an entry.
    converted: bool = False  # The graph has ReLU-like activations, which become spike trains by calibration.

    def __str__(self) -> str:
        return format_graph(self)

    def nodes(self) -> list[Node]:
        """List the nodes that the outputs need, each after its sources and otherwise in the source graph's order."""
        needed = _after_sources([output.node for output in self.outputs])
        return list(_after_sources(sorted(needed, key=lambda node: node.serial)))

    def readers(self) -> dict[Node, list[Node]]:
        readers = defaultdict(list)
        for node in self.nodes():
            for source in dict.fromkeys(node.sources):
                readers[source].append(node)
        return readers


def _after_sources(roots: list[Node]) -> Iterator[Node]:
    seen: set[Node] = set()
    stack = [(node, False) for node in reversed(roots)]  # Graphs are deeper than Python's recursion limit.
    while stack:
        node, expanded = stack.pop()
        if expanded:
            yield node
        elif node not in seen:
            seen.add(node)
            stack += [(node, True), *((source, False) for source in reversed(node.sources))]
