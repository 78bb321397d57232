"""Each format is written here from its specification, one word at a time."""

import struct
import sys

import aedat
import cramjam
import flatbuffers
import h5py
import hdf5plugin
import numpy as np
import pytest

from spikedet import SpikedetError
from spikedet.events import Events, Stated, open_recording
from spikedet.sw.events import recording
from spikedet.sw.events.formats import arrays, caltech, prophesee

ROWS = [(5, 3, 1, 1), (5, 4, 1, 0), (70, 200, 170, 1), (9000, 0, 0, 0), (20_000, 17, 9, 1)]


@pytest.fixture(params=[2, 2**16], ids=["tiny chunks", "one chunk"])
def chunked(request, monkeypatch):
    for module in (recording, prophesee, caltech):
        monkeypatch.setattr(module, "CHUNK", request.param)


def rows_of(path):
    events = Events.join(list(open_recording(path).chunks()))
    return list(zip(*(column.tolist() for column in vars(events).values()), strict=True))


def written(path, content):
    path.write_bytes(content)
    return path


def dat(rows, header=b"% Version 2\n% Width 304\n% Height 240\n\x00\x08"):
    return header + b"".join(struct.pack("<II", t % 2**32, x | y << 14 | p << 28) for t, x, y, p in rows)


def evt2(rows, header=b"% evt 2.0\n% geometry 640x480\n% end\n"):
    words = [1 << 28 | 7]  # before any time
    for t, x, y, p in rows:
        words += [8 << 28 | t >> 6 & 0xFFFFFFF, 0xA << 28, p << 28 | (t & 63) << 22 | x << 11 | y]
    return header + struct.pack(f"<{len(words)}I", *words)


def evt3(rows, header=b"% format EVT3;height=720;width=1280\n"):
    words = [0x0005, 0x2007]  # before any time
    for t, x, y, p in rows:
        words += [0x8000 | t >> 12 & 0xFFF, 0x6000 | t & 0xFFF, 0xA001, y, 0x2000 | p << 11 | x]
    return header + struct.pack(f"<{len(words)}H", *words)


def n_caltech(rows):
    return b"".join(bytes([x, y]) + (p << 23 | t).to_bytes(3, "big") for t, x, y, p in rows)


def aedat4(rows, compression=0):
    """In one packet. Both the header and the packet are FlatBuffers with their size in front."""
    sizes = '<node name="info"><attr key="sizeX" type="int">320</attr><attr key="sizeY" type="int">240</attr></node>'
    stream = f'<node name="0"><attr key="typeIdentifier" type="string">EVTS</attr>{sizes}</node>'
    header = flatbuffers.Builder()
    description = header.CreateString(f'<dv version="2.0"><node name="outInfo">{stream}</node></dv>')
    header.StartObject(3)
    header.PrependInt32Slot(0, compression, 0)
    header.PrependUOffsetTRelativeSlot(2, description, 0)
    header.FinishSizePrefixed(header.EndObject(), b"IOHE")
    events = b"".join(struct.pack("<qhh?3x", *row) for row in rows)
    packet = struct.pack("<I4sHHHxxiII", 16, b"EVTS", 6, 8, 4, 8, 4, len(rows)) + events
    packet = struct.pack("<I", len(packet)) + packet
    packet = bytes({0: bytes, 1: cramjam.lz4.compress, 3: cramjam.zstd.compress}[compression](packet))
    return b"#!AER-DAT4.0\r\n" + header.Output() + struct.pack("<iI", 0, len(packet)) + packet


BINARY = [
    (".dat", dat, (304, 240)),
    (".raw", evt2, (640, 480)),
    (".raw", evt3, (1280, 720)),
    (".bin", n_caltech, (240, 180)),
]


