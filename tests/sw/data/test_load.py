import json
import shutil
import struct

import cv2
import numpy as np
import pytest

from spikedet.support.errors import SpikedetError
from spikedet.sw.data import load_dataset, read_image

BOX = [20, 10, 60, 30]  # in an image 100 wide and 50 high
YOLO_LINE = "1 0.4 0.4 0.4 0.4"
JPEG = cv2.imencode(".jpg", np.zeros((50, 100), np.uint8))[1].tobytes()


def write(root, files):
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return root


def yolo(root, label=YOLO_LINE, config="train: images/train\nval: images/val\nnames: [buoy, ship]"):
    files = {"images/train/a.jpg": JPEG, "images/val/a.jpg": JPEG, "labels/train/a.txt": YOLO_LINE}
    return write(root, {**files, "labels/val/a.txt": label, "data.yaml": config})


def coco(*annotations, name="a.jpg", size=(100, 50)):
    entries = [{"image_id": 7, "category_id": 90, "bbox": [20, 10, 40, 20], **entry} for entry in annotations or [{}]]
    images = [{"id": 7, "file_name": name, "width": size[0], "height": size[1]}]
    categories = [{"id": 90, "name": "ship"}, {"id": 3, "name": "buoy"}]
    return json.dumps({"images": images, "annotations": entries, "categories": categories})


def voc(name="ship", box=BOX, difficult=0):
    corners = "".join(f"<{tag}>{v}</{tag}>" for tag, v in zip(("xmin", "ymin", "xmax", "ymax"), box, strict=True))
    item = f"<object><name>{name}</name><difficult>{difficult}</difficult><bndbox>{corners}</bndbox></object>"
    return f"<annotation><size><width>100</width><height>50</height></size>{item}</annotation>"


def assert_one_ship(dataset):
    (sample,) = dataset.val
    assert [dataset.names[number] for number in sample.classes] == ["ship"]
    np.testing.assert_allclose(sample.boxes, [BOX])


@pytest.mark.parametrize(
    "label",
    [
        YOLO_LINE,
        f"\ufeff{YOLO_LINE}\r\n\r\n",
        f"# class x y w h\n{YOLO_LINE}\n{YOLO_LINE}",
        "1.0\t0.4\t0.4\t0.4\t0.4",
        "1,0.4,0.4,0.4,0.4",
        "1, 0.4, 0.4, 0.4, 0.4",
        "1;0,4;0,4;0,4;0,4",
        "1 0.2 0.2 0.6 0.3 0.4 0.6",
        f"{YOLO_LINE}\r\n".encode("utf-16"),
        f"# étiquettes\r{YOLO_LINE}".encode("cp1252"),
        f"Harbour labels of 2024-05-01\n\nclass x_center y_center width height\n{YOLO_LINE}",
        'sep=,\n"1","0.4","0.4","0.4","0.4",\n,,,,,',
    ],
)
def test_yolo_labels_as_people_save_them(tmp_path, label):
    assert_one_ship(load_dataset(yolo(tmp_path, label)))


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("2 0.4 0.4 0.4 0.4", "class 2"),
        ("1 40 20 40 20", "outside 0 to 1"),
        ("1 0.4 0.4 nan 0.4", "outside 0 to 1"),
        ("1 0.4 0.4 -0.004 0.4", "negative"),
        ("1 0.4 0.4 0.4", "found 4 numbers"),
        ("ship 0.4 0.4 0.4 0.4", "expected the numbers"),
    ],
)
def test_a_wrong_label_is_named_by_file_and_line(tmp_path, line, cause):
    with pytest.raises(SpikedetError, match=rf"a\.txt:3: .*{cause}.*\n.*a\.txt:4"):
        load_dataset(yolo(tmp_path, f"{YOLO_LINE}\n\n{line}\n{line}"))


