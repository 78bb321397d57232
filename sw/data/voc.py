"""Pascal VOC labels: an XML file for each image."""

from pathlib import Path
from xml.etree import ElementTree

from spikedet.support.errors import SpikedetError
from spikedet.support.text import legible, read_bytes, read_text
from spikedet.sw.data.dataset import parse_all
from spikedet.sw.data.pixel_labels import NamedBox, NamedBoxes


def read_boxes(file: Path) -> NamedBoxes:
    root = parse_xml(file)
    if root.tag != "annotation":
        raise SpikedetError(f"{file} is not a Pascal VOC label: it starts with <{root.tag}>, not <annotation>.")

    def number(element: ElementTree.Element, tag: str, place: str, default: str = "") -> float:
        text = (element.findtext(tag) or "").strip() or default
        try:
            return float(text.replace(",", "."))
        except ValueError:
            raise SpikedetError(f"{file}, {place}: expected a number in <{tag}>, found {text[:30]!r}.") from None

    def box(numbered: tuple[int, ElementTree.Element]) -> NamedBox:
        place, item = f"object {numbered[0]}", numbered[1]
        x1, y1, x2, y2 = (number(item, f"bndbox/{tag}", place) for tag in ("xmin", "ymin", "xmax", "ymax"))
        difficult = (item.findtext("difficult") or "").strip().lower() in ("1", "true")
        try:
            return NamedBox(place, legible((item.findtext("name") or "").strip()), (x1, y1, x2, y2), difficult)
        except ValueError as error:
            raise SpikedetError(f"{file}, {place}: {error}.") from error

    stated = number(root, "size/width", "size", "0"), number(root, "size/height", "size", "0")
    return NamedBoxes(stated, parse_all(box, enumerate(root.findall("object"), 1)))


def parse_xml(file: Path) -> ElementTree.Element:
    try:
        try:
            return ElementTree.fromstring(read_bytes(file))
        except (ElementTree.ParseError, ValueError, LookupError):
            # Labelling tools on Windows write <path> in the local code page, whatever the file declares.
            return ElementTree.fromstring(read_text(file).strip())
    except (ElementTree.ParseError, ValueError) as error:
        raise SpikedetError(f"Cannot read {file} as XML: {error}.") from error
