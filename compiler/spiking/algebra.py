"""Reads the element-wise arithmetic of neurons, however a library spells it, and writes it in one form.

In that form a membrane is one sum. A spike is a comparison of a membrane with a constant, or a rounding and a clipping.
A hard reset multiplies a membrane by one less its spike. Straight-through terms and resets to zero cancel on the way.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np
import onnx
from numpy.typing import NDArray

from spikedet.compiler.spiking.linear import Factors, Linear, alike, compact
from spikedet.compiler.spiking.tape import FLOAT, Tape, Value

MOST_SPIKES = 255  # in one step, from a neuron that states no limit of its own
COMPARISONS = {"Greater": (1, True), "GreaterOrEqual": (1, False), "Less": (-1, True), "LessOrEqual": (-1, False)}


@dataclass(frozen=True, eq=False)
class Firing:
    """It fires `clip(⌊(membrane − threshold) / spacing⌋ + 1, 0, ceiling)`; if `strict`, only past the threshold."""

    membrane: Value
    threshold: Factors
    spacing: Factors
    ceiling: int = 1
    strict: bool = False
    ties_to_even: bool = False


def _floats(values: NDArray | float) -> NDArray[np.float32]:
    return np.asarray(values, np.float32)


class Algebra:
    def __init__(self, tape: Tape) -> None:
        self.tape = tape
        self.sums: dict[Value, Linear] = {}  # the formula of each sum on the tape
        self.firings: dict[Value, Firing] = {}
        self.resets: dict[Value, tuple[Value, Value]] = {}  # the spike and the membrane of each hard reset
        self._membranes: set[Value] = set()
        self._operands: dict[Value, Linear] = {}  # of each function of one argument
        self._truncations: dict[Value, Linear] = {}
        self._sums_of: dict[frozenset[Value], list[Value]] = defaultdict(list)

    def apply(self, node: onnx.NodeProto, operands: Sequence[Linear]) -> Linear | None:
        """The result of a node on real numbers or truth values, or None if it has to stay as it is."""
        first, *others = operands = [self._shortened(operand) for operand in operands]
        constant = others[0].constant if others and not others[0].terms else None
        match node.op_type:
            case "Add" | "Sum":
                return self._sum(reduce(Linear.__add__, operands))
            case "Sub":
                return self._sum(first - others[0])
            case "Neg":
                return first.affine(-1)
            case "Not":
                return first.affine(-1, 1)
            case "Mul":
                return self._product(first, others[0])
            case "Div" if constant is not None and constant.all():
                return self._product(first, Linear(others[0].shape, {}, 1 / constant))
            case "Pow" if constant is not None and (constant == 1).all():
                return first
            case "Where" if all(np.isfinite(other.constant).all() for other in others):
                chosen, other = self._product(first, others[0]), self._product(first.affine(-1, 1), others[1])
                return chosen + other if chosen and other else None
            case kind if kind in COMPARISONS:
                sign, strict = COMPARISONS[kind]
                return self._compare((first - others[0]).affine(sign), strict)
            case "Equal" if constant is not None and not constant.any() and first.plain in self.firings:
                firing = self.firings[first.plain]
                if not firing.ties_to_even:
                    return self._threshold(firing.membrane, firing.threshold, firing.strict).affine(-1, 1)
            case "Relu" if first.plain and first.plain.op_type == "Abs":
                return first
        return None

    def note(self, result: Value, operands: Sequence[Linear | None]) -> None:
        """Remembers what went into a node that stayed as it was, since it may be part of an integer neuron."""
        if result.op_type not in ("Abs", "Sign", "Floor", "Round", "Clip") or operands[0] is None:
            return
        operand = self._operands[result] = self._shortened(operands[0])
        inner = operand.plain
        steps = {each.op_type: each for each in (result, inner) if each in self._operands and each}
        rounding, clip = steps.get("Floor") or steps.get("Round"), steps.get("Clip")
        if rounding is result and not clip and operand.single:
            self._membranes.add(operand.single[0])
        if not (inner and rounding and clip and (single := self._operands[inner].single) and (single[1] > 0).all()):
            return
        bounds = [each.item() for each in clip.inputs[1:] if isinstance(each, np.ndarray) and each.size == 1]
        if len(bounds) == 2 and bounds[0] == 0 and bounds[1] >= 1 and float(bounds[1]).is_integer():
            to_nearest, (membrane, gain) = rounding.op_type == "Round", single
            threshold = compact(((0.5 if to_nearest else 1) - self._operands[inner].constant) / gain)
            self._fires(result, Firing(membrane, threshold, 1 / gain, int(bounds[1]), ties_to_even=to_nearest))

    def truncate(self, operand: Linear) -> Linear:
        """Rounds towards zero, as a cast to an integer type does."""
        whole = self.tape.emit("Cast", self.value(operand), to=onnx.TensorProto.INT64)
        result = self.tape.emit("Cast", whole, to=FLOAT)
        self._truncations[result] = self._shortened(operand)
        return Linear.of(result)

    def is_whole(self, operand: Linear) -> bool:
        counts = all(value in self.firings or value in self._truncations for value in operand.terms)
        return counts and all((each % 1 == 0).all() for each in (operand.constant, *operand.terms.values()))

    def value(self, operand: Linear) -> Value | NDArray:
        """Writes a formula to the tape."""
        if not operand.terms:
            return np.ascontiguousarray(np.broadcast_to(_floats(operand.constant), operand.shape)).reshape(
                operand.shape
            )
        value, factor, constant = self._as_one_term(operand)
        value = self._scaled(value, factor)
        if constant.any():
            value = self.tape.emit("Add", value, _floats(constant))
        if value.shape != operand.shape:
            value = self.tape.emit("Expand", value, np.array(operand.shape, np.int64))
        return value

    def _scaled(self, value: Value, factor: Factors) -> Value:
        return value if (factor == 1).all() else self.tape.emit("Mul", value, _floats(factor))

    def _as_one_term(self, operand: Linear) -> tuple[Value, Factors, Factors]:
        operand = self._shortened(operand)
        if operand.single:
            return *operand.single, operand.constant
        parts = (self._scaled(value, factor) for value, factor in operand.terms.items())
        total = reduce(lambda total, part: self.tape.emit("Add", total, part), parts)
        self.sums[total] = Linear(total.shape, operand.terms, compact(0))
        self._sums_of[frozenset(operand.terms)].append(total)
        return total, compact(1), operand.constant

    def _shortened(self, operand: Linear) -> Linear:
        """A multiple of a sum that is on the tape reads that sum, and not its terms again."""
        for total in self._sums_of.get(frozenset(operand.terms), ()):
            if (factor := operand.multiple_of(self.sums[total])) is not None:
                return Linear(operand.shape, {total: factor}, operand.constant)
        return operand

    def _sum(self, total: Linear) -> Linear:
        """A sum that no neuron has a part in is written at once, so that a chain of shortcuts stays a chain."""
        parts = (self.firings, self.resets, self._membranes)
        if len(total.terms) < 2 or any(value in part for value in total.terms for part in parts):
            return total
        value, factor, constant = self._as_one_term(total)
        return Linear(total.shape, {value: factor}, constant)

    def _fires(self, spikes: Value, firing: Firing) -> Linear:
        self.firings[spikes] = firing
        self._membranes.add(firing.membrane)
        return Linear.of(spikes)

    def _threshold(self, membrane: Value, threshold: Factors, strict: bool) -> Linear:
        if membrane in self.resets:  # snnTorch asks whether a membrane that it has reset is still too high.
            before = self.firings[self.resets[membrane][0]]
            if strict == before.strict and alike(threshold, before.threshold) and (threshold > 0).all():
                return Linear(membrane.shape, {}, compact(0))
        above = self.tape.emit("Greater" if strict else "GreaterOrEqual", membrane, _floats(threshold + 0.0))
        return self._fires(self.tape.emit("Cast", above, to=FLOAT), Firing(membrane, threshold, compact(1), 1, strict))

    def _compare(self, excess: Linear, strict: bool) -> Linear | None:
        if not excess.terms:
            return Linear(excess.shape, {}, compact(excess.constant > 0 if strict else excess.constant >= 0))
        membrane, gain, offset = self._as_one_term(excess)
        if membrane.shape != excess.shape:
            return None
        if (gain < 0).all():
            return self._threshold(membrane, compact(-offset / gain), not strict).affine(-1, 1)
        if not (gain > 0).all():
            membrane, gain = self._scaled(membrane, gain), compact(1)
        return self._threshold(membrane, compact(-offset / gain), strict)

    def _product(self, first: Linear, second: Linear) -> Linear | None:
        shape = np.broadcast_shapes(first.shape, second.shape)
        for one, other in ((first, second), (second, first)):
            if not one.terms:
                scaled = other.affine(one.constant)
                return Linear(shape, scaled.terms, scaled.constant)
        if first.shape != second.shape:
            return None
        for one, other in ((first, second), (second, first)):
            if found := self._with_sign(one.plain, other.plain) or self._count(one.plain, other.plain):
                return found
        for one, other in ((first, second), (second, first)):
            if (gate := one.single) and gate[0] in self.firings and self.firings[gate[0]].ceiling == 1:
                spike, gain = gate
                if (masked := self._unless_fired(spike, other)) is not None:
                    return other.affine(one.constant + gain) - masked.affine(gain)
        return None

    def _with_sign(self, sign: Value | None, size: Value | None) -> Linear | None:
        """PyTorch exports sum pooling with sign(x) · |x|, and a truncation as sign(x) · ⌊|x|⌋."""
        if not sign or not size or sign.op_type != "Sign" or sign not in self._operands:
            return None
        floored = size.op_type == "Floor"
        inner = size.inputs[0] if floored else size
        if not isinstance(inner, Value) or inner.op_type != "Abs" or inner.inputs[0] is not sign.inputs[0]:
            return None
        return self.truncate(self._operands[sign]) if floored else self._operands[sign]

    def _count(self, spike: Value | None, whole: Value | None) -> Linear | None:
        """sinabs fires (v > 0) · trunc(v / threshold) spikes."""
        if not spike or not whole or spike not in self.firings or whole not in self._truncations:
            return None
        firing, quotient = self.firings[spike], self._truncations[whole]
        membrane, gain = quotient.single or (None, compact(0))
        if membrane is not firing.membrane or firing.ceiling > 1 or not (gain > 0).all():
            return None
        if not alike(firing.threshold * gain, -quotient.constant):
            return None
        floored = self.tape.emit("Floor", self.value(quotient))
        spikes = self.tape.emit("Clip", floored, _floats(0), _floats(MOST_SPIKES))
        return self._fires(spikes, Firing(membrane, compact((1 - quotient.constant) / gain), 1 / gain, MOST_SPIKES))

    def _unless_fired(self, spike: Value, operand: Linear) -> Linear | None:
        """(1 − spike) · operand, if the operand holds the membrane that fired. Other products are gates."""
        membrane = self.firings[spike].membrane
        if membrane not in operand.terms or not operand.terms.keys() <= {membrane, spike}:
            return None
        silent = Linear.of(spike).affine(-1, 1)
        kept = self.tape.emit("Mul", self.value(silent), membrane)
        self.resets[kept] = spike, membrane
        return Linear.of(kept).affine(operand.terms[membrane]) + silent.affine(operand.constant)
