"""A program as the bytes that lie in the core's memory."""

from collections.abc import Iterator
from mmap import mmap

import numpy as np
from numpy.typing import NDArray

from spikedet.spec import codec, isa
from spikedet.spec.network import Port
from spikedet.spec.program import Program
from spikedet.spec.target import Target

PREAMBLE = b"spikedet image 2".ljust(64, b"\0")  # the core does not read it; the first chunk's slot comes next
INSTRUCTIONS_AT_ONCE = 2**14


def chunk_instructions(target: Target) -> int:
    """Returns how many instructions the core fetches at once."""
    return target.chunk_beats * target.bus_bytes // isa.INSTRUCTION_BYTES


def instruction_bytes(count: int, target: Target) -> int:
    """Returns the address after the slots of so many instructions."""
    chunks = -(-count // chunk_instructions(target))
    return len(PREAMBLE) + chunks * codec.slot_beats(target.chunk_beats) * target.bus_bytes


def instruction_chunks(instructions: NDArray[np.uint8], target: Target) -> Iterator[NDArray[np.uint8]]:
    """Yields the chunks some at a time, which bounds the codec's memory. Zeros fill the last one."""
    for first in range(0, len(instructions), INSTRUCTIONS_AT_ONCE):
        some = instructions[first : first + INSTRUCTIONS_AT_ONCE]
        filled = np.pad(some, ((0, -len(some) % chunk_instructions(target)), (0, 0)))
        yield filled.reshape(-1, target.chunk_beats, target.bus_bytes)


def instruction_image(instructions: NDArray[np.uint8], target: Target) -> bytes:
    slots = (codec.encode(chunks, target).tobytes() for chunks in instruction_chunks(instructions, target))
    return b"".join([PREAMBLE, *slots])


def raw_image(program: Program) -> bytes:
    """What must lie at the core's BASE. The rest of `memory_bytes` may hold anything."""
    return instruction_image(program.schedule.instructions, program.target) + program.schedule.weights.tobytes()


def port_block(program: Program, ports: tuple[Port, ...]) -> range:
    """Returns the addresses of the inputs or of the outputs, which a register can move as one."""
    tensors = {port.tensor for port in ports}
    places = [each for each in program.schedule.placements if each.tensor in tensors]
    ends = (each.address + each.tensor.height * each.row_step for each in places)
    return range(min(each.address for each in places), max(ends))


def is_raw_image(content: bytes | mmap) -> bool:
    """Images of release 0.1 had no preamble, and opened with a BEGIN and another instruction that pass their checks."""
    if content[: len(PREAMBLE)] == PREAMBLE:
        return True
    size = isa.INSTRUCTION_BYTES
    rows = np.frombuffer(content[: min(len(content), 2 * size) // size * size], "<u2").reshape(-1, size // 2)
    return len(rows) == 2 and rows[0, 0] & 0xF == isa.Op.BEGIN and not np.bitwise_xor.reduce(rows, axis=1).any()
