"""The FPGA boards, each described by one file in `boards/`."""

import tomllib
from dataclasses import dataclass
from pathlib import Path

from spikedet.support.errors import SpikedetError

SDRAM_BYTES = 2  # of a chip's data pins
SDRAM_BANKS = 4


@dataclass(frozen=True)
class SdramChip:
    """The times are the data sheet's tRC, tRFC and so on."""

    row_bits: int
    column_bits: int
    rc_ns: float
    rfc_ns: float
    rcd_ns: float
    rp_ns: float
    rrd_ns: float
    mrd_ns: float
    ras_ns: float
    ras_max_ns: float
    wr_ns: float
    refi_ns: float
    power_up_ns: float

    @property
    def bytes(self) -> int:
        return SDRAM_BYTES * SDRAM_BANKS << self.row_bits + self.column_bits


@dataclass(frozen=True)
class Board:
    """An ECP5 whose amaranth-boards platform has the resources `sdram`, `uart` and `led`."""

    name: str
    platform: str  # module:class
    device_flags: list[str]  # for nextpnr
    reset_button: str
    held_high: list[str]  # resource.signal
    target: dict[str, float]  # keys of a target file
    sdram: SdramChip


def _read(file: Path) -> Board:
    keys = tomllib.loads(file.read_text(encoding="utf-8"))
    chip = SdramChip(**keys.pop("sdram"))
    return Board(name=file.stem, sdram=chip, **keys)


BOARDS = {file.stem: _read(file) for file in sorted(Path(__file__).with_name("boards").glob("*.toml"))}


def find_board(name: str) -> Board:
    if name.lower() not in BOARDS:
        raise SpikedetError(f"There is no board {name!r}. Choose one of: {', '.join(BOARDS)}.")
    return BOARDS[name.lower()]
