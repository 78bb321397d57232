"""Masks that are drawn from COCO's polygons and run lengths, by the COCO API's own rules."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Annotated, Any, NamedTuple

import numpy as np
from pydantic import BaseModel, Field, NonNegativeInt, TypeAdapter, ValidationError

from spikedet.support.errors import SpikedetError
from spikedet.sw.data.dataset import Mask, Sample, parse_all

Coordinate = Annotated[float, Field(ge=-(2**16), le=2**16)]


class _RunLengths(BaseModel):
    size: tuple[int, int]  # height, width
    counts: list[NonNegativeInt] | Annotated[str, Field(pattern="^[0-o]*$")]


SHAPE: TypeAdapter[list[list[float]] | _RunLengths] = TypeAdapter(list[list[Coordinate]] | _RunLengths)


class Outline(NamedTuple):
    place: str
    value: int  # in the mask
    area: float
    shape: Any


def with_outlines(sample: Sample, stated: tuple[float, float], outlines: Sequence[Outline]) -> Sample:
    """Smaller objects are drawn over larger ones, as a court lies within a track."""
    size = sample.height, sample.width

    def checked(outline: Outline) -> Outline:
        try:
            shape = SHAPE.validate_python(outline.shape)
        except ValidationError:
            shape = []
        if isinstance(shape, _RunLengths):
            fits = shape.size == size and (isinstance(shape.counts, str) or sum(shape.counts) == size[0] * size[1])
            usable: Any = shape.model_dump() if fits else None
        else:
            usable = [polygon for polygon in shape if len(polygon) >= 6 and len(polygon) % 2 == 0]
        if not usable:
            raise SpikedetError(f"{outline.place} has no polygon or mask that fits its image. Train a detector on it.")
        return outline._replace(shape=usable)

    if all(stated) and abs(stated[0] - sample.width) > abs(stated[0] - sample.height):
        raise SpikedetError(f"The polygons of {sample.path} were drawn before its EXIF rotation. Remove its EXIF data.")
    ordered = sorted(parse_all(checked, outlines), key=lambda outline: -outline.area)
    return replace(Sample.from_labels(sample.path, sample.width, sample.height, ()), mask=_Drawn(size, ordered))


@dataclass(frozen=True)
class _Drawn(Mask):
    size: tuple[int, int]
    outlines: Sequence[Outline]

    def read(self) -> np.ndarray:
        from faster_coco_eval.core import mask as coco_masks

        mask = np.zeros(self.size, np.uint8)
        for outline in self.outlines:
            shape = outline.shape
            if isinstance(shape, list):
                shape = coco_masks.merge(coco_masks.frPyObjects(shape, *self.size))
            elif isinstance(shape["counts"], list):
                shape = coco_masks.frPyObjects(shape | {"size": list(self.size)}, *self.size)
            try:
                mask[coco_masks.decode(shape) != 0] = outline.value
            except (ValueError, RuntimeError) as error:
                raise SpikedetError(f"{outline.place} has a damaged mask. Export it again.") from error
        return mask
