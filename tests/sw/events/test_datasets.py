import h5py
import numpy as np
import pytest

from spikedet import SpikedetError
from spikedet.events import EventInput, Stated, load_recordings
from spikedet.spec.host import Host
from spikedet.sw.events.datasets import holds_recordings, read_counts
from spikedet.sw.events.noise import corrupted
from spikedet.sw.options import HostOptions
from spikedet.sw.tasks.detection.task import DetectionTask
from tests.sw.events.test_formats import dat, evt2, n_caltech

BOXES = [  # time, x, y, width, height, class
    (500_000, 0, 0, 50, 50, 0),
    (600_000, 10, 20, 18, 24, 1),  # a diagonal of exactly 30
    (600_000, 10, 20, 9, 90, 0),
    (650_000, 0, 0, 10, 40, 0),
    (700_001, 0, 0, 50, 50, 0),
    (900_000, 0, 0, 20, 20, 0),
]


def gen1(folder, time="t", confidence="class_confidence"):
    kinds = [(time, "<u8"), *((side, "<f4") for side in "xywh"), ("class_id", "u1"), (confidence, "<f4")]
    for split in ("train", "val", "test"):
        (folder / split).mkdir()
        events = [(t, x, 30, 1) for t in range(0, 1_000_000, 10_000) for x in (15, 200)]
        (folder / split / "drive_td.dat").write_bytes(dat(events))
        np.save(folder / split / "drive_bbox.npy", np.array([(*box, 1) for box in BOXES], kinds))
    return folder


@pytest.mark.parametrize("time", ["t", "ts"])
@pytest.mark.parametrize("confidence", ["confidence", "class_confidence"])
def test_gen1_in_every_spelling(tmp_path, time, confidence):
    dataset = load_recordings(gen1(tmp_path, time, confidence))
    assert holds_recordings(tmp_path)
    assert tmp_path / "val" / "drive_bbox.npy" in dataset.files()
    assert dataset.names == ("car", "pedestrian")
    assert [sample.time_us for sample in dataset.train] == [500_000, 600_000, 650_000, 700_001, 900_000]
    assert dataset.val[1].boxes.tolist() == [[10, 20, 28, 44], [10, 20, 19, 110]]
    assert dataset.val[1].classes.tolist() == [1, 0]


def test_gen1_protocol(tmp_path):
    dataset = load_recordings(gen1(tmp_path))
    samples = DetectionTask(Host()).choose(dataset)
    assert [(s.time_us, s.classes.tolist()) for s in samples] == [(600_000, [1]), (650_000, [0]), (700_001, [0])]
    assert len(DetectionTask(Host(), HostOptions(protocol="none")).choose(dataset)) == 5

    # Small detections do not count, and labels 50 ms apart do not take each other's detections for false ones.
    small = [[100, 100, 109, 140], [200, 200, 221, 221]]
    perfect = [
        {"boxes": [*small, *s.boxes], "scores": [0.9, 0.9, 0.5], "classes": [*s.classes] * 3, "tiles": 1}
        for s in samples
    ]
    assert DetectionTask(Host()).score(samples, perfect).figures["map50"] == pytest.approx(1)


def test_noise(tmp_path):
    slicing, samples = EventInput(window_us=100_000, slices=2), load_recordings(gen1(tmp_path)).val[:2]
    clean = list(read_counts(samples, slicing))
    assert [counts.sum() for counts in clean] == [20, 20]
    noisy = list(corrupted(clean, samples, slicing, "random", 2.5))
    assert [counts.sum() for counts in noisy] == [70, 70]
    assert (noisy[0] >= clean[0]).all()
    assert np.array_equal(noisy, list(corrupted(clean, samples, slicing, "random", 2.5)))
    added = next(corrupted(clean, samples, slicing, "background", 1)) - clean[0]
    assert added.sum() == added[..., 200].sum() == 10  # the other sample's events at x = 15 are inside its boxes


def test_mistakes_in_labels(tmp_path):
    boxes = gen1(tmp_path) / "val/drive_bbox.npy"
    (tmp_path / "classes.txt").write_text("car")
    with pytest.raises(SpikedetError, match="row 1"):
        load_recordings(tmp_path, ["val"])
    np.save(boxes, np.zeros((3, 6)))
    with pytest.raises(SpikedetError, match="not a box file"):
        load_recordings(tmp_path, ["val"])
    boxes.unlink()
    with pytest.raises(SpikedetError, match=r"expected drive_bbox\.npy"):
        load_recordings(tmp_path, ["val"])


def test_n_caltech101(tmp_path):
    for name in ("ant", "bass", "BACKGROUND_Google"):
        for folder, file, content in (
            ("Caltech101", "image_0001.bin", n_caltech([(5, 1, 1, 1), (300, 2, 2, 0)])),
            (
                "Caltech101_annotations",
                "annotation_0001.bin",
                np.array([2, 4, 5, 7, 90, 7, 90, 60, 5, 60, 2, 0], "<i2"),
            ),
        ):
            (tmp_path / folder / name).mkdir(parents=True)
            (tmp_path / folder / name / file).write_bytes(bytes(content))
    dataset = load_recordings(tmp_path / "Caltech101", ["val"])
    assert dataset.names == ("ant", "bass")
    assert [(s.time_us, s.boxes.tolist(), s.classes[0]) for s in dataset.val] == [
        (300, [[5, 7, 90, 60]], n) for n in (0, 1)
    ]


