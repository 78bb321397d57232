"""A board as the host sees it: memory to fill and read, and a core to start."""

import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import numpy as np
from numpy.typing import NDArray

from spikedet.sim.board.core_driver import Core, CoreError
from spikedet.sim.board.link import Link, Request, SerialPort
from spikedet.spec import link, registers
from spikedet.spec.board import SDRAM_BYTES
from spikedet.spec.image import raw_image
from spikedet.spec.link import WORD_BYTES, Operation
from spikedet.spec.program import Program
from spikedet.spec.registers import Register
from spikedet.support.errors import SpikedetError
from spikedet.support.progress import Progress, no_progress

CHUNK_BYTES = link.MAX_CODED_WORDS * WORD_BYTES  # of one request
LEFT_OVER_SECONDS = 10  # that an earlier host's frame may take to stop


def _chunks(span: range) -> Iterator[range]:
    for start in span[::CHUNK_BYTES]:
        yield range(start, min(start + CHUNK_BYTES, span.stop))


def _request(operation: Operation, chunk: range, words: bytes = b"") -> Request:
    return Request(operation, chunk.start // WORD_BYTES, len(chunk) // WORD_BYTES - 1, words)


@contextmanager
def _advising(remedy: str) -> Iterator[None]:
    try:
        yield
    except CoreError as error:
        raise SpikedetError(f"{error} {remedy}") from error


class Driver:
    """Spans of memory are ranges of byte addresses, in whole words. Programs lie at address 0."""

    def __init__(self, port: SerialPort, name: str, progress: Progress = no_progress) -> None:
        self.link, self.name = Link(port, name), name
        self.core, self._progress = Core(self.link, registers.as_table(), name), progress
        self._written: dict[range, bytes] = {}
        (identity,) = self.link.exchange([Request(Operation.GREET)])
        version, self.memory_mib, clock_khz = link.IDENTITY.unpack(identity)
        self.clock_mhz = clock_khz / 1000
        if version != link.VERSION:
            raise SpikedetError(f"The bitstream on {name} is from another release of spikedet. Build it again.")

    def load(self, program: Program) -> None:
        """Send only what the board does not hold already, and check what its memory then holds."""
        remedy = "Compile it with --target set to the board's name, or to the target.toml beside the bitstream."
        with _advising(f"{remedy} If that is so, press the board's reset button."):
            self.core.take_over(program.target.signature, 0, round(LEFT_OVER_SECONDS * 1e6 * self.clock_mhz))
        if (round(program.target.clock_mhz, 3), program.target.dram_bytes_per_cycle) != (self.clock_mhz, SDRAM_BYTES):
            raise SpikedetError(
                f"The board on {self.name} runs at {self.clock_mhz:g} MHz, and its memory moves {SDRAM_BYTES} bytes a"
                f" cycle; the program's target does not. {remedy}"
            )
        if program.schedule.memory_bytes > self.memory_mib * 2**20:
            raise SpikedetError(f"The program needs more than the {self.memory_mib} MiB on {self.name}. {remedy}")
        image = raw_image(program)
        image += bytes(-len(image) % WORD_BYTES)
        self._written.clear()
        missing = self._differing(image, list(_chunks(range(len(image)))))
        self.write(image, missing, "Loading the program")
        if wrong := self._differing(image, missing):
            raise SpikedetError(
                f"The SDRAM on {self.name} does not keep what is written to it, from address {wrong[0].start:#x}."
                " Try a bitstream with a lower clock_mhz."
            )

    def write(self, memory: bytes, spans: Iterable[range], task: str = "Sending the frame") -> None:
        """Leave out what this driver has put there before, such as a frame's padding."""
        contents = {chunk: memory[chunk.start : chunk.stop] for span in spans for chunk in _chunks(span)}
        changed = {chunk: words for chunk, words in contents.items() if self._written.get(chunk) != words}
        before, self._written = self._written, {}  # Nothing is known if this fails half way.
        requests = [_request(Operation.WRITE_MEMORY, chunk, words) for chunk, words in changed.items()]
        self.link.exchange(requests, lambda done: self._progress(task, done, len(requests)))
        self._written = {chunk: before[chunk] for chunk in contents.keys() - changed.keys()} | changed

    def read(self, memory: memoryview, spans: Iterable[range]) -> None:
        chunks = [chunk for span in spans for chunk in _chunks(span)]
        answers = self.link.exchange([_request(Operation.READ_MEMORY, chunk) for chunk in chunks])
        for chunk, words in zip(chunks, answers, strict=True):
            memory[chunk.start : chunk.stop] = words

    def sift(self, span: range, least: int) -> NDArray[np.bool_]:
        """Tell which bytes of a span are at least `least`, for an eighth of what reading them takes."""
        requests = [_request(Operation.SIFT_MEMORY, chunk) for chunk in _chunks(span)]
        answers = self.link.exchange(
            [each._replace(address=each.address | least << link.LEAST_SHIFT) for each in requests]
        )
        return np.unpackbits(np.frombuffer(b"".join(answers), np.uint8), bitorder="little").astype(bool)

    def read_registers(self, *wanted: Register) -> list[int]:
        return self.core.read(*(register.name for register in wanted))

    def run(self, expected_cycles: int) -> None:
        """Run the loaded program once. A repeated start only runs the same frame again."""

        def show(cycles: int) -> None:
            self._progress("Running on the board", min(cycles, expected_cycles), expected_cycles)

        with _advising("Press the board's reset button and run again."):
            self.core.start()
            self.core.finish(4 * expected_cycles + 100_000, show)

    def _differing(self, memory: bytes, chunks: list[range]) -> list[range]:
        answers = self.link.exchange([_request(Operation.CHECK_MEMORY, chunk) for chunk in chunks])
        return [
            chunk
            for chunk, answer in zip(chunks, answers, strict=True)
            if int.from_bytes(answer, "little") != zlib.crc32(memory[chunk.start : chunk.stop])
        ]
