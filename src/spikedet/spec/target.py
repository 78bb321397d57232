"""The one description of a core, from which the compiler, the simulator and the hardware all work."""

from __future__ import annotations

import zlib
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, model_validator

from spikedet.spec.board import BOARDS
from spikedet.support.errors import SpikedetError
from spikedet.support.text import read_settings
from spikedet.support.validation import validated

PAGE_BYTES = 4096  # no AXI burst crosses a multiple of this
SUM_BYTES = 4
MAX_PORTS = 8
MAX_LANEWISE_PORTS = 4  # one for each step of a packed value
PASS_SUM_BITS = 23  # the compiler cuts a pass that could need more; with 22, those cuts slow scale S by 4%
SRAM_PER_SPIKE_BYTE = 2.125  # a byte of spikes, one of weights and an eighth of sums
SPIKE_BUFFER_UNIT = 256
QUEUE_BYTES_PER_LANE = 20
NOT_IN_CIRCUIT = {"clock_mhz", "sram_kib", "dram_bytes_per_cycle", "dram_latency", "dram_mib"}


def _power_of_two(value: int) -> int:
    if value & (value - 1):
        below = _round_down(value)
        raise ValueError(f"must be a power of two, such as {below} or {2 * below}")
    return value


def _round_down(value: float) -> int:
    return 1 << max(int(value), 1).bit_length() - 1


PowerOfTwo = Annotated[int, AfterValidator(_power_of_two)]


def _derived(rule: Any, **limits: Any) -> Any:
    """A key whose default follows from the keys above it."""
    return Field(default_factory=rule, validate_default=True, **limits)


def _share(keys: dict[str, Any]) -> int:
    """The size of the weight buffer, and the least of the spike buffer, that `sram_kib` allows."""
    return _round_down(keys["sram_kib"] * 1024 / SRAM_PER_SPIKE_BYTE)


