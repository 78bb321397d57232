"""One scene, saved in the ways that radar GeoTIFFs come."""

import tracemalloc

import numpy as np
import pytest
import tifffile
from PIL import Image

from spikedet.spec.host import Intensity
from spikedet.support.errors import SpikedetError
from spikedet.sw.data import open_image, read_image

SCENE = np.random.default_rng(0).exponential(30, (70, 90)).clip(1, 255).astype(np.uint8)
SCENE[30:34, 40:50], SCENE[:5] = 255, 0
OTHER = SCENE[::-1] // 3
AMPLITUDE = SCENE / np.float32(255)
DECIBELS = 20 * np.log10(np.maximum(AMPLITUDE, 1e-4))
BANDS = {"photometric": "minisblack", "planarconfig": "contig"}
PLANES = {"photometric": "minisblack", "planarconfig": "separate"}


def nodata(value):
    return {"extratags": [(42113, "s", 0, str(value))]}


def gdal(**roles):
    items = "".join(f'<Item name="{r.upper()}" sample="0" role="{r}">{text}</Item>' for r, text in roles.items())
    return {"extratags": [(42112, "s", 0, f"<GDALMetadata>{items}</GDALMetadata>")]}


def with_gap(values, fill):
    return np.where(SCENE == 0, np.array(fill, values.dtype), values)


DEEP = SCENE * np.uint16(8)
FILES = {
    "planar": (np.stack([DEEP] * 3), {"photometric": "rgb", "planarconfig": "separate"}),
    "planar tiles": (np.stack([DEEP, OTHER]), {**PLANES, "tile": (32, 32), "compression": "lzw"}),
    "two bands": (np.dstack([AMPLITUDE, OTHER]), {**BANDS, "compression": "zlib", "predictor": True}),
    "six bands": (np.dstack([AMPLITUDE, *[OTHER] * 5]), {**BANDS, "compression": "zstd", "rowsperstrip": 16}),
    "a page for each band": (np.stack([DEEP, OTHER]), {"photometric": "minisblack"}),
    "a page for each row": (np.dstack([AMPLITUDE, *[OTHER] * 5]), {"photometric": "minisblack"}),
    "near infrared": (np.dstack([SCENE] * 3 + [OTHER]), {"photometric": "rgb", "extrasamples": ["unassalpha"]}),
    "float16": (AMPLITUDE.astype(np.float16), {}),
    "big-endian BigTIFF": (DEEP, {"byteorder": ">", "bigtiff": True}),
    "LERC": (AMPLITUDE, {"compression": "lerc", "tile": (16, 16)}),
    "complex": ((AMPLITUDE * np.exp(1j * OTHER)).astype(np.complex64), {}),
    "white is zero": (255 - SCENE, {"photometric": "miniswhite", "compression": "packbits"}),
    "palette": (255 - SCENE, {"colormap": np.tile(np.arange(255, -1, -1, dtype=np.uint16) * 257, (3, 1))}),
    "nodata 65535": (with_gap(DEEP, 65535), nodata(65535)),
    "nodata float": (with_gap(AMPLITUDE, -3.4028235e38), nodata("-3.4028234663852886e+38")),
    "nodata NaN": (with_gap(AMPLITUDE, np.nan), nodata("nan")),
    "nodata unstated": (with_gap(AMPLITUDE, -9999), {}),
    "decibels": (DECIBELS - 3, {}),
    "decibels with minus infinity": (with_gap(DECIBELS, -np.inf), {}),
    "decibels with a border of zeros": (with_gap(DECIBELS - 3, 0), {}),
    "positive decibels": (DECIBELS + 90, gdal(description="Sigma0_VV_db")),
    "scaled decibels": (np.rint(100 * DECIBELS).astype(np.int16), gdal(scale=0.01)),
    "power": (AMPLITUDE**2, gdal(description="Sigma0_VV")),
}


@pytest.mark.parametrize("kind", FILES)
def test_every_kind_gives_the_scene_whole_and_in_parts(tmp_path, kind):
    values, options = FILES[kind]
    tifffile.imwrite(tmp_path / "a.tif", values, **options)
    has_gap = kind.startswith(("nodata", "decibels with"))
    expected = with_gap(SCENE, round(SCENE[SCENE > 0].mean())) if has_gap else SCENE
    np.testing.assert_array_equal(read_image(tmp_path / "a.tif", 1)[..., 0], expected)
    np.testing.assert_array_equal(open_image(tmp_path / "a.tif", 1)[3:50, 33:200][..., 0], expected[3:50, 33:])


