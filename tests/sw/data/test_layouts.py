"""Datasets as they are downloaded or exported, and the ways in which images and labels lose each other."""

import json

import numpy as np
import pytest

from spikedet.support.errors import SpikedetError
from spikedet.sw.data import list_split, load_dataset
from tests.sw.data.test_load import BOX, JPEG, YOLO_LINE, assert_one_ship, coco, voc, write, yolo

SHIP = "0 0.4 0.4 0.4 0.4"
DOTA = "imagesource:GoogleEarth\r\ngsd:0.146\r\n20 20 40 10 60 20 40 30 ship 0\r\n"
PAIRS = (("train", "1"), ("val", "2"))


def under(folder, files):
    return {f"{folder}/{name}": content for name, content in files.items()}


def each(template, content):
    return {template.format(split=split, n=n): content(n) if callable(content) else content for split, n in PAIRS}


def cvat(shape):
    images = (f'<image name="{n}.jpg" subset="{s.title()}" width="100" height="50">{shape}</image>' for s, n in PAIRS)
    return {"annotations.xml": f"<annotations>{''.join(images)}</annotations>", **each("images/{n}.jpg", JPEG)}


SSDD_FOLDERS = {"": "12", "_train": "1", "_test": "2", "_test_inshore": "2"}
SSDD = {
    **{f"JPEGImages{end}/{n}.jpg": JPEG for end, ns in {**SSDD_FOLDERS, "_BBox_GT": "12"}.items() for n in ns},
    **{f"Annotations{end}/{n}.xml": voc() for end, ns in SSDD_FOLDERS.items() for n in ns},
}
SSDD_LISTS = {"ImageSets/Main/train.txt": "1", "ImageSets/Main/test.txt": "2", "ImageSets/Main/test_inshore.txt": "2"}
YOLO = {**each("images/{split}/{n}.jpg", JPEG), **each("labels/{split}/{n}.txt", SHIP), "classes.txt": "ship"}
ROBOFLOW = {
    **each("{split}/images/{n}.jpg", JPEG),
    **each("{split}/labels/{n}.txt", SHIP),
    "data.yaml": "train: ../train/images\nval: ../val/images\ntest: ../test/images\nnames: [ship]",
}
DOWNLOADS = {
    "SSDD's archive": {
        **under("Official-SSDD-OPEN/BBox_SSDD/voc_style", SSDD | SSDD_LISTS),
        **under("Official-SSDD-OPEN/RBox_SSDD/voc_style", SSDD | SSDD_LISTS),
        "Official-SSDD-OPEN/BBox_SSDD/coco_style/images/test/2.jpg": JPEG,
    },
    "SSDD without lists": SSDD,
    "SSDD as COCO": {
        **{f"images/{s}/{n}.jpg": JPEG for s, n in (("train", 1), ("test", 2), ("test_inshore", 2))},
        **{f"annotations/{s}.json": coco(name=f"{n}.jpg") for s, n in (("train", 1), ("test", 2), ("test_inshore", 2))},
    },
    "VOCdevkit": under(
        "VOCdevkit/VOC2012",
        {
            **each("JPEGImages/{n}.jpg", JPEG),
            **each("SegmentationClass/{n}.png", JPEG),
            **each("SegmentationObject/{n}.png", JPEG),
            **each("Annotations/{n}.xml", voc()),
            **each("ImageSets/Main/{split}.txt", str),
            "ImageSets/Main/trainval.txt": "1\n2",
            "ImageSets/Main/ship_val.txt": "1 -1\n2  1",
        },
    ),
    "DOTA": {**each("{split}/images/{n}.png", JPEG), **each("{split}/labelTxt/{n}.txt", DOTA)},
    "DOTA's archives": {
        **each("{split}/images/part1/images/{n}.png", JPEG),
        **each("{split}/labelTxt-v1.0/labelTxt/{n}.txt", DOTA),
        **each("{split}/labelTxt-v1.5/DOTA-v1.5_{split}/{n}.txt", DOTA + "1 1 5 1 5 5 1 5 container-crane 0"),
    },
    "CVAT's YOLO": {
        **each("obj_train_data/{n}.jpg", JPEG),
        **each("obj_train_data/{n}.txt", SHIP),
        **each("{split}.txt", "data/obj_train_data/{}.jpg".format),
        "obj.names": "ship",
    },
    "CVAT's lists": {
        **YOLO,
        **{f"{split}.txt": f"data/images/{split}/{n}.jpg" for split, n in PAIRS},
        "data.yaml": "path: .\nTrain: train.txt\nValidation: val.txt\nnames:\n  0: ship",
    },
    "CVAT's boxes": cvat('<box label="ship" xtl="20" ytl="10" xbr="60" ybr="30"/><tag label="day"/>'),
    "CVAT's turned boxes": cvat('<box label="ship" xtl="30" ytl="0" xbr="50" ybr="40" rotation="90"/>'),
    "CVAT's polygons": cvat('<polygon label="ship" points="20,10;60,15;30,30"/>'),
    "pose": {
        **YOLO,
        **each("labels/{split}/{n}.txt", f"{SHIP} 0.1 0.2 0.9 0.8"),
        "data.yaml": "train: images/train\nval: images/val\nkpt_shape: [2, 2]",
    },
    "pose without its shape": YOLO | each("labels/{split}/{n}.txt", f"{SHIP} 0.1 0.2 2 0 0 0"),
    "labels named after the whole file": {
        **each("images/{split}/A{n}.jpg", JPEG),
        **each("labels/{split}/a{n}.jpg.txt", SHIP),
        "classes.txt": "ship",
    },
    "YOLO and VOC together": {
        **each("images/{split}/{n}.jpg", JPEG),
        "labels/train/1.txt": SHIP,
        "labels/val/2.xml": voc(),
    },
    "a copy in another folder": YOLO | {"images/val/backup/2.jpg": JPEG},
    "masks and drawings": ROBOFLOW
    | {"data.yaml": "train: train\nval: val\nnames: [ship]", "val/masks/2.png": JPEG, "val/drawn/2.png": JPEG},
    "validation inside training": YOLO | {"data.yaml": "train: images\nval: images/val"},
    "validation inside training, by name": {
        **{f"{name}.jpg": JPEG for name in ("train/1", "train/val/train_station/2")},
        **{f"{name}.xml": voc() for name in ("train/1", "train/val/train_station/2")},
    },
    "another dataset inside": {**YOLO, **under("export", ROBOFLOW)},
}


