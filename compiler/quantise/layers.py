"""Builds the integer layers of one node, and proves that their sums fit the accumulator."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from spikedet.compiler import sums
from spikedet.compiler.graph import Indices, Link, Node, Piece, Reals
from spikedet.compiler.quantise.qparams import QuantParams, per_input, taps_per_weight, unit_weights
from spikedet.compiler.quantise.weights import Digit, Rounding, WeightPrecision, to_digits
from spikedet.spec.network import MAX_RIGHT_SHIFT, Gate, Layer, Tensor, Term
from spikedet.spec.weights import NO_EXPONENT, weight_exponents

NEGLIGIBLE = 0.25  # An error under this fraction of an output level, with every input at its ceiling, does not count.


@dataclass(frozen=True, eq=False)
class Stored:
    tensor: Tensor
    params: QuantParams


@dataclass(frozen=True, eq=False)
class LinkInput:
    """A link, and all that is known of what it reads."""

    link: Link
    source: Stored
    typical: Reals  # For these real values, the bias makes up for the rounding of weights.
    rounding: Rounding
    precision: WeightPrecision


@dataclass(frozen=True)
class Built:
    layers: list[Layer]
    lost_bits: dict[Link, int]  # The weights lost these bits because the accumulator is short.
    kept_bits: dict[Link, int]  # Where bits were lost, the largest weight keeps this many.


class TooWideError(Exception):
    """Even with whole-number weights, the sum does not fit."""

    def __init__(self, bits: int) -> None:
        self.bits = bits


class Weighed:
    """Holds a link's weights in levels of the output for each source integer."""

    def __init__(self, link_input: LinkInput, gain: Reals, size: tuple[int, int]) -> None:
        self.link_input, self.link, self.params = link_input, link_input.link, link_input.source.params
        self.weights = unit_weights(self.link, self.params, gain)
        self.flat = self.weights.reshape(len(gain), -1)
        self.taps = taps_per_weight(self.link)
        self.pad, self.missing = 0, None
        if self.link.pads(size):
            self.pad, self.missing = self._padding(gain)

    def _padding(self, gain: Reals) -> tuple[int, Reals | None]:
        """Return the integer that pads best, and what it leaves each tap outside the source short of."""
        zero = per_input(self.link, self.params.zero_point)
        if self.link.outside is None and not zero.any():
            return 0, None
        wanted = np.einsum("ocij,oc->oij", self.weights, zero + np.zeros(self.weights.shape[:2]))
        if self.link.outside is not None:
            wanted = wanted + self.link.outside * gain[:, None, None]
        per_unit = np.broadcast_to(self.weights.sum(axis=1), wanted.shape)
        pad = int(np.clip(np.rint((wanted * per_unit).sum() / max((per_unit**2).sum(), 1e-300)), 0, self.params.qmax))
        missing = wanted - pad * per_unit
        noise = sums.FLOAT32_NOISE * np.abs(self.weights).sum(axis=1) * max(pad, 1)
        if (np.abs(missing) <= noise).all():
            return pad, None
        return pad, np.broadcast_to(missing, (len(gain), *self.link.geometry.kernel))

    def reach(self) -> tuple[Reals, Reals]:
        total, size = self.flat.sum(axis=1), np.abs(self.flat).sum(axis=1)
        unit = self.taps * self.params.qmax / 2
        return (total - size) * unit, (total + size) * unit

    def constant(self, digits: Sequence[Digit], exact: NDArray[np.bool_]) -> Reals:
        """Return what the bias needs so that the rounded weights give the true sum on typical inputs."""
        typical = self.link_input.typical / self.params.scale
        if not typical.any() and not self.params.zero_point.any():
            return np.zeros(len(self.flat))
        rounded = sum((digit.value for digit in digits), np.zeros(1)).reshape(self.weights.shape).sum(axis=(2, 3))
        error = (self.weights.sum(axis=(2, 3)) - rounded) * ~exact[:, None]
        parts = error * per_input(self.link, typical) - rounded * per_input(self.link, self.params.zero_point)
        return parts.sum(axis=1) * self.taps

    def term(self, digit: Digit, unit: Indices, first: bool) -> Term:
        link, geometry = self.link, self.link.geometry
        return Term(
            self.link_input.source.tensor,
            digit.weights.reshape(self.weights.shape),
            np.where(digit.exponents == NO_EXPONENT, 0, digit.exponents - unit).astype(np.uint8),
            geometry.kernel,
            len(link.inputs),
            int(link.inputs[0, 0]),
            geometry.stride,
            geometry.dilation,
            geometry.origin,
            self.pad,
            synaptic=first and bool(link.source_op_name),
        )


