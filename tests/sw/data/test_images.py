import cv2
import numpy as np
import pytest

from spikedet.spec.host import Intensity
from spikedet.support.errors import SpikedetError
from spikedet.sw.data import read_image
from spikedet.sw.data.images import image_size

RAMP = np.tile(np.arange(256, dtype=np.uint8), (8, 1))


def saved(folder, name, image):
    assert cv2.imwrite(str(folder / name), image)
    return folder / name


@pytest.mark.parametrize(
    ("name", "image"),
    [
        ("grey.png", RAMP),
        ("grey.bmp", RAMP),
        ("alpha.png", np.dstack([RAMP, RAMP, RAMP, np.full_like(RAMP, 255)])),
        ("deep.png", RAMP * np.uint16(257)),
        ("twelve_bits.tif", RAMP * np.uint16(16)),
        ("float.tiff", RAMP / np.float32(255)),
        ("float_colour.tiff", np.dstack([RAMP / np.float32(255)] * 3)),
        ("decibels.tif", RAMP / np.float32(8) - 40),
    ],
)
@pytest.mark.parametrize("channels", [1, 3])
def test_every_depth_reads_like_the_8_bit_image(tmp_path, name, image, channels):
    path = saved(tmp_path, name, image)
    np.testing.assert_array_equal(read_image(path, channels), np.dstack([RAMP] * channels))
    assert image_size(path) == (256, 8)


def test_colours_are_red_first(tmp_path):
    assert read_image(saved(tmp_path, "a.png", np.array([[[1, 2, 3]]], np.uint8))).tolist() == [[[3, 2, 1]]]


def test_stated_levels_and_missing_values(tmp_path):
    path = saved(tmp_path, "a.tif", np.array([[0, 100, 104, 200, 900, np.nan, np.inf]], np.float32))
    mapped = read_image(path, 1, Intensity(black=100, white=200, gamma=0.5))
    assert mapped.ravel().tolist() == [0, 0, 51, 255, 255, 0, 255]


def test_one_hot_pixel_does_not_darken_a_scene(tmp_path):
    scene = np.tile(RAMP.astype(np.uint16), (20, 1))
    scene[0, 0] = 65535
    np.testing.assert_array_equal(read_image(saved(tmp_path, "a.tif", scene), 1)[1, :, 0], RAMP[0])


@pytest.mark.parametrize("suffix", [".jpg", ".png"])
@pytest.mark.parametrize("share", [0, 0.01, 0.6])
def test_a_cut_off_file_is_named(tmp_path, suffix, share):
    path = saved(tmp_path, f"cut{suffix}", np.random.default_rng(0).integers(0, 256, (64, 64), np.uint8))
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    with pytest.raises(SpikedetError, match=path.name):
        read_image(path)
