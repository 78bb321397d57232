"""The core's AXI4-Lite registers, each of 32 bits."""

from enum import IntEnum
from typing import NamedTuple

ADDRESS_BITS = 8
COUNTER_BITS = 48
BUS_TIMEOUT_CYCLES = 2**20


class Status(IntEnum):
    IDLE = 0
    RUNNING = 1
    DONE = 2
    BAD_INSTRUCTION = 3
    WRONG_TARGET = 4
    BUS_ERROR = 5
    BUS_TIMEOUT = 6
    ABORTED = 7


STATUS_MEANINGS = {
    Status.IDLE: "Nothing has run since reset",
    Status.RUNNING: "A program is running",
    Status.DONE: "The program reached END, and its outputs are in memory",
    Status.BAD_INSTRUCTION: "An unknown operation, a wrong check word, or a program that does not start with BEGIN",
    Status.WRONG_TARGET: "The program was built for another target",
    Status.BUS_ERROR: "The memory answered SLVERR or DECERR",
    Status.BUS_TIMEOUT: f"The memory was silent for {BUS_TIMEOUT_CYCLES:,} cycles; the core then needs a reset",
    Status.ABORTED: "The host stopped the program, and its outputs are not valid",
}


class Register(NamedTuple):
    name: str
    offset: int
    access: str
    meaning: str
    words: int = 1  # the lower one first


CONTROL = Register(
    "CONTROL",
    0x00,
    "write",
    "Bit 0 starts the program and clears the counters, except in RUNNING and BUS_TIMEOUT. Bit 1 aborts a running"
    " program once the instructions under way have finished",
)
STATUS = Register("STATUS", 0x04, "read", "A status code")
BASE = Register("BASE", 0x08, "read, write", "Address of the program in memory, a multiple of 4,096")
INTERRUPT = Register("INTERRUPT", 0x0C, "read, write", "Bit 0 is `irq`: set when the core stops, cleared by writing 1")
SIGNATURE = Register("SIGNATURE", 0x10, "read", "Of the target that the core was built for")
INSTRUCTIONS = Register("INSTRUCTIONS", 0x14, "read", "Instructions issued")
INPUTS = Register("INPUTS", 0x18, "read, write", "Address of the inputs, a multiple of 4,096; 0 is the program's own")
OUTPUTS = Register("OUTPUTS", 0x1C, "read, write", "Address of the outputs, likewise")
CYCLES = Register("CYCLES", 0x20, "read", "Cycles from start to stop", 2)
ACCUMULATES = Register("ACCUMULATES", 0x28, "read", "Additions that spikes caused", 2)
STALLS = Register("STALLS", 0x30, "read", "Cycles in which no COMPUTE ran", 2)
BYTES_READ = Register("BYTES_READ", 0x38, "read", "Whole beats, instructions included", 2)
BYTES_WRITTEN = Register("BYTES_WRITTEN", 0x40, "read", "Whole beats", 2)

COUNTERS = (CYCLES, ACCUMULATES, STALLS, BYTES_READ, BYTES_WRITTEN)
REGISTERS = (CONTROL, STATUS, BASE, INTERRUPT, SIGNATURE, INSTRUCTIONS, INPUTS, OUTPUTS, *COUNTERS)


def as_table() -> dict[str, object]:
    """Return the registers and the status codes as plain data, for a driver that runs without spikedet."""
    return {
        "registers": {register.name: (register.offset, register.words) for register in REGISTERS},
        "statuses": [(status.name, STATUS_MEANINGS[status]) for status in Status],
    }
