import cv2
import numpy as np
import pytest


@pytest.fixture(scope="session")
def make_data(tmp_path_factory):
    """Writes a YOLO folder of bright rectangles on dim noise; the last class is the brightest."""

    def make(names=("block",), count=6, colour=False):
        folder, rng = tmp_path_factory.mktemp("data"), np.random.default_rng(0)
        for split in ("train", "val"):
            for kind in ("images", "labels"):
                (folder / kind / split).mkdir(parents=True)
            for number in range(count):
                image = rng.integers(0, 20, (64, 96, 3 if colour else 1), np.uint8)
                (x, y), (width, height) = rng.integers(2, [64, 32]), rng.integers(14, 30, 2)
                category = number % len(names)
                image[y : y + height, x : x + width] = 250 - 60 * (len(names) - 1 - category)
                cv2.imwrite(folder / "images" / split / f"{number}.png", image)
                line = f"{category} {(x + width / 2) / 96} {(y + height / 2) / 64} {width / 96} {height / 64}\n"
                (folder / "labels" / split / f"{number}.txt").write_text(line)
        (folder / "data.yaml").write_text(f"train: images/train\nval: images/val\nnames: {list(names)}\n")
        return folder / "data.yaml"

    return make


@pytest.fixture(scope="session")
def data(make_data):
    return make_data()


@pytest.fixture(scope="session")
def quick():
    return {"preset": "laptop", "device": "cpu", "crop": 64, "batch": 4, "epochs": 2, "spike_budget": 0.3}


@pytest.fixture(scope="session")
def trained(data, quick, tmp_path_factory):
    from spikedet import train

    return train(data, tmp_path_factory.mktemp("run"), **quick)


@pytest.fixture
def no_export(monkeypatch):
    """Exporting takes seconds, which a test that never opens the ONNX file can save."""
    monkeypatch.setattr("spikedet.sw.training.run.export_network", lambda *arguments: None)
