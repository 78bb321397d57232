import cv2
import numpy as np
import pytest
import torch

import spikedet
from spikedet import nn
from spikedet.events import EventInput, load_recordings, read_front_end
from spikedet.sw.training import images
from spikedet.sw.training.events import EventPictures, adapted, event_framing
from spikedet.sw.training.recipes import make_recipe
from tests.sw.training.exactness import compiled_exactly

OPTIONS = {"epochs": 2, "batch": 4, "crop": 32, "slices": 4, "coarse_slices": 2, "slots": 2, "device": "cpu"}


@pytest.fixture(scope="module")
def squares(tmp_path_factory):
    """Simulated recordings of a bright square."""
    folder, rng = tmp_path_factory.mktemp("squares"), np.random.default_rng(0)
    for split, count in (("train", 4), ("val", 2)):
        (folder / "images" / split).mkdir(parents=True)
        for number in range(count):
            image, (x, y) = np.zeros((32, 64), np.uint8), rng.integers(6, 14, 2)
            image[y : y + 12, x : x + 12] = 255
            cv2.imwrite(str(folder / f"images/{split}/{number}.png"), image)
            (folder / f"images/{split}/{number}.txt").write_text(f"0 {(x + 6) / 64} {(y + 6) / 32} {12 / 64} {12 / 32}")
    spikedet.simulate_events(folder / "images", folder / "events", duration_ms=20, noise_hz=0, blur=0)
    return folder / "events"


class Small(torch.nn.Module):
    def __init__(self, channels):
        super().__init__()
        self.body = torch.nn.Sequential(nn.SpikingConv(channels, 8, 3, 2), nn.SpikingConv(8, 8, 5, 4))
        self.head = nn.DetectionHead([8], [8], 1, bins=4, light=True)

    def forward(self, spikes):
        return self.head([self.body(spikes)])


@pytest.mark.parametrize("memory", [0, 2**30])
def test_pictures_keep_boxes_on_their_events(squares, monkeypatch, memory):
    monkeypatch.setattr(images, "MEMORY_BYTES", memory)
    recipe, samples = make_recipe("ships", crop=32, mosaic=0), load_recordings(squares).train
    framing = event_framing(samples, recipe)
    assert (framing.shape, framing.events.window_us, framing.events.simulated) == ((8, 32, 64), 20_000, True)
    pictures = [EventPictures(samples, recipe, framing)[number] for number in range(8)]
    labelled = [picture for picture in pictures if len(picture.boxes)]
    assert labelled
    for picture in labelled:
        x1, y1, x2, y2 = (picture.boxes[0] + [-3, -3, 3, 3]).clip(0).round().astype(int)
        assert picture.pixels[y1:y2, x1:x2, :2].sum() == picture.pixels[..., :2].sum() > 0


@pytest.mark.parametrize("front_end", ["counts", "sda", "sda-mtf"])
def test_a_front_end_trains_resumes_and_travels_to_the_program(squares, tmp_path, front_end):
    channels = EventInput(front_end=front_end, slots=2).channels
    epochs = []

    def train(on_epoch):
        return spikedet.train(
            squares, tmp_path, model=Small(channels), front_end=front_end, on_epoch=on_epoch, **OPTIONS
        )

    def interrupt(epoch):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        train(interrupt)
    trained = train(epochs.append)
    assert [epoch.epoch for epoch in epochs] == [2]
    settings = read_front_end(trained.onnx)
    assert len(settings.synapses) == settings.layers
    assert all(any(synapses.bias) for synapses in settings.synapses)  # they start at zero
    assert spikedet.eval(trained.checkpoint, squares, network=Small(channels)).map50 == trained.history[-1].map50
    program = spikedet.compile(trained.onnx).program
    assert settings.model_dump_json() in program.host
    (frame,) = spikedet.run(program, next(squares.glob("val/*.dat"))).frames
    assert frame.figures["ac_ops"] > 0


def test_an_image_models_weights_start_an_event_model():
    grey, events = Small(1).eval(), nn.EventDetector(EventInput(slices=2), Small(4)).eval()
    events.load_state_dict(adapted(grey.state_dict(), events.state_dict()))
    counts = torch.randint(0, 30, (1, 4, 16, 16), generator=torch.Generator().manual_seed(0)).float()
    torch.testing.assert_close(
        events.detector.body[0].conv(counts), grey.body[0].conv(counts.sum(1, True)), atol=1e-3, rtol=0
    )


def test_mistakes(squares, tmp_path):
    with pytest.raises(spikedet.SpikedetError, match="do not divide"):
        spikedet.train(squares, tmp_path, front_end="sda-mtf", slices=5)
    with pytest.raises(spikedet.SpikedetError, match="no event recordings"):
        spikedet.train(squares.parent / "images", tmp_path, front_end="sda")


def test_the_gen1_preset_has_the_papers_window():
    assert make_recipe("gen1").window_ms == 2500
    assert make_recipe("gen1", front_end="sda").window_ms is None  # which means the 240 ms of SDA's paper


@pytest.mark.parametrize(
    "keys",
    [
        {"preset": "dasnn", "model": "dasnn-t", "front_end": "sda-mtf", "learned_thresholds": True},
        {"preset": "rvt", "front_end": "eas", "frames": 2, "window_ms": 20},
    ],
)
def test_the_detectors_of_sdas_paper_train_and_open_again(squares, tmp_path, no_export, keys):
    trained = spikedet.train(squares, tmp_path, **OPTIONS | keys)
    assert "l1" in trained.history[1].losses and "l1" not in trained.history[0].losses
    assert spikedet.eval(trained.checkpoint, squares).map50 == trained.history[-1].map50


def test_dasnn_with_a_spiking_stem_is_exact_on_the_rtl(tmp_path):
    """Its stem, its first stage and one output layer stand for the whole, which is slow to export."""

    class Shallow(nn.DASNN):
        def forward(self, frames):
            spikes = self.stages[0][0](self.stem_neuron(self._stem_currents(frames)))
            return self.head[0].boxes(torch.cat([spikes, spikes], 1)).unflatten(0, (self.steps, -1)).mean(0)

    torch.manual_seed(0)
    network, frames = Shallow("t", 1, 8, slots=2, spiking_stem=True), torch.randint(0, 256, (4, 8, 16, 16)) / 255
    torch.optim.swa_utils.update_bn([frames], network)
    compiled_exactly(network, frames[:1].numpy(), tmp_path, size=(16, 16))
