"""The Verilog against the fast simulator: `RtlSimulator.run` raises at any value, time or count that differs."""

import re
from dataclasses import replace

import numpy as np
import pytest

from spikedet.compiler.schedule import search
from spikedet.sim.rtl import backend
from spikedet.sim.rtl.backend import MismatchError, RtlSimulator
from spikedet.sim.rtl.harness import Waveform, run_core
from spikedet.sim.rtl.memory import memory_image
from spikedet.sim.simulator import Simulator
from spikedet.spec import isa, registers
from spikedet.spec.image import instruction_image
from spikedet.spec.network import Layer, Network, Port, Tensor, Term
from spikedet.spec.registers import Status
from spikedet.spec.target import Target
from spikedet.support.errors import SpikedetError
from tests.compiler.test_schedule import residual_chain
from tests.hw.programs import TINY, program_for, random_program
from tests.networks import random_inputs

TARGETS = {
    "tiny": TINY,
    "one port": Target(lanes=16, neurons=16, bus_bytes=16, burst_beats=256, accumulator_bits=20, sram_kib=8),
    "eight ports": Target(
        lanes=128, columns=16, neurons=1, dram_bytes_per_cycle=4, bus_bytes=4, burst_beats=1, sram_kib=16
    ),
    "default": Target(),
    "pipelined": TINY.model_copy(update={"pipelined": 1}),
}


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("name", TARGETS)
def test_random_networks_are_equal_on_both_back_ends(name, seed):
    target = TARGETS[name]
    memory = {"dram_latency": (1, 2, 7, 100)[seed], "dram_bytes_per_cycle": target.bus_bytes >> seed % 3}
    program = random_program(4 * list(TARGETS).index(name) + seed, target.model_copy(update=memory), tensors=4)
    for kind in ("random", ("silent", "full")[seed % 2]):
        inputs = random_inputs(program.network, seed, kind)
        fast, rtl = Simulator(program).run(inputs), RtlSimulator(program, quick=True, seed=seed).run(inputs)
        np.testing.assert_equal(rtl.outputs, fast.outputs)
        counts = fast.counts
        assert (rtl.cycles, rtl.ac_ops, rtl.dram_bytes) == tuple(
            map(sum, (counts.cycles, counts.ac_ops, counts.dram_bytes))
        )


def test_coded_stores_take_the_same_time_on_a_pipelined_core(monkeypatch):
    monkeypatch.setattr(search, "MAX_FUSED_STAGES", 1)
    program = program_for(residual_chain(12, 16, depth=2, channels=8), TARGETS["pipelined"])
    inputs = random_inputs(program.network, 0)
    assert program.schedule.coded
    assert RtlSimulator(program, quick=True).run(inputs).cycles == Simulator(program).run(inputs).counts.cycles.sum()


def test_a_waveform_after_the_frames_end_is_refused(tmp_path, frame):
    late = Waveform(tmp_path / "late.vcd", 10**6, 10**6 + 9)
    with pytest.raises(SpikedetError, match="before the waveform would begin"):
        RtlSimulator(two_layers(), quick=True, waveform=late).run(frame)


def two_layers(faulty_weight=1):
    """Two copies of 11 channels, the second of which scales channel 9."""
    tensors = [Tensor(name, 4, 5, 11, ceiling) for name, ceiling in (("x", 15), ("between", 15), ("y", 1023))]
    zeros = np.zeros(11, np.uint8)
    layers = []
    for source, output, weight in zip(tensors, tensors[1:], (1, faulty_weight), strict=False):
        weights = np.diag([1] * 9 + [weight, 1]).astype(np.int8)[..., None, None]
        term = Term(source, weights, zeros)
        layers.append(Layer(f"to {output.name}", output, (4, 5), (term,), zeros.astype(np.int64), zeros))
    ports = [Port(t.name, (1, 11, 4, 5), t, np.ones(11, np.float32), zeros.astype(np.float32)) for t in tensors]
    return program_for(Network((ports[0],), tuple(layers), (ports[2],)), TINY)


@pytest.fixture
def frame():
    pixels = np.ones((1, 11, 4, 5), np.float32)
    pixels[0, 9] = 0
    pixels[0, 9, 2, 3] = pixels[0, 9, 3, 1] = 6
    return {"x": pixels}