@pytest.mark.parametrize("label", [f"class xmin ymin xmax ymax\n{YOLO_LINE}", f"2\n{YOLO_LINE}", "A photo", b"\0" * 40])
def test_a_first_line_that_tells_of_another_format_is_no_title(tmp_path, label):
    with pytest.raises(SpikedetError, match=r"a\.txt:1: "):
        load_dataset(yolo(tmp_path, label))


def test_background_images_stay_and_stray_files_do_not(tmp_path):
    write(yolo(tmp_path), {"images/val/sea.JPG": JPEG, "labels/val/gone.txt": "junk", "images/val/._a.jpg": "x"})
    assert [len(sample.boxes) for sample in load_dataset(tmp_path).val] == [1, 0]


@pytest.mark.parametrize(
    "config",
    [
        "path: /no/such/place\ntrain: images/train\nval: images/val\nnames: {1: ship, 0: no}",
        "train: ../images/train\nvalid: ../images/val\ntest:\nnc: 2\nnames: ['buoy', 'ship']",
        "train: images/train\ntest: images/val\nnames:\n\t0:\xa0buoy\n\t1:\tship".encode("utf-16"),
        "# année\ntrain: images/train\nval: images/val\nnames: [buoy, ship]".encode("cp1252"),
        "Train: images\\train\r\nVal: [val.txt]\r\nNames:\r\n- buoy\r\n- ship\r\n",
    ],
)
def test_data_yaml_spellings(tmp_path, config):
    write(yolo(tmp_path / "set", config=config), {"val.txt": '# by day\n"./images/val/a.jpg"\n'.encode("utf-16")})
    assert_one_ship(load_dataset(tmp_path / "set/data.yaml"))


@pytest.mark.parametrize(
    ("config", "cause"),
    [
        ("val: images/val\nnc: 3\nnames: [a, b]", "`nc` is 3"),
        ("val: images/val\nnames: {1: a, 2: b}", "0 to 1"),
        ("val: images/val\nnames: {0: a, 0: b, 1: c}", "`0` twice"),
        ("val: images/val\nnames: [buoy, navío]".encode("cp1252"), "UTF-8"),
        ("val: ~nobody_here/images", "does not exist"),
        ("val: nowhere", "does not exist"),
        ("train: images/train", "no validation split"),
        ("val: [", "as YAML"),
        ("", "not a dataset file"),
    ],
)
def test_a_wrong_data_yaml_is_explained(tmp_path, config, cause):
    with pytest.raises(SpikedetError, match=cause):
        load_dataset(yolo(tmp_path, config=config), ["val"])


