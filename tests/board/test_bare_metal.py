"""The raw image, its C header and the example that uses them, against the core's Verilog."""

import dataclasses
import subprocess
from pathlib import Path

import numpy as np
import pytest

import spikedet
from spikedet.hw.verilog import block_verilog, module_name
from spikedet.sim.rtl import verilator
from spikedet.sim.rtl.harness import harness_source
from spikedet.sim.simulator import Simulator
from spikedet.spec.image import c_header, raw_image
from spikedet.spec.target import Target
from spikedet.support.errors import SpikedetError
from tests.board.rig import TARGET, detector_network, frame
from tests.hw.programs import program_for

ROOT = Path(__file__).parents[2]
EXAMPLE = ROOT / "examples" / "bare_metal" / "run_frame.c"
SHIPPED = ROOT / "sw" / "pretrained" / "ssdd.onnx"
AWKWARD_NAME = 'b"ox\\??/ */\né7'


def test_the_example_runs_frames_on_the_verilog(tmp_path):
    network = detector_network()
    outputs = (dataclasses.replace(network.outputs[0], name=AWKWARD_NAME), *network.outputs[1:])
    program = program_for(dataclasses.replace(network, outputs=outputs), TARGET)
    frames = [frame(0), 3 * frame(1) - 1]  # the second goes past both ends of the input's range
    (tmp_path / "model.bin").write_bytes(raw_image(program))
    np.array(frames).tofile(tmp_path / "frames")

    example = EXAMPLE.read_text().replace('#include "model.h"', c_header(program))
    platform = Path(__file__).with_name("bare_metal.cpp").read_text()
    source = harness_source().replace("int main(", "int harness_main(") + example + platform
    executable = verilator.build(block_verilog("core", TARGET), module_name("core"), source, optimise=False)
    printed = subprocess.run([executable], cwd=tmp_path, check=True, capture_output=True).stdout

    results = [Simulator(program).run({"pixels": each}).outputs for each in frames]
    expected = np.concatenate([result[port.name].ravel() for result in results for port in outputs])
    np.testing.assert_array_equal(np.fromfile(tmp_path / "outputs", np.float32), expected)
    assert printed.decode() == AWKWARD_NAME


def test_compile_writes_an_image_and_a_header_in_plain_c(tmp_path):
    program = spikedet.compile(SHIPPED, image=tmp_path / "model.bin", target="ulx3s-85f").program
    assert (tmp_path / "model.bin").read_bytes() == raw_image(program)
    flags = ["-x", "c", "-std=c99", "-pedantic-errors", "-fsyntax-only"]
    verilator.toolchain().compiler(*flags, "-I", tmp_path, EXAMPLE, cwd=tmp_path)


def test_an_image_may_not_take_its_headers_name(tmp_path):
    with pytest.raises(SpikedetError, match="another output"):
        spikedet.compile(SHIPPED, image=tmp_path / "model.h")


def test_a_program_that_does_not_fit_the_memory_is_refused_at_compile_time(tmp_path):
    with pytest.raises(SpikedetError, match=r"needs \d+ MiB of external memory, and the target has 1\."):
        spikedet.compile(SHIPPED, tmp_path / "model.spk", target=Target(dram_mib=1))
    assert not list(tmp_path.iterdir())
