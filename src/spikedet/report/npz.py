"""Saving a network's outputs for any number of frames, without holding them in memory."""

import shutil
import tempfile
import zipfile
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO

import numpy as np

from spikedet.support.files import replacing
from spikedet.support.guard import MARK


@contextmanager
def npz_stream(path: Path | str) -> Iterator[Callable[[Mapping[str, np.ndarray]], None]]:
    """Yield a function that takes one frame's outputs. The file has each as float32, joined along the first axis."""
    with replacing(path) as scratch, ExitStack() as stack:
        spools: dict[str, tuple[IO[bytes], tuple[int, ...]]] = {}
        lengths: Counter[str] = Counter()

        def add(outputs: Mapping[str, np.ndarray]) -> None:
            for name, output in outputs.items():
                values = np.ascontiguousarray(output, "<f4")
                if name not in spools:
                    spools[name] = stack.enter_context(tempfile.TemporaryFile(dir=scratch.parent)), values.shape[1:]
                spools[name][0].write(values.data)
                lengths[name] += len(values)

        yield add
        with zipfile.ZipFile(scratch, "w") as archive:
            archive.comment = MARK
            for name, (spool, shape) in spools.items():
                with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                    header = {"descr": "<f4", "fortran_order": False, "shape": (lengths[name], *shape)}
                    np.lib.format.write_array_header_1_0(member, header)
                    spool.seek(0)
                    shutil.copyfileobj(spool, member)
