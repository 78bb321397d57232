"""Groups a layer's terms into passes over its sums, as few and as cheap as the processor's products allow.

Products of bytes are the fastest, but take one term and one digit of its inputs at a time. A product of 16-bit words
takes a whole two-byte input and both digits of a weight, and the terms of a concatenation can share a pass.
"""

from collections.abc import Container, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from spikedet.sim.kernels.simd import LANE_BYTES, MultiplyAdd, SimdKernels
from spikedet.spec.network import Layer, Pair, Tensor, Term
from spikedet.support.alignment import round_up

MOST_WEIGHT = 2**15 - 1
SHIFT_OF_ZERO_WEIGHTS = 40  # It lies above every real one.
PASSES_TRIED = 4  # the latest, which keeps planning linear in the terms
PASS_COST = 6  # of gathering a patch and of adding to the sums, in the units of `MultiplyAdd.cost`
UPPER_DIGIT_SHARE = 0.2  # of bands that need a byte's upper digit, guessed: most spike trains are short


class Reading(NamedTuple):
    """Some bytes of some channels of a tensor."""

    source: Tensor
    first_channel: int
    channels: int
    origin: Pair
    pad: int
    first_byte: int
    byte_count: int

    @property
    def ceiling(self) -> int:
        return min(self.source.ceiling >> 8 * self.first_byte, 256**self.byte_count - 1)


class Part(NamedTuple):
    """A term's share that comes from one reading."""

    term: Term
    reading: Reading
    shifts: NDArray[np.int64]


class Pass(NamedTuple):
    """Its readings lie side by side in one patch, as if they were the channels of one tensor."""

    parts: tuple[Part, ...]
    method: MultiplyAdd
    shifts: NDArray[np.int64]  # left, per output
    bounds: dict[Reading, NDArray[np.int64]]  # for each reading and output, on the magnitude of its shifted weights

    @property
    def term(self) -> Term:
        """Return the first term. All have its kernel, stride, dilation and groups."""
        return self.parts[0].term

    @property
    def readings(self) -> list[Reading]:
        return list(dict.fromkeys(part.reading for part in self.parts))

    def weights(self) -> NDArray[np.int8] | NDArray[np.int16]:
        """Return the weights as outputs × inputs per group × kernel."""
        if self.method.item_bytes == 1:
            return self.term.tap_weights
        sums = dict.fromkeys(self.readings, np.zeros((), np.int16))
        for term, reading, shifts in self.parts:
            left = np.minimum(shifts - self.shifts, 15).astype(np.int16).reshape(-1, 1, 1, 1)
            sums[reading] = sums[reading] + (term.tap_weights << left)
        return np.concatenate(list(sums.values()), axis=1)


def passes_of(layer: Layer, simd: SimdKernels, inputs: Container[Tensor]) -> list[Pass]:
    """Group all terms but the shortcuts. The network's `inputs` are taken to fill their range."""
    dense = [term for term in layer.terms if not term.depthwise]
    lanewise = _in_words(
        [term for term in layer.terms if term.depthwise and not is_shortcut(term, layer)], layer.size, simd.words
    )
    ways = [_in_words(dense, layer.size, simd.words)]
    if simd.bytes:
        ways.append([Pass((part,), simd.bytes, part.shifts, {}) for term in dense for part in _parts(term, 1)])
    return min(ways, key=lambda passes: sum(_cost(each, inputs) for each in passes)) + lanewise


def _cost(each: Pass, full: Container[Tensor]) -> float:
    method, term, reading = each.method, each.term, each.readings[0]
    channels = sum(reading.channels for reading in each.readings) // term.groups
    lanes = term.kernel[0] * -(-term.kernel[1] * channels * method.item_bytes // LANE_BYTES)
    cost = PASS_COST + method.cost * round_up(lanes, method.batch)
    if not reading.ceiling >> method.bits:
        return cost
    return cost * (2 if reading.source in full or reading.source.value_bytes > 1 else 1 + UPPER_DIGIT_SHARE)


def _parts(term: Term, byte_count: int) -> Iterator[Part]:
    for byte in range(0, term.source.value_bytes, byte_count):
        reading = Reading(term.source, term.first_channel, term.channels, term.origin, term.pad, byte, byte_count)
        yield Part(term, reading, term.shifts.astype(np.int64) + 8 * byte)


def _in_words(terms: Sequence[Term], size: Pair, method: MultiplyAdd) -> list[Pass]:
    """First the digits of a weight are joined, and then the pieces of a concatenation."""
    singles = []
    for term in terms:
        flat = term.weights.reshape(len(term.weights), -1)
        largest = np.maximum(flat.max(axis=1), -flat.min(axis=1).astype(np.int64))
        for part in _parts(term, 1 if term.source.ceiling >> method.bits else term.source.value_bytes):
            shifts = np.where(largest, part.shifts, SHIFT_OF_ZERO_WEIGHTS)
            singles.append(Pass((part._replace(shifts=shifts),), method, shifts, {part.reading: largest << shifts}))
    return _merged(_merged(singles, None), size)


def _merged(passes: list[Pass], size: Pair | None) -> list[Pass]:
    """Without the layer's `size`, only passes of the same readings are merged."""
    kept: list[Pass] = []
    for new in passes:
        for index in range(max(len(kept) - PASSES_TRIED, 0), len(kept)):
            if _can_share_patch(kept[index], new, size) and (both := _joined(kept[index], new)):
                kept[index] = both
                break
        else:
            kept.append(new)
    return kept


def _can_share_patch(first: Pass, second: Pass, size: Pair | None) -> bool:
    if len({(term.kernel, term.stride, term.dilation, term.groups) for term in (first.term, second.term)}) > 1:
        return False
    if first.bounds.keys() == second.bounds.keys():
        return True
    return size is not None and all(_is_pointwise(part.term, size) for part in first.parts + second.parts)


def _is_pointwise(term: Term, size: Pair) -> bool:
    """Say whether the term is dense, with one tap that never meets padding."""
    return stays_inside(term, size) and term.kernel == (1, 1) and term.groups == 1 and not term.depthwise


def is_shortcut(term: Term, layer: Layer) -> bool:
    """Say whether the term only scales each value, which needs no patch."""
    return term.depthwise and term.kernel == (1, 1) and not layer.maximum and stays_inside(term, layer.size)


def stays_inside(term: Term, size: Pair) -> bool:
    sides = term.source.height, term.source.width
    return all(0 <= term.origin[axis] <= sides[axis] - span(term, axis, size[axis]) for axis in (0, 1))


def span(term: Term, axis: int, positions: int) -> int:
    """Count the rows or columns of the source, with its padding, that lie under so many positions."""
    return (positions - 1) * term.stride[axis] + (term.kernel[axis] - 1) * term.dilation[axis] + 1


def _joined(first: Pass, second: Pass) -> Pass | None:
    """Join two passes if their weights, brought to one shift for each output, fit 16 bits."""
    shifts, bounds = np.minimum(first.shifts, second.shifts), dict(first.bounds)
    for reading, bound in second.bounds.items():
        bounds[reading] = bounds.get(reading, 0) + bound
    fits = (np.array(list(bounds.values())) >> shifts).max() <= MOST_WEIGHT
    return Pass(first.parts + second.parts, first.method, shifts, bounds) if fits else None
