"""Recordings in every format, and `.npy` files of frames."""

import io
from functools import cache

import h5py
import numpy as np

from spikedet.events import EventInput, Events, open_recording
from spikedet.runtime.loop import frames_of
from spikedet.spec.host import Host
from spikedet.sw.events.windows import count_slices, window_ends, windows
from spikedet.sw.sources.opening import open_inputs
from tests.fuzz.mutations import damaged_array, damaged_bytes
from tests.sw.events.test_formats import BINARY, ROWS, aedat4, columns

SLICING = EventInput(window_us=5000, slices=2)
FRAMES = np.random.default_rng(0).random((2, 1, 3, 4), np.float32)


def saved(write, *arrays, **named):
    write(file := io.BytesIO(), *arrays, **named)
    return file.getvalue()


def hdf5(file, **arrays):
    with h5py.File(file, "w") as opened:
        opened.update({f"events/{name}": array for name, array in arrays.items()})


@cache
def whole_files():
    files = [(suffix, encode(ROWS)) for suffix, encode, _ in BINARY]
    files += [(".npy", saved(np.save, table)) for table in (np.array(ROWS), np.rec.fromrecords(ROWS, names="t,x,y,p"))]
    return [
        *files,
        *((".aedat4", aedat4(ROWS, compression)) for compression in (0, 1)),
        (".npz", saved(np.savez_compressed, **columns())),
        (".h5", saved(hdf5, **columns())),
    ]


def case(random, folder):
    kind = random.randrange(10)
    if kind == 0:
        return frames(random, folder / "a.npy")
    suffix, content = random.choice(whole_files())
    if kind == 1:
        content = content[: random.randrange(len(content))]
    elif kind == 2:  # a sound file of unsound arrays
        arrays = random.choice([columns(), {"events": np.array(ROWS)}]) | {
            "width": np.array(346),
            "height": np.array(260),
        }
        name = random.choice(list(arrays))
        arrays[name] = damaged_array(random, arrays[name].astype(random.choice([int, float])))
        suffix, write = random.choice([(".npz", np.savez), (".h5", hdf5)])
        content = saved(write, **arrays)
    else:
        content = damaged_bytes(random, content)
    (folder / f"a{suffix}").write_bytes(content)
    recording = open_recording(folder / f"a{suffix}")
    summary, events = recording.summary, Events.join(list(recording.chunks()))
    rows = list(zip(*(column.tolist() for column in vars(events).values()), strict=True))
    assert summary.events == len(rows) and str(summary)
    if kind == 1 or (kind > 2 and suffix == ".npz"):  # what is cut off or has a checksum cannot gain other events
        assert rows == ROWS[: len(rows)]
    ends = window_ends(recording, SLICING.window_us, SLICING.window_us + summary.duration_us // 3)
    for end, window in zip(ends, windows(recording, ends, SLICING.window_us), strict=True):
        inside = [t for t, x, y, _ in rows if end - SLICING.window_us < t <= end and x < 300 and y < 200]
        assert count_slices(window, end, SLICING, (300, 200)).sum() == len(inside)
    return None


def frames(random, file):
    file.write_bytes(
        random.choice([damaged_bytes(random, saved(np.save, FRAMES)), saved(np.save, damaged_array(random, FRAMES))])
    )
    read = np.concatenate(list(frames_of(open_inputs(file, Host()), FRAMES.shape[1:])))
    assert np.isfinite(read).all()
    np.testing.assert_equal(read.ravel(), np.load(file).astype(np.float32).ravel())
