import cv2
import numpy as np
import pytest
from PIL import Image, ImageOps

from spikedet.report.picture import write_png
from spikedet.spec.host import Intensity
from spikedet.support.errors import SpikedetError
from spikedet.sw.data import list_images, open_image, read_image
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
        ("decibels.tif", 20 * np.log10(np.maximum(RAMP, 0.01) / 255).astype(np.float32)),
        ("deep_colour.png", np.dstack([RAMP * np.uint16(16)] * 3)),
        ("deep.pgm", RAMP * np.uint16(4)),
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


@pytest.mark.parametrize("suffix", [".png", ".jpg", ".webp", ".avif", ".tif"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_size_pixels_and_slices_are_turned_alike(tmp_path, suffix, orientation):
    stored = Image.fromarray(np.random.default_rng(0).integers(0, 256, (12, 20, 3), np.uint8))
    exif, path = Image.Exif(), tmp_path / f"a{suffix}"
    exif[0x112] = orientation
    stored.save(path, exif=exif)
    with Image.open(path) as opened:
        upright = np.array(ImageOps.exif_transpose(opened))
    assert image_size(path) == upright.shape[1::-1] == ((12, 20) if orientation > 4 else (20, 12))
    np.testing.assert_array_equal(read_image(path), upright)
    np.testing.assert_array_equal(open_image(path)[1:7, 3:99], upright[1:7, 3:])


def test_a_folder_gives_every_format_but_not_the_pictures_that_were_drawn(tmp_path):
    formats = {"a.jfif": "JPEG", "b.GIF": "GIF", "c.avif": "AVIF", "d_detections.png": "PNG", "e.pbm": "PPM"}
    for name, kind in formats.items():
        Image.fromarray(RAMP).save(tmp_path / name, kind)
    write_png(tmp_path / "pictures/renamed.png", np.dstack([RAMP] * 3))
    saved(tmp_path, "pictures/a_detections.png", RAMP)
    assert [path.name for path in list_images(tmp_path)] == list(formats)
    assert all(np.abs(read_image(path, 1)[..., 0] - RAMP.astype(int)).max() < 9 for path in list_images(tmp_path))
    assert read_image(tmp_path / "pictures/renamed.png").shape == (8, 256, 3)
