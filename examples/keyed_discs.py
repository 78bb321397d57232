"""Write a synthetic segmentation dataset that cannot be solved without looking across the whole picture.

    python examples/keyed_discs.py discs

A band at one side of each picture is the key. Discs on the far side match it if they have its colour.
"""

import argparse
from pathlib import Path

import cv2
import numpy as np

SIDE, BAND, RADIUS = 128, 24, 12
COLOURS = np.array([(200, 50, 50), (50, 200, 50), (50, 50, 200)])
CLASSES = ("background", "key", "matching disc", "other disc")


def picture(rng):
    image, mask = np.zeros((SIDE, SIDE, 3), np.uint8), np.zeros((SIDE, SIDE), np.uint8)
    key = rng.integers(len(COLOURS))
    image[:, :BAND], mask[:, :BAND] = COLOURS[key], 1
    for y in range(SIDE // 8, SIDE, SIDE // 4):
        colour, centre = rng.integers(len(COLOURS)), (int(rng.integers(SIDE - 24, SIDE - 8)), y)
        cv2.circle(image, centre, RADIUS, COLOURS[colour].tolist(), cv2.FILLED)
        cv2.circle(mask, centre, RADIUS, 2 if colour == key else 3, cv2.FILLED)
    image += rng.integers(0, 50, image.shape, np.uint8)
    turns = rng.integers(4)
    return np.rot90(image, turns), np.rot90(mask, turns)


parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
parser.add_argument("folder", type=Path)
folder, rng = parser.parse_args().folder, np.random.default_rng(0)
for split, count in (("train", 400), ("val", 100)):
    for number in range(count):
        for kind, pixels in zip(("images", "masks"), picture(rng), strict=True):
            (folder / kind / split).mkdir(parents=True, exist_ok=True)
            cv2.imwrite(folder / kind / split / f"{number}.png", pixels)
(folder / "data.yaml").write_text(f"train: images/train\nval: images/val\nnames: [{', '.join(CLASSES)}]\n")
