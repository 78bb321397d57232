"""The runtime and the example that uses two frames, against the package's own Verilog."""

import subprocess
from pathlib import Path

import numpy as np

import spikedet
from spikedet.sim.rtl import verilator
from spikedet.sim.rtl.harness import harness_source
from tests.package.models import detector

EXAMPLE = Path(__file__).parents[2] / "examples" / "bare_metal" / "camera.c"


def test_the_example_finds_the_boxes_of_run_after_an_aborted_frame(tmp_path):
    program = detector(resize="native")
    images = np.random.default_rng(0).integers(256, size=(2, 16, 20), dtype=np.uint8)
    images.tofile(tmp_path / "pixels")
    spikedet.package(program, images[0], tmp_path)

    headers = [tmp_path / "host" / f"spikedet{name}.h" for name in ("_net", "", "_internal")]
    sources = [*headers, *sorted(tmp_path.glob("host/*.c")), EXAMPLE, Path(__file__).with_name("platform.cpp")]
    lines = [
        line for path in sources for line in path.read_text().splitlines(True) if not line.startswith('#include "')
    ]
    main = harness_source().replace("int main(", "int harness_main(") + "".join(lines)
    verilog = "".join((tmp_path / "rtl" / f"spikedet_{part}.v").read_text() for part in ("core", "ram"))
    executable = verilator.build(verilog, "spikedet_core", main, optimise=False)
    printed = subprocess.run([executable], cwd=tmp_path, check=True, capture_output=True, text=True).stdout

    for line, image in zip(printed.splitlines(), images, strict=True):
        frame = spikedet.run(program, image).frames[0]
        assert frame.tiles == 4
        expected = [(*each.box, each.score) for each in frame.detections]
        np.testing.assert_allclose(np.array(line.split(), float).reshape(-1, 5), expected, atol=0.006)
