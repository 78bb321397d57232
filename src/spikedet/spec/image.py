"""A program as the bytes that lie in the core's memory."""

from mmap import mmap

import numpy as np

from spikedet.spec import isa
from spikedet.spec.program import Program


def raw_image(program: Program) -> bytes:
    """What must lie at the core's BASE. The rest of `memory_bytes` may hold anything."""
    return program.schedule.instructions.tobytes() + program.schedule.weights.tobytes()


def is_raw_image(content: bytes | mmap) -> bool:
    """Tell whether some bytes open with a BEGIN that passes its check, and so does the instruction after it."""
    size = isa.INSTRUCTION_BYTES
    rows = np.frombuffer(content[: min(len(content), 2 * size) // size * size], "<u2").reshape(-1, size // 2)
    return len(rows) == 2 and rows[0, 0] & 0xF == isa.Op.BEGIN and not np.bitwise_xor.reduce(rows, axis=1).any()
