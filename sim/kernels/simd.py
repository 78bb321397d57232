"""Exact sums of products of inputs and weights, in the fastest ways that each kind of processor has."""

from collections.abc import Callable
from functools import cache, partial
from typing import NamedTuple

from llvmlite import ir

from spikedet.sim.kernels.builder import Value, integer
from spikedet.sim.kernels.jit import host_features

LANE_BYTES = 4  # of a sum, and so of the inputs that meet in it: four bytes or two 16-bit words


class MultiplyAdd(NamedTuple):
    """`add` multiplies inputs into each lane of a partial sum. `settle` takes that into the sum after each batch."""

    add: Callable[[Value, Value, Value], Value]  # (partial, inputs, weights)
    item_bytes: int  # of an input and of a weight
    bits: int  # of the greatest input that it is exact for
    positions: tuple[int, ...]  # whose sums are held in registers together, with 1, 2, 3 … vectors for each
    sparse_positions: tuple[int, ...]  # the same for spikes, where a step is skipped only if all of them can skip it
    cost: float = 1  # the time of an `add`, roughly
    settle: Callable[[Value, Value], Value] | None = None  # (sum, partial); without it, `add` works on the sum itself
    batch: int = 1


def _clamp(totals: Value, ceiling: Value) -> list[Value]:
    """Return each byte of the clamped values. The lanes of `ceiling` are wide enough for them."""
    if ceiling.bits < totals.bits:  # narrowing with fixed limits is one instruction
        values = totals.maximum(0).minimum(2**ceiling.bits - 1).resize(ceiling.bits).minimum(ceiling, signed=False)
    else:
        values = totals.maximum(0).minimum(ceiling)
    return [(values >> bit).resize(8) for bit in range(0, min(ceiling.bits, 24), 8)]


class SimdKernels(NamedTuple):
    """The operations that the kernels use on one kind of processor."""

    name: str
    needs: frozenset[str]  # LLVM's names for processor features
    lanes: int  # sums in a vector
    words: MultiplyAdd
    bytes: MultiplyAdd | None = None
    clamp: Callable[[Value, Value], list[Value]] = _clamp


def _vnni(instruction: str) -> Callable[[Value, Value, Value], Value]:
    """Use the instructions without a final `s`, which wrap. With bytes, the first factor is the unsigned one."""

    def add(total: Value, inputs: Value, weights: Value) -> Value:
        name = f"llvm.x86.avx512.{instruction}.{total.bits * (total.lanes or 1)}"
        return total.builder.intrinsic(name, total.type, total, inputs, weights)

    return add


def _vnni_methods(dense: tuple[int, ...], sparse: tuple[int, ...]) -> tuple[MultiplyAdd, MultiplyAdd]:
    return MultiplyAdd(_vnni("vpdpwssd"), 2, 15, dense, sparse), MultiplyAdd(_vnni("vpdpbusd"), 1, 8, dense, sparse)


def _avx2_words(total: Value, inputs: Value, weights: Value) -> Value:
    pairs = total.builder.intrinsic("llvm.x86.avx2.pmadd.wd", total.type, inputs.view(16), weights.view(16))
    return _pinned(total + pairs)


def _avx2_bytes(running: Value, inputs: Value, weights: Value) -> Value:
    """Add in 16 bits. A batch of four puts 8 products into a lane, and 8 × 31 × 128 is below 2¹⁵."""
    pairs = running.builder.intrinsic("llvm.x86.avx2.pmadd.ub.sw", integer(16, 16), inputs.view(8), weights.view(8))
    return _pinned((running.view(16) + pairs).view(32))


def _avx2_settle(total: Value, running: Value) -> Value:
    return _avx2_words(total, running, running.view(16).like(1))


def _pack(family: str, instruction: str, first: Value, second: Value) -> Value:
    """Narrow two vectors into one, with saturation. They alternate in each 128 bits of the result."""
    narrow = integer(first.bits // 2, 2 * (first.lanes or 1))
    return first.builder.intrinsic(family.format(instruction), narrow, first, second)


def _avx512_clamp(totals: Value, ceiling: Value) -> list[Value]:
    """Clamp 32 sums. One shuffle in the end undoes the order that packing leaves."""
    if ceiling.bits == totals.bits:
        return _clamp(totals, ceiling)
    pack, halves = partial(_pack, "llvm.x86.avx512.{}.512"), (totals.take(range(16)), totals.take(range(16, 32)))
    low = [0, 4, 8, 12, 1, 5, 9, 13]
    if ceiling.bits == 8:
        words = pack("packssdw", *halves)
        return [pack("packuswb", words, words).view(32).take(low).view(8).minimum(ceiling, signed=False)]
    words = pack("packusdw", *halves).minimum(ceiling, signed=False)
    both = pack("packuswb", words & 255, words >> 8 & 255).view(32)
    return [both.take(lane + 2 * byte for lane in low).view(8) for byte in range(2)]


def _avx2_clamp(totals: Value, ceiling: Value) -> list[Value]:
    """Clamp 32 sums. Packing mixes up the two halves of a vector, which LLVM would undo after every step."""
    if ceiling.bits == totals.bits:
        return _clamp(totals, ceiling)

    pack = partial(_pack, "llvm.x86.avx2.{}")
    a, b, c, d = (totals.take(range(first, first + 8)) for first in range(0, 32, 8))
    if ceiling.bits == 8:
        planes = [pack("packuswb", pack("packssdw", a, b), pack("packssdw", c, d)).minimum(ceiling, signed=False)]
    else:
        words = [pack("packusdw", *pair).minimum(ceiling.take(range(16)), signed=False) for pair in ((a, b), (c, d))]
        planes = [pack("packuswb", *(word >> bit & 255 for word in words)) for bit in (0, 8)]
    return [plane.view(32).take([0, 4, 1, 5, 2, 6, 3, 7]).view(8) for plane in planes]


def _pinned(vector: Value) -> Value:
    """Pass a vector through an empty instruction, or LLVM would reorder the additions and run out of registers."""
    return vector.builder.emit("asm", ir.FunctionType(vector.type, [vector.type]), "", "=x,0", [vector.node], False)


def _portable(total: Value, inputs: Value, weights: Value) -> Value:
    return total + (inputs << 16 >> 16) * (weights << 16 >> 16) + (inputs >> 16) * (weights >> 16)


FASTEST_FIRST = (
    SimdKernels(
        "avx512-vnni",
        frozenset({"avx512vnni", "avx512bw", "avx512vl"}),
        16,
        *_vnni_methods((8, 8, 6), (8, 8, 4, 4)),
        _avx512_clamp,
    ),
    SimdKernels("avx-vnni", frozenset({"avxvnni"}), 8, *_vnni_methods((8, 6, 4), (8, 4, 4)), _avx2_clamp),
    SimdKernels(
        "avx2",
        frozenset({"avx2"}),
        8,
        MultiplyAdd(_avx2_words, 2, 15, (8, 6, 3), (8, 4, 3)),
        MultiplyAdd(_avx2_bytes, 1, 5, (6, 4), (6, 4, 2, 2), 1.1, _avx2_settle, 4),
        _avx2_clamp,
    ),
    SimdKernels("portable", frozenset(), 4, MultiplyAdd(_portable, 2, 15, (8, 4), (4, 2, 2, 2))),
)


@cache
def available() -> tuple[SimdKernels, ...]:
    """Return the kinds that this processor can run, fastest first."""
    features = host_features()
    return tuple(simd for simd in FASTEST_FIRST if simd.needs <= features)
