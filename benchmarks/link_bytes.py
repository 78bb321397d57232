"""Counts the bytes that a frame of the shipped model takes to a board, on every fourth image of a folder.

python benchmarks/link_bytes.py ssdd/images/val
"""

import argparse
from pathlib import Path

import cv2
import numpy as np

from spikedet.sim.board.driver import CHUNK_BYTES
from spikedet.sim.board.link import Request
from spikedet.spec import codec
from spikedet.spec.link import WORD_BYTES, Operation
from spikedet.sw.data import list_images, read_image

HEIGHT, WIDTH = 416, 512


def sizes(path: Path) -> dict[str, int]:
    image = read_image(path, 1)[:HEIGHT, :WIDTH, 0]
    frame = np.pad(image, ((0, HEIGHT - image.shape[0]), (0, WIDTH - image.shape[1])))
    chunks = frame.reshape(-1, CHUNK_BYTES // WORD_BYTES, WORD_BYTES)
    requests = [Request(Operation.WRITE_MEMORY, 0, len(chunk) - 1, chunk.tobytes()) for chunk in chunks]
    return {
        "plain": frame.size,
        "in the core's codec": WORD_BYTES * int(codec.measure(chunks)[:, 0].sum()),
        "as the link's requests": sum(len(request.encode(0)) for request in requests),
        "as a PNG": len(cv2.imencode(".png", frame)[1]),
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("images", type=Path)
    rows = [sizes(path) for path in list_images(parser.parse_args().images)[::4]]
    print(f"The mean bytes of the first tile of {len(rows)} images:")
    for name in rows[0]:
        print(f"{np.mean([row[name] for row in rows]):10,.0f}  {name}")
