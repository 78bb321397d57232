"""Time one sample through each front end and one detector behind it, as SDA's supplement does.

python benchmarks/event_front_ends.py RECORDING

The weights are untrained. The front ends run on the host in NumPy, and DASNN-S in PyTorch.
"""

import argparse
import time
import timeit

import torch

from spikedet import events, nn

FRONT_ENDS = {"counts": {"slices": 4}, "eas": {"slices": 4}, "sda": {"slices": 12}}
FRONT_ENDS["sda-mtf"] = {"slices": 12, "coarse_slices": 4, "slots": 3}
GEN1_FRAME = 256, 320


def milliseconds(work):
    return 1000 * min(timeit.repeat(work, timer=time.process_time, number=1, repeat=3))


parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
parser.add_argument("recording")
recording = events.open_recording(parser.parse_args().recording)
end, window_us = recording.summary.last_us, min(240_000, recording.summary.duration_us + 1)
(window,) = events.windows(recording, [end], window_us)
print(f"{len(window):,} events in {window_us / 1000:.0f} ms, of which {GEN1_FRAME} pixels are counted")
for name, keys in FRONT_ENDS.items():
    settings = nn.EventFrontEnd(events.EventInput(front_end=name, window_us=window_us, **keys)).describe()

    def front_end(settings=settings):
        events.to_pixels(settings, events.count_slices(window, end, settings, GEN1_FRAME[::-1]))

    print(f"{name}: {milliseconds(front_end):.1f} ms")
detector, frame = nn.DASNN("s").eval().requires_grad_(False), torch.rand(1, 2, *GEN1_FRAME)
print(f"DASNN-S: {milliseconds(lambda: detector(frame)):.0f} ms")