def test_a_wrong_value_is_named_and_its_stretch_can_be_recorded(tmp_path, frame):
    program = replace(two_layers(), schedule=two_layers(faulty_weight=3).schedule)
    with pytest.raises(
        MismatchError, match=r"'to y', channel 9 at row 2, column 3 fired 18 in byte 0 where .* 6"
    ) as error:
        RtlSimulator(program, quick=True).run(frame)

    first, last = map(int, re.findall(r"--waveform-cycles (\d+) (\d+)", str(error.value))[0])
    with pytest.raises(MismatchError):
        RtlSimulator(program, quick=True, waveform=Waveform(tmp_path / "wrong.vcd", first, last)).run(frame)
    vcd = (tmp_path / "wrong.vcd").read_text()
    moments = dict(re.findall(r"^#(\d+)\n([^#].*?)(?=^#\d|\Z)", vcd, re.MULTILINE | re.DOTALL))
    assert 10 * first <= min(map(int, moments)) and max(map(int, moments)) <= 10 * last + 5
    code = re.findall(r"(\S+) trace_data ", vcd)[0]
    assert f"b{18 << 8 | 1:016b} {code}" in moments[str(10 * error.value.difference.cycle)]  # channels 9 and 8


def test_a_late_instruction_is_named(monkeypatch, frame):
    slower = TINY.model_copy(update={"dram_latency": TINY.dram_latency + 1})
    monkeypatch.setattr(backend, "run_core", lambda target, memory, **options: run_core(slower, memory, **options))
    with pytest.raises(MismatchError, match=r"instruction 1 \(LOAD.* after instruction 0 \(BEGIN\)"):
        RtlSimulator(two_layers(), quick=True).run(frame)


def tampered(monkeypatch, change):
    def run(target, memory, **options):
        return change(run_core(target, memory, **options))

    monkeypatch.setattr(backend, "run_core", run)


def test_a_wrong_store_is_named(monkeypatch, frame):
    program = two_layers()
    output = next(each for each in program.schedule.placements if each.tensor.name == "y")
    address = output.address + output.row_step + 2 * output.tensor.pixel_bytes + 4
    tampered(monkeypatch, lambda run: replace(run, memory=run.memory + (np.arange(len(run.memory)) == address)))
    with pytest.raises(MismatchError, match="output 'y', channel 4 at row 1, column 2 is 2 in memory"):
        RtlSimulator(program, quick=True).run(frame)


@pytest.mark.parametrize("counter", registers.COUNTERS, ids=lambda counter: counter.name)
def test_every_counter_is_compared(monkeypatch, frame, counter):
    def miscount(run):
        changed = bytearray(run.register_bytes)
        changed[counter.offset] ^= 1
        return replace(run, register_bytes=bytes(changed))

    tampered(monkeypatch, miscount)
    with pytest.raises(MismatchError, match="the core counted"):
        RtlSimulator(two_layers(), quick=True).run(frame)


def test_a_core_that_stops_early_gives_its_status(frame):
    program = two_layers()
    program.schedule.instructions[2, isa.INSTRUCTION_BYTES - 1] ^= 1
    with pytest.raises(MismatchError, match="BAD_INSTRUCTION after instruction 1"):
        RtlSimulator(program, quick=True).run(frame)


@pytest.fixture
def image():
    program = two_layers()
    return memory_image(program, {program.network.inputs[0].tensor: np.zeros((4, 5, 11), np.uint8)})


def test_a_silent_bus_ends_in_a_status_not_a_hang(image):
    silent = TINY.model_copy(update={"dram_latency": 2**30})
    assert run_core(silent, image, expected_cycles=0, quick=True).status == Status.RUNNING
    run = run_core(silent, image, expected_cycles=registers.BUS_TIMEOUT_CYCLES, quick=True)
    assert run.status == Status.BUS_TIMEOUT and run.read(registers.INTERRUPT) == 1
    assert 0 <= run.read(registers.CYCLES) - registers.BUS_TIMEOUT_CYCLES < 20


def test_the_ram_starts_at_random():
    """A store of bytes that nothing wrote shows what the spike buffer held."""
    begin, *_, end = two_layers().schedule.instructions
    fields = {field.name: field.least for field in isa.TRANSFER} | {
        "op": isa.Op.STORE_SPIKES,
        "address": 512,
        "beats": 64,
    }
    code = instruction_image(np.array([begin, isa.encode(isa.TRANSFER, fields)[0], end]), TINY)
    image = np.frombuffer(code.ljust(768, b"\0"), np.uint8)
    one, two = (run_core(TINY, image, expected_cycles=0, quick=True, seed=seed).memory[512:] for seed in (1, 2))
    assert len(set(one)) > TINY.columns // 2 and (one != two).mean() > 0.5


@pytest.mark.parametrize("stretch", [(-1, 5), (9, 8), (0, 10**7)])
def test_refuses_a_senseless_waveform(tmp_path, stretch):
    with pytest.raises(SpikedetError, match="cannot run from cycle"):
        Waveform(tmp_path / "wave.vcd", *stretch)
