"""The C runtime against `spikedet run` and OpenCV, with the fast simulator for a core."""

import ctypes
from ctypes import c_char_p, c_float, c_uint32, c_void_p
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import spikedet
from spikedet.report.package.description import c_header, describe_program
from spikedet.report.package.folder import runtime_sources
from spikedet.runtime.models import ModelSpec
from spikedet.runtime.options import Options
from spikedet.sim.ports import encode
from spikedet.sim.simulator import Simulator
from spikedet.spec.host import host_of
from spikedet.spec.image import raw_image
from spikedet.spec.target import Target
from spikedet.support.errors import SpikedetError
from spikedet.sw.data.images import read_image, with_channels
from spikedet.sw.sources.tiles import cut_tiles
from tests.package.models import detector, program_of
from tests.package.tools import SimulatedCore, compile_c

SHIPPED = Path(__file__).parents[2] / "sw" / "pretrained" / "ssdd.onnx"
AWKWARD_NAME = 'b"ox\\??/ */\né7'
BAD_ADDRESS, WRONG_CORE, BAD_IMAGE, WRONG_TASK, NO_ROOM = -1, -2, -5, -6, -7
BOX = np.dtype([("box", "f4", 4), ("score", "f4"), ("number", "u4"), ("rest", "i4", 3)])
LABEL = np.dtype([("number", "u4"), ("score", "f4")])
NORMALISED = {"channel_order": "bgr", "mean": (0.2, 0.4, 0.6), "std": (0.5, 0.25, 1)}


class Image(ctypes.Structure):
    _fields_ = (("pixels", c_void_p), ("numbers", c_uint32 * 6))

    def __init__(self, pixels, bgr=False):
        self.array = pixels = np.atleast_3d(pixels)
        height, width, channels = pixels.shape
        super().__init__(pixels.ctypes.data, (width, height, channels, pixels.strides[1], pixels.strides[0], bgr))


def header_of(program, stem):
    return c_header(describe_program(program, ModelSpec.of(program, Options()).open().settled_host(Options())), stem)


@pytest.fixture(scope="module")
def runtime(tmp_path_factory):
    folder = tmp_path_factory.mktemp("runtime")
    for name, text in runtime_sources().items():
        (folder / name).write_text(text)
    for source in folder.glob("*.c"):
        compile_c("-fPIC", "-c", source, folder=folder)
    return folder


class Host:
    def __init__(self, program, runtime, folder):
        folder.mkdir(exist_ok=True)
        (folder / "model.h").write_text(header_of(program, "model"))
        flags = "-fPIC", "-shared", "-I.", f"-I{runtime}", "-o", "host.so"
        compile_c(*flags, Path(__file__).with_name("host.c"), *runtime.glob("*.o"), folder=folder)
        self.library = ctypes.CDLL(str(folder / "host.so"))
        self.library.output.restype, self.library.name.restype = c_float, c_char_p
        memory = np.ctypeslib.as_array((ctypes.c_uint8 * program.schedule.memory_bytes).in_dll(self.library, "memory"))
        self.core = SimulatedCore(program, memory)
        self.callback = ctypes.CFUNCTYPE(None)(self.core)
        self.session = ctypes.byref(c_uint32.in_dll(self.library, "session"))
        assert self.library.load(self.callback, program.target.signature, 4096) == 0

    def call(self, name, image, *arguments):
        passed = [each.ctypes if isinstance(each, np.ndarray) else each for each in arguments]
        return getattr(self.library, f"spikedet_{name}")(self.session, ctypes.byref(image), *passed)

    def detect(self, image, confidence=0.25, room=5000):
        boxes = np.zeros(room, BOX)
        count = self.call("detect", image, c_float(confidence), boxes, room)
        return count if count < 0 else boxes[:count]


@pytest.fixture
def host_for(runtime, tmp_path):
    return lambda program: Host(program, runtime, tmp_path)


def noise(*shape):
    return np.random.default_rng(shape).integers(256, size=shape, dtype=np.uint8)


