"""The core's Verilog on a bus that it does not control."""

from typing import NamedTuple

import numpy as np
import pytest
from cocotb.triggers import ClockCycles, RisingEdge

from spikedet.compiler.schedule import search
from spikedet.hw.verilog import block_verilog, module_name
from spikedet.sim.ports import encode_inputs
from spikedet.sim.rtl.memory import memory_image, read_outputs
from spikedet.spec import isa, registers
from spikedet.spec.image import instruction_bytes, instruction_image, port_block, raw_image
from spikedet.spec.isa import INSTRUCTION_BYTES, Op
from spikedet.spec.program import Program
from spikedet.spec.registers import Status
from tests.compiler.test_schedule import residual_chain
from tests.hw.kit import reset, simulate
from tests.hw.programs import TINY, program_for, random_program
from tests.hw.system import System
from tests.networks import random_inputs
from tests.reference import interpret

SHORT_SEED = 28  # about 900 cycles


class Frame(NamedTuple):
    program: Program
    image: np.ndarray
    tensors: dict
    accumulates: int

    def index_of(self, op):
        return list(isa.decode((isa.OPCODE,), self.program.schedule.instructions)["op"]).index(op)


def make_frame(program, seed):
    inputs = encode_inputs(program.network, random_inputs(program.network, seed))
    values, accumulates = interpret(program.network, inputs)
    return Frame(program, memory_image(program, inputs), values, sum(accumulates))


@pytest.fixture(scope="module")
def short():
    return make_frame(random_program(SHORT_SEED, tensors=1), SHORT_SEED)


@pytest.fixture(scope="module")
def long():
    """Its first layer's spikes go through the codec to memory and back."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(search, "MAX_FUSED_STAGES", 1)
        program = program_for(residual_chain(12, 16, depth=2, channels=8), TINY)
    assert program.schedule.coded
    return make_frame(program, 0)


@pytest.fixture
def on_core(tmp_path):
    return lambda *job, **options: simulate(tmp_path, block_verilog("core", TINY), module_name("core"), *job, **options)


async def check_results(system, frame):
    image = system.image()
    for tensor, values in read_outputs(frame.program, image).items():
        assert np.array_equal(values, frame.tensors[tensor])
    schedule = frame.program.schedule
    constants = len(raw_image(frame.program))
    assert np.array_equal(image[:constants], frame.image[:constants])
    assert await system.read(registers.ACCUMULATES) == frame.accumulates
    assert await system.read(registers.INSTRUCTIONS) == len(schedule.instructions)


async def run_and_check(system, frame, base=0x4000):
    assert await system.run(frame.image, base) == Status.DONE
    await check_results(system, frame)


async def back_pressure(dut, frame, share):
    system = await System.power_up(dut, TINY, share)
    await run_and_check(system, frame)
    assert await system.read(registers.BYTES_READ) == system.rules.bytes["m_axi_ar"]
    assert await system.read(registers.BYTES_WRITTEN) == system.rules.bytes["m_axi_aw"]
    assert all(waits for channel, waits in system.rules.waits.items() if channel.startswith("m_axi"))


def test_outputs_stay_right_under_back_pressure(on_core, long):
    assert len(long.image) > 4096
    on_core(back_pressure, long, 0.3)


def test_outputs_stay_right_on_a_bus_that_hardly_moves(on_core, short):
    on_core(back_pressure, short, 0.85)


async def data_before_address(dut, frame):
    """AXI lets a memory wait for write data before it takes the address."""
    system = await System.power_up(dut, TINY)
    system.bus.write_if.aw_channel.set_pause_generator(iter(lambda: not system.rules.lasts_seen, None))
    await run_and_check(system, frame)


def test_write_data_does_not_wait_for_its_address(on_core, short):
    on_core(data_before_address, short)


async def relocate(dut, frame):
    system = await System.power_up(dut, TINY)
    cycles = set()
    for base in (0, 0x7FFF_F000, 2**32 - len(frame.image)):
        await run_and_check(system, frame, base)
        cycles.add(await system.read(registers.CYCLES))
    assert len(cycles) == 1


def test_a_program_runs_alike_at_any_base_and_counters_start_afresh(on_core, short):
    on_core(relocate, short)


async def double_buffer(dut, frame):
    """The program's own blocks hold noise, so only the moved inputs can give the right outputs."""
    system = await System.power_up(dut, TINY, 0.1)
    network, base, image = frame.program.network, 0x2_0000, frame.image.copy()
    inputs, outputs = (port_block(frame.program, ports) for ports in (network.inputs, network.outputs))
    system.memory.bytes.write(0x1000, image[inputs.start : inputs.stop].tobytes())
    image[inputs.start : inputs.stop] ^= 0xFF
    await system.write(registers.INPUTS, 0x1000)
    await system.write(registers.OUTPUTS, 0xF000_0000)
    await system.start(image, base)
    system.rules.allowed = range(2**32)
    await system.write(registers.INPUTS, 0)  # for the next frame
    await system.write(registers.OUTPUTS, 0)
    assert await system.finish() == Status.DONE
    assert system.memory.bytes.read(base + outputs.start, len(outputs)) == image[outputs.start : outputs.stop].tobytes()
    image[outputs.start : outputs.stop] = np.frombuffer(system.memory.bytes.read(0xF000_0000, len(outputs)), np.uint8)
    for tensor, values in read_outputs(frame.program, image).items():
        assert np.array_equal(values, frame.tensors[tensor])
    await run_and_check(system, frame)