@pytest.mark.parametrize("layout", DOWNLOADS)
def test_each_image_is_counted_once_and_meets_its_labels(tmp_path, layout):
    dataset = load_dataset(write(tmp_path, DOWNLOADS[layout]), task=None)
    assert_one_ship(dataset)
    assert [sample.path.stem[-1] for sample in (*dataset.train, *dataset.val)] == ["1", "2"]
    assert list_split(tmp_path, "train") == [dataset.train[0].path]


def test_an_export_inside_another_scores_its_own_images(tmp_path):
    write(tmp_path, ROBOFLOW | under("inner", ROBOFLOW))
    assert load_dataset(tmp_path / "inner").val[0].path == tmp_path / "inner/val/images/2.jpg"


def test_nwpu_keeps_its_negative_images_apart_from_labels_of_the_same_name(tmp_path):
    files = {"positive image set/001.jpg": JPEG, "negative image set/001.jpg": JPEG + b"\0", "readme.txt": "NWPU"}
    write(tmp_path, under("NWPU VHR-10 dataset", files | {"ground truth/001.txt": "( 20, 10),(60,30),2 \r\n\r\n"}))
    dataset = load_dataset(tmp_path, ["val"])
    assert [(s.boxes.tolist(), s.classes.tolist()) for s in dataset.val] == [([], []), ([BOX], [1])]
    assert dataset.summary() == "The dataset has 10 classes; val has 2 images, 1 box and 1 background."


def test_cvat_tracks_and_coco(tmp_path):
    boxes = (f'<box frame="{n}" outside="{n}" xtl="20" ytl="10" xbr="60" ybr="30"/>' for n in (0, 1))
    video = {"annotations.xml": f'<annotations><track label="ship">{"".join(boxes)}</track></annotations>'}
    write(tmp_path / "video", video | {f"images/frame_00000{n}.PNG": JPEG for n in (0, 1)})
    assert [sample.boxes.tolist() for sample in load_dataset(tmp_path / "video", ["val"]).val] == [[BOX], []]
    write(tmp_path / "coco", {"annotations/instances_default.json": coco(), "images/default/a.jpg": JPEG})
    assert_one_ship(load_dataset(tmp_path / "coco", ["val"]))


def test_a_coco_file_never_takes_the_images_of_another_split(tmp_path):
    content = json.loads(coco())
    content["images"].append({"id": 8, "file_name": "b.jpg"})
    write(tmp_path, {"val.json": json.dumps(content), "val/a.jpg": JPEG, "train/a.jpg": JPEG, "train/b.jpg": JPEG})
    with pytest.raises(SpikedetError, match=r"val/b\.jpg"):
        load_dataset(tmp_path, ["val"])


@pytest.mark.parametrize(
    ("files", "words"),
    [
        (
            {f"images/val/{n}.jpg": JPEG for n in "bc"} | {f"labels/val/label_{n}.txt": YOLO_LINE for n in "xy"},
            r"label_x\.txt.*b\.jpg",
        ),
        ({"images/val/7.jpg": JPEG, "labels/val/007 (1).txt": YOLO_LINE}, "match no image"),
        ({"images/val/b.jpg": JPEG, "labels/train/b.txt": YOLO_LINE}, r"train/b\.txt"),
        ({"images/val/night/b.jpg": JPEG, "labels/val/dark/b.txt": YOLO_LINE}, r"dark/b\.txt"),
        ({"images/val/a.png": JPEG}, "could label both"),
        (
            {"data.yaml": "val: images/val", "images/val/b.jpg": JPEG, "labels/val/b.xml": voc("buoy")}
            | {"images/val/c.jpg": JPEG, "labels/val/c.xml": voc()},
            "which number is which name",
        ),
        (
            {
                "data.yaml": "val: images/val",
                "labels/train/classes.txt": "buoy\nship",
                "labels/val/classes.txt": "ship",
            },
            "number the classes differently",
        ),
        ({"labels/val/a.txt": f"{DOTA}1 2 3 ship"}, r"a\.txt:4: expected DOTA"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_labels_that_cannot_be_placed_are_named(tmp_path, files, words):
    with pytest.raises(SpikedetError, match=words):
        load_dataset(write(yolo(tmp_path), files), ["val"])


def test_lists_tell_namesakes_apart(tmp_path):
    files = {f"{day}/1.{kind}": body for day in ("mon", "tue") for kind, body in (("jpg", JPEG), ("txt", SHIP))}
    dataset = load_dataset(write(tmp_path, files | {"train.txt": "tue/1.jpg", "val.txt": "C:\\set\\mon\\1.jpg"}))
    assert [sample.path.parent.name for sample in (*dataset.train, *dataset.val)] == ["tue", "mon"]
    np.testing.assert_allclose(dataset.val[0].boxes, [BOX])
