"""The one guard against loss: an output never replaces an input, nor a file that holds something else."""

import mmap
import os
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from spikedet.support.errors import SpikedetError
from spikedet.support.files import File, replaced_together

HEAD_BYTES = 2**20
MARK = b"written by spikedet"  # It ends the files that nothing else would tell from a user's own.
TAIL_BYTES = 64

Test = Callable[[mmap.mmap], object]


def _anywhere(pattern: bytes) -> Test:
    return lambda content: content.rfind(pattern) >= 0


def _in_head(pattern: bytes) -> Test:
    return lambda content: re.search(pattern, content[:HEAD_BYTES])


def _near_an_end(pattern: bytes) -> Test:
    """A large scene's detections come before any of its figures, but the mean closes the file."""
    return lambda content: re.search(pattern, content[:HEAD_BYTES]) or re.search(pattern, content[-HEAD_BYTES:])


def _marked(content: mmap.mmap) -> bool:
    return MARK in content[-TAIL_BYTES:]


@dataclass(frozen=True)
class Kind:
    """A kind of output. It replaces a file that is `ours`, or text under its `suffix` that is not `theirs`."""

    description: str
    suffix: str | None
    ours: Test
    theirs: Test = lambda content: False


RESULTS = Kind(
    "results",
    ".json",
    _near_an_end(
        rb'"(dense_macs|energy_mj|map50_95|top1|miou|flip_flops|duration_us|history'
        rb'|logic_mj|bench_cycles|heat_maps|wishes)": ?'
    ),
    _in_head(rb'"(annotations?|categories|category_id|file_?name|shapes|bbox|boxes|regions|objects|labels?)"\s*:'),
)
COCO_RESULTS = Kind("COCO results", ".json", _in_head(rb'\A\[\s*(\]|\{[^{}]*"bbox"[^{}]*"score")'), RESULTS.theirs)
TABLE = Kind(
    "a table",
    ".csv",
    _in_head(rb"\A[^\n]*\b(dense_macs|cycles)\b"),
    _in_head(rb"(?i)\A[^\n]*(x_?(min|1)|bbox|label|class|file|image|polarity|\bx\b|\d[,;]\s*-?\d)"),
)
PAGE = Kind(
    "a report",
    ".html",
    _in_head(rb'content="spikedet"|on the spikedet core|The design space of'),
    _in_head(rb"(?i)<html"),
)
LATEX = Kind("a table", ".tex", _in_head(rb"\A% spikedet"), _in_head(rb"\\(documentclass|(sub)*section|chapter)\b"))
SETTINGS = Kind("settings", ".toml", _in_head(rb"\A#.*spikedet"), _in_head(rb"(?m)^\[(project|tool)\b"))
PROGRAM = Kind("a program", ".spk", _in_head(rb'(?s)\A.{8}\{"__metadata__":\{"spikedet(\.program)?"'))
CHECKPOINT = Kind("a checkpoint", ".safetensors", _in_head(rb'"spikedet\.checkpoint"'))
EXPORT = Kind("an exported model", ".onnx", _anywhere(b"spikedet.host"))
INTEGER_MODEL = Kind("an integer model", ".onnx", _in_head(rb"(?s)\A\x08.\x12\x08spikedet"))
ARRAYS = Kind("a network's outputs", ".npz", _marked)
VIDEO = Kind("a video", None, _marked)
PICTURE = Kind("a picture", ".png", _marked)
DETECTIONS_PICTURE = Kind("a picture", ".png", _in_head(rb"\A\x89PNG"))  # Release 0.1 left no mark in these.
WAVEFORM = Kind("a waveform", ".vcd", _in_head(rb"\$timescale"))
VERILOG = Kind("Verilog", ".v", _in_head(rb"\A//.*spikedet"), _in_head(rb"\bmodule\b"))
C_HEADER = Kind("a C header", None, _in_head(rb"#define \w+_HEADER_VERSION"))
BITSTREAM = Kind("a bitstream", ".bit", _in_head(rb"\xff\xff\xbd\xb3"))

Output = tuple[File | None, Kind]


class Guard:
    """It checks outputs before the work starts. More inputs may be named as they become known."""

    def __init__(self, outputs: Iterable[Output], inputs: Iterable[File] = ()) -> None:
        named = [(_as_path(file, kind), kind) for file, kind in outputs if file]
        self.paths = [path for path, _ in named]
        for path in self.paths:
            _check_place(path)
        self.spare(inputs)
        seen = set()
        for path, kind in named:
            if _identity(path) in seen:
                raise _in_use(path)
            seen.add(_identity(path))
            _check_content(path, kind)

    def spare(self, inputs: Iterable[File]) -> None:
        if existing := {_identity(path): path for path in self.paths if os.path.exists(path)}:  # noqa: PTH110
            for identity in map(_identity, inputs):
                if identity in existing:
                    raise _in_use(existing[identity])


@contextmanager
def guarded(outputs: Iterable[Output], inputs: Iterable[File] = ()) -> Iterator[Guard]:
    """Check the outputs, and put all of them in place together once the block has succeeded."""
    guard = Guard(outputs, inputs)
    with replaced_together(guard.paths):
        yield guard


def _as_path(file: object, kind: Kind) -> Path:
    if not isinstance(file, str | os.PathLike):
        raise SpikedetError(f"To write {kind.description}, give the name of a file, and not {file!r}.")
    return Path(file)


def _in_use(path: Path) -> SpikedetError:
    return SpikedetError(f"{path} is also an input or another output. Choose another name.")


def _check_place(output: Path) -> None:
    path = Path(os.path.realpath(output))
    if path.exists() and not path.is_file():
        raise SpikedetError(f"{output} is a folder or a device. Name a file.")
    folder = next(parent for parent in path.parents if parent.exists())
    if not folder.is_dir() or not os.access(folder, os.W_OK):
        raise SpikedetError(f"Cannot write {output}: {folder} is not a folder that you may write in.")


def _check_content(path: Path, kind: Kind) -> None:
    try:
        if not path.is_file() or not path.stat().st_size:
            return
        with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
            text = not re.search(rb"[\x00-\x08\x0e-\x1a]", content[:HEAD_BYTES])
            if kind.ours(content) or (text and path.suffix.lower() == kind.suffix and not kind.theirs(content)):
                return
    except OSError as error:
        raise SpikedetError(f"Cannot tell what {path} holds: {error.strerror}. Choose another name.") from error
    remedy = "Choose another name" if kind.suffix in (None, path.suffix.lower()) else f"Name a {kind.suffix} file"
    raise SpikedetError(
        f"That would write {kind.description} over {path}, which holds something else. {remedy}, or delete that one."
    )


def _identity(file: File) -> object:
    """This is equal for all the names of one file, such as those in another letter case on macOS and Windows."""
    try:
        status = Path(file).stat()
    except OSError:
        return os.path.realpath(file)
    return status.st_dev, status.st_ino
