"""Exact sums of products of unsigned and signed bytes, in the fastest way that each kind of processor has."""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

from llvmlite import ir

from spikedet.sim.native.compiler import host_features
from spikedet.sim.native.language import Value, integer

QUAD = 4  # inputs that meet in one 32-bit lane


class Method(NamedTuple):
    """`add` takes a quad into each lane of a partial sum, and `settle` takes that into the sum after each batch."""

    add: Callable[[Value, Value, Value], Value]  # (partial, inputs, weights)
    settle: Callable[[Value, Value], Value] | None = None  # (sum, partial); without it, `add` works on the sum itself
    batch: int = 1
    ceiling: int = 255  # the greatest input that it is exact for


class Products(NamedTuple):
    name: str
    needs: frozenset[str]  # LLVM's names for processor features
    lanes: int  # sums in a vector
    positions: int  # whose sums are held in registers together
    methods: tuple[Method, ...]  # by rising ceiling, up to 255


def _vnni(total: Value, inputs: Value, weights: Value) -> Value:
    name = f"llvm.x86.avx512.vpdpbusd.{total.bits * (total.lanes or 1)}"
    return total.code.intrinsic(name, total.type, total, inputs, weights)


def _avx2_bytes(partial: Value, inputs: Value, weights: Value) -> Value:
    """Adds in 16 bits. A batch of four puts 8 products into a lane, and 8 × 31 × 128 is below 2¹⁵."""
    pairs = partial.code.intrinsic("llvm.x86.avx2.pmadd.ub.sw", integer(16, 16), inputs.view(8), weights.view(8))
    return _pinned((partial.view(16) + pairs).view(32))


def _avx2_settle(total: Value, partial: Value) -> Value:
    return _add_pairs(total, partial.view(16), partial.view(16).like(1))


def _avx2_halves(total: Value, inputs: Value, weights: Value) -> Value:
    """Takes the even bytes and then the odd ones, each widened to 16 bits."""
    inputs, weights = inputs.view(16), weights.view(16)
    even = _add_pairs(total, inputs & 255, weights << 8 >> 8)
    return _add_pairs(even, inputs >> 8 & 255, weights >> 8)


def _add_pairs(total: Value, left: Value, right: Value) -> Value:
    return _pinned(total + total.code.intrinsic("llvm.x86.avx2.pmadd.wd", total.type, left, right))


def _pinned(vector: Value) -> Value:
    """The same vector, through an empty x86 instruction. LLVM would reorder the additions and run out of registers."""
    return vector.code.emit("asm", ir.FunctionType(vector.type, [vector.type]), "", "=x,0", [vector.node], False)


def _portable(total: Value, inputs: Value, weights: Value) -> Value:
    for byte in range(QUAD):
        total = total + (inputs >> 8 * byte & 255) * (weights << 24 - 8 * byte >> 24)
    return total


FASTEST_FIRST = (
    Products("avx512-vnni", frozenset({"avx512vnni", "avx512bw", "avx512vl"}), 16, 8, (Method(_vnni),)),
    Products("avx-vnni", frozenset({"avxvnni"}), 8, 6, (Method(_vnni),)),
    Products("avx2", frozenset({"avx2"}), 8, 4, (Method(_avx2_bytes, _avx2_settle, 4, 31), Method(_avx2_halves))),
    Products("portable", frozenset(), 4, 4, (Method(_portable),)),
)


@cache
def available() -> tuple[Products, ...]:
    """Those that this processor can run, fastest first."""
    features = host_features()
    return tuple(products for products in FASTEST_FIRST if products.needs <= features)
