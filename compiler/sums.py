"""The algebra of sums: whatever is linear stays lazy, and a node is made only where something must be stored."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from spikedet.compiler.graph import ConvGeometry, Indices, Link, Node, Piece, Product, Reals, Sum, scale_bounds, whole
from spikedet.compiler.refusal import UnsupportedError
from spikedet.spec.network import Pair

FLOAT32_NOISE = 4e-7  # A few float32 operations on a constant may have lost this fraction of it.


def is_whole(values: Reals) -> bool:
    """Tell whether all finite values are integers, but for float32's rounding."""
    finite = values[np.isfinite(values)]
    return bool((np.abs(finite - np.rint(finite)) <= FLOAT32_NOISE * np.abs(finite)).all())


def floor(values: Reals, tie_origin: Reals | None = None) -> Reals:
    """Round down as a node with this `tie_origin` does, but not what float32 has left just under an integer."""
    nearest = np.rint(values)
    whole = np.isclose(values, nearest, rtol=FLOAT32_NOISE, atol=0)
    if tie_origin is not None:
        nearest = nearest - (np.where(np.isfinite(nearest), nearest, 0) - tie_origin) % 2
    return np.where(whole, nearest, np.floor(values))


def add(first: Sum, second: Sum) -> Sum:
    return Sum(first.size, first.bias + second.bias, first.links + second.links)


def scatter(parts: Sequence[tuple[Indices, Sum]]) -> Sum:
    """Return the sum that has each part at the channels named with it."""
    bias = np.zeros(sum(len(channels) for channels, _ in parts))
    links: list[Link] = []
    for channels, part in parts:
        bias[channels] = part.bias
        links += [replace(link, rows=channels[link.rows]) for link in part.links]
    return Sum(parts[0][1].size, bias, tuple(links))


def concatenate(parts: Sequence[Sum]) -> Sum:
    ends = np.cumsum([part.channels for part in parts])
    return scatter([(np.arange(end - part.channels, end), part) for end, part in zip(ends, parts, strict=True)])


def store(name: str, size: Pair, pieces: Sequence[Piece]) -> Sum:
    """Store the pieces in one new node for each set of channels that the same links feed, and return a view."""
    links = [link for piece in pieces for link in piece.sum.links]
    fed = np.zeros((pieces[0].sum.channels, max(len(links), 1)), bool)
    for column, link in enumerate(links):
        fed[link.rows, column] = True
    fed[~fed.any(axis=1)] = fed[fed.any(axis=1).argmax()]  # Constant channels join some others.
    _, firsts, kinds = np.unique(fed, axis=0, return_index=True, return_inverse=True)
    parts = []
    for kind in np.argsort(firsts):
        channels = np.flatnonzero(kinds == kind)
        chosen = [replace(piece, sum=piece.sum.select(channels)) for piece in pieces]
        parts.append((channels, make_node(name, size, chosen).view()))
    return scatter(parts)


def make_node(name: str, size: Pair, pieces: Sequence[Piece]) -> Node:
    """Make one node for all channels, and name it after the layer that it computes if there is one."""
    if not all(piece.sum.links for piece in pieces):
        raise UnsupportedError("its result does not depend on the input. Remove it from the model.")
    filled = tuple(replace(piece, sum=_on_every_channel(piece.sum)) for piece in pieces)
    name = next((link.source_op_name for link in filled[0].sum.links if link.source_op_name), name)
    return Node.unbounded(name, filled[0].sum.channels, size, filled)


def _on_every_channel(total: Sum) -> Sum:
    links = []
    for link in total.links:
        picks, present = np.zeros(total.channels, np.intp), np.zeros(total.channels)
        picks[link.rows], present[link.rows] = np.arange(len(link.rows)), 1
        links.append(link.take(picks, np.arange(total.channels)).scaled(present))
    return replace(total, links=tuple(links))


def as_view(total: Sum, name: str) -> Sum:
    """Store the channels that are not yet just a multiple of a stored one."""
    if total.is_view:
        return total
    work = np.zeros(total.channels, int)
    for link in total.links:
        work[link.rows] += 1 if link.copies(total.size) else 2
    ready, rest = np.flatnonzero(work <= 1), np.flatnonzero(work > 1)
    return scatter([(ready, total.select(ready)), (rest, store(name, total.size, whole(total.select(rest))))])


def as_single_view(total: Sum, name: str) -> Sum:
    """Return a view with one link, whose outputs are the channels in order."""
    if not (total.is_view and len(total.links) == 1 and len(total.links[0].rows) == total.channels):
        return make_node(name, total.size, whole(as_view(total, name))).view()
    return _on_every_channel(total)


def bounds(view: Sum) -> tuple[Reals, Reals]:
    """Return the bounds that the clipping of its nodes proves of a view."""
    low, high = view.bias.copy(), view.bias.copy()
    for link in view.links:
        least, most = scale_bounds(link.source.low[link.picked], link.source.high[link.picked], link.factors)
        low[link.rows] += least
        high[link.rows] += most
    return low, high


