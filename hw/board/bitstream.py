"""From a board's design to its bitstream, through Yosys, nextpnr and ecppack."""

import shutil
from dataclasses import dataclass
from pathlib import Path

from spikedet.hw.board.top import TOP, design
from spikedet.hw.synthesis import FLOWS, netlist_folder, route, synthesize
from spikedet.hw.yowasp import require, run_tool
from spikedet.spec.board import Board
from spikedet.spec.target import Target
from spikedet.support.errors import SpikedetError
from spikedet.support.files import replacing
from spikedet.support.progress import Progress, no_progress

BITSTREAM_FILE, TARGET_FILE, WORK_FOLDER = "spikedet.bit", "target.toml", "spikedet-build"
MAX_SEED = 2**31 - 1


@dataclass(frozen=True)
class Bitstream:
    board: str
    file: Path
    target_file: Path  # what to compile for
    seed: int
    luts: int
    flip_flops: int
    block_rams: int
    dsps: int
    units: str
    clock_mhz: float
    fmax_mhz: float


def build_bitstream(
    board: Board, target: Target, folder: Path, seed: int = 1, progress: Progress = no_progress
) -> Bitstream:
    """Sources and logs always stay in the work folder. The bitstream and its target are written only on success."""
    if not 1 <= seed <= MAX_SEED:
        raise SpikedetError(f"A seed is from 1 to {MAX_SEED}, not {seed}.")
    require("nextpnr_ecp5")
    progress("Generating Verilog", 0, None)
    sources = design(board, target)
    work = folder / WORK_FOLDER
    work.mkdir(parents=True, exist_ok=True)
    (work / "design.v").write_text(sources.verilog, encoding="utf-8")
    (work / "design.lpf").write_text(sources.constraints, encoding="utf-8")

    cells = synthesize(sources.verilog, TOP, "ecp5", progress=progress)
    netlist = netlist_folder(sources.verilog, TOP, FLOWS["ecp5"], progress)
    for name in ("design.json", "yosys.log"):
        shutil.copyfile(netlist / name, work / name)
    try:
        progress(f"Placing and routing (many minutes; the log is {work / 'nextpnr.log'})", 0, None)
        flags = [*board.device_flags, "--lpf", "design.lpf", "--textcfg", "design.config"]
        fmax_mhz = route(work, flags, target.clock_mhz, seed)
        if fmax_mhz < target.clock_mhz:
            raise SpikedetError(
                f"The design reaches {fmax_mhz:.2f} MHz, short of its clock of {target.clock_mhz:g} MHz, so this build"
                f" gives no bitstream. Try another --seed, or a --target with a lower clock_mhz or fewer lanes."
                f" The slowest path is in {work / 'nextpnr.log'}."
            )
        progress("Packing the bitstream", 0, None)
        run_tool("ecppack", ["--compress", "--input", "design.config", "--bit", "design.bit"], work)
        with replacing(folder / BITSTREAM_FILE) as bits, replacing(folder / TARGET_FILE) as keys:
            shutil.copyfile(work / "design.bit", bits)
            keys.write_text(target.to_toml())
    finally:
        for name in ("design.json", "design.config", "design.bit"):
            (work / name).unlink(missing_ok=True)
    counts = cells.luts, cells.flip_flops, cells.block_rams, cells.dsps
    files = folder / BITSTREAM_FILE, folder / TARGET_FILE
    return Bitstream(board.name, *files, seed, *counts, cells.units, target.clock_mhz, round(fmax_mhz, 2))
