"""The package as a whole: which files it has, and which of an earlier package's may be replaced."""

import hashlib
import json
import re
from contextlib import suppress
from dataclasses import dataclass
from importlib.metadata import distribution
from mmap import mmap
from pathlib import Path
from typing import Any

from spikedet.report.package.bench import bench_files
from spikedet.report.package.description import c_header, describe_program
from spikedet.report.package.hardware import hardware_files, ram_sizes
from spikedet.report.package.render import HERE, comment, notice, render
from spikedet.sim.board import core_driver
from spikedet.sim.ports import Floats
from spikedet.spec import registers
from spikedet.spec.host import Host
from spikedet.spec.image import raw_image
from spikedet.spec.program import Program
from spikedet.spec.target import PAGE_BYTES
from spikedet.support import guard
from spikedet.support.errors import SpikedetError

MANIFEST = "SHA256SUMS"
MAX_PREFIX = 40


@dataclass(frozen=True)
class Package:
    """`task` is what the C runtime makes of the outputs: `detect`, `classify`, `segment`, or `raw` for nothing."""

    folder: Path
    top: str
    files: tuple[str, ...]
    task: str
    takes_images: bool
    memory_bytes: int
    bench_cycles: int

    def to_json(self) -> dict[str, Any]:
        return vars(self) | {"folder": str(self.folder)}


def check_prefix(prefix: str) -> None:
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9]*(_[A-Za-z0-9]+)*", prefix) or len(prefix) > MAX_PREFIX:
        raise SpikedetError(
            f"The prefix {prefix!r} cannot begin names in Verilog and C. Give up to {MAX_PREFIX} letters and digits,"
            " with a letter first and single underscores between them, such as ship_net."
        )


def package_files(
    program: Program, host: Host, frame: Floats, prefix: str, folder: Path
) -> tuple[dict[str, bytes], Package]:
    about, model = describe_program(program, host), f"{prefix}_net"
    hardware, ports = hardware_files(program.target, prefix)
    bench, cycles = bench_files(program, about, frame, prefix, ports)
    values = {"prefix": prefix, "about": about, "target": program.target, "cycles": cycles}
    texts = {
        "README.md": render("README.md", **values, ram_sizes=ram_sizes(hardware[f"rtl/{prefix}_rams.csv"])),
        "LICENSE": distribution("spikedet").read_text("licenses/LICENSE") or "\n".join(notice()),
        "Makefile": render("Makefile", **values),
        **hardware,
        **bench,
        **{f"host/{name}": text for name, text in runtime_sources().items()},
        f"host/{model}.h": c_header(about, model),
        f"host/{model}.json": json.dumps(about) + "\n",
        "host/spikedet_driver.py": comment("#") + Path(core_driver.__file__).read_text(encoding="utf-8"),
    }
    files = {name: text.encode() for name, text in texts.items()} | {f"host/{model}.bin": raw_image(program)}
    files[MANIFEST] = "".join(f"{_digest(content)}  {name}\n" for name, content in files.items()).encode()
    takes_images = bool(about["inputs"][0]["from_pixel"])
    summary = Package(folder, f"{prefix}_axi", tuple(files), about["task"], takes_images, about["memory_bytes"], cycles)
    return files, summary


def runtime_sources() -> dict[str, str]:
    """Return the C runtime, which is the same for every model."""
    texts = {path.name: path.read_text(encoding="utf-8") for path in sorted((HERE / "c").glob("*.[ch]"))}
    texts["spikedet_registers.h"] = render("registers.h", alignment=PAGE_BYTES, **registers.as_table())
    return {name: comment("//") + text for name, text in texts.items()}


def replaceable(folder: Path, prefix: str) -> guard.Kind:
    """Users edit a package, to put in their RAM macros for one, so only untouched files are replaced."""
    manifest = b""
    with suppress(OSError):
        manifest = (folder / MANIFEST).read_bytes()
    listed = {name.decode(): digest.decode() for digest, name in re.findall(rb"(?m)^(\w{64})  ([\w./]+)$", manifest)}
    if "host/spikedet_driver.py" not in listed:
        return guard.Kind("a file of the package", None, lambda content: False)
    for name, digest in listed.items():
        with suppress(OSError):  # The guard reports a file that cannot be read.
            _check_earlier_file(folder, name, digest, prefix)
    digests = {*listed.values(), _digest(manifest)}
    return guard.Kind("a file of the package", None, lambda content: _digest(content) in digests)


def _check_earlier_file(folder: Path, name: str, digest: str, prefix: str) -> None:
    content = (folder / name).read_bytes()
    # Under another prefix, the old modules would stay behind, with a bench whose values are no longer theirs.
    if (top := re.fullmatch(r"rtl/(\w+)_axi\.v", name)) and top[1] != prefix:
        raise SpikedetError(
            f"{folder} holds a package with the prefix {top[1]}. Give --prefix {top[1]} to write it again,"
            " or choose another folder."
        )
    if _digest(content) != digest:
        raise SpikedetError(
            f"{folder / name} has been edited, and the package would be written over it. Move it aside, or choose"
            " another folder."
        )


def _digest(content: bytes | mmap) -> str:
    return hashlib.sha256(content).hexdigest()
