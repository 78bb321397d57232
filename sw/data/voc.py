"""Pascal VOC labels: an XML file for each image."""

from collections.abc import Iterable, Sequence
from functools import partial
from pathlib import Path
from xml.etree import ElementTree

from spikedet.support.errors import SpikedetError
from spikedet.support.text import legible, read_bytes, read_text
from spikedet.sw.data import pixel_labels
from spikedet.sw.data.dataset import Label, Sample, parse_all, sample_or_fault
from spikedet.sw.data.layout import label_file


def read_names(images: Sequence[Path]) -> tuple[str, ...]:
    return names_in(filter(None, (label_file(image, ".xml") for image in images)))


def names_in(files: Iterable[Path]) -> tuple[str, ...]:
    """Every class that is labelled, in alphabetical order."""
    found = parse_all(lambda file: {_name(item) for item in _parse(file).findall("object")}, files)
    return tuple(sorted(set().union(*found) - {""}))


def read_samples(images: Sequence[Path], names: Sequence[str]) -> list[Sample]:
    return parse_all(lambda image: sample_or_fault(partial(_read_sample, image, names)), images)


def _read_sample(image: Path, names: Sequence[str]) -> Sample:
    file = label_file(image, ".xml")
    if file is None:
        return pixel_labels.sample(image, (0, 0), [], image)
    return pixel_labels.sample(image, *read_labels(file, names), file)


def read_labels(file: Path, names: Sequence[str]) -> tuple[tuple[float, float], list[tuple[str, Label]]]:
    """The width and height that the file states, zero if it does not, and each label with its place."""
    root = _parse(file)

    def number(element: ElementTree.Element, tag: str, place: str, default: str = "") -> float:
        text = (element.findtext(tag) or "").strip() or default
        try:
            return float(text.replace(",", "."))
        except ValueError:
            raise SpikedetError(f"{file}, {place}: expected a number in <{tag}>, found {text[:30]!r}.") from None

    def label(numbered: tuple[int, ElementTree.Element]) -> tuple[str, Label]:
        place, item = f"object {numbered[0]}", numbered[1]
        if _name(item) not in names:
            raise SpikedetError(f"{file}, {place}: {_name(item)!r} is not one of the classes {', '.join(names[:20])}.")
        x1, y1, x2, y2 = (number(item, f"bndbox/{tag}", place) for tag in ("xmin", "ymin", "xmax", "ymax"))
        difficult = (item.findtext("difficult") or "").strip().lower() in ("1", "true")
        return place, Label(names.index(_name(item)), x1, y1, x2, y2, difficult)

    stated = number(root, "size/width", "size", "0"), number(root, "size/height", "size", "0")
    return stated, parse_all(label, enumerate(root.findall("object"), 1))


def _name(item: ElementTree.Element) -> str:
    return (item.findtext("name") or "").strip()


def _parse(file: Path) -> ElementTree.Element:
    try:
        try:
            root = ElementTree.fromstring(read_bytes(file))
        except (ElementTree.ParseError, ValueError, LookupError):
            # Labelling tools on Windows write <path> in the local code page, whatever the file declares.
            root = ElementTree.fromstring(read_text(file).strip())
        for item in root.findall("object"):
            legible(_name(item))
    except (ElementTree.ParseError, ValueError) as error:
        raise SpikedetError(f"Cannot read {file} as XML: {error}.") from error
    if root.tag != "annotation":
        raise SpikedetError(f"{file} is not a Pascal VOC label: it starts with <{root.tag}>, not <annotation>.")
    return root
