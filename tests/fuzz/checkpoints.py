"""The shipped checkpoint with a wrong description, a wrong tensor or damaged bytes."""

import json
from functools import cache
from importlib import resources

import numpy as np
import safetensors.numpy

from spikedet.sw.training.checkpoint import METADATA_KEY, load_network
from tests.fuzz.mutations import damage_json, damaged_array, damaged_bytes


@cache
def whole():
    with safetensors.safe_open(resources.files("spikedet.sw") / "pretrained/ssdd.safetensors", "numpy") as file:
        description = json.loads(file.metadata()[METADATA_KEY]) | {"history": [], "version": 1}  # which has no checksum
        return json.dumps(description), {name: file.get_tensor(name) for name in file.offset_keys()}


def case(random, folder):
    text, tensors = whole()
    description, tensors, name = json.loads(text), dict(tensors), random.choice(list(tensors))
    kind = random.randrange(8)
    if kind < 4:
        damage_json(random, random.choice([description, description["host"], description["shape"]]))
    elif kind < 6:
        tensors[name] = damaged_array(random, tensors[name])
    elif kind == 6:
        tensors[random.choice(["", "model/", f"other/{name}"])] = tensors.pop(name)
    content = safetensors.numpy.save(tensors, {METADATA_KEY: json.dumps(description)})
    (folder / "a.safetensors").write_bytes(damaged_bytes(random, content) if kind == 7 else content)
    detector = load_network(folder / "a.safetensors")
    outputs = detector.forward(np.ones((1, detector.shape[0], 32, 32), np.float32))
    assert not any(np.isnan(output).any() for output in outputs.values())
