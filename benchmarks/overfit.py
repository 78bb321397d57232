"""Does the 80-class path learn? Train on a few COCO images with no augmentation, and score on the same images.

python benchmarks/overfit.py coco/images/train2017 -o runs/overfit
"""

import argparse
from pathlib import Path

import yaml

import spikedet

CLASSES = 80
NO_AUGMENTATION = dict.fromkeys(
    ("mosaic", "zoom", "stretch", "translate", "flip", "hue", "saturation", "brightness", "gamma"), 0
)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("images", type=Path, help="a folder in the YOLO layout")
    parser.add_argument("-o", "--output", type=Path, required=True)
    parser.add_argument("--count", type=int, default=32)
    arguments = parser.parse_args()

    output, images = arguments.output, sorted(arguments.images.resolve().glob("*.jpg"))[: arguments.count]
    output.mkdir(parents=True, exist_ok=True)
    (output / "images.txt").write_text("\n".join(map(str, images)), encoding="utf-8")
    data = output / "data.yaml"
    data.write_text(yaml.safe_dump({"train": "images.txt", "val": "images.txt", "nc": CLASSES}), encoding="utf-8")

    trained = spikedet.train(data, output, preset="laptop", batch=8, epochs=10, least_epoch=400, **NO_AUGMENTATION)
    spikedet.compile(trained.onnx, output / "model.spk")
    for model in (trained.checkpoint, output / "model.spk"):
        scores = spikedet.eval(model, data)
        print(f"{model.name}: mAP50 {100 * scores.map50:.1f}, mAP50:95 {100 * scores.map50_95:.1f}")


if __name__ == "__main__":
    main()
