"""The controller against the model of the chip, and the model against a controller that is too fast for it."""

import dataclasses
import zlib
from contextlib import closing

import numpy as np
import pytest

from spikedet.sim.board.driver import Driver
from spikedet.sim.board.link import Request
from spikedet.sim.board.simulation import SimulatedBoard
from spikedet.sim.ports import encode_inputs, to_bytes
from spikedet.sim.rtl.memory import memory_image
from spikedet.sim.simulator import Simulator
from spikedet.spec import registers
from spikedet.spec.link import Operation
from spikedet.spec.registers import Status
from spikedet.support.errors import SpikedetError
from tests.board.rig import BOARD, TARGET, detector_network, frame
from tests.hw.programs import program_for


def write(word, content):
    return Request(Operation.WRITE_MEMORY, word, 0, content)


def test_every_address_bit_reaches_the_chip(board):
    words = [0, *(1 << bit for bit in range(22))]
    assert 2 * 8 * words[-1] == BOARD.sdram.bytes
    rng, link = np.random.default_rng(0), Driver(board, "test").link
    contents = [rng.bytes(8) for _ in words]
    link.exchange(list(map(write, words, contents)))
    assert link.exchange([Request(Operation.READ_MEMORY, word) for word in words]) == contents


def test_the_link_and_the_core_use_the_memory_at_once(board):
    program, inputs = program_for(detector_network(side=64), TARGET), {"pixels": frame(0, side=64)}
    board.preload(memory_image(program, encode_inputs(program.network, inputs)).tobytes())
    rng, driver = np.random.default_rng(0), Driver(board, "test")
    words, contents = (2**20 + rng.permutation(4096)[:6]).tolist(), [rng.bytes(8) for _ in range(6)]

    driver.link.exchange([Request(Operation.WRITE_REGISTER, registers.CONTROL.offset, 1), *map(write, words, contents)])
    assert driver.link.exchange([Request(Operation.READ_MEMORY, word) for word in words]) == contents
    assert driver.read_registers(registers.STATUS) == [Status.RUNNING]
    while (status := driver.read_registers(registers.STATUS)) == [Status.RUNNING]:
        pass
    assert status == [Status.DONE]

    (boxes,) = (placement for placement in program.schedule.placements if placement.tensor.name == "boxes")
    rows = to_bytes(boxes.tensor, Simulator(program).run(inputs, trace=True).tensors[boxes.tensor])
    step = boxes.row_step // 8
    checks = [Request(Operation.CHECK_MEMORY, boxes.address // 8 + y * step, step - 1) for y in range(64)]
    assert driver.link.exchange(checks) == [zlib.crc32(row.tobytes()).to_bytes(8, "little") for row in rows]


@pytest.mark.parametrize(
    ("figure", "nanoseconds", "rule"),
    [
        ("rcd_ns", 45, "tRCD"),
        ("rp_ns", 45, "tRP"),
        ("rfc_ns", 150, "tRFC"),
        ("wr_ns", 500, "tWR"),
        ("ras_ns", 20_000, "tRAS"),  # a refresh closes every row sooner, whatever the schedule
        ("rc_ns", 20_000, "tRC"),
        ("rrd_ns", 1000, "tRRD"),
        ("mrd_ns", 10_000, "tMRD"),
        ("ras_max_ns", 1000, r"tRAS \(max\)"),
        ("refi_ns", 7000, "tREFI"),
        ("power_up_ns", 300_000, "power-up"),
    ],
)
def test_the_model_stops_a_controller_that_is_too_fast_for_the_chip(figure, nanoseconds, rule):
    program = program_for(detector_network(), TARGET)
    chip = dataclasses.replace(BOARD.sdram, **{figure: nanoseconds})
    with closing(SimulatedBoard(BOARD, TARGET, chip=chip)) as board:
        board.preload(memory_image(program, encode_inputs(program.network, {"pixels": frame(0)})).tobytes())
        with pytest.raises(SpikedetError, match=f"data sheet is broken: .*{rule}[ .]"):
            Driver(board, "test").run(100_000)