@dataclass(frozen=True)
class LayerBuilder:
    name: str
    node: Node
    output: Stored
    gate: Stored | None
    read: Callable[[Link], LinkInput]
    accumulator_bits: int

    def build(self) -> Built:
        parts = [self._maximum() if self.node.maximum else self._piece(piece) for piece in self.node.pieces]
        return Built(
            [layer for part in parts for layer in part.layers],
            {link: bits for part in parts for link, bits in part.lost_bits.items()},
            {link: bits for part in parts for link, bits in part.kept_bits.items()},
        )

    def _maximum(self) -> Built:
        link, channels = self.node.links[0], self.node.channels
        geometry, none = link.geometry, np.zeros(channels, np.uint8)
        weights, source = np.ones((channels, 1, 1, 1), np.int8), self.read(link).source.tensor
        walk = (
            geometry.kernel,
            channels,
            int(link.inputs[0, 0]),
            geometry.stride,
            geometry.dilation,
            geometry.origin,
        )
        term = Term(source, weights, none, *walk, synaptic=False)
        layer = Layer(self.name, self.output.tensor, self.node.size, (term,), none.astype(np.int64), none, maximum=True)
        return Built([layer], {}, {})

    def _piece(self, piece: Piece) -> Built:
        """Build a piece's layers with the finest unit for the sums that the accumulator allows."""
        params, product = self.output.params, self.node.product
        live = params.real_min < params.real_max
        gain, start = live / params.scale, params.zero_point + (0 if self.node.integer else 0.5)
        start = np.where(live, start, np.rint(params.real_min / params.scale + params.zero_point) + 0.5)
        offset, scale = None, 1
        if product and self.gate:
            offset, start, scale = product.offset * gain + start, 0 * start, self.gate.params.qmax
            gain = gain * self.gate.params.scale[product.channels]
        parts = [Weighed(self.read(link), gain, piece.sum.size) for link in piece.sum.links]
        bias = piece.sum.bias * gain + start
        least, most = np.sum([part.reach() for part in parts], axis=0)
        bound = np.maximum((most - least) * scale / 2, 2.0**-MAX_RIGHT_SHIFT)
        finest = np.maximum(np.frexp(bound)[1].astype(np.intp) + 1 - self.accumulator_bits, -MAX_RIGHT_SHIFT)
        while finest.max() <= 0:
            split = [
                to_digits(part.flat, finest, part.link_input.rounding, part.link_input.precision) for part in parts
            ]
            layers = list(self._layers(piece, parts, split, bias, offset, finest))
            ranges = np.array([layer.sum_range() for layer in layers])
            limit = 2 ** (self.accumulator_bits - 1)
            over = ((ranges[:, 0] < -limit) | (ranges[:, 1] >= limit)).any(axis=0)
            if not over.any():
                return self._with_losses(layers, parts, [exact for _, exact in split], finest, scale)
            finest = np.where(over, np.maximum(finest, -layers[0].shifts.astype(np.intp)) + 1, finest)
        raise TooWideError(self.accumulator_bits + int(finest.max()))

    def _with_losses(
        self, layers: list[Layer], parts: list[Weighed], exact: list[NDArray[np.bool_]], finest: Indices, scale: int
    ) -> Built:
        lost, kept = {}, {}
        for part, is_exact in zip(parts, exact, strict=True):
            natural = weight_exponents(part.flat)
            wanted = natural - (3 if part.link_input.precision.digits > 1 else 0)
            error = np.exp2(np.minimum(finest - 1, natural + 7)) * np.sqrt(part.flat.shape[1]) * part.taps
            matters = error * part.params.qmax * scale > NEGLIGIBLE
            short = ~is_exact & matters & (finest > wanted)
            if short.any():
                lost[part.link] = int((finest - wanted)[short].max())
                kept[part.link] = 8 - int((finest - natural)[short].max())
        return Built(layers, lost, kept)

    def _layers(
        self,
        piece: Piece,
        parts: list[Weighed],
        split: list[tuple[list[Digit], NDArray[np.bool_]]],
        bias: Reals,
        offset: Reals | None,
        finest: Indices,
    ) -> Iterator[Layer]:
        bias = bias + sum(part.constant(*each) for part, each in zip(parts, split, strict=True))
        unit = np.min([digit.exponents for digits, _ in split for digit in digits], axis=0).clip(max=0)
        gate = None
        if offset is not None and self.node.product and self.gate:
            unit = np.maximum(unit - 4, finest)  # The gate magnifies the rounding of the bias.
            first = int(self.node.product.channels[0])
            gate = Gate(self.gate.tensor, _to_integers(sums.floor(offset * np.exp2(-unit))), first)
        terms = [
            part.term(digit, unit, first=digit is digits[0])
            for part, (digits, _) in zip(parts, split, strict=True)
            for digit in digits
            if digit is digits[0] or digit.weights.any()
        ]
        for ys, xs, extra in _borders(piece, parts):
            scaled = (bias + extra) * np.exp2(-unit)
            moved = tuple(replace(term, origin=_moved(term, ys.start, xs.start)) for term in terms)
            layer = Layer(
                self.name,
                self.output.tensor,
                (len(ys), len(xs)),
                moved,
                _to_integers(np.rint(scaled) if gate else -_floor(-scaled) - 1 if self.node.strict else _floor(scaled)),
                (-unit).astype(np.uint8),
                gate,
                origin=(piece.ys[ys.start], piece.xs[xs.start]),
                step=(piece.ys.step, piece.xs.step),
            )
            yield layer if gate else _without_idle_bias(layer)


