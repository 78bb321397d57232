"""Does tiling lose objects? Score a dataset's validation images one by one, and then packed into one large scene.

    python benchmarks/mosaic.py MODEL DATA [--side 10000]

The images are laid edge to edge in rows, over and over, so tiles and their seams fall anywhere on them.
"""

import argparse
import itertools
import resource
import tempfile
import time
from pathlib import Path

import cv2
import numpy as np

import spikedet
from spikedet.sw.data import load_dataset, read_image


def write_mosaic(dataset, side, folder):
    """Write the scene and its labels as a YOLO folder, and return how many images it holds."""
    scene, labels = np.zeros((side, side), np.uint8), []
    left = top = bottom = 0
    for count, sample in enumerate(itertools.cycle(dataset.val)):
        if left + sample.width > side:
            left, top = 0, bottom
        if top + sample.height > side:
            cv2.imwrite(str(folder / "scene.tif"), scene)
            np.savetxt(folder / "scene.txt", np.vstack(labels), "%d %.8f %.8f %.8f %.8f")
            (folder / "classes.txt").write_text("\n".join(dataset.names), encoding="utf-8")
            return count
        scene[top : top + sample.height, left : left + sample.width] = read_image(sample.path, 1)[..., 0]
        first, last = np.hsplit((sample.boxes + np.array([left, top, left, top])) / side, 2)
        labels.append(np.column_stack([sample.classes, (first + last) / 2, last - first]))
        left, bottom = left + sample.width, max(bottom, top + sample.height)
    raise AssertionError("the cycle never ends")


def score(name, model, data):
    start = time.process_time()
    result = spikedet.eval(model, data)
    tiles = f", {result.summary.tiles} tiles" if result.summary else ""
    print(
        f"{name}: mAP50 {100 * result.map50:.1f}, mAP50:95 {100 * result.map50_95:.1f}{tiles}, "
        f"{time.process_time() - start:.0f} s of CPU, "
        f"peak memory {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024:.0f} MiB"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model")
    parser.add_argument("data")
    parser.add_argument("--side", type=int, default=10_000)
    arguments = parser.parse_args()
    score("One by one", arguments.model, arguments.data)
    with tempfile.TemporaryDirectory() as folder:
        count = write_mosaic(load_dataset(arguments.data, ["val"]), arguments.side, Path(folder))
        score(f"{count} images in a {arguments.side}² scene", arguments.model, folder)


if __name__ == "__main__":
    main()
