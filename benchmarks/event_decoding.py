"""Events decoded in a second of CPU time, from files in the page cache.

python benchmarks/event_decoding.py [RECORDING...]

A DAT file of 20 million random events is always measured.
"""

import argparse
import tempfile
import time
from pathlib import Path

import workloads

from spikedet.events import open_recording

COUNT = 20_000_000


def measure(path):
    seconds = []
    for _ in range(3):
        started = time.process_time()
        events = sum(map(len, open_recording(path).chunks()))
        seconds.append(time.process_time() - started)
    print(f"{path.name}: {events:,} events at {events / min(seconds) / 1e6:.0f} M a second")


parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
parser.add_argument("recordings", type=Path, nargs="*")
arguments = parser.parse_args()
with tempfile.TemporaryDirectory() as folder:
    generated = Path(folder, "generated.dat")
    workloads.recording(generated, COUNT)
    for path in [generated, *arguments.recordings]:
        measure(path)
