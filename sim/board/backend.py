"""Whole frames on a board, each one held against the fast simulator."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from spikedet.sim.board.driver import Driver
from spikedet.sim.board.link import SerialPort, open_port
from spikedet.sim.ports import Floats, OutputDecoder, Values, decode, encode_inputs
from spikedet.sim.rtl.backend import RtlResult
from spikedet.sim.rtl.memory import memory_image, read_outputs
from spikedet.sim.simulator import Simulator
from spikedet.spec import registers
from spikedet.spec.board import find_board
from spikedet.spec.image import raw_image
from spikedet.spec.link import WORD_BYTES
from spikedet.spec.network import Port, Tensor
from spikedet.spec.program import Placement, Program
from spikedet.spec.target import Target
from spikedet.support.errors import SpikedetError
from spikedet.support.progress import Progress, no_progress

SIMULATED = "sim:"  # and a board's name, as a port

Cells = NDArray[np.bool_]  # height × width


@dataclass(frozen=True)
class Candidates:
    """Outputs that matter only at some cells. Elsewhere they and their scores are not read, and come back as NaN."""

    scores_of: Mapping[str, str]  # by the name of such an output, that of the one which decides
    choose: Callable[[Floats], Cells]  # given the deciding output, 1 × classes × height × width


@dataclass(frozen=True, eq=False)
class BoardResult(RtlResult):
    link_bytes: int  # of the frame and its results, both ways; not those that ask whether the core is done


def connect(name: str, program: Program, progress: Progress = no_progress) -> SerialPort:
    """Open a serial port. `sim:BOARD` is that board in Verilator, with a faster link and the program loaded."""
    if not name.startswith(SIMULATED):
        return open_port(name)
    from spikedet.hw.board.top import board_target
    from spikedet.sim.board.simulation import FASTEST_CYCLES_PER_BIT, SimulatedBoard

    board = find_board(name.removeprefix(SIMULATED))
    target = board_target(board, Target(**program.target.model_dump()))  # with every key stated
    baud = 1e6 * target.clock_mhz / FASTEST_CYCLES_PER_BIT
    simulated = SimulatedBoard(board, target, baud=baud, progress=progress)
    simulated.preload(raw_image(program))
    return simulated


class BoardRunner:
    """It is used like `Simulator`. Close it after use, which closes the port."""

    def __init__(
        self,
        program: Program,
        port: SerialPort,
        name: str,
        *,
        candidates: Candidates | None = None,
        progress: Progress = no_progress,
    ) -> None:
        self.program, self.close = program, port.close
        with ExitStack() as on_failure:
            on_failure.callback(port.close)
            self.driver = Driver(port, name, progress)
            self.driver.load(program)
            self._simulator = Simulator(program)
            self._decode = OutputDecoder(program.network)
            on_failure.pop_all()
        self._placements = {placement.tensor: placement for placement in program.schedule.placements}
        self._outputs = {port.name: port for port in program.network.outputs}
        self._candidates = candidates
        pairs = candidates.scores_of.items() if candidates else ()
        self._sparse = {name: scores for name, scores in pairs if self._may_skip(name, scores)}

    def _may_skip(self, name: str, scores: str) -> bool:
        """Only a plain map of cells, which is nothing else's source, can be read in part."""
        ports = self._outputs
        if self.program.network.tail or not {name, scores} <= ports.keys():
            return False
        tensor, tensors = ports[name].tensor, [port.tensor for port in ports.values()]
        alone = tensors.count(tensor) == tensors.count(ports[scores].tensor) == 1
        rising = bool((ports[scores].scale >= 0).all())  # The board sifts for large values.
        return alone and rising and ports[name].shape[2:] == ports[scores].shape[2:] == (tensor.height, tensor.width)

    def run(self, inputs: Mapping[str, Floats]) -> BoardResult:
        program, driver, link = self.program, self.driver, self.driver.link
        inputs = self._decode.with_state(inputs)
        expected = self._simulator.run(inputs, trace=True)
        assert expected.tensors is not None
        before = link.traffic
        values = encode_inputs(program.network, inputs)
        memory = memory_image(program, values)
        driver.write(memory.tobytes(), [span for tensor in values for span in _spans(self._placements[tensor])])
        frame_bytes = link.traffic - before
        driver.run(int(expected.counts.cycles.sum()))
        before = link.traffic
        counters = registers.CYCLES, registers.ACCUMULATES, registers.BYTES_READ, registers.BYTES_WRITTEN
        cycles, ac_ops, *moved = driver.read_registers(*counters)

        tensors, cells = self._read_outputs(memory)
        for tensor, wanted in cells.items():
            if not np.array_equal(tensors[tensor][wanted], expected.tensors[tensor][wanted]):
                raise SpikedetError(
                    f"The board on {driver.name} and the simulator differ in the output {tensor.name!r}. If `--backend"
                    " rtl` runs this input, suspect the board's timing, and try a bitstream with a lower clock_mhz."
                )
        outputs = self._decode(tensors)
        for name in (*self._sparse, *self._sparse.values()):
            outputs[name][:, :, ~cells[self._outputs[name].tensor]] = np.nan
        link_bytes = frame_bytes + link.traffic - before
        return BoardResult(outputs, cycles, ac_ops, sum(moved), expected.counts, {}, link_bytes)

    def _read_outputs(self, memory: NDArray[np.uint8]) -> tuple[dict[Tensor, Values], dict[Tensor, Cells]]:
        """Return the output tensors, and the cells of each that were read."""

        def read(cells: Mapping[Tensor, Cells]) -> dict[Tensor, Values]:
            spans = [span for tensor, wanted in cells.items() for span in _spans(self._placements[tensor], wanted)]
            self.driver.read(memory.data, spans)
            return read_outputs(self.program, memory)

        whole = [port.tensor for name, port in self._outputs.items() if name not in self._sparse]
        cells = {tensor: np.ones((tensor.height, tensor.width), bool) for tensor in whole}
        if not self._candidates:
            return read(cells), cells
        choose = self._candidates.choose
        deciding = {self._outputs[name].tensor: self._outputs[scores] for name, scores in self._sparse.items()}
        cells |= {port.tensor: self._promising(port, choose) for port in deciding.values()}
        tensors = read(cells)
        chosen = {t: cells[port.tensor] & choose(decode(port, tensors[port.tensor])) for t, port in deciding.items()}
        return read(chosen), cells | chosen

    def _promising(self, scores: Port, choose: Callable[[Floats], Cells]) -> Cells:
        """Have the board tell the cells at which a score's top byte is large enough for it to be chosen."""
        tensor, placement = scores.tensor, self._placements[scores.tensor]
        low_bits = 8 * (tensor.value_bytes - 1)
        largest = np.tile((np.arange(1, 257) << low_bits) - 1, (tensor.channels, 1, 1)).astype(np.float32)
        zero, scale = (np.reshape(each, (-1, 1, 1)) for each in (scores.zero, scores.scale))
        least = int(choose(((largest - zero) * scale)[None])[0].argmax())
        start = placement.address
        large = self.driver.sift(range(start, start + tensor.height * placement.row_step), least)
        pixels = large.reshape(tensor.height, -1)[:, : tensor.width * tensor.pixel_bytes]
        return pixels.reshape(tensor.height, tensor.width, -1)[:, :, -tensor.channels :].max(axis=2)


def _spans(placement: Placement, cells: Cells | None = None) -> Iterator[range]:
    """Yield the runs of whole words that hold these cells, or all of them."""
    tensor = placement.tensor
    wanted = np.zeros((tensor.height, placement.row_step), bool)
    wanted[:, : tensor.width * tensor.pixel_bytes] = True if cells is None else cells.repeat(tensor.pixel_bytes, axis=1)
    words = wanted.reshape(-1, WORD_BYTES).any(axis=1)
    edges = placement.address + WORD_BYTES * np.flatnonzero(np.diff(words, prepend=False, append=False))
    for start, stop in edges.reshape(-1, 2).tolist():
        yield range(start, stop)
