"""EigenCAM (Muhammad and Yeasin, 2020): a heat map from a layer's first principal component, with no gradient."""

from collections.abc import Sequence

import cv2
import numpy as np

from spikedet.sw.sources.tiles import Tile


def principal_heat(maps: np.ndarray) -> np.ndarray:
    """Turn maps of … × channels into heat from 0 to 1 at each position. A silent map gives zeros."""
    rows = maps.reshape(-1, maps.shape[-1]).astype(np.float64)
    rows -= rows.mean(0)
    heat = rows @ np.linalg.eigh(rows.T @ rows).eigenvectors[:, -1]
    # A component's sign is arbitrary. This one makes the places with more spikes the hot ones.
    heat = np.maximum(heat if heat @ rows.sum(1) >= 0 else -heat, 0)
    return (heat / max(heat.max(), 1e-9)).reshape(maps.shape[:-1]).astype(np.float32)


def heat_on_item(heats: np.ndarray, tiles: Sequence[Tile], size: tuple[int, int], zoom: float) -> np.ndarray:
    """Lay each tile's heat on a picture of the item, which has this width and height after a `zoom`."""
    whole = np.zeros(size[::-1], np.float32)
    for heat, tile in zip(heats, tiles, strict=True):
        corners = tile.to_item(tile.bounds) * zoom
        cell = (corners[2:] - corners[:2]) / heat.shape[::-1]
        left, top, right, bottom = np.clip(corners.round(), 0, size * 2).astype(int).tolist()
        placing = np.column_stack([np.diag(cell), corners[:2] - (left, top) + cell / 2 - 0.5])
        if right > left and bottom > top:
            part = cv2.warpAffine(heat, placing, (right - left, bottom - top), borderMode=cv2.BORDER_REPLICATE)
            np.maximum(whole[top:bottom, left:right], part, out=whole[top:bottom, left:right])
    return whole


def share_in_boxes(heat: np.ndarray, boxes: np.ndarray) -> float | None:
    inside = np.zeros(heat.shape, bool)
    for left, top, right, bottom in boxes.round().astype(int):
        inside[top:bottom, left:right] = True
    return float(heat[inside].sum() / heat.sum()) if len(boxes) and heat.any() else None
