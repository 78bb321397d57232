"""A run's folder, which holds one run and is written by one command at a time."""

import hashlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from filelock import FileLock, Timeout

from spikedet.support.errors import SpikedetError
from spikedet.sw.data import Dataset
from spikedet.sw.training.checkpoint import VERSION, Checkpoint, Description

LOCK_NAME = ".spikedet-lock"


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.last, self.best, self.model = (path / f"{name}.safetensors" for name in ("last", "best", "model"))
        self.onnx, self.history, self.curves = path / "model.onnx", path / "history.csv", path / "curves.png"

    @contextmanager
    def held(self) -> Iterator[None]:
        """Keep other commands out. The system frees the lock when its process ends, however that happens."""
        lock = FileLock(self.path / LOCK_NAME, timeout=0)
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            lock.acquire()
        except Timeout as error:
            raise SpikedetError(
                f"Another `train` is using {self.path}. Wait for it, or choose another folder."
            ) from error
        except OSError as error:
            raise SpikedetError(f"Cannot make the folder {self.path}: {error.strerror}. Choose another.") from error
        try:
            yield
        finally:
            lock.release()

    def earlier_run(self, description: Description) -> Checkpoint | None:
        """Give the checkpoint to resume from. A file that this run did not write is refused, so that none is lost."""
        if not self.last.exists():
            self._refuse([self.onnx, self.model, self.best, self.history, self.curves])
            return None
        earlier = Checkpoint.load(self.last)
        further = f"To train it further, give {self.last} as `weights`."
        if earlier.description.version != VERSION:
            raise SpikedetError(f"{self.path} holds a run of an earlier spikedet. Choose another folder. {further}")
        if not _same_run(earlier.description, description):
            changed = [key for key, value in description.recipe if getattr(earlier.description.recipe, key) != value]
            raise SpikedetError(
                f"{self.path} holds a run with different {', '.join(changed) or 'data or weights'}. Repeat its "
                f"command to resume it, or choose another folder. {further}"
            )
        kept = (file for file in (self.best, self.model) if file.exists())
        self._refuse(file for file in kept if not _same_run(Checkpoint.load(file).description, description))
        self._refuse([] if self.model.exists() else [self.onnx])
        return earlier

    def _refuse(self, files: Iterable[Path]) -> None:
        for file in filter(Path.exists, files):
            what = "a file" if file in (self.history, self.curves) else "a model"
            raise SpikedetError(
                f"{self.path} already holds {what}, {file.name}, that this run would replace. "
                "Choose another folder, or move that file."
            )


def _same_run(first: Description, second: Description) -> bool:
    return first.model_copy(update={"history": ()}) == second.model_copy(update={"history": ()})


def data_digest(dataset: Dataset, checkpoints: Iterable[Path], network: str) -> str:
    """Tell one run's pixels, labels, starting weights and layers from another's, wherever the files have moved."""
    digest = hashlib.sha256(f"{network} {len(dataset.train)}".encode())
    for sample in (*dataset.train, *dataset.val):
        for value in vars(sample).values():
            if isinstance(value, np.ndarray | int):
                digest.update(np.asarray(value).tobytes())
    left_out = {*dataset.described_by, *dataset.skipped}  # A `data.yaml` or a list may hold the files' places.
    for path in (*checkpoints, *(file for file in dataset.files() if file not in left_out)):
        with path.open("rb") as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()
