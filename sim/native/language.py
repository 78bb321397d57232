"""A thin layer over llvmlite, so that a kernel reads like a loop over NumPy vectors.

A kernel's Python runs once and records instructions. Plain `for` and `if` are therefore unrolled or decided at that
time, while `code.range` and `code.when` become loops and branches. Addresses are 64-bit integers.
"""

from __future__ import annotations

import ctypes
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from llvmlite import ir

WORD = ir.IntType(64)


def integer(bits: int, lanes: int | None = None) -> ir.Type:
    return ir.VectorType(ir.IntType(bits), lanes) if lanes else ir.IntType(bits)


def _float32(lanes: int | None) -> ir.Type:
    return ir.VectorType(ir.FloatType(), lanes) if lanes else ir.FloatType()


def _operator(instruction: str) -> Callable[[Value, Value | int], Value]:
    return lambda self, other: self.code.emit(instruction, self.node, self.like(other).node)


def _comparison(sign: str) -> Callable[[Value, Value | int], Value]:
    return lambda self, other: self.code.emit("icmp_signed", sign, self.node, self.like(other).node)


class Value:
    """A two's complement integer, or a vector of them. An operator's right side takes the type of its left."""

    def __init__(self, code: Code, node: ir.Value) -> None:
        self.code, self._node = code, node

    @property
    def node(self) -> ir.Value:
        return self._node

    @property
    def type(self) -> ir.Type:
        return self._node.type

    @property
    def lanes(self) -> int | None:
        return getattr(self.type, "count", None)

    @property
    def bits(self) -> int:
        return (self.type.element if self.lanes else self.type).width

    __add__, __sub__, __mul__ = _operator("add"), _operator("sub"), _operator("mul")
    __and__, __or__, __lshift__, __rshift__ = _operator("and_"), _operator("or_"), _operator("shl"), _operator("ashr")
    __lt__, __le__, __gt__, __ge__ = _comparison("<"), _comparison("<="), _comparison(">"), _comparison(">=")

    def like(self, other: Value | int) -> Value:
        if not isinstance(other, Value):
            return self.code.constant(other, self.bits, self.lanes)
        other = other.resize(self.bits)
        return other.spread(self.lanes) if self.lanes and not other.lanes else other

    def resize(self, bits: int, signed: bool = False) -> Value:
        instruction = "trunc" if bits < self.bits else "sext" if signed else "zext"
        return self.code.emit(instruction, self.node, integer(bits, self.lanes))

    def view(self, bits: int) -> Value:
        """The same bits, as a vector of lanes this wide."""
        return self.code.emit("bitcast", self.node, integer(bits, self.bits * (self.lanes or 1) // bits))

    def spread(self, lanes: int) -> Value:
        return self.view(self.bits).take([0] * lanes)

    def take(self, indices: Iterable[int], following: Value | None = None) -> Value:
        """Lanes of this vector, and of one that follows it."""
        chosen = self.code.vector(list(indices), 32)
        return self.code.emit("shuffle_vector", self.node, (following or self).node, chosen.node)

    def lane(self, index: int) -> Value:
        return self.code.emit("extract_element", self.node, self.code.constant(index).node)

    def as_floats(self) -> Real:
        """The same 32 bits."""
        return Real(self.code, self.code.builder.bitcast(self.node, _float32(self.lanes)))

    def to_floats(self) -> Real:
        """The same numbers."""
        return Real(self.code, self.code.builder.sitofp(self.node, _float32(self.lanes)))

    def maximum(self, other: Value | int) -> Value:
        return self._intrinsic("smax", self.type, self.like(other))

    def minimum(self, other: Value | int, signed: bool = True) -> Value:
        return self._intrinsic("smin" if signed else "umin", self.type, self.like(other))

    def bit_count(self) -> Value:
        return self._intrinsic("ctpop", self.type)

    def reduce(self, operation: str) -> Value:
        """One number from all lanes, by `add`, `or` or `smax`."""
        return self._intrinsic(f"vector.reduce.{operation}", integer(self.bits))

    def where(self, condition: Value, otherwise: Value | int) -> Value:
        return self.code.emit("select", condition.node, self.node, self.like(otherwise).node)

    def load(self, bits: int = 64, lanes: int | None = None) -> Value:
        kind = integer(bits, lanes)
        return Value(self.code, self.code.builder.load(self.pointer(kind), align=1))

    def load_where(self, condition: Value, bits: int) -> Value:
        """The other lanes are 0, and their memory is not touched."""
        code, lanes = self.code, condition.lanes
        kind, zeros = integer(bits, lanes), code.constant(0, bits, lanes)
        arguments = Value(code, self.pointer(kind)), code.constant(1, 32), condition, zeros
        return code.intrinsic(f"llvm.masked.load.v{lanes}i{bits}.p0", kind, *arguments)

    def load_words(self, count: int) -> list[Value]:
        return [(self + 8 * index).load() for index in range(count)]

    def store(self, value: Value | Real) -> None:
        self.code.builder.store(value.node, self.pointer(value.type), align=1)

    def increase(self, amount: Value) -> None:
        """Add to the 64-bit counts at this address."""
        self.store(self.load(64, amount.lanes) + amount)

    def pointer(self, kind: ir.Type) -> ir.Value:
        return self.code.builder.inttoptr(self.node, kind.as_pointer())

    def _intrinsic(self, name: str, result: ir.Type, *others: Value) -> Value:
        suffix = f"v{self.lanes}i{self.bits}" if self.lanes else f"i{self.bits}"
        return self.code.intrinsic(f"llvm.{name}.{suffix}", result, self, *others)


def _real_operator(instruction: str) -> Callable[[Real, Real], Real]:
    return lambda self, other: Real(self.code, getattr(self.code.builder, instruction)(self.node, other.node))


class Real:
    """A float32, or a vector of them. Each operation rounds as NumPy's does."""

    def __init__(self, code: Code, node: ir.Value) -> None:
        self.code, self.node, self.type = code, node, node.type

    __add__, __sub__, __mul__, __truediv__ = map(_real_operator, ("fadd", "fsub", "fmul", "fdiv"))

    def floor_within(self, ceiling: Value) -> Value:
        """As integers from 0 to `ceiling`, whose type they take. NaN gives 0."""
        builder, node = self.code.builder, self.node
        for sign, limit in ((">", ceiling.like(0).to_floats().node), ("<", ceiling.to_floats().node)):
            node = builder.select(builder.fcmp_ordered(sign, node, limit), node, limit)
        return self.code.emit("fptosi", node, ceiling.type)


def joined(vectors: Sequence[Value]) -> Value:
    """Vectors of one length, end to end."""
    whole, lanes = vectors[0], vectors[0].lanes or 1
    for count, vector in enumerate(vectors[1:], 1):
        whole = whole.take(range((count + 1) * lanes), vector.take([*range(lanes)] * count))
    return whole


class Variable(Value):
    """A value that loops and branches can change."""

    def __init__(self, start: Value) -> None:
        super().__init__(start.code, start.node)
        self._slot = self.code.entry.alloca(start.type)
        self.set(start)

    @property
    def node(self) -> ir.Value:
        return self.code.builder.load(self._slot)

    def set(self, value: Value) -> None:
        self.code.builder.store(value.node, self._slot)


class Code:
    """One function of 64-bit parameters, as it is being recorded."""

    def __init__(self, name: str, parameters: int) -> None:
        self.module = ir.Module(name)
        self.function = ir.Function(self.module, _signature(parameters), name)
        entry, body = self.function.append_basic_block(), self.function.append_basic_block()
        self.entry, self.builder = ir.IRBuilder(entry), ir.IRBuilder(body)
        self.entry.position_before(self.entry.branch(body))
        self.parameters = [Value(self, argument) for argument in self.function.args]

    def emit(self, instruction: str, *operands: object) -> Value:
        return Value(self, getattr(self.builder, instruction)(*operands))

    def constant(self, value: int, bits: int = 64, lanes: int | None = None) -> Value:
        return self.vector([value] * lanes, bits) if lanes else Value(self, ir.Constant(integer(bits), value))

    def vector(self, values: Sequence[int], bits: int) -> Value:
        return Value(self, ir.Constant(integer(bits, len(values)), list(values)))

    def intrinsic(self, name: str, result: ir.Type, *arguments: Value) -> Value:
        function = self.module.globals.get(name)
        if function is None:
            function = ir.Function(self.module, ir.FunctionType(result, [each.type for each in arguments]), name)
        return self.emit("call", function, [each.node for each in arguments])

    def address_of(self, function: Any) -> Value:
        """Of a C function, from ctypes."""
        return self.constant(ctypes.cast(function, ctypes.c_void_p).value or 0)

    def call(self, address: Value, *arguments: Value) -> None:
        self.builder.call(address.pointer(_signature(len(arguments))), [each.node for each in arguments])

    @contextmanager
    def when(self, condition: Value) -> Iterator[None]:
        with self.builder.if_then(condition.node):
            yield

    @contextmanager
    def repeat(self, condition: Callable[[], Value]) -> Iterator[None]:
        body, after = self.function.append_basic_block(), self.function.append_basic_block()
        self.builder.cbranch(condition().node, body, after)
        self.builder.position_at_end(body)
        yield
        self.builder.cbranch(condition().node, body, after)
        self.builder.position_at_end(after)

    def range(self, stop: Value, step: Value | int = 1) -> Iterator[Value]:
        index = Variable(self.constant(0))
        with self.repeat(lambda: index < stop):
            yield Value(self, index.node)
            index.set(index + step)

    def finish(self) -> str:
        self.builder.ret_void()
        return str(self.module)


def _signature(parameters: int) -> ir.FunctionType:
    return ir.FunctionType(ir.VoidType(), [WORD] * parameters)
