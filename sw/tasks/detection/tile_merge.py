"""Merging the detections of overlapping tiles.

Two tiles' boxes are one object if they agree inside the strip that both tiles see. That holds for an object that
both saw whole, and for one that either or both cut, however long it is.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from spikedet.sw.tasks.detection.boxes import Detections, area, clip, intersection, iou

SAME_OBJECT_IOU = 0.4
CUT_MARGIN = 6  # pixels from a tile's inner edge, within which a box's side may be the tile's and not the object's
OUTWARDS = np.array([-1, -1, 1, 1])


def merge(tiles: Sequence[Detections], regions: np.ndarray) -> Detections:
    """`tiles[i]` was seen in the box `regions[i]`; all are in the scene's pixels."""
    if len(tiles) == 1:
        return tiles[0]
    found = Detections.join(tiles)
    tile_of = np.repeat(np.arange(len(tiles)), [len(tile) for tile in tiles])
    inner = (regions * OUTWARDS < (regions * OUTWARDS).max(axis=0))[tile_of]
    cut = inner & ((regions[tile_of] - found.boxes) * OUTWARDS < CUT_MARGIN)

    groups = {index: [index] for index in range(len(found))}
    for first, second in _matches(tiles, regions):
        if not set(tile_of[groups[first]]) & set(tile_of[groups[second]]):  # a tile sees an object once
            joined = groups[first] + groups[second]
            groups.update(dict.fromkeys(joined, joined))

    objects = [_combine(found[np.array(group)], cut[group]) for index, group in groups.items() if index == group[0]]
    return Detections.join(objects).best()


def _matches(tiles: Sequence[Detections], regions: np.ndarray) -> Iterator[tuple[int, int]]:
    """Pairs of boxes, numbered through all tiles, that agree; the surest pairs of two tiles first."""
    starts = np.cumsum([0, *map(len, tiles)])
    for a, first in enumerate(tiles):
        shared = intersection(regions[a], regions[:a])
        for b in np.flatnonzero(area(shared) > 0).tolist():
            second = tiles[b]
            agreement = iou(clip(first.boxes, shared[b]), clip(second.boxes, shared[b]))
            rows, columns = np.nonzero((agreement > SAME_OBJECT_IOU) & (first.classes[:, None] == second.classes))
            order = np.argsort(-agreement[rows, columns] * first.scores[rows] * second.scores[columns], kind="stable")
            yield from zip((starts[a] + rows[order]).tolist(), (starts[b] + columns[order]).tolist(), strict=True)


def _combine(sightings: Detections, cut: np.ndarray) -> Detections:
    """The surest whole sighting or, if every tile cut the object, the bounds of the pieces."""
    whole = cut.sum(axis=1) == 0
    if whole.any():
        return sightings[whole].best(1)
    surest = sightings.best(1)
    bounds = (sightings.boxes * OUTWARDS).max(axis=0, keepdims=True) * OUTWARDS
    return Detections(bounds, surest.scores, surest.classes)
