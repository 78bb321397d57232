import numpy as np

from spikedet.sw.sources.tiles import Tile
from spikedet.sw.tasks.eigencam import heat_on_item, principal_heat, share_in_boxes


def test_heat_is_the_first_singular_vectors_projection_whatever_the_order_of_channels():
    rng = np.random.default_rng(0)
    maps = rng.poisson(1, (5, 6, 8))
    maps[1:3, 2:4] += rng.integers(3, 9, 8)
    rows = maps.reshape(30, 8) - maps.mean((0, 1))
    expected = rows @ np.abs(np.linalg.svd(rows)[2][0])
    for order in (slice(None), rng.permutation(8)):
        np.testing.assert_allclose(
            principal_heat(maps[..., order]).ravel(), expected.clip(0) / expected.max(), atol=1e-5
        )
    assert not principal_heat(np.zeros((5, 6, 8))).any()


def test_a_letterbox_is_undone():
    heat = np.zeros((1, 8, 8), np.float32)
    heat[0, 3, 5] = 1  # This cell's centre is at (22, 14) in the frame, and so at (44, 12) in the image.
    placed = heat_on_item(heat, [Tile(np.zeros((1, 1, 32, 32)), (0.5, 0.5), (0, 8))], (64, 32), 1)
    rows, columns = np.indices(placed.shape) + 0.5
    np.testing.assert_allclose([np.average(each, weights=placed) for each in (columns, rows)], [44, 12], atol=0.05)
    np.testing.assert_allclose(share_in_boxes(placed, np.array([[44, 0, 64, 32]])), 0.5, atol=0.01)