@pytest.mark.parametrize(("suffix", "encode", "size"), BINARY)
def test_binary_formats_whole_and_cut_off(tmp_path, chunked, suffix, encode, size):
    path = written(tmp_path / f"a{suffix.upper()}", encode(ROWS))
    summary = open_recording(path).summary
    assert rows_of(path) == ROWS
    assert (summary.events, summary.width, summary.height, summary.duration_us, summary.notes) == (5, *size, 19_995, ())
    written(path, encode(ROWS)[:-1])
    assert rows_of(path) == ROWS[:-1]
    assert "cut off" in str(open_recording(path).summary)


@pytest.mark.parametrize(("suffix", "encode", "bits"), [(".dat", dat, 32), (".raw", evt2, 34), (".raw", evt3, 24)])
@pytest.mark.parametrize("gap", [10, 300_000])
def test_time_goes_on_past_each_wrap(tmp_path, chunked, suffix, encode, bits, gap):
    period = 2**bits
    times = [
        period - gap,
        period + gap,
        period * 5 // 4,
        period * 3 // 2,
        period * 7 // 4,
        2 * period - gap,
        2 * period + gap,
    ]
    rows = [(t, 1, 2, 1) for t in times]
    path = written(tmp_path / f"a{suffix}", encode(rows))
    assert [(t - open_recording(path).stored_zero_us, *rest) for t, *rest in rows_of(path)] == rows


@pytest.mark.parametrize(("encode", "first"), [(evt2, 5), (evt3, 4096 + 5)])
def test_raw_files_count_time_as_metavision_does(tmp_path, encode, first):
    path = written(tmp_path / "a.raw", encode([(t + 2000 * 4096, x, y, p) for t, x, y, p in ROWS]))
    assert [row[0] for row in rows_of(path)] == [t - 5 + first for t, *_ in ROWS]


def test_n_mnist_has_its_own_size(tmp_path):
    assert open_recording(written(tmp_path / "a.bin", n_caltech([(5, 33, 20, 1)]))).size == (34, 34)


def camera_like(count=5000, duration_us=100_000):
    random = np.random.default_rng(0)
    t = np.sort(random.integers(duration_us, size=count))
    return t, {"x": random.integers(100, size=count), "y": random.integers(80, size=count), "p": t % 2}


@pytest.mark.parametrize(("unit", "per_us"), [("ns", 1000), ("ms", 1e-3), ("whole ms", 1e-3)])
def test_times_in_other_units_are_read_rightly_or_refused(tmp_path, unit, per_us):
    t, rest = camera_like()
    t = t // 1000 * 1000 if unit == "whole ms" else t
    stored, unit = np.rint(t * per_us).astype(int) if unit == "whole ms" else t * per_us, unit.split()[-1]
    np.savez(tmp_path / "bare.npz", t=stored, **rest)
    with pytest.raises(SpikedetError, match="--time-unit"):
        open_recording(tmp_path / "bare.npz")
    np.savez(tmp_path / "named.npz", **{f"t_{unit}": stored}, **rest)
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.update({"t": stored, **rest})
        file["t"].attrs["unit"] = unit
    opened = [open_recording(tmp_path / name) for name in ("named.npz", "a.h5")]
    for found in (*opened, open_recording(tmp_path / "bare.npz", Stated(time_unit=unit))):
        assert next(found.chunks()).t.tolist() == t.tolist()


def test_a_date_tells_nanoseconds(tmp_path):
    t, rest = camera_like()
    np.savez(tmp_path / "a.npz", t=(t + 1_700_000_000 * 10**6) * 1000, **rest)
    assert open_recording(tmp_path / "a.npz").summary.first_us == 1_700_000_000 * 10**6 + t[0]


def test_dsec_adds_its_offset(tmp_path):
    with h5py.File(tmp_path / "events.h5", "w") as file:
        for name, column in columns().items():
            file.create_dataset(f"events/{name}", data=column, **hdf5plugin.Blosc())
        file["t_offset"] = 49_599_300_523
    assert rows_of(tmp_path / "events.h5") == [(t + 49_599_300_523, *rest) for t, *rest in ROWS]


