"""The kernel that gathers a patch: the part of a tensor that a band reads, with its padding."""

from typing import Generic, NamedTuple

from spikedet.sim.kernels.builder import Value, Variable
from spikedet.sim.kernels.plan import Band, Word

MOST_COPY_BYTES = 64


class Patch(NamedTuple, Generic[Word]):
    """A copy starts at an offset in scratch memory. With a `row_step`, the tensor at `start` is read in place.

    A kernel does nothing if the number at the offset `seen` is below `least_seen`.
    """

    start: Word
    row_step: Word  # for each row of outputs
    seen: Word
    least_seen: Word


class SourceRows(NamedTuple, Generic[Word]):
    """Output row `y` reads `reach` rows of the source, from row `top + y * stride` on."""

    address: Word
    byte_step: Word  # from a value's low byte to its high one
    height: Word
    row_step: Word
    top: Word
    stride: Word
    reach: Word


class RowCopy(NamedTuple, Generic[Word]):
    """A row of a patch is `before` bytes of padding, `pieces` of so many `vectors` each, and padding again."""

    row_bytes: Word
    before: Word
    inside_bytes: Word
    pieces: Word
    vectors: Word
    source_step: Word
    patch_step: Word


class InputDigit(NamedTuple, Generic[Word]):
    """A patch of bytes holds `byte >> low_bit & mask`."""

    low_bit: Word
    mask: Word


def patch_address(band: Band, patch: Patch[Value]) -> Value:
    return patch.start + (band.first * patch.row_step).where(patch.row_step > 0, band.scratch)


def is_needed(band: Band, patch: Patch[Value]) -> Value:
    return (band.scratch + patch.seen).load() >= patch.least_seen


def gather(
    band: Band,
    patch: Patch[Value],
    source: SourceRows[Value],
    layout: RowCopy[Value],
    digit: InputDigit[Value],
    pad: Value,
    *,
    copy_bytes: int,
    item_bytes: int,
    source_bytes: int,
) -> None:
    """Copy what a term reads into a patch of bytes or words. With bytes, leave the OR of them all in `patch.seen`.

    Each copy may write past its end, which a later one covers.
    """
    builder, items = band.builder, copy_bytes // item_bytes
    padding = pad.resize(8 * item_bytes).spread(items)
    bits, low_bits, masks = Variable(padding), padding.view(32).like(digit.low_bit), padding.like(digit.mask)

    def digit_of(values: Value) -> Value:
        return (values.view(32) >> low_bits).view(8) & masks if item_bytes == 1 else values

    def copy(origin: Value, destination: Value) -> None:
        values = origin.load(8, items).resize(8 * item_bytes)
        if source_bytes == 2:
            values |= (origin + source.byte_step).load(8, items).resize(16) << 8
        bits.set(bits | values)
        destination.store(digit_of(values))

    def fill(start: Value, length: Value) -> None:
        for offset in builder.range(length, copy_bytes):
            (start + offset).store(digit_of(padding))

    with builder.when(is_needed(band, patch)):
        for row in builder.range((band.rows - 1) * source.stride + source.reach):
            y = source.top + band.first * source.stride + row
            inside, start = (y >= 0) & (y < source.height), band.scratch + patch.start + row * layout.row_bytes
            fill(start, layout.before)
            for count in builder.range(layout.vectors.where(inside, 0)):
                vector = layout.vectors - 1 - count
                origin, destination = (
                    Variable(source.address + y * source.row_step + vector * items),
                    Variable(start + layout.before),
                )
                for _ in builder.range(layout.pieces):
                    copy(origin, destination + vector * copy_bytes)
                    origin.set(origin + layout.source_step)
                    destination.set(destination + layout.patch_step)
            filled = layout.before + layout.inside_bytes.where(inside, 0)
            fill(start + filled, layout.row_bytes - filled)
        if item_bytes == 1:
            (band.scratch + patch.seen).store(bits.reduce("or").resize(64))