def test_real_pedro_reads_alike_from_voc_and_yolo(shared_data, tmp_path):
    assert not holds_recordings(shared_data / "ssdd/data.yaml")
    voc = load_recordings(shared_data / "pedro")
    assert (voc.names, len(voc.train), len(voc.val)) == (("person",), 2, 3)
    for kind in ("numpy", "yolo"):
        (tmp_path / kind).mkdir()
        for file in (shared_data / "pedro" / kind / "train").iterdir():
            (tmp_path / kind / file.name).symlink_to(file)
    for ours, theirs in zip(load_recordings(tmp_path, ["val"]).val, voc.train, strict=True):
        assert (ours.width, ours.height, theirs.width, theirs.height) == (346, 260, 346, 260)
        np.testing.assert_allclose(ours.boxes, theirs.boxes, atol=1.01)


STREAM = [(t, 15, 30, 1) for t in range(0, 1_000_000, 10_000)]


def save_boxes(path, times):
    kinds = [("t", "<u8"), *((side, "<f4") for side in "xywh"), ("class_id", "u1")]
    np.save(path, np.array([(time, 0, 0, 50, 50, 0) for time in times], kinds))


def events_seen(folder):
    samples = load_recordings(folder, ["val"]).val
    return [int(counts.sum()) for counts in read_counts(samples, EventInput(window_us=100_000))]


def test_gen1_as_rvt_distributes_it_and_converted_beside_itself(tmp_path):
    with h5py.File(tmp_path / "a_td.dat.h5", "w") as file:
        file.update({f"events/{name}": column for name, column in zip("txyp", np.array(STREAM).T, strict=True)})
        file.update({"events/width": 304, "events/height": 240})
    save_boxes(tmp_path / "a_bbox.npy", [600_000])
    assert holds_recordings(tmp_path) and events_seen(tmp_path) == [10]
    (tmp_path / "a_td.dat").write_bytes(dat(STREAM))
    assert events_seen(tmp_path) == [10]


@pytest.mark.parametrize("labels_start", [0, 64_000_000], ids=["Metavision's time", "the camera's clock"])
def test_labels_meet_the_events_of_a_raw_file(tmp_path, labels_start):
    (tmp_path / "a.raw").write_bytes(evt2([(t + 64_000_000, *rest) for t, *rest in STREAM]))
    save_boxes(tmp_path / "a_bbox.npy", [labels_start + 45_000, labels_start + 600_000])
    assert events_seen(tmp_path) == [5, 10]


@pytest.mark.parametrize("times", [[500, 900], [500_000_000, 900_000_000]], ids=["ms", "ns"])
def test_labels_that_miss_the_events_are_refused(tmp_path, times):
    (tmp_path / "a.dat").write_bytes(dat(STREAM))
    save_boxes(tmp_path / "a_bbox.npy", times)
    with pytest.raises(SpikedetError, match="miss the events"):
        load_recordings(tmp_path, ["val"])


def test_a_sensor_of_unknown_or_wrong_size_is_refused_until_it_is_stated(tmp_path):
    np.save(tmp_path / "a.npy", np.array(STREAM))
    (tmp_path / "a.txt").write_text("0 0.5 0.5 0.5 0.5")
    with pytest.raises(SpikedetError, match="--sensor-size"):
        load_recordings(tmp_path, ["val"])
    (sample,) = load_recordings(tmp_path, ["val"], stated=Stated(sensor_size=(80, 40))).val
    assert sample.boxes.tolist() == [[20, 10, 60, 30]]
    with pytest.raises(SpikedetError, match="outside its sensor"):
        list(read_counts(load_recordings(tmp_path, ["val"], stated=Stated(sensor_size=(40, 20))).val, EventInput()))


def test_whole_recordings_are_held_out(tmp_path):
    for name in "ab":
        (tmp_path / f"{name}.dat").write_bytes(dat(STREAM))
        save_boxes(tmp_path / f"{name}_bbox.npy", [500_000, 600_000])
    dataset = load_recordings(tmp_path)
    assert [sample.path.stem for sample in (*dataset.train, *dataset.val)] == ["b", "b", "a", "a"]


def test_a_folder_of_recordings_for_each_class(tmp_path):
    for digit in (0, 2):
        (tmp_path / str(digit)).mkdir()
        (tmp_path / f"{digit}/1.bin").write_bytes(n_caltech([(5, 1, 1, 1), (300, 2, 2, 0)]))
    dataset = load_recordings(tmp_path, ["val"], task=None)
    assert holds_recordings(tmp_path) and dataset.task == "classify"
    assert [(s.category, s.width, s.time_us, s.history_us) for s in dataset.val] == [(n, 34, 300, 295) for n in (0, 2)]
