"""Draw a small dataset of discs and frames in YOLO's layout, to try the tutorial without data of your own.

python examples/toy_dataset.py data
"""

import sys
from pathlib import Path

import cv2
import numpy as np

SIDE = 64
IMAGES = {"train": 96, "val": 16}
NAMES = ["disc", "frame"]

if len(sys.argv) != 2 or Path(sys.argv[1]).exists():
    sys.exit("Name a new folder, as in: python examples/toy_dataset.py data")
folder, random = Path(sys.argv[1]), np.random.default_rng(0)

for split, count in IMAGES.items():
    images, labels = folder / "images" / split, folder / "labels" / split
    images.mkdir(parents=True)
    labels.mkdir(parents=True)
    for number in range(count):
        image = random.integers(0, 40, (SIDE, SIDE), np.uint8)
        kind, radius = number % len(NAMES), int(random.integers(8, 15))
        x, y = random.integers(radius + 2, SIDE - radius - 2, 2).tolist()
        if NAMES[kind] == "disc":
            cv2.circle(image, (x, y), radius, 220, cv2.FILLED)
        else:
            cv2.rectangle(image, (x - radius, y - radius), (x + radius, y + radius), 220, 2)
        cv2.imwrite(str(images / f"{number:03}.png"), image)
        size = (2 * radius + 1) / SIDE
        (labels / f"{number:03}.txt").write_text(f"{kind} {(x + 0.5) / SIDE} {(y + 0.5) / SIDE} {size} {size}\n")

(folder / "data.yaml").write_text(f"train: images/train\nval: images/val\nnames: [{', '.join(NAMES)}]\n")
print(f"Wrote {sum(IMAGES.values())} images and {folder / 'data.yaml'}.")
