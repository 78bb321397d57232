"""The real driver on the simulated board's serial pins, over a line that loses and changes bytes."""

from contextlib import closing
from types import SimpleNamespace

import numpy as np
import pytest

from spikedet.sim.board.driver import Driver
from spikedet.sim.board.link import BATCH, Request, open_port
from spikedet.sim.board.rice import rice_code
from spikedet.sim.board.simulation import SimulatedBoard
from spikedet.spec import link, registers
from spikedet.spec.link import Operation
from spikedet.support.errors import SpikedetError
from tests.board.rig import BOARD, TARGET, NoisyPort

FAULTS = {
    "dropped": lambda byte: [],
    "flipped": lambda byte: [byte ^ 0x10],
    "made END": lambda byte: [link.END ^ (byte == link.END)],
    "made ESCAPE": lambda byte: [link.ESCAPE ^ (byte == link.ESCAPE)],
}


def read(driver, span):
    memory = memoryview(bytearray(span.stop))
    driver.read(memory, [span])
    return bytes(memory[span.start :])


def test_a_request_is_the_documented_bytes():
    encoded = Request(Operation.READ_REGISTER, 0xC0, 0xDB).encode(0x0102)
    assert encoded[:14].hex(" ") == "c0 01 02 01 db dc 00 00 00 db dd 00 00 00"


@pytest.mark.parametrize("baud_error", [-0.03, 0.03])
def test_every_byte_value_crosses_when_the_rates_differ(baud_error):
    with closing(SimulatedBoard(BOARD, TARGET, baud_error=baud_error)) as board:
        driver = Driver(board, "test")
        driver.write(bytes(range(256)), [range(256)])
        assert read(driver, range(256)) == bytes(range(256))
        assert (driver.memory_mib, driver.clock_mhz, driver.link.retries) == (32, TARGET.clock_mhz, 0)


def test_words_of_every_kind_cross_in_the_code_that_suits_them(board):
    rng = np.random.default_rng(0)
    walks = [
        rng.integers(-3, 4, (342, step)).cumsum(axis=0).ravel()[:336] + [9, 99, 199][:step] * (336 // step)
        for step in (1, 2, 3)
    ]
    sparse = rng.integers(256, size=512) * (rng.random(512) < 0.05)
    scales = np.ravel([rng.integers(-(2**k), 2**k, 8) for k in range(8)])
    parts = [np.asarray(each).astype(np.uint8).tobytes() for each in (*walks, sparse, np.pad(scales, (0, 64)))]
    assert [rice_code(part)[0] for part in parts] == [1, 2, 3, 0, 0]
    driver = Driver(board, "test")
    for part in [*parts, bytes(256)]:
        before = driver.link.sent
        driver.write(part, [range(len(part))])
        assert driver.link.sent - before < 0.8 * len(part)
        assert read(driver, range(len(part))) == part
    assert driver.link.retries == 0


def test_a_fault_in_a_coded_part_is_retried(board):
    port, kinds = NoisyPort(board), list(FAULTS.values())
    board.preload(bytes(48))
    driver = Driver(port, "test")
    for position in range(16, 30):
        fault, words = kinds[position % len(kinds)], bytes(range(position, position + 32))
        port.disturb(outward=lambda at, byte, hit=position, fault=fault: fault(byte) if at == hit else [byte])
        driver.write(bytes(8) + words, [range(8, 40)])
        assert read(driver, range(48)) == bytes(8) + words + bytes(8)
    assert driver.link.retries == 14


def test_the_board_tells_which_bytes_are_large_enough(board):
    content = np.random.default_rng(0).permutation(256).astype(np.uint8)
    board.preload(content.tobytes())
    driver = Driver(board, "test")
    for least in (0, 1, 128, 255):
        np.testing.assert_array_equal(driver.sift(range(8, 256), least), content[8:] >= least)


def test_a_full_batch_waits_in_the_board_while_it_replies(board):
    content = np.random.default_rng(0).bytes(1024 + 8 * BATCH)
    board.preload(content)
    driver, memory = Driver(board, "test"), memoryview(bytearray(len(content)))
    driver.read(memory, [range(1024), *(range(start, start + 8) for start in range(1024, len(content), 8))])
    assert memory == content
    assert driver.link.retries == 0


@pytest.mark.parametrize("direction", ["outward", "inward"])
def test_a_fault_at_any_byte_of_a_write_and_a_read_is_retried(board, direction):
    rng, port = np.random.default_rng(1), NoisyPort(board)
    expected = bytearray(rng.bytes(32))
    board.preload(expected)
    driver, kinds = Driver(port, "test"), list(FAULTS.values())
    for position in range({"outward": 28 + 16, "inward": 15 + 15}[direction]):
        fault, retries = kinds[position % len(kinds)], driver.link.retries
        port.disturb(**{direction: lambda at, byte, hit=position, fault=fault: fault(byte) if at == hit else [byte]})
        expected[8:16] = rng.bytes(8)
        driver.write(bytes(expected), [range(8, 16)])
        assert read(driver, range(8, 16)) == expected[8:16]
        assert driver.link.retries == retries + 1
    assert read(driver, range(32)) == expected


def test_a_lost_request_does_not_take_the_next_ones_answer(board):
    port = NoisyPort(board)
    driver = Driver(port, "test")
    port.disturb(outward=lambda at, byte: [byte] * (at > 0))
    assert driver.read_registers(registers.STATUS, registers.SIGNATURE) == [0, TARGET.signature]
    assert driver.link.retries == 1


@pytest.mark.parametrize(
    ("fault", "message"), [("dropped", "Nothing answers on COM9"), ("flipped", "link to COM9 failed 6 times")]
)
def test_a_broken_line_is_reported(board, fault, message):
    port = NoisyPort(board)
    port.disturb(inward=lambda at, byte: FAULTS[fault](byte))
    with pytest.raises(SpikedetError, match=message):
        Driver(port, "COM9")


def test_a_device_that_never_stops_talking_is_reported():
    chatter = SimpleNamespace(write=len, read=lambda size: b"$GPGGA"[:size])
    with pytest.raises(SpikedetError, match="holds a bitstream"):
        Driver(chatter, "COM9")


def test_a_missing_port_is_reported(tmp_path):
    with pytest.raises(SpikedetError, match="Cannot open the serial port"):
        open_port(str(tmp_path / "ttyUSB0"))


def test_an_unknown_operation_is_ignored(board):
    unknown = Request(Operation.READ_REGISTER + 8, registers.SIGNATURE.offset, 0)
    board.write(unknown.encode(1))
    assert board.read(1) == b""
    assert Driver(board, "test").read_registers(registers.SIGNATURE) == [TARGET.signature]
