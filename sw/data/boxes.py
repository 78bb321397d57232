"""Images with a label file each, in any mixture of YOLO, Pascal VOC, DOTA and NWPU."""

from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path

from spikedet.support.errors import SpikedetError
from spikedet.sw.data import aerial, pixel_labels, voc, yolo
from spikedet.sw.data.classes import numbers_as_names
from spikedet.sw.data.contents import Contents
from spikedet.sw.data.dataset import Labelled, Sample, Unlabelled, parse_all, sample_or_fault
from spikedet.sw.data.images import image_size
from spikedet.sw.data.label_files import NWPU_LABELS, LabelFinder
from spikedet.sw.data.photographs import without_copies
from spikedet.sw.data.pixel_labels import NamedBoxes


def has_boxes(images: Iterable[Path]) -> bool:
    return any(map(LabelFinder().find, images))


def read_boxes(contents: Contents, images: Mapping[str, Sequence[Path]]) -> Labelled[Sample]:
    """An image without a label file is background."""
    images = {split: without_copies(part) for split, part in images.items()}
    pairs = LabelFinder().pair([image for part in images.values() for image in part], contents.every_file())
    for split, part in images.items():
        if part and not any(pairs[image] for image in part):
            raise Unlabelled(
                f"No image of the {split} split of {contents.source} has a label file. For {part[0]}, expected "
                f"{part[0].stem}.txt (YOLO) or {part[0].stem}.xml (Pascal VOC), beside it or in a folder `labels` "
                "that mirrors `images`."
            )
    files = [file for file in pairs.values() if file]
    named = {file: boxes for file, boxes in zip(files, parse_all(_read_named, files), strict=True) if boxes}
    is_nwpu = any(file.parent.name.lower().replace("_", " ") == NWPU_LABELS for file in named)
    names = contents.names or (aerial.NWPU_NAMES if is_nwpu else pixel_labels.names_in(named.values()))
    if not contents.names and len(names) > 1:
        _refuse_numbers_among_names([file for file in files if file not in named], next(iter(named)))

    def read(image: Path) -> Sample:
        if (file := pairs[image]) in named:
            assert file is not None
            stated, boxes = named[file]
            return pixel_labels.sample(image, stated, pixel_labels.numbered(boxes, names, file), file)
        size, count = image_size(image), len(names) or yolo.MAX_CLASSES
        return Sample.from_labels(
            image, *size, yolo.read_labels(file, *size, count, contents.pose_values) if file else []
        )

    samples = {
        split: parse_all(lambda image: sample_or_fault(partial(read, image)), part) for split, part in images.items()
    }
    highest = max((sample.classes.max(initial=0) for part in samples.values() for sample in part), default=0)
    return Labelled(names or numbers_as_names(highest + 1), samples, files)


def _read_named(file: Path) -> NamedBoxes | None:
    return voc.read_boxes(file) if file.suffix.lower() == ".xml" else aerial.read_boxes(file)


def _refuse_numbers_among_names(numbering: Sequence[Path], naming: Path) -> None:
    if file := next((file for file in numbering if yolo.read_labels(file, 1, 1, yolo.MAX_CLASSES)), None):
        raise SpikedetError(
            f"{file} numbers its classes and {naming} names them, and nothing says which number is which name. "
            "List the names in order, in classes.txt or data.yaml."
        )
