"""One model and one image on three sizes of core: the same detections, at different speeds and energies.

After `spikedet demo`:

    python examples/compare_targets.py demo/model.onnx demo/synthetic_scene.png
"""

import sys

import spikedet


def main(model, image):
    for target in ("small", "default", "large"):
        program = spikedet.compile(model, target=target).program
        (frame,) = spikedet.run(program, image).frames
        figures = frame.figures
        print(
            f"{program.target.lanes:4} lanes: {len(frame.detections)} found, {figures['cycles']:12,} cycles, "
            f"{figures['energy_mj']['total']:.3f} mJ (modelled)"
        )


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    main(*sys.argv[1:])
