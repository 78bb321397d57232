"""A board in Verilator, behind the same three methods as a serial port."""

import dataclasses
import pkgutil
import struct
import subprocess
from contextlib import suppress
from pathlib import Path

from spikedet.hw.board.top import TOP, design
from spikedet.sim.rtl import verilator
from spikedet.spec import link
from spikedet.spec.board import Board, SdramChip
from spikedet.spec.target import Target
from spikedet.support.errors import SpikedetError
from spikedet.support.progress import Progress, no_progress

FASTEST_CYCLES_PER_BIT = 4
SILENCE_CYCLES = 12_000  # This stands for a port's time-out. The longest request takes 10,000 cycles to answer.
REQUEST, COUNT = struct.Struct("<cI"), struct.Struct("<I")

CIRCUIT_BOARD = """
module circuit_board (
  input clock, button, rx, chip_drives, input [15:0] dq_from_chip,
  output tx, led, sdram_clk, cke, cs_n, ras_n, cas_n, we_n, dq_floats,
  output [1:0] ba, dqm, output [{row_bits} - 1:0] a, output [15:0] dq_from_fpga
);
  wire [15:0] dq;
  assign dq = chip_drives ? dq_from_chip : 16'bz;
  assign dq_from_fpga = dq, dq_floats = fpga.pad_dq.{buffer}.t != 0;
  {top} fpga (
    .{clock}_0__io(clock), .{button}_0__io(button), .led_0__io(led), .uart_0__rx__io(rx), .uart_0__tx__io(tx),
    .sdram_0__clk__io(sdram_clk), .sdram_0__clk_en__io(cke), .sdram_0__cs__io(cs_n), .sdram_0__ras__io(ras_n),
    .sdram_0__cas__io(cas_n), .sdram_0__we__io(we_n), .sdram_0__ba__io(ba), .sdram_0__a__io(a),
    .sdram_0__dqm__io(dqm), .sdram_0__dq__io(dq)
  );
endmodule
"""


class SimulatedBoard:
    """The Verilog of the bitstream, with models in place of the vendor's primitives, wired to a model of the SDRAM.

    `target` comes from `spikedet.hw.board.top.board_target`. `chip` is fitted in place of the one that the design
    expects, and the host's baud rate is off by the share `baud_error`. `quick` builds sooner and runs slower.
    """

    def __init__(
        self,
        board: Board,
        target: Target,
        *,
        baud: float = link.BAUD,
        baud_error: float = 0,
        chip: SdramChip | None = None,
        quick: bool = False,
        progress: Progress = no_progress,
    ) -> None:
        verilog = design(board, target, baud).verilog + _source("primitives.v")
        names = {"top": TOP, "clock": pkgutil.resolve_name(board.platform).default_clk, "button": board.reset_button}
        verilog += CIRCUIT_BOARD.format(row_bits=board.sdram.row_bits, buffer="\\buf ", **names)
        main = _source("sdram_model.h") + _source("harness.cpp")
        executable = verilator.build(verilog, "circuit_board", main, optimise=not quick, progress=progress)
        numbers = [1000 / target.clock_mhz, 1e6 * target.clock_mhz / (baud * (1 + baud_error)), SILENCE_CYCLES]
        self._chip = chip or board.sdram
        command = list(map(str, [executable, *numbers, *dataclasses.astuple(self._chip)]))
        self._process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE)

    def write(self, data: bytes) -> None:
        self._ask(b"W", len(data), data)

    def read(self, size: int) -> bytes:
        """Return fewer bytes if the board falls silent."""
        self._ask(b"R", size)
        (count,) = COUNT.unpack(self._answer(COUNT.size))
        return self._answer(count)

    def close(self) -> None:
        self._process.kill()
        with suppress(BrokenPipeError), self._process:
            pass

    def preload(self, data: bytes) -> None:
        """Fill the SDRAM from its start, in no time. What does not fit is left out."""
        data = data[: self._chip.bytes]
        self._ask(b"P", len(data), data)

    def press_reset(self) -> None:
        self._ask(b"B", 0)

    def _ask(self, letter: bytes, count: int, data: bytes = b"") -> None:
        assert self._process.stdin
        with suppress(BrokenPipeError):  # The next answer tells why.
            self._process.stdin.write(REQUEST.pack(letter, count) + data)
            self._process.stdin.flush()

    def _answer(self, size: int) -> bytes:
        assert self._process.stdout and self._process.stderr
        answer = self._process.stdout.read(size)
        if len(answer) < size:
            cause = self._process.stderr.read().decode(errors="replace").strip() or "it was killed"
            raise SpikedetError(f"The simulated board stopped: {cause}. `--backend sim` needs no board.")
        return answer


def _source(name: str) -> str:
    return Path(__file__).with_name(name).read_text(encoding="utf-8")
