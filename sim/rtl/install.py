"""Installs a tool from conda-forge into the cache.

That takes a process of its own because rattler needs an event loop, and a notebook's is already running.
"""

import asyncio
import platform
import subprocess
import sys
from pathlib import Path

from spikedet.support.cache import cache_root, cached_folder
from spikedet.support.errors import SpikedetError
from spikedet.support.progress import Progress, no_progress


def installed(kind: str, package: str, name: str, instead: str = "", progress: Progress = no_progress) -> Path:
    """Return the folder in the cache that holds a package from conda-forge, which is set up on first use."""

    def fill(prefix: Path) -> None:
        progress(f"Setting up {name} from conda-forge, once", 0, None)
        command = [sys.executable, "-m", "spikedet.sim.rtl.install", package, prefix, cache_root() / "downloads"]
        done = subprocess.run(list(map(str, command)), capture_output=True, text=True, errors="replace")
        if done.returncode:
            cause = done.stderr.strip().rpartition("Error: ")[2][-500:]
            raise SpikedetError(
                f"Cannot set up {name} from conda-forge: {cause}\nIt needs a network connection once, and Linux or"
                f" macOS.{instead}"
            )

    return cached_folder(kind, (package, sys.platform, platform.machine()), fill)


async def install(spec: str, prefix: Path, downloads: Path) -> None:
    import rattler  # Only the process that installs needs it.

    records = await rattler.solve(
        ["conda-forge"],
        [spec],
        gateway=rattler.Gateway(cache_dir=downloads / "index"),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    await rattler.install(records, prefix, cache_dir=downloads / "packages", show_progress=False)


if __name__ == "__main__":
    asyncio.run(install(sys.argv[1], Path(sys.argv[2]), Path(sys.argv[3])))