def test_registers_move_the_inputs_and_the_outputs(on_core, short):
    on_core(double_buffer, short)


async def abort(dut, frame):
    system = await System.power_up(dut, TINY, 0.1)
    for busy in (dut.m_axi_rvalid, dut.trace_count):
        await system.start(frame.image, 0x4000)
        while not int(busy.value):
            await RisingEdge(dut.clk)
        await system.write(registers.CONTROL, 2)
        assert await system.finish() == Status.ABORTED
        assert await system.read(registers.INSTRUCTIONS) < len(frame.program.schedule.instructions)
    await run_and_check(system, frame)


def test_an_abort_leaves_the_bus_clean_and_the_core_ready(on_core, short):
    on_core(abort, short)


async def reset_in_mid_frame(dut, frame):
    system = await System.power_up(dut, TINY, 0.1)
    for busy, busy_cycles in ((dut.m_axi_rvalid, 70), (dut.trace_count, 9), (dut.m_axi_wvalid, 5)):
        await system.start(frame.image, 0x10_0000)
        while busy_cycles:
            await RisingEdge(dut.clk)
            busy_cycles -= bool(int(busy.value))
        await reset(dut)
        assert await system.status() == Status.IDLE and not dut.irq.value
        await run_and_check(system, frame)


def test_reset_while_loading_firing_or_storing_leaves_the_core_ready(on_core, short):
    on_core(reset_in_mid_frame, short)


def with_instruction(frame, index, instruction):
    image, instructions = frame.image.copy(), frame.program.schedule.instructions.copy()
    instructions[index] = instruction
    code = np.frombuffer(instruction_image(instructions, TINY), np.uint8)
    image[: len(code)] = code
    return image


async def refuse(dut, frame, cases):
    system = await System.power_up(dut, TINY)
    for image, status, issued in cases:
        assert await system.run(image) == status
        assert await system.read(registers.INSTRUCTIONS) == issued
    await run_and_check(system, frame)


def test_refuses_a_program_for_another_target(on_core, short):
    other = random_program(SHORT_SEED, TINY.model_copy(update={"neurons": 4}), 1).schedule.instructions[0]
    on_core(refuse, short, [(with_instruction(short, 0, other), Status.WRONG_TARGET, 0)])


def test_stops_at_a_bad_instruction(on_core, short):
    instructions, compute = short.program.schedule.instructions, short.index_of(Op.COMPUTE)
    flipped = instructions[compute] ^ (np.arange(INSTRUCTION_BYTES) == 21) * 8
    unknown = isa.encode((isa.OPCODE,), {"op": 9})[0]
    wrong = [(0, 0), (0, 0xFF), (0, instructions[1]), (1, instructions[0]), (compute, flipped), (compute + 1, unknown)]
    cases = [(with_instruction(short, index, bad), Status.BAD_INSTRUCTION, index) for index, bad in wrong]
    on_core(refuse, short, cases)


async def bus_errors(dut, frame):
    system = await System.power_up(dut, TINY, 0.1)
    base, code = 0x4000, instruction_bytes(len(frame.program.schedule.instructions), TINY)
    weights = range(base + code, base + code + 4)
    for unreadable, unwritable in [(range(base + 68, base + 72), ()), (weights, ()), ((), range(2**32))]:
        system.memory.unreadable, system.memory.unwritable = unreadable, unwritable
        assert await system.run(frame.image, base) == Status.BUS_ERROR
    system.memory.unwritable = ()
    await run_and_check(system, frame)


def test_stops_at_a_bus_error_in_a_fetch_a_load_or_a_store(on_core, short):
    on_core(bus_errors, short)


async def registers_and_interrupt(dut, frame):
    system = await System.power_up(dut, TINY, 0.3)
    assert await system.status() == Status.IDLE and not dut.irq.value
    assert await system.read(registers.SIGNATURE) == TINY.signature
    await system.write(registers.BASE, 0x1234_5678)
    await system.host.write(registers.BASE.offset + 2, b"\xab")
    assert await system.read(registers.BASE) == 0x12AB_5000
    await system.host.write_dword(0xFC, 2**32 - 1)
    await system.write(registers.CONTROL, 2)
    assert await system.host.read_dword(0xFC) == 0 and await system.status() == Status.IDLE

    await system.start(frame.image, 0x4000)
    await system.write(registers.BASE, 0x9000)
    await system.write(registers.CONTROL, 1)
    assert await system.status() == Status.RUNNING and not dut.irq.value
    await RisingEdge(dut.irq)
    await check_results(system, frame)
    cycles = await system.read(registers.CYCLES)
    await system.write(registers.INTERRUPT, 0)
    await ClockCycles(dut.clk, 50)
    assert await system.read(registers.INTERRUPT) == 1 and await system.read(registers.CYCLES) == cycles
    assert await system.finish() == Status.DONE


def test_the_interrupt_stands_until_cleared_and_a_run_ignores_the_registers(on_core, short):
    on_core(registers_and_interrupt, short)