LAYOUTS = {
    "split folders": {
        **{f"{s}/images/a.jpg": JPEG for s in ("train", "valid")},
        **{f"{s}/labels/a.txt": YOLO_LINE for s in ("train", "valid")},
        "classes.txt": "buoy\nship\n",
    },
    "capitals and macOS's copies": {
        **{f"Images/{s}/A.JPG": JPEG for s in ("train", "val")},
        **{f"Labels/{s}/A.TXT": YOLO_LINE for s in ("train", "val")},
        "OBJ.NAMES": "buoy\r\nship\r\n".encode("utf-16"),
        "._OBJ.names": b"\0\5\26\7",
    },
    "coco": {
        **{f"{s}2017/a.jpg": JPEG for s in ("train", "val")},
        **{f"annotations/instances_{s}2017.json": coco() for s in ("train", "val")},
        "annotations/captions_val2017.json": "{}",
    },
    "roboflow coco": {
        **{f"{s}/a.jpg": JPEG for s in ("train", "valid")},
        **{f"{s}/_annotations.coco.json": coco(name="C:\\photos\\a.jpg") for s in ("train", "valid")},
    },
    "voc": {
        **{f"JPEGImages/{s}.1.jpg": JPEG for s in ("train", "val")},
        **{f"ImageSets/Main/{s}.txt": f"{s}.1\r\n" for s in ("train", "val")},
        "Annotations/train.1.xml": voc("buoy"),
        "Annotations/val.1.xml": voc().replace("<size>", "<path>桌面</path><size>").encode("gbk"),
    },
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_folder_layouts(tmp_path, layout):
    dataset = load_dataset(write(tmp_path, LAYOUTS[layout]))
    assert_one_ship(dataset)
    assert dataset.names == ("buoy", "ship")
    assert "val" in str(dataset.val[0].path.relative_to(tmp_path))
    assert ["train" in str(sample.path.relative_to(tmp_path)) for sample in dataset.train] == [True]


def test_links_to_folders_are_followed_but_never_round(tmp_path):
    yolo(tmp_path / "set").joinpath("data.yaml").unlink()
    (tmp_path / "set/images/val").rename(tmp_path / "elsewhere")
    (tmp_path / "set/images/val").symlink_to(tmp_path / "elsewhere")
    (tmp_path / "elsewhere/back").symlink_to(tmp_path / "set")
    assert [sample.path for sample in load_dataset(tmp_path / "set", ["val"]).val] == [
        tmp_path / "set/images/val/a.jpg"
    ]


def test_a_damaged_image_is_set_aside_and_a_missing_one_is_a_mistake(tmp_path):
    write(yolo(tmp_path), {"images/val/empty.jpg": b"", "images/val/cut.jpg": JPEG[:-20]})
    assert [path.name for path in load_dataset(tmp_path).skipped] == ["empty.jpg"]
    assert_one_ship(load_dataset(tmp_path, decode=True))
    write(tmp_path, {"data.yaml": "val: val.txt", "val.txt": "images/val/a.jpg\nimages/val/gone.jpg"})
    with pytest.raises(SpikedetError, match=r"gone\.jpg"):
        load_dataset(tmp_path, ["val"])


def test_a_coco_file_finds_its_other_split(tmp_path):
    dataset = load_dataset(write(tmp_path, LAYOUTS["coco"]) / "annotations/instances_train2017.json")
    assert dataset.val[0].path == tmp_path / "val2017/a.jpg"
    assert (dataset.val[0].image_id, dataset.category_ids) == (7, (3, 90))


def test_without_splits_all_is_scored_and_training_holds_some_out(tmp_path):
    write(tmp_path, {f"{n}.{kind}": body for n in range(20) for kind, body in (("jpg", JPEG), ("txt", YOLO_LINE))})
    assert len(load_dataset(tmp_path, ["val"]).val) == 20
    dataset = load_dataset(tmp_path)
    assert (len(dataset.train), len({sample.path for sample in [*dataset.train, *dataset.val]})) == (18, 20)


def test_crowds_and_difficult_objects_are_set_apart(tmp_path):
    write(tmp_path, {"c/a.jpg": JPEG, "c/a.json": coco({"iscrowd": 1}), "v/a.jpg": JPEG, "v/a.xml": voc(difficult=1)})
    for folder in "cv":
        (sample,) = load_dataset(tmp_path / folder, ["val"]).val
        assert (sample.boxes.tolist(), sample.crowd_boxes.tolist()) == ([], [BOX])


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.json", coco({}, {"category_id": 4}), r"annotations\[1\]: no category"),
        ("a.json", coco({"image_id": 1}), "no image has the id 1"),
        ("a.json", coco({"bbox": [20, 10, -5, 20]}), "negative"),
        ("a.json", coco({"bbox": [0.2, 0.2, 0.4, 0.4]}), "takes pixels"),
        ("a.json", coco(size=(200, 100)), "200×100"),
        ("a.json", coco(name="nowhere.jpg"), "Cannot find the images"),
        ("a.json", coco()[:-9], "line 1"),
        ("a.json", "[]", "not a COCO"),
        ("a.xml", voc(box=[200, 10, 260, 30]), "object 1: .* outside"),
        ("a.xml", voc(box=["", 10, 60, 30]), "xmin"),
        ("a.xml", voc()[:-9], "line 1"),
    ],
    ids=lambda value: value[:12],
)
def test_wrong_coco_and_voc_labels_are_explained(tmp_path, name, content, cause):
    with pytest.raises(SpikedetError, match=cause):
        load_dataset(write(tmp_path, {"a.jpg": JPEG, name: content}), ["val"])


