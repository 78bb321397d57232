"""CVAT's own `annotations.xml`, for images or for the frames of a video."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from xml.etree.ElementTree import Element

import numpy as np

from spikedet.support.errors import SpikedetError
from spikedet.sw.data import pixel_labels
from spikedet.sw.data.dataset import Labelled, Sample, parse_all, sample_or_fault
from spikedet.sw.data.images import list_images
from spikedet.sw.data.layout import split_of, written_path
from spikedet.sw.data.pixel_labels import NamedBox, NamedBoxes, bounds
from spikedet.sw.data.voc import parse_xml

FILE_NAME = "annotations.xml"
SHAPES = ("box", "polygon", "ellipse", "mask")


class Export:
    def __init__(self, file: Path) -> None:
        self.file, self.root = file, parse_xml(file)
        if self.root.tag != "annotations":
            raise SpikedetError(f"{file} is not a CVAT export: it starts with <{self.root.tag}>, not <annotations>.")
        self.parts: dict[str | None, list[Path]] = {}
        self.labels: dict[Path, NamedBoxes] = {}
        try:
            for image, subset, labels in self._images() if self.root.find("image") is not None else self._frames():
                self.parts.setdefault(split_of(subset), []).append(image)
                self.labels[image] = labels
        except (KeyError, ValueError) as error:
            raise SpikedetError(f"{file} lacks or misspells a value ({error}). Export it from CVAT again.") from error

    def _images(self) -> Iterator[tuple[Path, str, NamedBoxes]]:
        for image in self.root.iterfind("image"):
            name, subset, home = written_path(image.attrib["name"]), image.get("subset", ""), self.file.parent
            places = [home / "images" / written_path(subset) / name, home / "images" / name, home / name]
            boxes = [_box(shape, shape.attrib["label"], name.name) for shape in image if shape.tag in SHAPES]
            stated = float(image.get("width", 0)), float(image.get("height", 0))
            yield next(filter(Path.is_file, places), places[1]), subset, NamedBoxes(stated, boxes)

    def _frames(self) -> Iterator[tuple[Path, str, NamedBoxes]]:
        boxes: dict[str, list[NamedBox]] = {}
        for track in self.root.iterfind("track"):
            for shape in track:
                if shape.tag in SHAPES and shape.get("outside") != "1":
                    frame = f"frame_{int(shape.attrib['frame']):06}"
                    boxes.setdefault(frame, []).append(_box(shape, track.attrib["label"], frame))
        images = list_images(self.file.parent)
        if len(stems := {image.stem for image in images}) < len(images) or not stems >= set(boxes):
            raise SpikedetError(
                f"The tracks of {self.file} need one image for each frame, such as frame_000000.png. "
                "Export it as `CVAT for images`, with its images."
            )
        return ((image, "", NamedBoxes((0, 0), boxes.get(image.stem, []))) for image in images)

    def read(self, images: Mapping[str, Sequence[Path]]) -> Labelled[Sample]:
        listed = ((name.text or "").strip() for name in self.root.iterfind("meta//labels/label/name"))
        names = tuple(dict.fromkeys(listed)) or pixel_labels.names_in(self.labels.values())

        def sample(image: Path) -> Sample:
            stated, boxes = self.labels[image]
            return pixel_labels.sample(image, stated, pixel_labels.numbered(boxes, names, self.file), self.file)

        read = partial(parse_all, lambda image: sample_or_fault(partial(sample, image)))
        return Labelled(names, {split: read(part) for split, part in images.items()})


def _box(shape: Element, name: str, place: str) -> NamedBox:
    def numbers(*keys: str) -> np.ndarray:
        return np.array([float(shape.attrib[key]) for key in keys])

    if shape.tag == "polygon":
        return NamedBox(place, name, bounds(list(map(float, shape.attrib["points"].replace(";", ",").split(",")))))
    angle = np.radians(float(shape.get("rotation", 0)))
    turn = np.abs([[np.cos(angle), np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    if shape.tag == "ellipse":
        centre, reach = numbers("cx", "cy"), np.hypot(*(turn * numbers("rx", "ry")).T)
    else:
        first = numbers("xtl", "ytl") if shape.tag == "box" else numbers("left", "top")
        sides = numbers("xbr", "ybr") - first if shape.tag == "box" else numbers("width", "height")
        centre, reach = first + sides / 2, turn @ sides / 2
    return NamedBox(place, name, bounds([*(centre - reach), *(centre + reach)]))