@pytest.mark.parametrize(
    ("resize", "channels"), [("letterbox", 3), ("letterbox", 1), ("stretch", 3), ("crop", 3), ("native", 3)]
)
def test_an_image_becomes_the_frames_of_run(host_for, resize, channels):
    stated = {"resize": resize} | (NORMALISED if channels == 3 else {})
    program = program_of({"out": (2, (4, 4), 1, 0)}, channels, (24, 80), Target(), stated, task="segment")
    host, port = host_for(program), program.network.inputs[0]
    shapes = [(24, 80, 3), (48, 160, 3), (5, 7, 1), (37, 101, 3), (31, 23, 1), (1, 1, 3), (75, 250, 3), (200, 3, 1)]
    for number, shape in enumerate(shapes):
        pixels = noise(*shape)
        padded = np.zeros((shape[0], shape[1] + 3, shape[2] + 1), np.uint8)[:, 3:, :-1]  # as a camera's buffer may be
        padded[...] = pixels[..., ::-1] if number % 2 else pixels
        host.core.seen.clear()
        assert host.call("segment", Image(padded, bgr=number % 2), np.zeros(shape[:2], np.uint8)) == 0
        tiles = cut_tiles(with_channels(pixels, channels), (24, 80), host_of(program).preprocessing)
        errors = np.array(host.core.seen, int) - [encode(port, tile.frame) for tile in tiles]
        # OpenCV averages in floats, so it may round a value that lies at a half the other way.
        assert np.abs(errors).max() <= (shape[0] > 48) and np.mean(errors != 0) < 0.01, shape


def assert_same_boxes(found, frame, names):
    assert [names[number] for number in found["number"]] == [each.label for each in frame.detections]
    np.testing.assert_allclose(found["box"], [each.box for each in frame.detections], atol=0.006)
    np.testing.assert_allclose(found["score"], [each.score for each in frame.detections], atol=1e-6)


@pytest.mark.parametrize(("resize", "voting"), [("letterbox", True), ("native", False)])
def test_the_boxes_are_those_of_run(host_for, resize, voting):
    names = ("ship", AWKWARD_NAME)
    program = detector((48, 64), Target(), names, voting=voting, resize=resize, overlap=0.4)
    host, counts = host_for(program), []
    for shape, confidence in [((48, 64), 0.5), ((40, 30), 0.25), ((90, 110), 0.25), ((48, 64), 0.001)]:
        found = host.detect(Image(noise(*shape)), confidence)
        assert_same_boxes(found, spikedet.run(program, noise(*shape), confidence=confidence).frames[0], names)
        counts.append(len(found))
    assert min(counts) > 0 and counts[-1] == 300
    assert host.library.name(1).decode() == AWKWARD_NAME


def test_the_shipped_model_finds_the_ships_of_run(host_for, shared_data):
    program = spikedet.compile(SHIPPED).program
    host = host_for(program)
    for path in sorted((shared_data / "ssdd" / "images" / "val").glob("*.jpg"))[::12]:
        frame = spikedet.run(program, path).frames[0]
        assert_same_boxes(host.detect(Image(read_image(path, 1))), frame, ["ship"])


def test_the_labels_are_those_of_run(host_for):
    program = program_of({"logits": (7, (8, 8), 1 / 512, 2048)}, 3, (8, 8), Target(), {"resize": "native"})
    labels = np.zeros(5, LABEL)
    assert host_for(program).call("classify", Image(noise(8, 13, 3)), np.zeros(7, np.float32), labels, 5) == 5
    expected = spikedet.run(program, noise(8, 13, 3)).frames[0].prediction.labels
    assert list(map(str, labels["number"])) == [each.label for each in expected]
    np.testing.assert_allclose(labels["score"], [each.score for each in expected], rtol=1e-5)


@pytest.mark.parametrize("resize", ["letterbox", "native"])
def test_the_mask_is_that_of_run(host_for, resize):
    program = program_of({"logits": (5, (4, 4), 0.01, 2048)}, 1, (24, 32), Target(), {"resize": resize}, task="segment")
    host = host_for(program)
    for shape in (24, 32), (17, 9), (41, 57):
        mask, expected = np.full(shape, 255, np.uint8), spikedet.run(program, noise(*shape)).frames[0].prediction.mask
        assert host.call("segment", Image(noise(*shape)), mask) == 0
        assert len(np.unique(expected)) > 2
        np.testing.assert_array_equal(mask, expected)