def _chunk_beats(bus_bytes: int, weight_buffer_bytes: int) -> int:
    """The codec's RAMs grow with the core, but a chunk's header has to fit one beat."""
    return min(max(weight_buffer_bytes // 64 // bus_bytes, 16), 32 * bus_bytes, 256)


def _remaining_sram(keys: dict[str, Any]) -> int:
    """The spike buffer takes what the other buffers, the codec, the instructions and the queues leave."""
    chunk_bytes = _chunk_beats(keys["bus_bytes"], keys["weight_buffer_bytes"]) * keys["bus_bytes"]
    small_rams = 7 * chunk_bytes // 2 + QUEUE_BYTES_PER_LANE * keys["lanes"]
    left = keys["sram_kib"] * 1024 - keys["weight_buffer_bytes"] - keys["sum_buffer_bytes"] - small_rams
    return min(max(left // SPIKE_BUFFER_UNIT * SPIKE_BUFFER_UNIT, _share(keys)), 2**22)


class Target(BaseModel):
    """A core and the memory behind it."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    lanes: PowerOfTwo = Field(default=128, ge=16, le=1024, description="The most accumulates in one cycle")
    clock_mhz: float = Field(default=100.0, gt=0, description="Turns cycles into time")
    sram_kib: int = Field(default=400, ge=4, le=8192, description="The most that the three buffers may hold together")
    dram_bytes_per_cycle: PowerOfTwo = Field(default=8, ge=1, le=64, description="Bandwidth of the external memory")
    dram_latency: int = Field(default=32, ge=1, le=10_000, description="Cycles before the external memory answers")
    dram_mib: int = Field(default=4096, ge=1, le=4096, description="Size of the external memory")
    bus_bytes: PowerOfTwo = _derived(
        lambda keys: max(8, keys["dram_bytes_per_cycle"]), ge=4, le=64, description="Width of the AXI4 data bus"
    )
    burst_beats: PowerOfTwo = Field(default=16, ge=1, le=256, description="Longest AXI4 burst")
    neurons: PowerOfTwo = _derived(
        lambda keys: keys["lanes"] // MAX_PORTS, ge=1, description="Neurons that fire in one cycle"
    )
    columns: PowerOfTwo = _derived(
        lambda keys: min(max(16, keys["bus_bytes"], keys["neurons"], keys["lanes"] // MAX_PORTS), keys["lanes"], 256),
        ge=4,
        le=256,
        description="The array's narrowest shape: this many outputs, fed by lanes ÷ columns spikes in a cycle",
    )
    pipelined: int = Field(default=0, ge=0, le=1, description="1 adds the pipeline registers that an FPGA needs")
    accumulator_bits: int = Field(default=32, ge=16, le=32, description="Width of a sum")
    weight_buffer_bytes: PowerOfTwo = _derived(
        lambda keys: min(_share(keys), 2**20), ge=64, le=2**20, description="Holds weights and biases"
    )
    sum_buffer_bytes: PowerOfTwo = _derived(
        lambda keys: _share(keys) // 8, ge=32, le=2**19, description="Holds unfinished sums"
    )
    spike_buffer_bytes: int = _derived(
        _remaining_sram, ge=SPIKE_BUFFER_UNIT, le=2**22, multiple_of=SPIKE_BUFFER_UNIT, description="Holds tensors"
    )
    spike_banks: PowerOfTwo = Field(
        default=4, ge=1, le=8, description="Parts of the spike buffer that a transfer and a COMPUTE can use at once"
    )

    @model_validator(mode="after")
    def _fits_together(self) -> Self:
        buffers = self.buffer_bytes
        rules = {
            f"columns must be from lanes ÷ {MAX_PORTS} to lanes": 1 <= self.ports <= MAX_PORTS,
            "neurons cannot exceed columns": self.neurons <= self.columns,
            "dram_bytes_per_cycle cannot exceed bus_bytes": self.dram_bytes_per_cycle <= self.bus_bytes,
            f"a bus of {self.bus_bytes} bytes needs as many lanes and columns": self.bus_bytes <= self.columns,
            f"burst_beats × bus_bytes cannot exceed {PAGE_BYTES}": self.burst_beats * self.bus_bytes <= PAGE_BYTES,
            f"the buffers hold {buffers} bytes: raise sram_kib": buffers <= self.sram_kib * 1024,
            "the spike buffer needs 4 bytes a column: raise sram_kib": self.spike_buffer_bytes >= 4 * self.columns,
            "the weight buffer needs 16 bytes a lane: raise sram_kib": self.weight_lines >= 16,
            "the sum buffer needs 8 bytes a column: raise sram_kib": self.sum_positions(self.columns) >= 2,
        }
        for rule, holds in rules.items():
            if not holds:
                raise ValueError(rule)
        return self

    @property
    def buffer_bytes(self) -> int:
        return self.spike_buffer_bytes + self.weight_buffer_bytes + self.sum_buffer_bytes

    @property
    def spike_address_bits(self) -> int:
        return (self.spike_buffer_bytes - 1).bit_length()

    @property
    def spike_bank_bytes(self) -> int:
        """The top bits of an address choose its bank, so the last banks may be shorter than this, or absent."""
        return max((1 << self.spike_address_bits) // self.spike_banks, 2 * self.word_bytes)

    @property
    def chunk_beats(self) -> int:
        """The most bus beats that the codec compresses together."""
        return _chunk_beats(self.bus_bytes, self.weight_buffer_bytes)

    @property
    def ports(self) -> int:
        """The most spikes that enter the array in one cycle, each through a weight bank of its own."""
        return self.lanes // self.columns

    @property
    def word_bytes(self) -> int:
        """What the spike buffer reads in one cycle, which is also the most outputs of a lanewise pass."""
        return max(self.columns, min(self.lanes, 32), self.lanes // MAX_LANEWISE_PORTS)

    @property
    def lanewise_ports(self) -> int:
        """Those of a lanewise pass, each on another step of the same values."""
        return self.lanes // self.word_bytes

    @property
    def pass_sum_bits(self) -> int:
        """Width of the array's own accumulators, which hold one pass's sum with no bias or shift."""
        return min(self.accumulator_bits, PASS_SUM_BITS)

    @property
    def weight_lines(self) -> int:
        """A line is one row of `columns` weights in each bank."""
        return self.weight_buffer_bytes // self.lanes

    @property
    def weight_ram_width(self) -> int:
        """A bank is made of RAMs of this many bytes side by side. A row of 4-bit weights needs only half of them."""
        return min(self.bus_bytes, self.columns // 2)

    @property
    def weight_ram_bytes(self) -> int:
        return self.weight_lines * self.weight_ram_width

    def to_toml(self) -> str:
        """Write every key, as a target file has them."""
        return "".join(f"{key} = {value}\n" for key, value in self.model_dump().items())

    def sum_positions(self, width: int) -> int:
        """Returns how many positions of this many outputs the sum buffer holds."""
        return self.sum_buffer_bytes // (SUM_BYTES * self.neurons) // -(-width // self.neurons)

    @property
    def signature(self) -> int:
        """Equal for targets whose cores run the same programs."""
        ignored = NOT_IN_CIRCUIT | {"burst_beats"}
        return zlib.crc32(self.model_dump_json(exclude=ignored).encode())


NAMED_TARGETS: dict[str, dict[str, float]] = {
    "default": {},
    "small": {"lanes": 32, "sram_kib": 68},
    "large": {"lanes": 512, "sram_kib": 1088, "dram_bytes_per_cycle": 32},
    **{name: board.target for name, board in BOARDS.items()},
}


def load_target(target: Target | Path | str) -> Target:
    """A target given as itself, by name or as a TOML file."""
    if isinstance(target, Target):
        return target
    if isinstance(target, str) and target.lower() in NAMED_TARGETS:
        return Target.model_validate(NAMED_TARGETS[target.lower()])
    if not Path(target).exists():
        raise SpikedetError(f"There is no target {target}. Give a TOML file or one of: {', '.join(NAMED_TARGETS)}.")
    keys = read_settings(Path(target), "a target file", "`lanes = 64`")
    if switches := [key for key, value in keys.items() if isinstance(value, bool)]:
        raise SpikedetError(f"{target}: {switches[0]} takes a number. Write 1 for true and 0 for false.")
    return validated(Target, keys, target)
