"""Datasets for classification and segmentation."""

import io
import pickle

import numpy as np
import pytest
from PIL import Image

from spikedet.support.errors import SpikedetError
from spikedet.support.result_cache import fingerprint
from spikedet.sw.data import IGNORED, load_dataset
from tests.sw.data.test_load import JPEG, coco, write

MASK = np.zeros((50, 100), np.uint8)
MASK[10:30, 20:60], MASK[0] = 2, IGNORED


def png(values, palette=False):
    picture = Image.fromarray(values)
    if palette:
        picture.putpalette(np.random.default_rng(0).bytes(768))
    picture.save(file := io.BytesIO(), "PNG")
    return file.getvalue()


def with_masks(root, mask, names="[sea, land, ship]"):
    files = {f"{kind}/{s}/a.png": body for s in ("train", "val") for kind, body in (("images", JPEG), ("masks", mask))}
    return write(
        root, files | ({"data.yaml": f"train: images/train\nval: images/val\nnames: {names}"} if names else {})
    )


@pytest.mark.parametrize("place", ["{split}/{name}", "{name}/{split}", "set_{split}/set/{name}/images"])
def test_a_folder_for_each_class(tmp_path, place):
    pairs = [("train", "bus"), ("train", "car"), ("train", "ship"), ("val", "car"), ("val", "ship")]
    write(tmp_path, {f"{place.format(split=s, name=n)}/1.jpg": JPEG for s, n in pairs} | {"scores.json": "{}"})
    dataset = load_dataset(tmp_path, ["val"], task=None)
    assert (dataset.task, dataset.names) == ("classify", ("bus", "car", "ship"))
    assert [sample.category for sample in dataset.val] == [1, 2]
    assert [sample.category for sample in dataset.val_for(["Ship", "car"])] == [1, 0]
    with pytest.raises(SpikedetError, match="not the model's"):
        dataset.val_for([str(number) for number in range(1000)])


def test_a_class_may_be_named_like_a_split(tmp_path):
    write(tmp_path, {f"{s}/{n}/1.jpg": JPEG for s in ("train", "val") for n in ("bus", "car", "train")})
    for folder in (tmp_path, tmp_path / "val"):
        assert [sample.category for sample in load_dataset(folder, ["val"], task=None).val] == [0, 1, 2]


def test_numbered_folders_keep_their_numbers(tmp_path):
    dataset = load_dataset(write(tmp_path, {f"{n}/1.jpg": JPEG for n in (0, 2, 10)}), ["val"], task=None)
    assert [sample.category for sample in dataset.val] == [0, 10, 2]


@pytest.mark.parametrize(
    "mask", [png(MASK), png(MASK, palette=True), png(np.dstack([MASK] * 3))], ids=["L", "P", "RGB"]
)
@pytest.mark.parametrize("names", ["[sea, land, ship]", ""])
def test_masks_beside_images(tmp_path, mask, names):
    dataset = load_dataset(with_masks(tmp_path, mask, names), task=None)
    assert (dataset.task, len(dataset.names), len(dataset.val)) == ("segment", 3, 1)
    assert tmp_path / "masks/val/a.png" in dataset.files()
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(dataset.val[0])).read_mask(), MASK)


def test_masks_follow_the_models_classes(tmp_path):
    (sample,) = load_dataset(with_masks(tmp_path, png(MASK)), task=None).val_for(["ship", "sea", "land"])
    np.testing.assert_array_equal(sample.read_mask(), np.select([MASK == 0, MASK == 2], [1, 0], IGNORED))


def test_black_and_white_masks_are_two_classes(tmp_path):
    dataset = load_dataset(with_masks(tmp_path, png((MASK == 2) * np.uint8(255)), "[ship]"), task=None)
    assert dataset.names == ("background", "ship")
    np.testing.assert_array_equal(dataset.val[0].read_mask(), MASK == 2)


@pytest.mark.parametrize(
    ("files", "words"),
    [
        ({"masks/val/a.png": png(MASK[1:])}, "100×49"),
        ({"masks/val/a.png": png(MASK | 4)}, "holds the value 6"),
        ({"masks/val/a.png": png(np.dstack([MASK, MASK, ~MASK]))}, "in colour"),
        ({"masks/val/a.png": b"cut"}, "damaged"),
        ({"images/val/b.jpg": JPEG}, r"no mask b\.png"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_wrong_masks_are_named(tmp_path, files, words):
    with pytest.raises(SpikedetError, match=words):
        load_dataset(write(with_masks(tmp_path, png(MASK)), files), task=None)


def test_ade20k_counts_from_one(tmp_path):
    listing = "Idx\tRatio\tTrain\tVal\tName\n1\t0.1\t9\t1\twall\n2\t0.1\t9\t1\tbuilding, edifice\n"
    files = {"images/validation/a.jpg": JPEG, "annotations/validation/a.png": png(MASK), "objectInfo150.txt": listing}
    dataset = load_dataset(write(tmp_path, files), ["val"], task=None)
    assert dataset.names == ("wall", "building, edifice")
    np.testing.assert_array_equal(dataset.val[0].read_mask(), np.where(MASK == 2, 1, IGNORED))


def test_coco_polygons_and_crowds(tmp_path):
    ship = {"segmentation": [[20, 10, 60, 10, 60, 30, 20, 30]]}
    crowd = {"iscrowd": 1, "bbox": [0, 0, 1, 50], "segmentation": {"size": [50, 100], "counts": [0, 50, 4950]}}
    dataset = load_dataset(write(tmp_path, {"a.jpg": JPEG, "a.json": coco(ship, crowd)}), ["val"], task="segment")
    expected = np.where(MASK == 2, 2, 0)
    expected[:, 0] = IGNORED
    assert dataset.names == ("background", "buoy", "ship") and fingerprint(dataset.val)
    np.testing.assert_array_equal(dataset.val[0].read_mask(), expected)
    with pytest.raises(SpikedetError, match="no polygon"):
        load_dataset(write(tmp_path, {"a.json": coco()}), ["val"], task="segment")


def test_real_datasets(shared_data):
    camvid = load_dataset(shared_data / "camvid", ["val"], task=None)
    assert (len(camvid.names), len(camvid.val), camvid.val[0].read_mask().shape) == (11, 101, (180, 240))
    imagenette = load_dataset(shared_data / "imagenette", ["val"], task=None)
    assert (len(imagenette.names), len(imagenette.val)) == (10, 982)
