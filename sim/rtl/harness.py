"""The core's Verilog, run in Verilator on an image of memory."""

import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from numpy.typing import NDArray

from spikedet.hw.verilog import block_verilog, module_name, without_initial_values
from spikedet.sim.rtl import verilator
from spikedet.spec import registers
from spikedet.spec.registers import Register, Status
from spikedet.spec.target import Target
from spikedet.support.errors import SpikedetError
from spikedet.support.files import replacing
from spikedet.support.progress import Progress, no_progress

BASE = 0x1FFF_D000  # soon carries into the high address bits
MAX_WAVEFORM_CYCLES = 200_000


@dataclass(frozen=True)
class Waveform:
    """Every signal of the core from cycle `first` to cycle `last`, as a VCD file."""

    path: Path
    first: int = 0
    last: int = 10_000

    def __post_init__(self) -> None:
        if not 0 <= self.first <= self.last <= self.first + MAX_WAVEFORM_CYCLES:
            raise SpikedetError(
                f"A waveform cannot run from cycle {self.first} to cycle {self.last}. Give the first cycle, from 0, and"
                f" then the last, at most {MAX_WAVEFORM_CYCLES:,} later."
            )


@dataclass(frozen=True)
class Probe:
    """Modules that bind themselves to the core, and the folder in which the run finds and leaves their files.

    Registers then start at their initial values, since synthesis merges those that can only differ in random bits.
    """

    verilog: str
    folder: Path


@dataclass(frozen=True, eq=False)
class CoreRun:
    """All that the hardware showed. Its cycles count from the start command, as a waveform's do."""

    register_bytes: bytes
    memory: NDArray[np.uint8]
    issues: NDArray[np.int64]  # the cycle of each instruction
    fired: NDArray[np.uint8]  # every byte that the neurons wrote, in order
    firings: NDArray[np.int64]  # a row for each cycle that fired: the cycle, and the bytes fired by its end

    def read(self, register: Register) -> int:
        return int.from_bytes(self.register_bytes[register.offset :][: 4 * register.words], "little")

    @property
    def status(self) -> Status:
        """It is still RUNNING if the run met its cycle limit."""
        return Status(self.read(registers.STATUS))

    @property
    def dram_bytes(self) -> int:
        return self.read(registers.BYTES_READ) + self.read(registers.BYTES_WRITTEN)

    def cycle_of(self, fired_index: int) -> int:
        return int(self.firings[np.searchsorted(self.firings[:, 1], fired_index, side="right"), 0])


def harness_source() -> str:
    offsets = {register.name: register.offset for register in registers.REGISTERS}
    offsets["END"] = max(register.offset + 4 * register.words for register in registers.REGISTERS)
    constants = "".join(f"constexpr unsigned REGISTER_{name} = {offset};\n" for name, offset in offsets.items())
    return constants + Path(__file__).with_suffix(".cpp").read_text(encoding="utf-8")


def build_core(
    target: Target,
    *,
    quick: bool = False,
    waveforms: bool = False,
    probe: Probe | None = None,
    progress: Progress = no_progress,
) -> Path:
    """`quick` builds sooner and runs slower."""
    verilog = block_verilog("core", target)
    return verilator.build(
        verilog + probe.verilog if probe else without_initial_values(verilog),
        module_name("core"),
        harness_source(),
        optimise=not quick,
        waveforms=waveforms,
        progress=progress,
    )


def run_core(
    target: Target,
    memory: NDArray[np.uint8],
    *,
    expected_cycles: int,
    quick: bool = False,
    base: int = BASE,
    seed: int = 1,
    waveform: Waveform | None = None,
    probe: Probe | None = None,
    progress: Progress = no_progress,
) -> CoreRun:
    """Reset the core from a random state, start the program in `memory` at `base`, and wait for the interrupt.

    It gives up after a little over twice `expected_cycles`.
    """
    if waveform and waveform.first > expected_cycles:
        raise SpikedetError(
            f"The frame ends in cycle {expected_cycles:,}, before the waveform would begin. Give earlier cycles."
        )
    executable = build_core(target, quick=quick, waveforms=waveform is not None, probe=probe, progress=progress)
    interval = target.bus_bytes // target.dram_bytes_per_cycle
    nonzero_seed = 1 + seed % (2**31 - 1)
    numbers = [base, target.dram_latency, interval, 2 * expected_cycles + 10_000, nonzero_seed]
    numbers += [waveform.first, waveform.last] if waveform else []
    with TemporaryDirectory() as scratch:
        folder = probe.folder if probe else Path(scratch)
        memory.tofile(folder / "memory")
        _execute([str(executable), *map(str, numbers)], folder, expected_cycles, progress)
        if waveform:
            with replacing(waveform.path) as path:
                shutil.move(folder / "waveform.vcd", path)
        return CoreRun(
            register_bytes=(folder / "registers").read_bytes(),
            memory=np.fromfile(folder / "memory", np.uint8),
            issues=np.fromfile(folder / "issues", np.int64),
            fired=np.fromfile(folder / "fired", np.uint8),
            firings=np.fromfile(folder / "firings", np.int64).reshape(-1, 2),
        )


def _execute(command: list[str], folder: Path, expected_cycles: int, progress: Progress) -> None:
    messages = []
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as process:
        for line in process.stdout or ():
            if not line.strip().isdigit():
                messages.append(line.strip())
            else:
                progress("Running the Verilog", int(line), expected_cycles)
    if process.returncode:
        cause = " ".join(messages) or f"it ended with code {process.returncode}"
        raise SpikedetError(f"The Verilog simulation stopped: {cause}. `--backend sim` needs no Verilator.")
