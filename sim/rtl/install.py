"""Installs Verilator and a C++ compiler from conda-forge: `python -m spikedet.sim.rtl.install SPEC PREFIX DOWNLOADS`.

It is a process of its own because rattler needs an event loop, and a notebook's is already running.
"""

import asyncio
import sys
from pathlib import Path

import rattler


async def install(spec: str, prefix: Path, downloads: Path) -> None:
    records = await rattler.solve(
        ["conda-forge"],
        [spec],
        gateway=rattler.Gateway(cache_dir=downloads / "index"),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    await rattler.install(records, prefix, cache_dir=downloads / "packages", show_progress=False)


if __name__ == "__main__":
    asyncio.run(install(sys.argv[1], Path(sys.argv[2]), Path(sys.argv[3])))
