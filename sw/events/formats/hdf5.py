"""Events in HDF5, at any depth: four datasets side by side, or one table."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from spikedet.support.errors import SpikedetError
from spikedet.support.extras import need_extra
from spikedet.sw.events.formats import time_units
from spikedet.sw.events.formats.arrays import (
    EXPECTED,
    column_names,
    from_columns,
    is_table,
    offset_among,
    size_among,
    table_columns,
)
from spikedet.sw.events.recording import Recording, TimeUnit

PROPHESEE_ENDINGS = ("_td.dat.h5", "_td.h5")  # of RVT's copies of Gen1 and 1 Mpx
SMALL_DATASETS = ("width", "height", "t_offset", "time_unit")


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    import h5py
    import hdf5plugin  # noqa: F401  # it adds the filters that DSEC's and RVT's files are compressed with

    try:
        with h5py.File(path, "r") as file:
            yield file
    except (OSError, KeyError, RuntimeError, TypeError, ValueError) as error:
        raise SpikedetError(
            f"Cannot read {path} as HDF5 ({error}). If it is whole and Metavision compressed it, convert it to DAT "
            "with Metavision."
        ) from error


def open_hdf5(path: Path, unit: TimeUnit | None) -> Recording:
    need_extra(f"Reading {path}", "events", "h5py and hdf5plugin", "h5py", "hdf5plugin")
    with _opened(path) as file:
        datasets = _datasets(file)
        sources = _sources(datasets)
        if not sources:
            raise SpikedetError(f"There are no events in {path}. {EXPECTED}")
        names = sources[0]
        count = max(len(datasets[name]) for name in names)
        group = datasets[names[0]].parent
        small = {key: datasets[name][()] for key, name in _beside(datasets, group.name, file.name, SMALL_DATASETS)}
        stated = {**file.attrs, **group.attrs, **datasets[names[0]].attrs, **small}
        fields = datasets[names[0]].dtype.names or [names[0].rpartition("/")[2]]
        size, unit = size_among(path, stated), unit or time_units.among(fields, stated)

    if not unit and path.name.lower().endswith(PROPHESEE_ENDINGS):
        unit = "us"

    def read(chosen: slice) -> list[np.ndarray]:
        with _opened(path) as file:
            return [file[name][chosen] for name in names]

    columns = read if len(names) > 1 else table_columns(path, lambda chosen: read(chosen)[0])
    recording = from_columns(path, "HDF5", columns, count, size, unit, offset_among(path, stated))
    if len(sources) > 1:
        recording.notes.append(f"The file has {len(sources)} sets of events. The one with {names[0]} is read.")
    return recording


def _datasets(file: Any) -> dict[str, Any]:
    """Those stored in the file itself. Links and datasets that stand for other files are never followed."""
    names: list[str] = []
    file.visit(names.append)
    items = (file[name] for name in names)
    return {item.name: item for item in items if hasattr(item, "shape") and not item.external and not item.is_virtual}


def _sources(datasets: dict[str, Any]) -> list[list[str]]:
    """The names of each set of columns, and then of each table. Those called events come first."""
    groups: dict[str, list[str]] = {}
    for name, dataset in datasets.items():
        if dataset.ndim == 1:
            group, _, leaf = name.rpartition("/")
            groups.setdefault(group, []).append(leaf)
    found = [[f"{group}/{leaf}" for leaf in column_names(leaves)] for group, leaves in groups.items()]
    found += [[name] for name, dataset in datasets.items() if is_table(dataset)]
    return sorted(filter(None, found), key=lambda names: "event" not in names[0].lower())


def _beside(datasets: dict[str, Any], group: str, root: str, keys: tuple[str, ...]) -> Iterator[tuple[str, str]]:
    """The single numbers with these names, at the root or in the group."""
    for place in (root, group):
        for key in keys:
            name = f"{place.rstrip('/')}/{key}"
            if name in datasets and datasets[name].size == 1:
                yield key, name