def _floor(values: Reals) -> Reals:
    """Round down with a tolerance. Offsets can be huge, so it cannot be relative alone."""
    return np.floor(values + np.minimum(sums.FLOAT32_NOISE * np.abs(values), 2**-10) + 1e-9)


def _to_integers(values: Reals) -> NDArray[np.int64]:
    return np.clip(values, -(2.0**60), 2.0**60).astype(np.int64)


def _without_idle_bias(layer: Layer) -> Layer:
    """Clip a bias at what silences or saturates an output for every input, since more would only take up bits."""
    low, high = (end - layer.bias.astype(object) for end in layer.sum_range())
    saturated = layer.output.ceiling << layer.shifts.astype(object)
    return replace(layer, bias=np.clip(layer.bias.astype(object), -high, saturated - low).astype(np.int64))


def _moved(term: Term, y: int, x: int) -> tuple[int, int]:
    return term.origin[0] + y * term.stride[0], term.origin[1] + x * term.stride[1]


def _borders(piece: Piece, parts: list[Weighed]) -> Iterator[tuple[range, range, Reals | float]]:
    """Where no one integer can pad all channels, give the edges layers of their own, whose biases make up for it."""
    size = piece.sum.size
    short = [(part.link, part.missing) for part in parts if part.missing is not None]

    def inside(link: Link, axis: int) -> NDArray[np.bool_]:
        taps = link.geometry.reads(axis, size[axis])
        return (taps >= 0) & (taps < link.source.size[axis])

    def bands(axis: int) -> list[range]:
        patterns = np.concatenate([np.zeros((size[axis], 1), bool), *(inside(link, axis) for link, _ in short)], axis=1)
        cuts = np.flatnonzero((patterns[1:] != patterns[:-1]).any(axis=1)) + 1
        return list(itertools.starmap(range, itertools.pairwise([0, *cuts.tolist(), size[axis]])))

    for ys, xs in itertools.product(bands(0), bands(1)):
        misses = (
            missing[:, ~np.outer(inside(link, 0)[ys.start], inside(link, 1)[xs.start])] for link, missing in short
        )
        yield ys, xs, sum((each.sum(axis=1) for each in misses), 0.0)
