"""The host's end of the serial link: requests in batches, each checked and sent again until it is answered."""

import itertools
import zlib
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import NamedTuple, Protocol

import serial

from spikedet.sim.board.rice import rice_code
from spikedet.spec import link
from spikedet.spec.link import CRC_BYTES, WORD_BYTES, Operation
from spikedet.support.errors import SpikedetError

TIMEOUT_SECONDS = 0.25
ATTEMPTS = 6  # in a row with no progress
DRAIN_READS, DRAIN_BYTES = 4, 2**17  # more time and more bytes than a batch's replies take
# Requests that wait for their turn must fit the board's queue. A write is taken as it comes, so its words do not count.
BATCH = link.QUEUE_BYTES // (1 + link.HEADER.size + CRC_BYTES) - 4


class SerialPort(Protocol):
    def write(self, data: bytes, /) -> object: ...
    def read(self, size: int, /) -> bytes: ...
    def close(self) -> None: ...


class Request(NamedTuple):
    operation: Operation
    address: int = 0
    value: int = 0
    words: bytes = b""

    def encode(self, sequence: int) -> bytes:
        header = _with_crc(link.HEADER.pack(self.operation, sequence, self.address, self.value))
        message = bytes([link.END]) + _escaped(header)
        if not self.words:
            return message
        distance, bits = rice_code(self.words)
        coded = bytes([link.ESCAPE, link.CODED + distance]) + _escaped(bytes([self.value]) + bits)
        return (
            message + min(_escaped(self.words), coded, key=len) + _escaped(_with_crc(header + self.words)[-CRC_BYTES:])
        )

    @property
    def answer_bytes(self) -> int:
        for_each_word = {Operation.READ_MEMORY: WORD_BYTES, Operation.SIFT_MEMORY: 1}.get(self.operation)
        return for_each_word * (self.value + 1) if for_each_word else WORD_BYTES


def _escaped(message: bytes) -> bytes:
    for byte, stand_in in ((link.ESCAPE, link.ESCAPED_ESCAPE), (link.END, link.ESCAPED_END)):
        message = message.replace(bytes([byte]), bytes([link.ESCAPE, stand_in]))
    return message


def _with_crc(message: bytes) -> bytes:
    return message + zlib.crc32(message).to_bytes(CRC_BYTES, "little")


def open_port(name: str) -> SerialPort:
    try:
        # The time-out of a write is far above the half second that a batch takes.
        port = serial.Serial(name, link.BAUD, timeout=TIMEOUT_SECONDS, write_timeout=10, exclusive=True)
    except (OSError, ValueError) as error:
        raise SpikedetError(
            f"Cannot open the serial port {name} ({error}). `python -m serial.tools.list_ports` lists the ports; on"
            " Linux you may have to join the group `dialout`."
        ) from error
    with suppress(AttributeError, NotImplementedError, ValueError):  # Only Linux has it, for some bridges.
        port.set_low_latency_mode(True)
    return port


class Link:
    """`sent`, `received` and `retries` count bytes and repeated batches."""

    def __init__(self, port: SerialPort, name: str) -> None:
        self.port, self.name = port, name
        self.sent = self.received = self.retries = 0
        self._sequence = itertools.count()

    def read_words(self, offsets: Sequence[int]) -> list[int]:
        answers = self.exchange([Request(Operation.READ_REGISTER, offset) for offset in offsets])
        return [int.from_bytes(answer[:4], "little") for answer in answers]

    def write_word(self, offset: int, value: int) -> None:
        self.exchange([Request(Operation.WRITE_REGISTER, offset, value)])

    @property
    def traffic(self) -> int:
        return self.sent + self.received

    def exchange(
        self, requests: Sequence[Request], on_done: Callable[[int], object] = lambda done: None
    ) -> list[bytes]:
        """Return each request's answer. One may be obeyed more than once, and after later ones of the same call."""
        answers: list[bytes] = []
        failures, heard = 0, self.received
        try:
            while len(answers) < len(requests):
                # A noisy line damages something in every long batch, so after a failure start again with short ones.
                batch = requests[len(answers) :][: max(BATCH >> 2 * failures, 1)]
                good = self._try(batch)
                answers += good
                on_done(len(answers))
                if len(good) == len(batch):
                    failures = 0
                    continue
                failures = 1 if good else failures + 1
                if failures == ATTEMPTS:
                    raise self._given_up(self.received > heard)
                self.retries += 1
                self._drain()
        except OSError as error:
            raise SpikedetError(f"The serial port {self.name} failed ({error}). Check the cable.") from error
        return answers

    def _try(self, batch: Sequence[Request]) -> list[bytes]:
        """Return the answers up to the first that is missing or damaged."""
        numbers = [next(self._sequence) % 2**16 for _ in batch]
        message = b"".join(map(Request.encode, batch, numbers))
        self.port.write(message)
        self.sent += len(message)
        answers = []
        for request, number in zip(batch, numbers, strict=True):
            size = request.answer_bytes + link.TRAILER.size + CRC_BYTES
            reply = self._read(size)
            if len(reply) < size or reply != _with_crc(reply[:-CRC_BYTES]):
                break
            sequence, greeted = link.TRAILER.unpack_from(reply, request.answer_bytes)
            if sequence != number:
                break
            if not greeted:
                raise SpikedetError(f"The board on {self.name} was reset and has lost its program. Run again.")
            answers.append(reply[: request.answer_bytes])
        return answers

    def _read(self, size: int) -> bytes:
        data = b""
        while len(data) < size and (more := self.port.read(size - len(data))):
            data += more
        self.received += len(data)
        return data

    def _drain(self) -> None:
        """Wait for silence, but not for ever: the port may belong to something that never stops talking."""
        for _ in range(DRAIN_READS):
            if not (stale := self.port.read(DRAIN_BYTES)):
                break
            self.received += len(stale)

    def _given_up(self, heard: bool) -> SpikedetError:
        if heard:
            return SpikedetError(
                f"The link to {self.name} failed {ATTEMPTS} times in a row: replies are damaged or missing. Check the"
                " cable, and that the board holds a bitstream from `spikedet bitstream`."
            )
        return SpikedetError(
            f"Nothing answers on {self.name}. Check the port's name, and load a bitstream from `spikedet bitstream`."
        )
