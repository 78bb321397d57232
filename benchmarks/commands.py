"""Time and peak memory of the commands, each in a new process, on the shipped model and synthetic scenes.

    python benchmarks/commands.py

Inputs come in two sizes, ten times apart, to show that time follows the work and memory does not follow the frames.
"""

import os
import subprocess
import sys
import tempfile
import time

# Made in another process, since a child's peak memory starts from its parent's.
MAKE_INPUTS = """
import os, cv2, numpy as np, spikedet
from spikedet.sw.data.synthetic import sar_scene

spikedet.demo()
(shape,) = spikedet.inspect("demo/model.spk").to_json()["inputs"].values()
scene, boxes = sar_scene(*shape[2:])
first, last = np.hsplit(boxes / np.tile(scene.shape[::-1], 2), 2)
for count in (20, 200):
    np.save(f"{count}.npy", np.broadcast_to(scene / np.float32(255), (count, *shape[1:])))
    os.makedirs(f"{count}/val")
    for number in range(count):
        cv2.imwrite(f"{count}/val/{number}.jpg", scene)
        np.savetxt(f"{count}/val/{number}.txt", np.column_stack([[0] * len(boxes), (first + last) / 2, last - first]))
for side in (3162, 10000):
    cv2.imwrite(f"{side}.tif", np.tile(scene * np.uint16(257), (40, 40))[:side, :side])
"""
COMMANDS = [
    "--help",
    "demo",
    "compile demo/model.onnx -o model.spk",
    "inspect model.spk",
    "verilog core -o core.v",
    "run model.spk 20/val/0.jpg",
    *(f"run model.spk {count}.npy --json out.json --outputs out.npz" for count in (20, 200)),
    *(f"run model.spk {side}.tif --json out.json" for side in (3162, 10000)),
    *(f"eval model.spk {count}" for count in (20, 200)),
    "energy demo/model.onnx 20",
]


def main():
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run([sys.executable, "-c", MAKE_INPUTS], cwd=folder, check=True)
        print("| Command | CPU s | Wall s | Peak MiB |\n|---|---|---|---|")
        for command in COMMANDS:
            start = time.perf_counter()
            words = [sys.executable, "-m", "spikedet", *command.split()]
            process = subprocess.Popen(words, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
            _, status, usage = os.wait4(process.pid, 0)
            if status:
                sys.exit(f"`spikedet {command}` failed.")
            cpu, wall = usage.ru_utime + usage.ru_stime, time.perf_counter() - start
            print(f"| `{command}` | {cpu:.2f} | {wall:.2f} | {usage.ru_maxrss / 1024:.0f} |", flush=True)


if __name__ == "__main__":
    main()
