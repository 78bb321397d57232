"""Detection as a `Task`."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from spikedet.sw.data import Dataset, Sample
from spikedet.sw.data.classes import class_number
from spikedet.sw.events.labels import EventSample
from spikedet.sw.options import Decoder, Protocol
from spikedet.sw.sources.source import Item
from spikedet.sw.sources.tiles import Tile
from spikedet.sw.tasks.detection import decoder, gen1, head, tile_merge
from spikedet.sw.tasks.detection.boxes import Detections, area, clip, nms, voted
from spikedet.sw.tasks.detection.prediction import Objects
from spikedet.sw.tasks.detection.score import (
    COCO_DETECTIONS,
    SCORING_CONFIDENCE,
    check_labelled,
    coco_rows,
    counted,
    score_detections,
)
from spikedet.sw.tasks.scores import Scores
from spikedet.sw.tasks.task import Evidence, NothingToScore, Outputs, SparseOutputs, Task

if TYPE_CHECKING:
    from torch import Tensor

DECODER_NMS_IOU = 0.5

Sighting = tuple[Detections, np.ndarray]  # A tile's boxes and the region that it covers, in the item's pixels.


@dataclass(frozen=True)
class DetectionTask(Task[Sighting, Objects]):
    findings = "detections"

    def __post_init__(self) -> None:
        _ = self._decoder  # A decoder that does not load is reported before any work is done.

    @cached_property
    def _decoder(self) -> Decoder | None:
        return decoder.load_decoder(self.options.decoder)

    def decode(self, outputs: Outputs, tile: Tile, item: Item) -> Sighting:
        least = SCORING_CONFIDENCE if self.scoring else self.confidence
        if self._decoder:
            found, overlap = decoder.candidates(self._decoder(outputs), least, self.scoring), DECODER_NMS_IOU
        elif self.host.head:
            found, overlap = head.decode(self.host.head, outputs, least, self.scoring), self.host.head.nms_iou
        else:
            return Detections.join(), tile.to_item(tile.bounds)
        overlap = self.options.nms_iou or overlap
        kept = nms(found, overlap)
        if not self._decoder and self.host.head and self.host.head.voting:
            kept = voted(kept, found, overlap)
        boxes = clip(tile.to_item(clip(kept.boxes, tile.bounds)), np.array([0, 0, item.size[1], item.size[0]]))
        return Detections(boxes, kept.scores, kept.classes)[area(boxes) > 0], tile.to_item(tile.bounds)

    def merge(self, parts: Sequence[Sighting], item: Item) -> Objects:
        tiles, regions = zip(*parts, strict=True)
        shown = self.confidence if self.scoring else 0
        return Objects(tile_merge.merge(tiles, np.array(regions)), shown, self.label, len(parts))

    def choose(self, dataset: Dataset) -> Sequence[Sample]:
        samples = super().choose(dataset)
        if self._protocol(samples) == "gen1" and not (samples := gen1.scored_samples(_instants(samples))):
            raise NothingToScore(
                "Gen1's protocol leaves nothing to score: it skips the first 0.5 s, and boxes under 10 pixels a side "
                "or 30 across. To score every box, give --protocol none."
            )
        check_labelled(samples)
        return samples

    def evidence(self, prediction: Objects, sample: Sample) -> Evidence:
        return {**vars(prediction.found), "tiles": prediction.tiles}

    def score(self, samples: Sequence[Sample], evidence: Sequence[Evidence]) -> Scores:
        found, protocol = list(map(_detections, evidence)), self._protocol(samples)
        if protocol == "gen1":
            found = [each[gen1.large_enough(each.boxes)] for each in found]
        # A scene of many tiles holds many images' worth of objects.
        most = COCO_DETECTIONS * max(each["tiles"] for each in evidence)
        scores = score_detections(samples, found, most, self.label)
        return replace(scores, conditions={"protocol": protocol} if protocol else {})

    def beside_labels(self, prediction: Objects, sample: Sample) -> Objects:
        return replace(prediction, labelled=sample.boxes)

    def coco_results(
        self, dataset: Dataset, samples: Sequence[Sample], evidence: Sequence[Evidence]
    ) -> list[dict[str, Any]]:
        """Without ids from a COCO file, an image goes by its name, as a number if it is one, and a class by its own."""
        ids = self._category_ids(dataset)
        results = []
        for sample, each in zip(samples, evidence, strict=True):
            stem, found = sample.path.stem, counted(_detections(each), COCO_DETECTIONS * each["tiles"])
            image = (int(stem) if stem.isdecimal() else stem) if sample.image_id is None else sample.image_id
            rows = (row for row in coco_rows(image, found, "score") if row["category_id"] in ids)
            results += [row | {"category_id": ids[row["category_id"]]} for row in rows]
        return results

    def _category_ids(self, dataset: Dataset) -> dict[int, int]:
        """Give the dataset's id of each of the model's classes that it has."""
        ids = dataset.category_ids or range(len(dataset.names))
        numbers = [class_number(name, self.host.names) for name in dataset.names]
        by_name = not self.options.classes_by_position and any(number is not None for number in numbers)
        pairs = zip(numbers if by_name else range(len(ids)), ids, strict=True)
        return {number: identifier for number, identifier in pairs if number is not None}

    @staticmethod
    def loss(outputs: Any, targets: Any, height: int) -> dict[str, Tensor]:
        from spikedet.sw.tasks.detection.loss import detection_loss

        return detection_loss(outputs, targets, height)

    @property
    def host_work(self) -> str | None:
        return "decoding boxes and NMS" if self._decoder or self.host.head else None

    @property
    def advice(self) -> str:
        return "The model does not say how its outputs become boxes: give --decoder FILE.py:FUNCTION, or its --task."

    @property
    def sparse_outputs(self) -> SparseOutputs | None:
        if self._decoder or not self.host.head:
            return None
        deciders = {level.boxes: level.scores for level in self.host.head.levels}
        return SparseOutputs(deciders, lambda logits: head.confident(logits[0], self.confidence).max(axis=0))

    def _protocol(self, samples: Sequence[Sample]) -> Protocol | None:
        if not (instants := _instants(samples)):
            return None
        return self.options.protocol or ("gen1" if all(sample.gen1 for sample in instants) else "none")


def _instants(samples: Sequence[Sample]) -> list[EventSample]:
    return [sample for sample in samples if isinstance(sample, EventSample)]


def _detections(evidence: Evidence) -> Detections:
    boxes = np.array(evidence["boxes"], np.float64).reshape(-1, 4)
    return Detections(boxes, np.array(evidence["scores"], np.float64), np.array(evidence["classes"], np.int64))
