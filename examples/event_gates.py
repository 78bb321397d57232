"""Draw the gates R and F of a model's SDA neurons as heat maps, for the last window of a recording.

python examples/event_gates.py run/model.onnx recording.dat gates.png
"""

import sys

import cv2
import numpy as np

from spikedet import events

model, file, output = sys.argv[1:]
front_end, recording = events.read_front_end(model), events.open_recording(file)
if not front_end.layers:
    sys.exit(f"{model} counts events, and has no gates. Train with --front-end sda or sda-mtf.")
end = recording.summary.last_us
(window,) = events.windows(recording, [end], front_end.window_us)
counts = events.count_slices(window, end, front_end, recording.size)

rows = {"events": list(counts / 4), "R": [], "F": []}


def keep(layer, r, f, spikes):
    if layer == 0:  # the fine neurons; SDA-MTF has coarse ones too
        rows["R"].append(r)
        rows["F"].append(f)


def heat_map(polarities, title):
    """The mean of both polarities, from black at 0 to yellow at 1."""
    picture = cv2.applyColorMap((255 * polarities.mean(axis=0).clip(0, 1)).astype(np.uint8), cv2.COLORMAP_INFERNO)
    return cv2.putText(picture, title, (4, 16), cv2.FONT_HERSHEY_SIMPLEX, 0.5, (255, 255, 255), 1, cv2.LINE_AA)


events.represent(front_end, counts, keep)
slice_ms = front_end.window_us / front_end.slices / 1000
grid = [[heat_map(each, f"{name}, -{n * slice_ms:g} ms") for n, each in enumerate(maps)] for name, maps in rows.items()]
if not cv2.imwrite(output, np.vstack([np.hstack(row) for row in grid])):
    sys.exit(f"Cannot write {output}.")
print(f"Wrote {output}: a column for each slice, the newest on the left.")