def test_state_goes_from_frame_to_frame_until_it_is_forgotten(host_for, tmp_path):
    pytest.importorskip("nir")
    from tests.compiler.test_nir import compiled, recurrent, spikes_for

    graph, _ = recurrent()
    program, frames = compiled(graph, tmp_path), spikes_for(graph, 6, rate=0.8).astype(np.float32)
    host, network = host_for(program), program.network
    (number,) = (at for at, port in enumerate(network.outputs) if port.name not in dict(network.states).values())
    for _ in range(2):
        simulator = Simulator(program)
        for frame in frames:
            assert host.library.run_floats(frame.ctypes) == 0
            (expected,) = simulator.run({network.inputs[0].name: frame}).outputs.values()
            assert [host.library.output(number, c) for c in range(expected.size)] == expected.ravel().tolist()
        assert expected.any()
        host.library.spikedet_forget(host.session)


def test_a_program_for_dark_images_saturates_the_bright_pixels_of_its_table():
    program = detector()
    dark = replace(program.network.inputs[0], scale=np.float32([1 / 1020]), holds_frame=True)
    program = replace(program, network=replace(program.network, inputs=(dark,)))
    (described,) = describe_program(program, host_of(program))["inputs"]
    assert described["from_pixel"] == [min(4 * pixel, 255) for pixel in range(256)]


def test_mistakes_have_their_own_codes(host_for):
    program = detector()
    host, image = host_for(program), Image(noise(12, 12))
    assert host.detect(Image(noise(12, 12, 2))) == host.detect(Image(np.zeros((0, 4), np.uint8))) == BAD_IMAGE
    assert host.detect(image, 0.001, room=2) == NO_ROOM
    assert host.call("segment", image, np.zeros((12, 12), np.uint8)) == WRONG_TASK
    assert host.library.load(host.callback, program.target.signature, 100) == BAD_ADDRESS
    assert host.library.load(host.callback, program.target.signature ^ 1, 0) == WRONG_CORE


def test_two_models_fit_in_one_file_and_are_never_taken_for_each_other(tmp_path):
    programs = {"ships": detector(), "cars": detector((24, 24))}
    (tmp_path / "other").mkdir()
    (tmp_path / "other" / "ships.h").write_text(header_of(programs["cars"], "ships"))
    for stem, program in programs.items():
        (tmp_path / f"{stem}.h").write_text(header_of(program, stem))

    def check(headers, condition):
        lines = [*(f'#include "{name}.h"' for name in headers), f"char holds[{condition} ? 1 : -1];\n"]
        (tmp_path / "main.c").write_text("\n".join(lines))
        compile_c("-fsyntax-only", "main.c", folder=tmp_path)

    ships, cars = (len(raw_image(program)) for program in programs.values())
    check(["ships", "cars", "ships"], f"SHIPS_IMAGE_BYTES == {ships} && CARS_IMAGE_BYTES == {cars}")
    check(["cars"], f"SPIKEDET_IMAGE_BYTES == {cars} && sizeof spikedet_outputs == 4 * sizeof(spikedet_tensor)")
    for headers, condition in (["ships", "cars"], "SPIKEDET_IMAGE_BYTES"), (["ships", "other/ships"], "1"):
        with pytest.raises(SpikedetError, match=r"undeclared|redefin"):
            check(headers, condition)


def test_compile_writes_an_image_and_its_header(tmp_path):
    program = spikedet.compile(SHIPPED, image=tmp_path / "model.bin", target="ulx3s-85f").program
    assert (tmp_path / "model.bin").read_bytes() == raw_image(program)
    assert (tmp_path / "model.h").read_text() == header_of(program, "model")


def test_an_image_may_not_take_its_headers_name(tmp_path):
    with pytest.raises(SpikedetError, match="another output"):
        spikedet.compile(SHIPPED, image=tmp_path / "model.h")


def test_a_program_that_does_not_fit_the_memory_is_refused_at_compile_time(tmp_path):
    with pytest.raises(SpikedetError, match=r"needs \d+ MiB of external memory, and the target has 1\."):
        spikedet.compile(SHIPPED, tmp_path / "model.spk", target=Target(dram_mib=1, sram_kib=64))
    assert not list(tmp_path.iterdir())
