import pickle

import numpy as np
import pytest

from spikedet.sw.data import Sample, load_dataset
from spikedet.sw.training import images
from spikedet.sw.training.augment import Picture, Pictures, with_mirrored_objects
from spikedet.sw.training.crop_sampler import CropSampler, clutter
from spikedet.sw.training.framing import choose_framing
from spikedet.sw.training.recipes import make_recipe


def pictures(data, preset, **changes):
    samples, recipe = load_dataset(data).train, make_recipe(preset, **changes)
    return Pictures(samples, recipe, choose_framing(samples, recipe))


@pytest.mark.parametrize(
    ("preset", "changes"),
    [
        ("ships", {"crop": 96}),
        ("laptop", {"crop": 32, "size": 64}),
        ("coco", {"size": 128, "copy_paste": 1}),
        ("coco", {"size": 128, "mosaic": 0}),
        ("coco", {"size": 32}),
    ],
)
def test_boxes_stay_on_their_objects(data, preset, changes):
    series = pictures(data, preset, brightness=0, gamma=0, mixup=0, zoom=0.3, **changes)
    checked = 0
    for number in range(60):
        pixels, boxes, _ = series[number]
        for box in boxes:
            x1, y1, x2, y2 = box.round().astype(int)
            assert (pixels[y1 + 1 : y2 - 1, x1 + 1 : x2 - 1] > 200).all()
            checked += 1
        if len(boxes) == 1 and series.recipe.mosaic == 0:
            rows, columns, _ = np.nonzero(pixels > 135)
            np.testing.assert_allclose(
                [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1], boxes[0], atol=0.75
            )
    assert checked > 40


def test_without_augmentation_an_epoch_shows_every_image_once(data):
    series = pictures(data, "gen1", size=96, batch=2)
    shown = sorted((series[number].boxes - [0, 16, 0, 16]).round().tolist() for number in range(6))
    assert shown == sorted(sample.boxes.round().tolist() for sample in series.samples)


@pytest.mark.parametrize("preset", ["ships", "coco"])
def test_images_that_do_not_fit_in_memory_give_the_same_pictures(make_data, monkeypatch, preset):
    data = make_data(colour=True)
    held = pictures(data, preset, size=64, crop=64, mixup=0.5)
    monkeypatch.setattr(images, "MEMORY_BYTES", 20_000)
    spilled = pictures(data, preset, size=64, crop=64, mixup=0.5)
    for number in range(8):
        assert held[number].pixels.shape == (64, 64, 3)
        np.testing.assert_array_equal(held[number].pixels, spilled[number].pixels)


def test_clutter_is_structure_that_is_neither_speckle_nor_an_object():
    image = np.random.default_rng(0).integers(0, 100, (32, 96, 1), np.uint8)
    image[:16, 32:] = 255
    speckle, coast, ship = clutter(image, np.array([[70, 0, 90, 16]]))[0]
    assert coast > 20 * speckle > 20 * ship


def test_small_objects_are_learned_at_native_resolution_and_large_ones_resized(data):
    small, large = (pictures(data, "laptop", crop=crop).framing for crop in (64, 32))
    assert (small.native, small.shape, small.preprocessing.pad_value) == (True, (1, 64, 96), 0)
    assert (large.native, large.shape) == (False, (1, 320, 320))


def test_objects_that_fit_a_crop_once_resized_are_learned_in_crops_of_resized_images(data):
    series = pictures(data, "laptop", crop=32, size=64)
    assert (series.framing.native, series.framing.shape) == (False, (1, 64, 64))
    assert series[0].pixels.shape == (32, 32, 1)
    assert series.images[0].shape == (43, 64, 1)


def test_a_frame_grows_until_small_objects_show():
    boxes = np.array([[0, 0, 128.0, 128]] * 10 + [[0, 0, 512, 512]] * 10)
    scene = Sample(None, 4096, 3000, boxes, np.zeros(20, int))
    framing = choose_framing([scene], make_recipe("laptop", channels=3))
    assert (framing.shape, framing.side) == ((3, 512, 512), 224)  # 128 pixels of 4,096 become 16


def test_a_rare_class_gets_more_than_its_share_of_crops():
    boxes = np.array([[x, 0, x + 8.0, 8] for x in range(0, 170, 10)])
    scene = Sample(None, 192, 32, boxes, np.array([0] * 16 + [1]))
    sampler, rng = CropSampler([scene], [np.zeros((32, 192, 1), np.uint8)]), np.random.default_rng(0)
    chosen = [box for _ in range(2000) if (box := sampler.pick(rng, 32).box)[2] > box[0]]
    assert np.mean([box[0] == 160 for box in chosen]) == pytest.approx(1 / 5, abs=0.04)  # √1 to √16


def test_copy_paste_mirrors_lone_objects_and_covers_none():
    pixels = np.random.default_rng(0).integers(0, 256, (30, 40, 3), np.uint8)
    lone, facing, entangled = [[2, 0, 8, 5]], [[0, 10, 9, 15], [33, 12, 38, 18]], [[0, 20, 6, 26], [4, 22, 9, 29]]
    picture = Picture(pixels, np.array(lone + facing + entangled, float), np.arange(5))
    pasted = with_mirrored_objects(picture, np.random.default_rng(0), 1)
    assert (pasted.boxes[5:].tolist(), pasted.classes[5:].tolist()) == ([[32, 0, 38, 5]], [0])
    expected = pixels.copy()
    expected[:5, 32:38] = pixels[:5, 7:1:-1]
    np.testing.assert_array_equal(pasted.pixels, expected)


def test_a_spawned_worker_gets_the_images_without_a_copy(data):
    samples, recipe = load_dataset(data).train, make_recipe("laptop", crop=64)
    pictures = Pictures(samples, recipe, choose_framing(samples, recipe))
    expected, sent = pictures[3].pixels, pickle.dumps(pictures)
    assert len(sent) < 2 * 64 * 96  # There are six images of that size.
    for each in (pickle.loads(sent), pictures):
        np.testing.assert_array_equal(each[3].pixels, expected)
