"""The instruction set: one layout each for the assembler, the simulator, the decoder and the manual."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from enum import IntEnum
from itertools import accumulate
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from spikedet.spec.lif import LEAK_BITS

INSTRUCTION_BYTES = 64
CHECK_BITS = 16  # an instruction's last two bytes make the XOR of all its 16-bit words zero
ADDRESS_BITS = 22  # within a buffer
# A COMPUTE's steps. Where one would not fit, the compiler takes a single row, position or tap at a time.
ROW_STEP_BITS, PIXEL_STEP_BITS, ROW_COUNT_BITS = 19, 14, 5

# A weight block starts with one of these for each output. Its weights start on the next whole line.
HEADER = np.dtype([("bias", "<i4"), ("left", "u1"), ("right", "u1"), ("shortcut", "u1"), ("spare", "u1")])
HEADER_BYTES = {name: field[1] for name, field in (HEADER.fields or {}).items()}  # where each field starts


class Op(IntEnum):
    BEGIN = 1
    END = 2
    LOAD_WEIGHTS = 3
    LOAD_SPIKES = 4
    STORE_SPIKES = 5
    COMPUTE = 6


class Region(IntEnum):
    """Which register places a transfer's memory."""

    PROGRAM = 0
    INPUTS = 1
    OUTPUTS = 2


class Combine(IntEnum):
    """What the neuron bank does with the array's sum `s`, the unfinished sum `u` and the bias."""

    START = 0  # bias + (s << left shift) + (shortcut << its shift)
    ADD = 1  # bias + (s << left shift) + u
    MAXIMUM = 2  # max(u, s), on 8 bits
    GATE = 3  # bias + u·s, one step of s in each beat


class Field(NamedTuple):
    name: str
    bits: int
    meaning: str
    signed: bool = False
    least: int = 0  # a count is stored less one, so that no encoding means an empty loop


def _count(name: str, bits: int, meaning: str) -> Field:
    return Field(name, bits, meaning, least=1)


OPCODE = Field("op", 4, "The operation")
OVERLAP = Field("overlap", 1, "A transfer does not wait for the running COMPUTE, or a COMPUTE for the running transfer")

BEGIN = (
    OPCODE,
    OVERLAP,
    Field("signature", 32, "Of the target that the program was built for"),
    Field("inputs", 32, "Address of the block of inputs, which the INPUTS register can move"),
    Field("outputs", 32, "Address of the block of outputs, which the OUTPUTS register can move"),
)

TRANSFER = (
    OPCODE,
    OVERLAP,
    Field("coded", 1, "Each row is a chunk, which is compressed in memory"),
    Field("region", 2, "The address lies in the program's own memory (0), the inputs (1) or the outputs (2)"),
    Field("address", 32, "Of the first beat, from the program's base"),
    Field("address_step", 32, "From row to row"),
    _count("rows", 16, "Rows to move"),
    _count("beats", 20, "Bus beats in a row"),
    Field("buffer", ADDRESS_BITS, "Buffer address of the first beat"),
    Field("buffer_step", ADDRESS_BITS, "From row to row"),
    Field("skip_head", 6, "Plain stores only: bytes of a row's first beat that are not written"),
    Field("skip_tail", 6, "Plain stores only: bytes of a row's last beat that are not written"),
)

