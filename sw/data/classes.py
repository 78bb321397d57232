"""How the classes of labels meet those of a dataset, and a dataset's those of a model."""

import unicodedata
from collections.abc import Collection, Sequence
from functools import lru_cache

import numpy as np

from spikedet.support.errors import SpikedetError

NAMES_SHOWN = 10


@lru_cache(maxsize=2**14)
def plain_name(name: str) -> str:
    return unicodedata.normalize("NFKC", name).strip().casefold().replace("_", " ").replace("-", " ")


def numbers_as_names(count: int) -> tuple[str, ...]:
    return tuple(map(str, range(count)))


def some(names: Sequence[str]) -> str:
    return ", ".join(names[:NAMES_SHOWN]) + (
        f" and {len(names) - NAMES_SHOWN} more" if len(names) > NAMES_SHOWN else ""
    )


def class_number(name: str, names: Sequence[str]) -> int | None:
    if name in names:
        return names.index(name)
    return next((number for number, other in enumerate(names) if plain_name(other) == plain_name(name)), None)


def match_classes(
    ours: Sequence[str], theirs: Sequence[str], used: Collection[int], by_position: bool, same_count: bool
) -> np.ndarray | None:
    """The model's number for each class of the dataset, or None where the numbers stay.

    Names that differ say nothing of their order, so they meet by position only if that is asked for, if there is one
    class, or if either side has bare numbers. `same_count` is for models whose every output is one of the classes.
    """
    if tuple(ours) == tuple(theirs):  # which may repeat a name
        return None
    we_name, they_name = (tuple(names) != numbers_as_names(len(names)) for names in (ours, theirs))
    found = [class_number(name, theirs) for name in ours] if we_name and they_name else []
    if found and not by_position and all(found[number] is not None for number in used):
        return np.array([-1 if number is None else number for number in found])
    fits = not theirs or max(used, default=0) < len(theirs)
    refusal = f"The dataset's classes ({some(ours)}) are not the model's ({some(theirs)})."
    if not fits:
        raise SpikedetError(f"{refusal} Score a model that was trained on them.")
    counts_agree = not theirs or len(ours) == len(theirs)
    if we_name and they_name:  # noqa: SIM108
        plain = len(ours) == len(theirs) == 1
    else:
        plain = counts_agree or not (same_count and we_name)
    if not (plain or by_position):
        raise SpikedetError(
            f"{refusal} Rename them in the dataset or with --names or, if the dataset's first class is the model's "
            "first and so on, give --classes-by-position."
        )
    return None
