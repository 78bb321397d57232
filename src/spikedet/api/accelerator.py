"""A program on a back end, as a network for the host: frames in, outputs out, with a running bill."""

import logging
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from spikedet.api.common import note_default_preprocessing, valid_text
from spikedet.report.results import Detection, Frame
from spikedet.sim.energy import Cost, Prices
from spikedet.spec.host import Head, Host
from spikedet.spec.network import Network
from spikedet.spec.neuron import MAX_WINDOW
from spikedet.spec.program import Program, Schedule
from spikedet.spec.program_file import load_program
from spikedet.spec.target import Target
from spikedet.support.errors import SpikedetError
from spikedet.support.files import File
from spikedet.support.progress import Progress
from spikedet.sw.host import Detections, Detector
from spikedet.sw.host.head import confident

log = logging.getLogger(__name__)


def open_program(program: File | Program) -> Program:
    if isinstance(program, Program):
        return program
    if Path(program).suffix.lower() == ".onnx":
        raise SpikedetError(f"{program} is a model, not a program. First: spikedet compile {program} -o model.spk")
    return load_program(Path(program), _schedule)


def _schedule(network: Network, target: Target) -> Schedule:
    from spikedet.compiler.schedule import schedule

    return schedule(network, target)


def host_of(program: Program) -> Host:
    return Host.from_json(program.host, "the program") if program.host else Host()


class Accelerator:
    """Call it on each frame or tile of an input, and then `settle` to get that input's result."""

    def __init__(self, program: Program, backend: str, prices: Prices, **rtl_options: Any) -> None:
        if backend not in ("sim", "rtl", "board"):
            raise SpikedetError(f"There is no back end {backend!r}. Choose sim, rtl or board.")
        self.program, self.backend, self.prices = program, backend, prices
        self.port = program.network.inputs[0]
        self.shape: Any = self.port.shape[1:]
        self.listeners: list[Callable[[Mapping[str, np.ndarray]], None]] = []
        self.tiles = 0
        self.board: Any = None  # from `open_board`, if that is the back end
        self._rtl_options = rtl_options
        self._first_frame: np.ndarray | None = None
        self._cost: Cost
        self._measured: Counter[str] = Counter()

    # Back ends start on first use, so that a mistake in the options is reported without waiting for them.
    @cached_property
    def _simulator(self) -> Any:
        from spikedet.sim.simulator import Simulator

        return Simulator(self.program)

    @cached_property
    def _rtl(self) -> Any:
        from spikedet.sim.rtl.backend import RtlSimulator

        return RtlSimulator(self.program, **self._rtl_options)

    def open_board(self, port: str, head: Head | None, confidence: float, progress: Progress) -> Any:
        """Connect and load the program; the caller closes the result. With a head, only candidates' boxes are read."""
        from spikedet.sim.board.backend import BoardRunner, Candidates, connect

        scores_of = {level.boxes: level.scores for level in head.levels} if head else {}
        candidates = Candidates(scores_of, lambda logits: confident(logits[0], confidence).max(axis=0))
        connection = connect(port, self.program, progress)
        self.board = BoardRunner(self.program, connection, port, candidates=candidates, progress=progress)
        return self.board

    def __call__(self, frame: np.ndarray) -> Mapping[str, np.ndarray]:
        if self._first_frame is None:
            self._first_frame = frame
            self._note_clipping(frame)
        result = (self.board or (self._rtl if self.backend == "rtl" else self._simulator)).run({self.port.name: frame})
        if self.board:
            self._measured.update(link_bytes=result.link_bytes)
        if self.backend != "sim":
            self._measured.update(cycles=result.cycles, ac_ops=result.ac_ops, dram_bytes=result.dram_bytes)
        cost = Cost(result.counts, self.program.target, self.prices)
        self._cost = self._cost + cost if self.tiles else cost
        self.tiles += 1
        for listener in self.listeners:
            listener(result.outputs)
        return result.outputs

    def settle(self, name: str, found: Detections, labels: tuple[str, ...]) -> Frame:
        columns = found.boxes.round(2).tolist(), found.scores.tolist(), found.classes.tolist()
        detections = [
            Detection(tuple(box), score, labels[number] if number < len(labels) else str(number))
            for box, score, number in zip(*columns, strict=True)
        ]
        frame = Frame(valid_text(name), detections, self._cost, self.tiles, self._measured)
        self.tiles, self._measured = 0, Counter()
        return frame

    def check_takes_images(self, host: Host) -> None:
        """Without stated preprocessing, images are safe only where the input's codes are pixels ÷ 255."""
        ports = self.program.network.inputs
        pixels = all(np.allclose(port.scale, 1 / 255) and not port.zero.any() for port in ports)
        if host.preprocessing is None and not pixels:
            raise SpikedetError(
                "This program does not say how an image becomes its input. State that with --resize, "
                "--channel-order, --divisor, --mean and --std, or give frames in a .npy file."
            )
        if host.preprocessing is None:
            note_default_preprocessing("This program")

    def _note_clipping(self, frame: np.ndarray) -> None:
        ports = self.program.network.inputs
        ends = [(code - port.zero) * port.scale for port in ports for code in (-1, port.tensor.ceiling + 1)]
        low, high = min(end.min() for end in ends), max(end.max() for end in ends)
        if (share := np.mean((frame < low) | (frame > high))) > 0.1:
            message = (
                "%.0f%% of the first frame is outside the program's input range, about %.2g to %.2g, and is clipped."
            )
            log.warning(message, 100 * share, low, high)

    def first_spikes(self) -> dict[str, np.ndarray]:
        """The spike trains of the first frame, by the name of the layer that fired them."""
        network = self.program.network
        tensors = self._simulator.run({self.port.name: self._first_frame}, trace=True).tensors
        for_host = {port.tensor for port in network.outputs}
        fired = (
            layer for layer in network.layers if layer.output.window <= MAX_WINDOW and layer.output not in for_host
        )
        return {layer.name: tensors[layer.output] for layer in fired}

    def host_work(self, detector: Detector, images: bool) -> Iterator[str]:
        if images and detector.host.events:
            yield "counting events in slices"
        elif images:
            yield "tiling" if detector.preprocessing.resize == "native" else "resizing"
        yield "converting inputs and outputs between floats and integers"
        if self.program.network.tail:
            operators = ", ".join(f"{n} {name}" for name, n in Counter(self.program.network.tail_operators).items())
            yield f"the graph's tail ({operators or 'reordering'})"
        if detector.decodes:
            yield "decoding boxes and NMS"
