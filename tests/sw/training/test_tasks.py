"""Classifiers and segmenters, from their data to the RTL."""

import cv2
import numpy as np
import pytest
import torch

import spikedet
from spikedet import SpikedetError, nn
from spikedet.sim.simulator import Simulator
from spikedet.spec.host import Intensity, host_of
from spikedet.sw.data import IGNORED, load_dataset
from spikedet.sw.training.checkpoint import Checkpoint
from spikedet.sw.training.mask_pictures import MaskPictures, mask_framing
from spikedet.sw.training.optimizer import apply_schedule, make_optimizers
from spikedet.sw.training.recipes import PRESETS, make_recipe
from spikedet.sw.training.rounding import round_weights
from spikedet.sw.training.task_loss import dice_loss
from tests.sw.training.exactness import compiled_exactly

QUICK = {"device": "cpu", "epochs": 1, "batch": 8, "validations": 1}
FRAME = np.random.default_rng(0).integers(0, 256, (1, 3, 32, 32)).astype(np.float32) / 255
COLOURS = np.array([(230, 30, 30), (30, 230, 30), (30, 30, 230)], np.uint8)


def write(path, pixels):
    path.parent.mkdir(parents=True, exist_ok=True)
    cv2.imwrite(path, pixels)


@pytest.fixture(scope="module")
def stripes(tmp_path_factory):
    """One class has level stripes, and the other upright ones. Both splits hold the same images."""
    folder = tmp_path_factory.mktemp("stripes")
    for split in ("train", "val"):
        rng = np.random.default_rng(0)
        for number in range(4):
            image = np.broadcast_to(rng.integers(0, 256, (8, 1, 3), np.uint8).repeat(4, 0), (32, 32, 3))
            write(folder / split / "level" / f"{number}.png", image)
            write(folder / split / "upright" / f"{number}.png", image.transpose(1, 0, 2))
    return folder


@pytest.fixture(scope="module")
def patches(tmp_path_factory):
    """Each quarter of an image has the colour of its class."""
    folder, rng = tmp_path_factory.mktemp("patches"), np.random.default_rng(0)
    for split in ("train", "val"):
        for number in range(8):
            mask = rng.integers(0, 3, (2, 2), np.uint8).repeat(16, 0).repeat(16, 1)
            write(folder / "images" / split / f"{number}.png", COLOURS[mask][..., ::-1])
            write(folder / "masks" / split / f"{number}.png", mask)
    return folder


@pytest.fixture(scope="module")
def classifier(stripes, tmp_path_factory):
    return spikedet.train(
        stripes, tmp_path_factory.mktemp("run"), least_epoch=200, zoom=0.25, randaugment=0, erasing=0, **QUICK
    )


def test_a_classifier_learns_and_is_exact_on_the_rtl(classifier, stripes, tmp_path):
    program = compiled_exactly(classifier.onnx, FRAME, tmp_path)
    assert (host_of(program).task, host_of(program).names) == ("classify", ("level", "upright"))
    assert spikedet.eval(program, stripes).top1 == spikedet.eval(classifier.checkpoint, stripes).top1 == 1


def test_a_segmenter_learns_from_a_classifiers_encoder_and_is_exact_on_the_rtl(classifier, patches, tmp_path):
    trained = spikedet.train(patches, tmp_path, weights=classifier.checkpoint, least_epoch=240, **QUICK)
    program = compiled_exactly(trained.onnx, FRAME, tmp_path)
    assert host_of(program).task == "segment"
    assert spikedet.eval(program, patches).miou == pytest.approx(trained.history[-1].miou, abs=0.02)
    assert trained.history[-1].miou > 0.7


def test_the_rival_attentions_compile_to_what_pytorch_gives(tmp_path):
    torch.manual_seed(0)
    blocks = [kind(16, window=4) for kind in (nn.SDSA1, nn.QKTA, nn.QKCA)]
    network = torch.nn.Sequential(nn.SpikingConv(3, 16, 4, 4, window=4), *blocks)
    for norm in (module for module in network.modules() if isinstance(module, torch.nn.BatchNorm2d)):
        torch.nn.init.constant_(norm.bias, 1.0)
    network = nn.replace_neurons(network.eval(), lambda: nn.ILIF(5))
    round_weights(network, torch.from_numpy(FRAME), 255)
    program = spikedet.compile(network, size=(32, 32)).program
    found = Simulator(program).run({"pixels": FRAME}).outputs["output"]
    assert len(np.unique(found)) > 2
    assert np.mean(found == network(torch.from_numpy(FRAME)).detach().numpy()) > 0.999


def test_masks_follow_their_pixels(patches):
    samples = load_dataset(patches, task="segment").train
    recipe = make_recipe("laptop-segment", overhead=True, hue=0, saturation=0, brightness=0, gamma=0)
    pictures = MaskPictures(samples, recipe, mask_framing(samples, recipe, Intensity()))
    for pixels, mask in map(pictures.__getitem__, range(12)):
        assert np.mean(pixels.argmax(2)[mask != IGNORED] == mask[mask != IGNORED]) > 0.99
        assert pixels[mask == IGNORED].max(initial=0) < 125  # At most half of such a pixel is the image's.


def test_dice_weighs_classes_alike_and_skips_ignored_pixels():
    masks = torch.tensor([[[0, 0, 0, 1, IGNORED]]], dtype=torch.uint8)
    always_first = torch.tensor([50.0, 0, 0]).view(1, 3, 1, 1).expand(1, 3, 1, 5)
    assert float(dice_loss(always_first, masks)) == pytest.approx(1 - (6 / 7 + 0) / 2)