COMPUTE = (
    OPCODE,
    OVERLAP,
    Field("combine", 2, "START, ADD, MAXIMUM or GATE"),
    Field("lanewise", 1, "Each output takes the spikes of its own channel, as in a depthwise convolution"),
    Field("fire", 1, "Fire and write the spike buffer; otherwise write the sum buffer"),
    Field("port_bits", 2, "The array's shape, as log2 of its ports; each feeds lanes ÷ ports outputs"),
    Field("packed_source", 1, "A byte of the source holds two values"),
    Field("packed_output", 1, "A byte of the output holds two values"),
    Field("packed_weights", 1, "A byte of the block holds two weights"),
    Field("shared_weights", 1, "Lanewise only: every tap has the same weights"),
    _count("width", 10, "Outputs in use"),
    _count("rows", 11, "Rows of positions"),
    _count("row_length", 11, "Positions in a row"),
    _count("taps_y", 6, "Kernel rows"),
    _count("taps_x", 6, "Runs of consecutive bytes in a kernel row"),
    _count("run_bytes", 13, "Bytes in a run"),
    _count("word_beats", 3, "Lanewise only: cycles for a word"),
    _count("least_cycles", 12, "The least time for a position: what the walker and the neuron bank need for one"),
    Field("weights", 16, "First line of the weight block"),
    Field("source", ADDRESS_BITS, "Buffer address of byte 0 in row `first_y`"),
    Field("source_step", ROW_STEP_BITS, "From one row of positions to the next"),
    Field("source_tap", ROW_STEP_BITS, "From one kernel row to the next"),
    Field("first_y", 16, "Source row of the first tap", signed=True),
    Field("step_y", ROW_COUNT_BITS, "Rows from one row of positions to the next"),
    Field("tap_y", ROW_COUNT_BITS, "Rows from one kernel row to the next"),
    Field("height", 15, "Rows from here on are padding, like those before 0"),
    Field("wrap_y", 15, "Rows from here on have wrapped round their ring"),
    Field("wrap_bytes", ADDRESS_BITS, "Size of that ring"),
    Field("first_x", ADDRESS_BITS + 1, "Byte of the first tap within its row", signed=True),
    Field("step_x", PIXEL_STEP_BITS, "Bytes from one position to the next"),
    Field("tap_x", PIXEL_STEP_BITS, "Bytes from one run to the next"),
    Field("row_bytes", ADDRESS_BITS, "Bytes from here on are padding, like those before 0"),
    Field("pad", 8, "A byte of padding"),
    _count("gate_beats", 3, "Steps of a GATE's spike trains, or bits of the leak"),
    Field("reset", 2, "Fire, and keep the membranes in the sum buffer too: reset to zero (1) or by subtraction (2)"),
    Field("leak", LEAK_BITS, "Kept membranes are multiplied by this ÷ 2^`gate_beats`, unless it is 0"),
    _count("value_bytes", 2, "Bytes in an output value"),
    Field("ceiling", 24, "The greatest output value"),
    Field("output", ADDRESS_BITS, "Buffer address of the first output"),
    Field("output_step_y", ROW_STEP_BITS, "From one row of positions to the next"),
    Field("output_step_x", PIXEL_STEP_BITS, "From one position to the next"),
    Field("output_step_byte", 16, "From one byte of a value to the next"),
    Field("has_shortcut", 1, "A dense START only: add a value from the spike buffer to each output"),
    Field("packed_shortcut", 1, "A byte of the shortcut holds two values"),
    Field("shortcut", ADDRESS_BITS, "Buffer address of the first of those values"),
    Field("shortcut_step_y", ROW_STEP_BITS, "From one row of positions to the next"),
    Field("shortcut_step_x", PIXEL_STEP_BITS, "From one position to the next"),
)

TRANSFER_OPS = (Op.LOAD_WEIGHTS, Op.LOAD_SPIKES, Op.STORE_SPIKES)

LAYOUTS: dict[Op, tuple[Field, ...]] = {
    Op.BEGIN: BEGIN,
    Op.END: (OPCODE, OVERLAP),
    Op.LOAD_WEIGHTS: TRANSFER,
    Op.LOAD_SPIKES: TRANSFER,
    Op.STORE_SPIKES: TRANSFER,
    Op.COMPUTE: COMPUTE,
}


class FieldOverflowError(ValueError):
    def __init__(self, field: Field, index: int, value: int) -> None:
        super().__init__(f"{field.name} = {value} does not fit the instruction's {field.bits} bits")
        self.index = index


def check_handles(reader: str, handled: Iterable[Op]) -> None:
    """Each reader of instructions names the opcodes that it knows, so that a new one cannot pass it unnoticed."""
    if missing := set(Op).difference(handled):
        raise NotImplementedError(f"{reader} does not handle {', '.join(op.name for op in sorted(missing))}.")


def offsets(layout: tuple[Field, ...]) -> list[int]:
    """The lowest bit of each field; an instruction is one little-endian number."""
    return list(accumulate((field.bits for field in layout[:-1]), initial=0))


def encode(layout: tuple[Field, ...], values: Mapping[str, ArrayLike]) -> NDArray[np.uint8]:
    """Instructions, one in each row, from a column of values for each field."""
    words = np.zeros((np.size(values["op"]), INSTRUCTION_BYTES // 8), "<u8")
    for field, offset in zip(layout, offsets(layout), strict=True):
        stored = np.atleast_1d(np.asarray(values[field.name], np.int64)) - field.least
        outside = (stored + (field.signed << field.bits - 1)) >> field.bits != 0
        if outside.any():
            index = int(outside.argmax())
            raise FieldOverflowError(field, index, int(stored[index]) + field.least)
        bits = (stored & (1 << field.bits) - 1).astype(np.uint64)
        word, shift = divmod(offset, 64)
        words[:, word] |= bits << shift
        if shift + field.bits > 64:
            words[:, word + 1] |= bits >> 64 - shift
    halves = words.view("<u2")
    halves[:, -1] = np.bitwise_xor.reduce(halves, axis=1)
    return words.view(np.uint8)


def decode(layout: tuple[Field, ...], instructions: NDArray[np.uint8]) -> dict[str, NDArray[np.int64]]:
    """A column of values for each field, reading every row as if it had this layout."""
    words = instructions.view("<u8")
    values = {}
    for field, offset in zip(layout, offsets(layout), strict=True):
        word, shift = divmod(offset, 64)
        bits = words[:, word] >> shift
        if shift + field.bits > 64:
            bits |= words[:, word + 1] << 64 - shift
        sign = field.signed << field.bits - 1
        values[field.name] = ((bits & (1 << field.bits) - 1).astype(np.int64) ^ sign) - sign + field.least
    return values
