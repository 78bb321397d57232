"""The kernels that only copy. A `stage` is an offset into the thread's scratch memory."""

from typing import Generic, NamedTuple

from spikedet.sim.kernels.builder import Value, Variable
from spikedet.sim.kernels.plan import Band, Word


class Destination(NamedTuple, Generic[Word]):
    address: Word
    row_step: Word
    pixel_step: Word
    byte_step: Word  # from one byte of a value to the next


class StageRuns(NamedTuple, Generic[Word]):
    """A staged row has so many pieces, each with `planes` runs of `length` bytes."""

    in_row: Word
    planes: Word
    length: Word


def unstage(band: Band, stage: Value, output: Destination[Value], pieces: StageRuns[Value]) -> None:
    """Copy the stage's consecutive runs to their places in the output, and no byte more."""
    builder = band.builder
    origin = Variable(band.scratch + stage)
    for row in builder.range(band.rows):
        for piece in builder.range(pieces.in_row):
            for plane in builder.range(pieces.planes):
                destination = (
                    output.address
                    + (band.first + row) * output.row_step
                    + piece * output.pixel_step
                    + plane * output.byte_step
                )
                builder.call_c("memmove", destination, origin, pieces.length)
                origin.set(origin + pieces.length)


def copy_if_traced(band: Band, address: Value, source: Value, size: Value) -> None:
    """Copy a tensor to the address that lies at `address`, unless that is 0."""
    builder, destination = band.builder, address.load()
    with builder.when(destination > 0):
        builder.call_c("memmove", destination, source, size)
