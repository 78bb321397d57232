"""Exact sums of products of unsigned and signed bytes, in the fastest way that each kind of processor has."""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

from spikedet.sim.native.compiler import host_features
from spikedet.sim.native.language import Value, integer

QUAD = 4  # inputs that meet in one 32-bit lane


class Products(NamedTuple):
    """Sums are held in a tile of registers. `add` takes a batch of quads into a partial sum, which `settle` ends."""

    name: str
    needs: frozenset[str]  # LLVM's names for processor features
    lanes: int  # sums in a vector
    positions: int  # in a tile
    batch: int
    digit_bits: int  # an input with more bits is taken in two passes
    add: Callable[[Value, Value, Value], Value]  # (partial, inputs, weights)
    settle: Callable[[Value, Value], Value] | None = None  # (sum, partial); without it, `add` works on the sum itself


def _vnni(total: Value, inputs: Value, weights: Value) -> Value:
    name = f"llvm.x86.avx512.vpdpbusd.{total.bits * (total.lanes or 1)}"
    return total.code.intrinsic(name, total.type, total, inputs, weights)


def _avx2(partial: Value, inputs: Value, weights: Value) -> Value:
    """Adds in 16 bits. A batch puts 8 products into a lane, and 8 × 31 × 128 is below 2¹⁵."""
    pairs = partial.code.intrinsic("llvm.x86.avx2.pmadd.ub.sw", integer(16, 16), inputs.view(8), weights.view(8))
    return (partial.view(16) + pairs).view(32)


def _avx2_settle(total: Value, partial: Value) -> Value:
    halves = partial.view(16)
    return total + total.code.intrinsic("llvm.x86.avx2.pmadd.wd", total.type, halves, halves.like(1))


def _portable(total: Value, inputs: Value, weights: Value) -> Value:
    for byte in range(QUAD):
        total = total + ((inputs >> 8 * byte) & 255) * ((weights << 24 - 8 * byte) >> 24)
    return total


FASTEST_FIRST = (
    Products("avx512-vnni", frozenset({"avx512vnni", "avx512bw", "avx512vl"}), 16, 8, 1, 8, _vnni),
    Products("avx-vnni", frozenset({"avxvnni"}), 8, 6, 1, 8, _vnni),
    Products("avx2", frozenset({"avx2"}), 8, 4, 4, 5, _avx2, _avx2_settle),
    Products("portable", frozenset(), 4, 4, 1, 8, _portable),
)


@cache
def available() -> tuple[Products, ...]:
    """Those that this processor can run, fastest first."""
    features = host_features()
    return tuple(products for products in FASTEST_FIRST if products.needs <= features)
