"""The Python driver, alone as a package has it, before stand-ins for PYNQ and for a UIO device."""

import dataclasses
import importlib.util
import json
import mmap
import sys
from types import SimpleNamespace

import numpy as np
import pytest

from spikedet.report.package.description import describe_program
from spikedet.sim.board import core_driver
from spikedet.sim.simulator import Simulator
from spikedet.spec import registers
from spikedet.spec.host import host_of
from spikedet.spec.image import raw_image
from spikedet.spec.registers import Status
from spikedet.sw.sources.tiles import to_frame
from tests.package.models import detector
from tests.package.tools import SimulatedCore

PROGRAM = detector(channels=3, channel_order="bgr")
PIXELS = np.random.default_rng(0).integers(256, size=(12, 12, 3), dtype=np.uint8)
FRAME = to_frame(PIXELS, host_of(PROGRAM).preprocessing)
ADDRESS = 0x1E00_0000


@pytest.fixture
def driver(monkeypatch):
    monkeypatch.setitem(sys.modules, "spikedet", None)  # It must not import this.
    spec = importlib.util.spec_from_file_location("spikedet_driver", core_driver.__file__)
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    monkeypatch.undo()
    return module


def described(program, folder):
    (folder / "net.bin").write_bytes(raw_image(program))
    (folder / "net.json").write_text(json.dumps(describe_program(program, host_of(program))))
    return folder / "net.json"


class Pynq(dict):
    """This is the core's registers, and a buffer behind a cache that nothing keeps coherent."""

    def __init__(self, program, ending=Status.DONE):
        super().__init__(dict.fromkeys(range(64), 0) | {registers.SIGNATURE.offset // 4: program.target.signature})
        self.program, self.ending, self.mmio = program, ending, SimpleNamespace(array=self)

    def allocate(self, shape, dtype):
        self.dram, buffer = np.zeros(shape, dtype), np.zeros(shape, dtype).view(type("Buffer", (np.ndarray,), {}))
        buffer.device_address, self.core = ADDRESS, SimulatedCore(self.program, self.dram)
        buffer.flush, buffer.invalidate = lambda: np.copyto(self.dram, buffer), lambda: np.copyto(buffer, self.dram)
        return buffer

    def __setitem__(self, word, value):
        super().__setitem__(word, value)
        if (4 * word, value) == (registers.CONTROL.offset, 1):
            assert self[registers.BASE.offset // 4] == ADDRESS
            assert self.dram.tobytes().startswith(raw_image(self.program))
            self.core()
            self[registers.STATUS.offset // 4] = self.ending


@pytest.fixture
def on_pynq(driver, tmp_path, monkeypatch):
    def load(program, board):
        monkeypatch.setitem(sys.modules, "pynq", board)
        return driver.Model.on_pynq(described(program, tmp_path), board)

    return load


def test_pixels_and_floats_give_the_simulators_outputs_on_pynq(on_pynq):
    model = on_pynq(PROGRAM, Pynq(PROGRAM))
    for given, frame in (PIXELS, FRAME), (1 - FRAME[0], 1 - FRAME):
        np.testing.assert_equal(model.run(given), Simulator(PROGRAM).run({"pixels": frame}).outputs)


def test_floats_with_their_channels_last_are_refused_even_if_the_source_model_took_them(driver, on_pynq):
    port = dataclasses.replace(PROGRAM.network.inputs[0], shape=(1, 12, 12, 3), channels_last=True)
    program = dataclasses.replace(PROGRAM, network=dataclasses.replace(PROGRAM.network, inputs=(port,)))
    model, as_in_source = on_pynq(program, Pynq(PROGRAM)), FRAME.transpose(0, 2, 3, 1)
    np.testing.assert_equal(model.run(FRAME), Simulator(program).run({"pixels": as_in_source}).outputs)
    with pytest.raises(driver.CoreError, match=r"takes floats of the shape \(3, 12, 12\)"):
        model.run(as_in_source)


def test_state_goes_from_frame_to_frame(on_pynq, tmp_path):
    pytest.importorskip("nir")
    from tests.compiler.test_nir import compiled, recurrent, spikes_for

    graph, _ = recurrent()
    program = compiled(graph, tmp_path)
    model, simulator = on_pynq(program, Pynq(program)), Simulator(program)
    for frame in spikes_for(graph, 6, rate=0.8).astype(np.float32):
        np.testing.assert_equal(model.run(frame), simulator.run({program.network.inputs[0].name: frame}).outputs)


def test_the_two_maps_of_a_uio_device_are_the_registers_and_the_memory(driver, tmp_path):
    size = 16 * mmap.PAGESIZE
    for index, numbers in enumerate([(0x43C0_0000, mmap.PAGESIZE), (ADDRESS, size)]):
        (folder := tmp_path / "sys" / "uio3" / "maps" / f"map{index}").mkdir(parents=True)
        for name, number in zip(("addr", "size"), numbers, strict=True):
            (folder / name).write_text(f"0x{number:016x}\n")
    device = np.memmap(tmp_path / "uio3", np.uint8, "w+", shape=mmap.PAGESIZE + size)
    words = device.view(np.uint32)
    words[registers.SIGNATURE.offset // 4] = PROGRAM.target.signature

    model = driver.Model.on_uio(described(PROGRAM, tmp_path), tmp_path / "uio3", tmp_path / "sys")
    model.start(PIXELS)
    assert (words[registers.BASE.offset // 4], words[registers.CONTROL.offset // 4]) == (ADDRESS, 1)
    SimulatedCore(PROGRAM, device[mmap.PAGESIZE :])()
    words[registers.STATUS.offset // 4] = Status.DONE
    np.testing.assert_equal(model.finish(), Simulator(PROGRAM).run({"pixels": FRAME}).outputs)


def test_mistakes_are_named(driver, on_pynq):
    with pytest.raises(driver.CoreError, match="stopped with BUS_ERROR"):
        on_pynq(PROGRAM, Pynq(PROGRAM, Status.BUS_ERROR)).run(PIXELS)
    for wrong in PIXELS[:8], PIXELS.astype(np.float32):
        with pytest.raises(driver.CoreError, match="takes floats of the shape"):
            on_pynq(PROGRAM, Pynq(PROGRAM)).run(wrong)
    with pytest.raises(driver.CoreError, match="holds NaN"):
        on_pynq(PROGRAM, Pynq(PROGRAM)).run(np.where(FRAME > 0.99, np.nan, FRAME))
    (other := Pynq(PROGRAM))[registers.SIGNATURE.offset // 4] = 1
    with pytest.raises(driver.CoreError, match="another core"):
        on_pynq(PROGRAM, other)
