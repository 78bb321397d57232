import numpy as np
import pytest
import torch

from spikedet.spec.host import Host, Preprocessing
from spikedet.sw.tasks.segmentation.task import SegmentationTask
from tests.sw.tasks.predicting import predict

LOGITS = torch.randn(1, 5, 6, 8, generator=torch.Generator().manual_seed(0))


@pytest.mark.parametrize("size", [(24, 32), (37, 91), (5, 3)])
def test_the_mask_is_the_argmax_of_pytorchs_bilinear_resize(size, monkeypatch):
    monkeypatch.setattr("spikedet.sw.tasks.segmentation.task.VALUES_AT_ONCE", 500)
    host = Host(task="segment", preprocessing=Preprocessing(resize="stretch"))
    found = predict(lambda frame: {"logits": LOGITS.numpy()}, (1, 24, 32), host, np.zeros(size, np.uint8))
    expected = torch.nn.functional.interpolate(LOGITS, size, mode="bilinear")[0].argmax(0)
    np.testing.assert_array_equal(found.mask, expected)


def test_the_loss_passes_over_ignored_pixels():
    masks = torch.full((1, 6, 8), 255, dtype=torch.uint8)
    assert SegmentationTask.loss(LOGITS, masks, 6)["pixel"] == 0
    masks[0, 2, 3] = 4
    assert SegmentationTask.loss(LOGITS, masks, 6)["pixel"] == pytest.approx(-LOGITS[0, :, 2, 3].log_softmax(0)[4])