def convolve(
    total: Sum,
    weights: Reals,
    geometry: ConvGeometry,
    size: Pair,
    name: str,
    *,
    fill: float = 0.0,
    synaptic: bool = False,
) -> Sum:
    """Convolve `total`, which is `fill` outside its edges. The groups follow from the weights' shape."""
    outputs, per_group = weights.shape[:2]
    groups = total.channels // per_group
    view = as_single_view(total, name) if groups > 1 and per_group > 1 else as_view(total, name)
    group = np.arange(outputs) // (outputs // groups)
    links = []
    for copy in _by_source(view):
        if groups == 1:
            link = _dense_link(copy, weights)
        elif per_group == 1:
            link = _depthwise_link(copy, weights, outputs // groups)
        else:
            scaled = weights * copy.factors.reshape(groups, per_group)[group][:, :, None, None]
            inputs = copy.picked.reshape(groups, per_group)
            link = Link(copy.source, np.arange(outputs), inputs, group, scaled, np.ones(outputs))
        links.append(replace(link, geometry=geometry, source_op_name=name if synaptic else ""))

    def response(level: Reals) -> Reals:
        taps = np.einsum("ocij,oc->oij", weights, level.reshape(groups, per_group)[group])
        return np.broadcast_to(taps, (outputs, *geometry.kernel))

    bias = response(view.bias).sum(axis=(1, 2)) if view.bias.any() else np.zeros(outputs)
    if (view.bias != fill).any() and np.max(geometry.margins(size, view.size)) > 0:
        outside, waiting = response(fill - view.bias), np.ones(outputs, bool)
        for index, link in enumerate(links):  # The first link of each output carries it.
            links[index] = replace(link, outside=outside[link.rows] * waiting[link.rows, None, None])
            waiting[link.rows] = False
        if outside[waiting].any():
            raise UnsupportedError("it pads channels that are constant. Remove those channels.")
    return Sum(size, bias, tuple(links))


def _by_source(view: Sum) -> list[Link]:
    """Join a view's links that come from one node, as when both halves of a split are concatenated again."""
    joined = []
    for source in dict.fromkeys(link.source for link in view.links):
        links = [link for link in view.links if link.source is source]
        copy = source.view(np.concatenate([link.picked for link in links])).links[0]
        rows, factors = np.concatenate([link.rows for link in links]), np.concatenate([link.factors for link in links])
        joined.append(replace(copy, rows=rows, gain=factors))
    return joined


def _dense_link(copy: Link, weights: Reals) -> Link:
    if not np.array_equal(copy.rows, np.arange(weights.shape[1])):
        weights = weights[:, copy.rows]
    if (copy.factors != 1).any():
        weights = weights * copy.factors[:, None, None]
    rows = np.arange(len(weights))
    return Link(copy.source, rows, copy.picked[None], np.zeros_like(rows), weights, np.ones(len(rows)))


def _depthwise_link(copy: Link, weights: Reals, multiplier: int) -> Link:
    rows = (copy.rows[:, None] * multiplier + np.arange(multiplier)).ravel()
    group = np.arange(len(rows)) // multiplier
    return Link(copy.source, rows, copy.picked[:, None], group, weights[rows], copy.factors[group])


def shifted(total: Sum, geometry: ConvGeometry, size: Pair, name: str, fill: float = 0.0) -> Sum:
    """Sum each channel under a kernel. With one tap, that is a crop, a padding or a broadcast."""
    return convolve(total, np.ones((total.channels, 1, 1, 1)), geometry, size, name, fill=fill)


def broadcast(total: Sum, channels: int, size: Pair, name: str) -> Sum:
    if total.channels != channels:
        total = as_view(total, name).select(np.zeros(channels, np.intp))
    if total.size != size:
        stride = (int(total.size[0] == size[0]), int(total.size[1] == size[1]))
        total = shifted(total, ConvGeometry(stride=stride), size, name)
    return total


def round_down(total: Sum, name: str, tie_origin: Reals | None = None) -> Sum:
    view = as_view(total, name)
    keeps_integers = all(link.source.integer and is_whole(link.factors) for link in view.links)
    if keeps_integers and (
        tie_origin is None or not view.links or (np.abs(view.bias - np.rint(view.bias)) > 1e-3).all()
    ):
        links = tuple(replace(link, gain=np.rint(link.factors), weights=link.weights**0) for link in view.links)
        return Sum(view.size, floor(view.bias, tie_origin), links)
    rounded = store(name, view.size, whole(view))
    low, high = (floor(end, tie_origin) for end in bounds(view))
    for link in rounded.links:
        link.source.integer, link.source.low, link.source.high = True, low[link.rows], high[link.rows]
        link.source.tie_origin = None if tie_origin is None else tie_origin[link.rows]
    return rounded


def round_to_even(total: Sum, name: str) -> Sum:
    """Round to the nearest integer, and a tie to the even one."""
    return round_down(total.affine(offset=0.5), name, tie_origin=np.zeros(total.channels))


def threshold(excess: Sum, name: str, *, strict: bool) -> Sum:
    """Return 1 where `excess` reaches 0, or where it passes 0 if `strict`, and 0 elsewhere."""
    spikes = store(name, excess.size, whole(excess.affine(offset=1)))
    for node in (link.source for link in spikes.links):
        node.integer, node.strict, node.low, node.high = True, strict, np.zeros(node.channels), np.ones(node.channels)
    return spikes


def clip(total: Sum, low: ArrayLike, high: ArrayLike, name: str) -> Sum:
    view = as_view(total, name)
    top = np.broadcast_to(np.asarray(high, float), view.channels)
    bottom = np.minimum(np.asarray(low, float), top)
    least, most = bounds(view)
    if (least >= bottom).all() and (most <= top).all():
        return view
    constant = np.setdiff1d(np.arange(view.channels), [row for link in view.links for row in link.rows])
    parts = [(constant, Sum(view.size, np.clip(view.bias, bottom, top)[constant], ()))]
    for link in view.links:
        rows = link.rows
        parts += _clip_link(link, view.bias[rows], bottom[rows], top[rows], name)
    return scatter(parts)


def _clip_link(link: Link, bias: Reals, low: Reals, high: Reals, name: str) -> list[tuple[Indices, Sum]]:
    """Clip one link. Integers that are clipped at whole numbers stay integers, and keep their scale outside."""
    source, factors = link.source, link.factors
    if source.integer and factors.all():
        least, most = scale_bounds(low - bias, high - bias, 1 / factors)
        if is_whole(least) and is_whole(most):
            least, most = (np.clip(ends[link.picked], least, most).round() for ends in (source.low, source.high))
            parts = []
            for span in np.unique(most - least):  # A tensor has one ceiling.
                chosen = np.flatnonzero(most - least == span)
                pieces = whole(source.view(link.picked[chosen]))
                node = Node(name, source.size, pieces, least[chosen], most[chosen], integer=True)
                parts.append((link.rows[chosen], node.view().affine(factors[chosen], bias[chosen])))
            return parts
    pieces = whole(source.view(link.picked).affine(factors, bias))
    return [(link.rows, Node(name, source.size, pieces, low, high).view())]


def maximum(total: Sum, geometry: ConvGeometry, size: Pair, name: str) -> Sum:
    """Take the greatest value under a kernel. Taps outside the source do not count."""
    view = as_view(total, name)
    if any((link.factors < 0).any() for link in view.links):
        view = store(name, view.size, whole(view))
    links = []
    for link in view.links:
        source, picked = link.source, link.picked
        pieces = whole(shifted(source.view(picked), geometry, size, name))
        node = Node(name, size, pieces, source.low[picked], source.high[picked], source.integer, maximum=True)
        links.append(replace(node.view().links[0], rows=link.rows, gain=link.factors))
    return Sum(size, view.bias, tuple(links))


def multiply(total: Sum, gate: Sum, name: str) -> Sum:
    """Multiply `total` by a map that will be stored as spike trains. The gate may be broadcast to its shape."""
    gate = as_view(gate, name)
    low, high = bounds(gate)
    if (
        np.isfinite(low).all()
        and (low < -FLOAT32_NOISE * (high - low + np.abs(low))).any()
        and all(link.source.integer for link in gate.links)
    ):
        view = as_view(total, name)  # Signed integers are their least value plus a spike train.
        return add(multiply(view, gate.affine(offset=-low), name), view.affine(low))
    if gate.bias.any() or sum(len(link.rows) for link in gate.links) < gate.channels:
        counts = all(link.source.integer and is_whole(link.factors) for link in gate.links) and is_whole(gate.bias)
        (low, high), gate = bounds(gate), store(name, gate.size, whole(gate))
        for link in gate.links if counts and not low.any() else ():  # One less a spike is a spike again.
            link.source.integer, link.source.low, link.source.high = True, low[link.rows], high[link.rows]
    parts = []
    for link in broadcast(gate, total.channels, gate.size, name).links:
        node = make_node(name, total.size, whole(total.select(link.rows).affine(link.factors)))
        source, channels = link.source, link.picked
        if gate.size != total.size:
            spread = broadcast(source.view(channels), len(channels), total.size, name)
            source, channels = (
                replace(make_node(name, total.size, whole(spread)), selects=True),
                np.arange(len(channels)),
            )
        node.product = Product(source, channels, np.zeros(node.channels))
        parts.append((link.rows, node.view()))
    return scatter(parts)
