"""Events decoded in a second of CPU time, from files in the page cache.

python benchmarks/event_decoding.py [RECORDING...]

A DAT file of 20 million random events is always measured.
"""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from spikedet.events import Events, open_recording
from spikedet.sw.events.formats.prophesee import simulated_dat

COUNT = 20_000_000
SIZE = (304, 240)


def measure(path):
    seconds = []
    for _ in range(3):
        started = time.process_time()
        events = sum(map(len, open_recording(path).chunks()))
        seconds.append(time.process_time() - started)
    print(f"{path.name}: {events:,} events at {events / min(seconds) / 1e6:.0f} M a second")


with tempfile.TemporaryDirectory() as folder:
    rng = np.random.default_rng(0)
    events = Events(np.arange(COUNT), *(rng.integers(limit, size=COUNT, dtype=np.uint16) for limit in (*SIZE, 2)))
    generated = Path(folder, "generated.dat")
    generated.write_bytes(simulated_dat(events, SIZE))
    for path in [generated, *map(Path, sys.argv[1:])]:
        measure(path)
