from functools import partial

import cv2
import numpy as np
import pytest

from spikedet.spec.host import Head, Host, Level, Preprocessing
from spikedet.support.errors import SpikedetError
from spikedet.sw.sources.tiles import to_frame
from spikedet.sw.tasks.detection.boxes import MAX_DETECTIONS, Detections, iou, nms
from tests.sw.tasks.predicting import predict

HEAD = Head(levels=(Level(stride=8, boxes="b", scores="s"),), bins=4)


def bright_blobs(outputs):
    _, _, stats, _ = cv2.connectedComponentsWithStats((outputs["frame"][0, 0] > 0.6).astype(np.uint8))
    return np.hstack([stats[1:, :2], stats[1:, :2] + stats[1:, 2:4]]), np.full((len(stats) - 1, 1), 0.9)


def find_blobs(boxes, size, resize):
    image = np.zeros((*size, 1), np.uint8)
    for x1, y1, x2, y2 in boxes:
        image[y1:y2, x1:x2] = 255
    host = Host(preprocessing=Preprocessing(resize=resize, overlap=0.25))
    return sorted(
        predict(lambda frame: {"frame": frame}, (1, 64, 96), host, image, decoder=bright_blobs).found.boxes.tolist()
    )


@pytest.mark.parametrize("resize", ["letterbox", "stretch", "native"])
@pytest.mark.parametrize("size", [(128, 96), (32, 48), (64, 192)])
def test_boxes_come_back_in_the_images_pixels(resize, size):
    np.testing.assert_allclose(find_blobs([[8, 4, 40, 24]], size, resize), [[8, 4, 40, 24]], atol=0.5)


def test_tiles_find_each_object_once_wherever_it_lies():
    boxes = [[x, y, x + 13, y + 9] for x in range(0, 380, 23) for y in range(0, 290, 17)]
    assert find_blobs(boxes, (300, 400), "native") == boxes


def test_an_object_larger_than_a_tile_is_joined():
    boxes = [[10, 20, 350, 120], [30, 200, 45, 210]]
    assert find_blobs(boxes, (300, 400), "native") == boxes


def test_frames_follow_the_stated_order_mean_and_deviation():
    stated = Preprocessing(channel_order="bgr", divisor=1, mean=(1, 2, 4), std=(1, 2, 3))
    assert to_frame(np.array([[[10, 20, 30]]], np.uint8), stated).ravel().tolist() == [29, 9, 2]


def test_the_head_decodes_as_worked_by_hand():
    bins = np.full((4, 4, 6, 6), -99, np.float32)
    bins[0, 1], bins[1, 0], bins[2, 3], bins[3, 1:3] = 0, 0, 0, 0  # left 1, top 0, right 3, bottom 1.5
    logits = np.full((1, 2, 6, 6), -9, np.float32)
    logits[0, :, 3, 2] = 0, np.log(3)
    outputs, image = {"b": bins.reshape(1, 16, 6, 6), "s": logits}, np.zeros((48, 48), np.uint8)
    detect = partial(predict, lambda _: outputs, (1, 48, 48), Host(head=HEAD), image)
    found = detect().found
    np.testing.assert_allclose(found.boxes, [[12, 28, 44, 40]])
    assert (found.scores.tolist(), found.classes.tolist()) == ([pytest.approx(0.75)], [1])
    assert detect(scoring=True).found.classes[:2].tolist() == [1, 0]
    assert len(detect(confidence=0.8)) == 0


@pytest.mark.parametrize("scoring", [False, True])
@pytest.mark.parametrize(("voting", "right"), [(False, 44), (True, (0.75 * 44 + 0.5 * 52) / 1.25)])
def test_sure_cells_of_one_class_vote_on_a_box(voting, right, scoring):
    bins, logits = np.full((4, 4, 6, 8), -99, np.float32), np.full((1, 2, 6, 8), -9, np.float32)
    # The cells see boxes from x = 12 to 44, 52, 52 and 52. The third is unsure, and the fourth of another class.
    cells = [(3, 2, 1, np.log(3)), (3, 3, 1, 0), (2, 3, 1, -2), (2, 4, 0, 0)]
    for row, column, number, logit in cells:
        logits[0, number, row, column] = logit
        bins[range(4), [column - 1, row - 2, 2 if column == 4 else 3, 4 - row], row, column] = 0
    outputs, host = {"b": bins.reshape(1, 16, 6, 8), "s": logits}, Host(head=HEAD.model_copy(update={"voting": voting}))
    found = predict(lambda _: outputs, (1, 48, 64), host, np.zeros((48, 64), np.uint8), scoring=scoring).found
    np.testing.assert_allclose(found.boxes[:2], [[12, 20, right, 36], [12, 20, 52, 36]], rtol=1e-6)


def test_a_decoder_that_returns_something_else_is_explained():
    with pytest.raises(SpikedetError, match="two arrays"):
        predict(lambda _: {}, (1, 8, 8), Host(), np.zeros((8, 8), np.uint8), decoder=lambda _: np.zeros((3, 6)))


@pytest.mark.parametrize("spread", [30, 2000])
def test_nms_equals_the_plain_loop(spread):
    random = np.random.default_rng(0)
    corners = random.uniform(0, spread, (1500, 2))
    boxes = np.hstack([corners, corners + random.uniform(20, 30, (1500, 2))])
    found = Detections(boxes, random.random(1500), random.integers(0, 2, 1500)).best()
    rivals = (iou(found.boxes, found.boxes) > 0.5) & (found.classes[:, None] == found.classes)
    kept = []
    for index in range(len(found)):
        if not rivals[index, kept].any():
            kept.append(index)
    np.testing.assert_array_equal(nms(found, 0.5).boxes, found.boxes[kept[:MAX_DETECTIONS]])