def by_the_aedat_library(path):
    packets = (packet["events"] for packet in aedat.Decoder(path) if "events" in packet)
    return [row for packet in packets for row in packet[["t", "x", "y", "on"]].tolist()]


@pytest.mark.parametrize("compression", [0, 1, 3])
def test_aedat4(tmp_path, compression):
    path = written(tmp_path / "a.aedat4", aedat4(ROWS, compression))
    assert rows_of(path) == ROWS == by_the_aedat_library(path)


def test_evt3_vectors(tmp_path, chunked):
    words = [0x8001, 0x6002, 0x0009, 0x3800 | 100, 0x4801, 0x4002, 0x5081]
    path = written(tmp_path / "a.raw", b"% evt 3.0\n" + struct.pack("<7H", *words))
    assert rows_of(path) == [(4098, x, 9, 1) for x in (100, 111, 113, 124, 131)]


def test_data_that_starts_like_a_header_line(tmp_path):
    rows = [(0x2025 << 6, 1, 1, 1)]  # its time word starts with the bytes of "% "
    content = b"% evt 2.0\n" + evt2(rows, b"")[4:]
    assert rows_of(written(tmp_path / "a.raw", content)) == [(0, 1, 1, 1)]


@pytest.mark.parametrize("header", [b"", b"% Date today\r\n\x0c\x08"])
def test_dat_without_geometry(tmp_path, header):
    summary = open_recording(written(tmp_path / "a.dat", dat(ROWS, header))).summary
    assert (summary.events, summary.width, summary.height) == (5, 201, 171)
    assert "does not state" in str(summary)


def test_a_header_alone_is_a_recording_of_no_events(tmp_path):
    summary = open_recording(written(tmp_path / "a.dat", dat([]))).summary
    assert (summary.events, summary.width, summary.duration_us) == (0, 304, 0)


def test_n_caltech_overflow_markers(tmp_path, chunked):
    path = written(
        tmp_path / "a.bin", n_caltech([(8000, 1, 1, 1), (0, 0, 240, 0), (3, 2, 2, 0), (0, 0, 240, 0), (3, 2, 2, 0)])
    )
    assert rows_of(path) == [(8000, 1, 1, 1), (8195, 2, 2, 0), (16_387, 2, 2, 0)]


def columns():
    t, x, y, p = np.array(ROWS).T
    return {"t": t, "x": x, "y": y, "p": p}


@pytest.mark.parametrize("order", arrays.COLUMN_ORDERS)
@pytest.mark.parametrize("in_seconds", [False, True])
def test_plain_arrays(tmp_path, order, in_seconds):
    given = columns() | ({"t": columns()["t"] / 1e6, "p": 2 * columns()["p"] - 1} if in_seconds else {})
    np.save(tmp_path / "a.npy", np.stack([given[name] for name in order], 1))
    np.save(tmp_path / "b.npy", np.rec.fromarrays([given[name] for name in order], names=list(order)))
    np.savez(tmp_path / "c.npz", **given, width=346, height=260)
    np.savez(tmp_path / "d.npz", events=np.load(tmp_path / "a.npy"))
    assert [rows_of(path) for path in sorted(tmp_path.iterdir())] == [ROWS] * 4
    assert open_recording(tmp_path / "c.npz").size == (346, 260)


