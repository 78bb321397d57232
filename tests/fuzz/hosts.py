"""A model whose description of its input and head is wrong, run from an image to its boxes."""

import json

import cv2
import numpy as np

from spikedet.spec.host import Host, Preprocessing
from tests.api.conftest import HEAD
from tests.fuzz.mutations import damage_json
from tests.sw.tasks.predicting import predict

HOST = Host(preprocessing=Preprocessing(resize="native", overlap=0.5), head=HEAD, names=("ship",))
SHAPES = {"sides": (1, 8, 4, 6), "logits": (1, 1, 4, 6)}


def case(random, folder):
    content, shapes = json.loads(HOST.to_json()), {name: list(shape) for name, shape in SHAPES.items()}
    if random.random() < 0.8:
        damage_json(random, content)
    else:
        shape = random.choice(list(shapes.values()))
        shape[random.randrange(1, 4) :] = random.choice([[], [8], [2, 2], [8, 4, 6], [0, 4, 6]])
    noise = np.random.default_rng(0)
    outputs = {name: noise.standard_normal(shape, np.float32) for name, shape in shapes.items()}
    cv2.imwrite(str(folder / "a.png"), noise.integers(2**16, size=(40, 60), dtype=np.uint16))
    boxes = predict(
        lambda frame: outputs, (1, 32, 48), Host.from_json(json.dumps(content)), folder / "a.png"
    ).found.boxes
    assert ((boxes >= 0) & (boxes <= [60, 40, 60, 40])).all()
