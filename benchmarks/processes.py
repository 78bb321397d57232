"""Time and peak memory of a new Python process. POSIX only."""

import subprocess
import sys
from typing import NamedTuple

# A child's peak memory starts at its parent's, so a small process starts each one.
LAUNCHER = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], check=True)
wall, usage = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN)
print(f"\\n{wall} {usage.ru_utime + usage.ru_stime} {usage.ru_maxrss}")
"""


class Usage(NamedTuple):
    wall: float
    cpu: float
    mebibytes: float
    printed: str


def python(*words, interpreter=sys.executable, **options):
    """`options` are those of `subprocess.run`."""
    launch = [sys.executable, "-c", LAUNCHER, *map(str, (interpreter, *words))]
    done = subprocess.run(launch, capture_output=True, text=True, check=False, **options)
    if done.returncode:
        sys.exit(f"{' '.join(launch[4:])} failed:\n{done.stderr}")
    printed, _, figures = done.stdout.rstrip().rpartition("\n")
    wall, cpu, peak = map(float, figures.split())
    return Usage(wall, cpu, peak / (2**20 if sys.platform == "darwin" else 2**10), printed)


def command(*words, **options):
    return python("-m", "spikedet", *words, **options)
