"""A dataset with one damaged file, or a damaged target or energy table."""

import json

import numpy as np

from spikedet.sim.energy import load_prices
from spikedet.spec.target import load_target
from spikedet.sw.data import load_dataset
from spikedet.sw.events.datasets import holds_recordings, load_recordings
from spikedet.sw.events.labels import BOX_RECORD
from tests.fuzz.mutations import damage_json, damaged_bytes, damaged_text
from tests.fuzz.recordings import saved
from tests.sw.data.test_load import JPEG, YOLO_LINE, coco, voc, write
from tests.sw.events.test_formats import ROWS, dat, n_caltech

YOLO = f"{YOLO_LINE}\n0 0.2 0.2 0.6 0.3 0.4 0.6\n"
YAML = "path: .\nval: val.txt\nnc: 2\nnames:\n  0: buoy\n  1: ship\n"
BOXES = saved(np.save, np.array([(9000, 8, 8, 30, 30, 1, 0, 1)] * 2, BOX_RECORD))
OUTLINE = np.array([2, 4, 5, 5, 50, 5, 50, 40, 5, 40], "<i2").tobytes()
DATASETS = [  # in which the last file is damaged
    {"a.jpg": JPEG, "a.txt": YOLO},
    {"a.txt": YOLO, "a.jpg": JPEG},
    {"a.jpg": JPEG, "a.txt": YOLO, "val.txt": "./a.jpg\n", "data.yaml": YAML},
    {"a.jpg": JPEG, "a.txt": YOLO, "data.yaml": YAML, "val.txt": "./a.jpg\n"},
    {"a.jpg": JPEG, "a.txt": YOLO, "val.txt": "./a.jpg\n"},
    {"a.jpg": JPEG, "a.txt": YOLO, "classes.txt": "buoy\nship\n"},
    {"a.jpg": JPEG, "a.xml": '<?xml version="1.0" encoding="utf-8"?>' + voc()},
    {"a.jpg": JPEG, "a.json": coco()},
    {"a_td.dat": dat(ROWS), "a_bbox.npy": BOXES},
    {"a.dat": dat(ROWS), "a.xml": voc()},
    {"c/cat/image_1.bin": n_caltech(ROWS), "c_annotations/cat/annotation_1.bin": OUTLINE},
]
SETTINGS = [
    (load_target, "lanes = 64\nclock_mhz = 62.5\nsram_kib = 68\n"),
    (load_prices, 'dram = { pj = 640, source = "a" }'),
]


def damaged(random, content):
    if isinstance(content, bytes):
        return damaged_bytes(random, content)
    if content.startswith("{") and random.random() < 0.6:
        damage_json(random, tree := json.loads(content))
        return json.dumps(tree)
    return damaged_text(random, content) if random.random() < 0.8 else damaged_bytes(random, content.encode())


def case(random, folder):
    if random.random() < 0.1:
        load, text = random.choice(SETTINGS)
        assert load(write(folder, {"a.toml": damaged(random, text)}) / "a.toml").model_dump_json()
        return
    files = random.choice(DATASETS)
    name = list(files)[-1]
    folder = write(folder / "set", files | {name: damaged(random, files[name])})
    folder = folder / "c" if name.startswith("c_") else folder
    dataset = (load_recordings if holds_recordings(folder) else load_dataset)(folder, ["val"])
    "".join(dataset.names).encode()  # as every report must
    for sample in dataset.val_for(dataset.names):
        x1, y1, x2, y2 = sample.boxes.T
        assert ((x1 >= 0) & (x1 < x2) & (x2 <= sample.width) & (y1 >= 0) & (y1 < y2) & (y2 <= sample.height)).all()
        assert all(0 <= number < len(dataset.names) for number in sample.classes)
        if "a.txt" in files and name not in ("a.txt", "a.jpg"):
            np.testing.assert_allclose(sample.boxes, [[20, 10, 60, 30]] * 2)
