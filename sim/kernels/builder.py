"""A thin layer over llvmlite, so that a kernel reads like a loop over NumPy vectors.

A kernel's Python runs once and records instructions. Plain `for` and `if` are therefore unrolled or decided at that
time, while `builder.range` and `builder.when` become loops and branches. Addresses are 64-bit integers.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Literal

from llvmlite import ir

WORD = ir.IntType(64)
C_PREFIX = "spikedet_"  # This keeps LLVM from expecting the C library's own signatures.


def integer(bits: int, lanes: int | None = None) -> ir.Type:
    return ir.VectorType(ir.IntType(bits), lanes) if lanes else ir.IntType(bits)


def _float32(lanes: int | None) -> ir.Type:
    return ir.VectorType(ir.FloatType(), lanes) if lanes else ir.FloatType()


def _operator(instruction: str) -> Callable[[Value, Value | int], Value]:
    return lambda self, other: self.builder.emit(instruction, self.node, self.like(other).node)


def _comparison(sign: str) -> Callable[[Value, Value | int], Value]:
    return lambda self, other: self.builder.emit("icmp_signed", sign, self.node, self.like(other).node)


class Value:
    """A two's complement integer, or a vector of them. An operator's right side takes the type of its left."""

    def __init__(self, builder: KernelBuilder, node: ir.Value) -> None:
        self.builder, self._node = builder, node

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
            return self.builder.constant(other, self.bits, self.lanes)
        other = other.resize(self.bits)
        return other.spread(self.lanes) if self.lanes and not other.lanes else other

    def resize(self, bits: int, signed: bool = False) -> Value:
        instruction = "trunc" if bits < self.bits else "sext" if signed else "zext"
        return self.builder.emit(instruction, self.node, integer(bits, self.lanes))

    def view(self, bits: int) -> Value:
        """Reinterpret the same bits as a vector of lanes this wide."""
        return self.builder.emit("bitcast", self.node, integer(bits, self.bits * (self.lanes or 1) // bits))

    def spread(self, lanes: int) -> Value:
        return self.view(self.bits).take([0] * lanes)

    def take(self, indices: Iterable[int], following: Value | None = None) -> Value:
        """Pick lanes by number from this vector and from one that follows it."""
        chosen = self.builder.vector(list(indices), 32)
        return self.builder.emit("shuffle_vector", self.node, (following or self).node, chosen.node)

    def lane(self, index: int) -> Value:
        return self.builder.emit("extract_element", self.node, self.builder.constant(index).node)

    def as_floats(self) -> Real:
        """Reinterpret the same 32 bits as floats."""
        return Real(self.builder, self.builder.emitter.bitcast(self.node, _float32(self.lanes)))

    def to_floats(self) -> Real:
        """Convert the numbers to floats."""
        return Real(self.builder, self.builder.emitter.sitofp(self.node, _float32(self.lanes)))

    def maximum(self, other: Value | int, signed: bool = True) -> Value:
        return self._intrinsic("smax" if signed else "umax", self.type, self.like(other))

    def minimum(self, other: Value | int, signed: bool = True) -> Value:
        return self._intrinsic("smin" if signed else "umin", self.type, self.like(other))

    def bit_count(self) -> Value:
        return self._intrinsic("ctpop", self.type)

    def nonzero_lanes(self) -> Value:
        """Return a word with one bit for each lane, which is set if the lane is not zero."""
        flags = self.builder.emit("icmp_signed", "!=", self.node, self.like(0).node)
        return self.builder.emit("bitcast", flags.node, integer(self.lanes or 1)).resize(64)

    def reduce(self, operation: str) -> Value:
        """Combine all lanes into one number, by `add`, `or`, `smax` or `umax`."""
        return self._intrinsic(f"vector.reduce.{operation}", integer(self.bits))

    def where(self, condition: Value, otherwise: Value | int) -> Value:
        return self.builder.emit("select", condition.node, self.node, self.like(otherwise).node)

    def load(self, bits: int = 64, lanes: int | None = None) -> Value:
        kind = integer(bits, lanes)
        return Value(self.builder, self.builder.emitter.load(self.pointer(kind), align=1))

    def load_where(self, condition: Value, bits: int) -> Value:
        """Load the lanes in which `condition` holds. The others are 0, and their memory is not touched."""
        builder, lanes = self.builder, condition.lanes
        kind, zeros = integer(bits, lanes), builder.constant(0, bits, lanes)
        arguments = Value(builder, self.pointer(kind)), builder.constant(1, 32), condition, zeros
        return builder.intrinsic(f"llvm.masked.load.v{lanes}i{bits}.p0", kind, *arguments)

    def load_words(self, count: int, bits: int = 64) -> list[Value]:
        """Load consecutive unsigned numbers of so many `bits`, as 64-bit ones."""
        return [(self + bits // 8 * index).load(bits).resize(64) for index in range(count)]

    def store(self, value: Value | Real) -> None:
        self.builder.emitter.store(value.node, self.pointer(value.type), align=1)

    def increase(self, amount: Value) -> None:
        """Add to the 64-bit counts at this address."""
        self.store(self.load(64, amount.lanes) + amount)

    def pointer(self, kind: ir.Type) -> ir.Value:
        return self.builder.emitter.inttoptr(self.node, kind.as_pointer())

    def _intrinsic(self, name: str, result: ir.Type, *others: Value) -> Value:
        suffix = f"v{self.lanes}i{self.bits}" if self.lanes else f"i{self.bits}"
        return self.builder.intrinsic(f"llvm.{name}.{suffix}", result, self, *others)


def _real_operator(instruction: str) -> Callable[[Real, Real], Real]:
    return lambda self, other: Real(self.builder, getattr(self.builder.emitter, instruction)(self.node, other.node))


class Real:
    """A float32, or a vector of them. Each operation rounds as NumPy's does."""

    def __init__(self, builder: KernelBuilder, node: ir.Value) -> None:
        self.builder, self.node, self.type = builder, node, node.type

    __add__, __sub__, __mul__, __truediv__ = map(_real_operator, ("fadd", "fsub", "fmul", "fdiv"))

    def as_integers(self) -> Value:
        """Reinterpret the same bits as integers. Those of floats without a sign are in the floats' own order."""
        return self.builder.emit("bitcast", self.node, integer(32, getattr(self.type, "count", None)))

    def floor_within(self, ceiling: Value) -> Value:
        """Round down to integers from 0 to `ceiling`, whose type they take. NaN gives 0."""
        emitter, node = self.builder.emitter, self.node
        for sign, limit in ((">", ceiling.like(0).to_floats().node), ("<", ceiling.to_floats().node)):
            node = emitter.select(emitter.fcmp_ordered(sign, node, limit), node, limit)
        return self.builder.emit("fptosi", node, ceiling.type)