class Mirror(nn.SpikingAttention):
    def __init__(self, channels, window):
        super().__init__()
        self.project = nn.SpikingConv(channels, channels, window=window)

    def mix(self, spikes):
        return spikes.flip(3)


def test_an_own_attention_trains_and_no_checkpoint_names_it(stripes, tmp_path, no_export):
    trained = spikedet.train(stripes, tmp_path, attention=f"{__file__}:Mirror", **QUICK)
    assert b"Mirror" not in trained.checkpoint.read_bytes()
    with pytest.raises(SpikedetError, match="defined in Python"):
        nn.load_checkpoint(trained.checkpoint)
    nn.load_checkpoint(trained.checkpoint, nn.SpikeClassifier("t", 2, window=4, attention=Mirror))


@pytest.mark.parametrize(("name", "kind"), [("LIF", nn.LIF), ("I-LIF", nn.ILIF), ("relu", torch.nn.ReLU)])
def test_the_neuron_and_the_attention_travel_in_the_checkpoint(stripes, tmp_path, no_export, name, kind):
    trained = spikedet.train(stripes, tmp_path, neuron=name, window=2, attention="SDSA-3", **QUICK)
    kinds = set(map(type, nn.load_checkpoint(trained.checkpoint).modules()))
    assert {kind, nn.SDSA3} <= kinds and nn.TELIF not in kinds


def test_recordings_of_several_sizes_are_classified(tmp_path, no_export):
    rng = np.random.default_rng(0)
    for split in ("train", "val"):
        for polarity, name in enumerate(("darker", "brighter")):
            (tmp_path / split / name).mkdir(parents=True)
            for side in (20, 28, 30, 45):
                x, y = rng.integers(0, side, (2, 3000))
                columns = {"t": np.arange(3000) * 100, "x": x, "y": y, "p": np.full(3000, polarity)}
                np.savez(tmp_path / split / name / f"{side}.npz", **columns)
    trained = spikedet.train(tmp_path, tmp_path / "run", front_end="sda", slices=2, flip=0, least_epoch=160, **QUICK)
    description = Checkpoint.load(trained.checkpoint).description
    assert (description.shape, description.host.events.window_us) == ((2, 32, 32), 300_000)
    assert trained.history[-1].top1 == 1


def test_the_papers_schedules():
    network = torch.nn.ModuleDict({"body": nn.ConvNorm(1, 1), "head": nn.ConvNorm(1, 1)})

    def rates(preset, step):
        recipe = make_recipe(preset)
        (optimizer,) = make_optimizers(network, recipe)
        apply_schedule(optimizer, recipe, step, 100_000)
        by_parameter = {each: group["lr"] for group in optimizer.param_groups for each in group["params"]}
        return {name: by_parameter[each] for name, each in network.named_parameters()}

    assert rates("imagenet", 25_000)["body.conv.weight"] == pytest.approx(1e-6 + 2.99e-4 * (1 + 0.5**0.5) / 2)
    assert [rates("ade20k", 50_000)[f"{part}.conv.weight"] for part in network] == pytest.approx([0.0005, 0.001])
    assert [rates("gen1", 0)[f"body.norm.{name}"] for name in ("weight", "bias")] == pytest.approx([0, 0.1], abs=1e-5)
    assert all(map(make_recipe, PRESETS))


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"task": "count"}, "no task"),
        ({"task": "classify", "preset": "ships"}, "to detect, not to classify"),
        ({"model": "x"}, "no scale"),
        ({"weights": "ships"}, "trained to detect"),
        ({"window": 15}, "unless the neuron is ilif"),
        ({"model": torch.nn.Conv2d(3, 2, 1)}, "one vector"),
        ({"attention": "missing.py:Mine"}, "Cannot load the attention"),
    ],
)
def test_mistakes(stripes, tmp_path, keys, message):
    with pytest.raises(SpikedetError, match=message):
        spikedet.train(stripes, tmp_path, **keys)


def test_a_checkpoint_and_its_program_give_the_same_heat(classifier, tmp_path):
    cv2.imwrite(image := tmp_path / "image.png", (255 * FRAME[0].transpose(1, 2, 0)).astype(np.uint8))
    pictures = []
    for name, model in [("checkpoint", classifier.checkpoint), ("program", classifier.onnx)]:
        (drawn,) = spikedet.eigencam(model, image, tmp_path / name)
        pictures.append(cv2.imread(drawn.picture).astype(int))
    assert pictures[0].shape == (32, 64, 3)
    assert np.abs(pictures[0] - pictures[1]).mean() < 1
    with pytest.raises(SpikedetError, match=r"no map named 'widen.con'.*widen.conv"):
        spikedet.eigencam(classifier.checkpoint, image, tmp_path, layer="widen.con")


def test_the_closing_score_is_the_saved_models(stripes, tmp_path, monkeypatch, no_export):
    """The last step here ruins the network, which then names one class, and so is right for half of the images."""

    def silence(network, batches):
        for weights in network.parameters():
            weights.detach().zero_()
        return {}

    def make():
        return torch.nn.Sequential(torch.nn.Conv2d(3, 2, 32), torch.nn.Flatten())

    monkeypatch.setattr("spikedet.sw.training.run.disconnect_dead_channels", silence)
    torch.manual_seed(0)
    trained = spikedet.train(stripes, tmp_path, model=make(), crop=32, least_epoch=200, **QUICK)
    assert trained.history[-1].top1 != 0.5 and "top-1 50.0" in repr(trained)
    assert trained.scores["top1"] == spikedet.eval(trained.checkpoint, stripes, network=make()).top1 == 0.5