def test_overviews_and_sparse_tiles(tmp_path):
    tiles = (SCENE[top : top + 32, :32] if not top else None for top in (0, 32))
    with tifffile.TiffWriter(tmp_path / "a.tif") as file:
        file.write(OTHER[::2, ::2], subfiletype=1, metadata=None)
        file.write(tiles, shape=(64, 32), dtype=np.uint8, tile=(32, 32), compression="zlib", metadata=None)
    np.testing.assert_array_equal(read_image(tmp_path / "a.tif", 1)[..., 0], np.pad(SCENE[:32, :32], ((0, 32), (0, 0))))


@pytest.mark.parametrize(
    ("mode", "compression"), [("RGB", "jpeg"), ("YCbCr", "jpeg"), ("CMYK", "raw"), ("1", "group4")]
)
def test_other_colour_spaces_agree_with_libtiff(tmp_path, mode, compression):
    Image.fromarray(np.dstack([SCENE, OTHER, SCENE // 2])).convert(mode).save(
        tmp_path / "a.tif", compression=compression
    )
    with Image.open(tmp_path / "a.tif") as expected:
        np.testing.assert_allclose(read_image(tmp_path / "a.tif"), expected.convert("RGB"), atol=2)


def test_options_settle_bands_and_an_unclear_scale(tmp_path):
    tifffile.imwrite(path := tmp_path / "a.tif", np.dstack([AMPLITUDE[::-1], DECIBELS + 40]), **BANDS)
    with pytest.raises(SpikedetError, match="--pixel-scale"):
        read_image(path, 1, Intensity(bands=(2,)))
    np.testing.assert_array_equal(read_image(path, 1, Intensity(bands=(2,), scale="decibels"))[..., 0], SCENE)
    with pytest.raises(SpikedetError, match="band 3 of 2"):
        read_image(path, 1, Intensity(bands=(3,)))


@pytest.mark.parametrize("looks", [1, 5])
def test_ships_too_few_for_the_percentile_stay_brighter_than_the_sea(tmp_path, looks):
    sea = np.sqrt(np.random.default_rng(0).gamma(looks, size=(600, 600)))
    sea = (100 * sea / np.median(sea)).astype(np.uint16)
    sea[300:303, 300:308], sea[:, :50] = 5000, 0
    tifffile.imwrite(tmp_path / "a.tif", sea)
    pixels = read_image(tmp_path / "a.tif", 1)
    assert (np.median(pixels[:, 50:]), pixels[301, 301, 0]) == (pytest.approx(25.5, abs=1), 255)


def test_a_cut_off_file_is_named(tmp_path):
    tifffile.imwrite(path := tmp_path / "a.tif", DEEP)
    path.write_bytes(path.read_bytes()[:5000])
    with pytest.raises(SpikedetError, match=r"a\.tif: it is cut off"):
        open_image(path)


def test_a_scene_beyond_memory_is_read_in_parts(tmp_path):
    side, tile = 40_960, np.pad(SCENE, ((0, 1024 - 70), (0, 1024 - 90)))
    tiles = (tile if number in (0, 41) else None for number in range(1600))
    tifffile.imwrite(tmp_path / "a.tif", tiles, shape=(side, side), dtype=np.uint8, tile=tile.shape, compression="zlib")
    tracemalloc.start()
    part = open_image(tmp_path / "a.tif", 1)[1000:1094, 1024:1114]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    np.testing.assert_array_equal(part[24:, :, 0], SCENE)
    assert peak < 2**24
    with pytest.raises(SpikedetError, match="too many to hold"):
        read_image(tmp_path / "a.tif")


def test_a_reduced_scene_is_the_mean_of_its_blocks(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", SCENE)
    expected = SCENE.reshape(35, 2, 45, 2).mean(axis=(1, 3))
    np.testing.assert_allclose(open_image(tmp_path / "a.tif", 1).reduced(40)[..., 0], expected, atol=0.5)