def joined(vectors: Sequence[Value]) -> Value:
    """Put vectors of one length end to end."""
    whole, lanes = vectors[0], vectors[0].lanes or 1
    for count, vector in enumerate(vectors[1:], 1):
        whole = whole.take(range((count + 1) * lanes), vector.take([*range(lanes)] * count))
    return whole


def vector_of(numbers: Sequence[Value]) -> Value:
    builder = numbers[0].builder
    vector = builder.constant(0, numbers[0].bits, len(numbers))
    for lane, number in enumerate(numbers):
        vector = builder.emit("insert_element", vector.node, number.node, builder.constant(lane).node)
    return vector


class Variable(Value):
    """A value that loops and branches can change."""

    def __init__(self, start: Value) -> None:
        super().__init__(start.builder, start.node)
        self._slot = self.builder.entry.alloca(start.type)
        self.set(start)

    @property
    def node(self) -> ir.Value:
        return self.builder.emitter.load(self._slot)

    def set(self, value: Value) -> None:
        self.builder.emitter.store(value.node, self._slot)


def add_each(totals: Iterable[Variable], amounts: Iterable[Value]) -> None:
    for total, amount in zip(totals, amounts, strict=True):
        total.set(total + amount)


class KernelBuilder:
    """Records the instructions of one function, whose parameters are 64-bit integers."""

    def __init__(self, name: str, parameters: int) -> None:
        self.module = ir.Module(name)
        self.function = ir.Function(self.module, _signature(parameters), name)
        entry, body = self.function.append_basic_block(), self.function.append_basic_block()
        self.entry, self.emitter = ir.IRBuilder(entry), ir.IRBuilder(body)
        self.entry.position_before(self.entry.branch(body))
        self.parameters = [Value(self, argument) for argument in self.function.args]

    def emit(self, instruction: str, *operands: object) -> Value:
        return Value(self, getattr(self.emitter, instruction)(*operands))

    def constant(self, value: int, bits: int = 64, lanes: int | None = None) -> Value:
        return self.vector([value] * lanes, bits) if lanes else Value(self, ir.Constant(integer(bits), value))

    def vector(self, values: Sequence[int], bits: int) -> Value:
        return Value(self, ir.Constant(integer(bits, len(values)), list(values)))

    def intrinsic(self, name: str, result: ir.Type, *arguments: Value) -> Value:
        function = self.module.globals.get(name)
        if function is None:
            function = ir.Function(self.module, ir.FunctionType(result, [each.type for each in arguments]), name)
        return self.emit("call", function, [each.node for each in arguments])

    def call_c(self, name: Literal["memmove", "memset", "yield"], *arguments: Value) -> None:
        """Call by name, because the machine code outlives this process and its addresses."""
        self.intrinsic(C_PREFIX + name, ir.VoidType(), *arguments)

    def call(self, address: Value, *arguments: Value) -> None:
        self.emitter.call(address.pointer(_signature(len(arguments))), [each.node for each in arguments])

    @contextmanager
    def when(self, condition: Value) -> Iterator[None]:
        with self.emitter.if_then(condition.node):
            yield

    @contextmanager
    def repeat(self, condition: Callable[[], Value]) -> Iterator[None]:
        body, after = self.function.append_basic_block(), self.function.append_basic_block()
        self.emitter.cbranch(condition().node, body, after)
        self.emitter.position_at_end(body)
        yield
        self.emitter.cbranch(condition().node, body, after)
        self.emitter.position_at_end(after)

    def range(self, stop: Value, step: Value | int = 1) -> Iterator[Value]:
        index = Variable(self.constant(0))
        with self.repeat(lambda: index < stop):
            yield Value(self, index.node)
            index.set(index + step)

    def finish(self) -> str:
        self.emitter.ret_void()
        return str(self.module)


def _signature(parameters: int) -> ir.FunctionType:
    return ir.FunctionType(ir.VoidType(), [WORD] * parameters)
