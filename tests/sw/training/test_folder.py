import shutil

import cv2
import pytest

import spikedet
from spikedet import train
from spikedet.support.errors import SpikedetError
from spikedet.sw.training.checkpoint import Checkpoint
from tests.sw.training.networks import Small


def test_the_json_summary_does_not_replace_a_label_file(make_data, quick, tmp_path):
    data = make_data()
    with pytest.raises(SpikedetError, match="holds something else"):
        spikedet.train(data, tmp_path, json=data.parent / "labels" / "train" / "0.txt", **quick)


def test_another_run_does_not_overwrite_a_folder(data, make_data, quick, trained, tmp_path):
    with pytest.raises(SpikedetError, match="different epochs"):
        train(data, trained.onnx.parent, **quick | {"epochs": 3})
    with pytest.raises(SpikedetError, match="different data"):
        train(make_data(count=5), trained.onnx.parent, **quick)
    (tmp_path / "model.onnx").write_text("mine")
    with pytest.raises(SpikedetError, match="already holds a model"):
        train(data, tmp_path, **quick)


@pytest.mark.parametrize("split", ["train", "val"])
def test_changed_pixels_are_another_run_and_moved_files_are_not(data, quick, trained, tmp_path, split):
    moved, written = shutil.copytree(data.parent, tmp_path / "moved"), trained.onnx.stat().st_mtime_ns
    assert train(moved, trained.onnx.parent, **quick).history == trained.history
    assert trained.onnx.stat().st_mtime_ns == written
    image = moved / "images" / split / "0.png"
    cv2.imwrite(image, 255 - cv2.imread(image, cv2.IMREAD_UNCHANGED))
    with pytest.raises(SpikedetError, match="different data"):
        train(moved, trained.onnx.parent, **quick)


@pytest.mark.parametrize("name", ["best.safetensors", "history.csv"])
def test_a_kept_file_is_not_replaced(data, quick, trained, tmp_path, name):
    kept = shutil.copy(trained.onnx.with_name(name), tmp_path / name)
    with pytest.raises(SpikedetError, match=f"{name}, that this run would replace"):
        train(data, tmp_path, **quick)
    assert kept.read_bytes() == trained.onnx.with_name(name).read_bytes()


def test_a_folder_serves_one_run_at_a_time(data, quick, trained, tmp_path):
    def intrude(epoch):
        with pytest.raises(SpikedetError, match="Another `train` is using"):
            train(data, tmp_path, model=Small(1), **quick)
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        train(data, tmp_path, model=Small(1), on_epoch=intrude, **quick)
    longer = Small(1)
    longer.body[0].neuron.window = 5
    with pytest.raises(SpikedetError, match="different data or weights"):
        train(data, tmp_path, model=longer, **quick)
    shutil.copy(trained.checkpoint, tmp_path / "best.safetensors")
    with pytest.raises(SpikedetError, match="that this run would replace"):
        train(data, tmp_path, model=Small(1), **quick)


def test_a_changed_bit_fails_the_checksum(trained, tmp_path):
    whole = trained.checkpoint.read_bytes()
    middle = len(whole) // 2
    flipped = whole[:middle] + bytes([whole[middle] ^ 1]) + whole[middle + 1 :]
    for content in (flipped, whole.replace(b"block", b"clock"), whole.replace(b"spikedet.sha256", b"spikedet.sha257")):
        (tmp_path / "a.safetensors").write_bytes(content)
        with pytest.raises(SpikedetError, match="checksum"):
            Checkpoint.load(tmp_path / "a.safetensors")