def test_hdf5_layouts(tmp_path, chunked):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.update({f"events/{name}s": column for name, column in columns().items()})
        file.attrs["sensor_resolution"] = [260, 346]
    with h5py.File(tmp_path / "b.hdf5", "w") as file:
        file["CD/events"] = np.rec.fromarrays(list(columns().values()), names=list(columns()))
        file.attrs["geometry"] = "346x260"
    with h5py.File(tmp_path / "c.h5", "w") as file:
        file.update({"boxes": np.zeros((2, 4)), "davis/events": np.array(ROWS), "width": 346, "height": 260})
    for path in tmp_path.iterdir():
        assert (rows_of(path), open_recording(path).size) == (ROWS, (346, 260))


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("a.dat", b"", "empty"),
        ("a.dat", b"% Version 2\n% Wid", "cut off"),
        ("a.dat", b"% Version 2\n\x0e\x08", "type 14"),
        ("a.dat", b"% Width wide\n% Height 2\n\x00\x08", "sensor of wide"),
        ("a.dat", np.random.default_rng(0).bytes(800), "no order"),
        ("a.bin", np.random.default_rng(0).bytes(800), "no order"),
        ("a.raw", b"% evt 2.1\n\x00\x00", "EVT2.1"),
        ("a.raw", b"\x00\x00", "no encoding"),
        ("a.aedat4", b"#!AER-DAT2.0\r\n", "not AEDAT4"),
        ("a.h5", b"text", "as HDF5"),
        ("a.npy", b"text", "not a NumPy array"),
        ("a.npz", b"text", "not a .npz"),
        ("a.mp4", b"text", "not an event recording"),
        ("a.npy", np.zeros((3, 5)), "not a recording"),
        ("a.npy", np.array([[1, 2, 3, 7]]), "polarity"),
        ("a.npy", np.array([[np.nan, 2, 3, 1]]), "finite"),
        ("a.npy", np.array([[1, -2, 3, 1]]), "outside"),
        ("a.npy", np.array([[0.5, 2, 3, 1], [40_000.5, 2, 3, 1]]), "--time-unit"),
        ("a.npy", np.array([{}], object), "not a NumPy array"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_faults_are_named(tmp_path, name, content, words):
    path = tmp_path / name
    written(path, content) if isinstance(content, bytes) else np.save(path, content)
    with pytest.raises(SpikedetError, match=words):
        open_recording(path).summary  # noqa: B018


@pytest.mark.parametrize(
    ("name", "events", "size"),
    [
        ("evt2_sample.raw", 539_481, (640, 480)),
        ("evt3_sample.raw", 219_596, (1280, 720)),
        ("sample_ncars.dat", 2009, (78, 42)),
        ("sample.aedat4", 111_954, (320, 240)),
        ("faces_easy_0001.bin", 67_445, (240, 180)),
        ("event.hdf5", 17, (146, 182)),
    ],
)
def test_real_recordings_have_their_published_counts(shared_data, name, events, size):
    opened = open_recording(shared_data / "events" / name)
    assert (opened.summary.events, opened.size) == (events, size)


def test_real_evt3_equals_another_decoder(shared_data):
    ours = np.array(rows_of(shared_data / "events/evt3_sample.raw"))
    theirs = np.load(shared_data / "events/evt3_sample.npy")
    assert np.array_equal(ours[:, 1:].T, [theirs[name] for name in "xyp"])
    # That decoder adds 4,096 µs whenever the low time bits step back, although the file's high bits say otherwise.
    assert (ours[:, 0] % 4096 == theirs["t"] % 4096).all()
    assert set(ours[:, 0] >> 12) == {1, 2, 3}  # the file's TIME_HIGH words are 2861 to 2863


def test_real_aedat4_cut_off(shared_data, tmp_path):
    whole = shared_data / "events/sample.aedat4"
    cut = written(tmp_path / "a.aedat4", whole.read_bytes()[:500_000])
    rows = rows_of(cut)
    assert rows_of(whole) == by_the_aedat_library(whole)
    assert 0 < len(rows) < 111_954
    assert rows == rows_of(whole)[: len(rows)]
    assert "cut off" in str(open_recording(cut).summary)


@pytest.mark.parametrize(("name", "module"), [("a.aedat4", "cramjam"), ("a.h5", "h5py"), ("a.raw", "evt3")])
def test_a_missing_decoder_is_named_with_its_extra(tmp_path, monkeypatch, name, module):
    monkeypatch.setitem(sys.modules, module, None)
    (tmp_path / name).write_bytes(b"% evt 3.0\n% end\n\0\0")
    with pytest.raises(SpikedetError, match=rf"{name} needs .*{module}.*\[events\]"):
        open_recording(tmp_path / name)