@pytest.mark.parametrize("orientation", [5, 6, 7, 8])
def test_boxes_drawn_before_exif_rotation_follow_the_image(tmp_path, orientation):
    stored = np.zeros((50, 100), np.uint8)
    stored[5:15, 20:60] = 255
    jpeg = cv2.imencode(".jpg", stored)[1].tobytes()
    exif = b"Exif\0\0II*\0" + struct.pack("<IHHHIII", 8, 1, 0x112, 3, 1, orientation, 0)
    jpeg = jpeg[:2] + b"\xff\xe1" + struct.pack(">H", len(exif) + 2) + exif + jpeg[2:]
    write(tmp_path, {"a.jpg": jpeg, "a.xml": voc(box=[20, 5, 60, 15])})
    (sample,) = load_dataset(tmp_path, ["val"]).val
    rows, columns = np.nonzero(read_image(sample.path, 1)[..., 0] > 128)
    assert (sample.width, sample.height) == (50, 100)
    assert sample.boxes.tolist() == [[columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]]


@pytest.mark.parametrize(("names", "number"), [(["Ship"], 0), (["a", "b", "ship"], 2), (["0", "1"], 1), ([], 1)])
def test_classes_meet_the_models_by_name_or_else_by_bare_number(tmp_path, names, number):
    assert load_dataset(yolo(tmp_path)).val_for(names)[0].classes.tolist() == [number]


@pytest.mark.parametrize(("ours", "theirs"), [("bée, ship", ["ship", "be\u0301e"]), ("ship, ship", ["ship", "ship"])])
def test_names_with_loose_accents_or_twins_keep_their_classes(tmp_path, ours, theirs):
    dataset = load_dataset(yolo(tmp_path, "0 0.4 0.4 0.4 0.4", f"val: images/val\nnames: [{ours}]"), ["val"])
    assert dataset.val_for(theirs)[0].classes.tolist() == [int(theirs[0] != theirs[1])]


@pytest.mark.parametrize("names", [["car"], ["boat", "buoy"], ["buoy", "boat"], ["vessel", "float"]])
def test_other_classes_than_the_models_are_refused(tmp_path, names):
    with pytest.raises(SpikedetError, match="not the model's"):
        load_dataset(yolo(tmp_path)).val_for(names)


def test_names_that_differ_meet_by_position_if_asked_or_if_there_is_one(tmp_path):
    assert load_dataset(yolo(tmp_path)).val_for(["float", "vessel"], by_position=True)[0].classes.tolist() == [1]
    dataset = load_dataset(yolo(tmp_path, "0 0.4 0.4 0.4 0.4", "val: images/val\nnames: [boat]"), ["val"])
    assert dataset.val_for(["ship"])[0].classes.tolist() == [0]


def test_real_datasets(shared_data):
    ssdd = load_dataset(shared_data / "ssdd", ["val"])
    assert (len(ssdd.val), sum(len(sample.boxes) for sample in ssdd.val)) == (116, 252)
    nwpu = load_dataset(shared_data / "nwpu")
    assert (len(nwpu.names), len(nwpu.train), len(nwpu.val)) == (10, 520, 130)
    assert sum(len(sample.boxes) for sample in [*nwpu.train, *nwpu.val]) == 3921
    folder = load_dataset(shared_data / "coco")
    assert (len(folder.train), len(folder.val)) == (128, 128)
    assert len(load_dataset(shared_data / "coco/annotations/instances_train2017.json", ["val"]).names) == 80


def test_real_voc_labels_agree_with_the_yolo_ones(shared_data, tmp_path):
    shutil.copy(shared_data / "ssdd/voc_samples/000001.xml", tmp_path)
    shutil.copy(shared_data / "ssdd/images/val/000001.jpg", tmp_path)
    expected = load_dataset(shared_data / "ssdd", ["val"]).val[0].boxes
    np.testing.assert_allclose(load_dataset(tmp_path, ["val"]).val[0].boxes, expected, atol=1)
