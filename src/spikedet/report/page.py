"""The report as one HTML page that needs no network and runs no script."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from spikedet.report import formatting, headline, picture
from spikedet.report.accuracy import Accuracy
from spikedet.report.html import csv_url, data_url, render
from spikedet.report.results import COUNTS, Frame, Summary
from spikedet.sim.energy import Prices
from spikedet.support.display import flatten
from spikedet.support.files import write_file
from spikedet.sw.data.images import Pixels
from spikedet.sw.tasks.task import Prediction

PICTURES = 6
MOST_ROWS = 4096  # of frames; beyond that every second one is dropped, so that neither memory nor the page grows
PICTURE_SIDES = (320, 1600)  # on a smaller picture, the labels would hide the objects
ACTIVITY_MAPS = 12
SPREAD_BINS = 24
TIMELINE_BARS = 120
TIMELINES = {
    "energy_mj.total": "Total energy of the core, mJ",
    "front_end_cost.energy_mj": "Energy of the front end, mJ",
}
SPREADS = {
    "cycles": ("Cycles", formatting.si),
    "ac_ops": ("Accumulates", formatting.si),
    "energy_mj.paper": ("Paper energy, mJ", formatting.digits),
    "energy_mj.total": ("Total energy, mJ", formatting.digits),
}


@dataclass
class Page:
    """Gathers what the page shows beyond the summary: a few pictures, and a row for every `step`-th frame."""

    title: str
    findings: str  # The task's word for what it finds.
    remarks: Sequence[str] = ()
    pictures: list[dict[str, Any]] = field(default_factory=list)
    activity: list[dict[str, Any]] = field(default_factory=list)
    frames: list[dict[str, Any]] = field(default_factory=list)
    step: int = 1
    _count: int = 0
    _extremes: dict[str, tuple[float, float]] = field(default_factory=dict)  # of all frames

    def add(self, frame: Frame, image: Callable[[], Pixels] | None) -> None:
        figures = {key: value for key, value in frame.figures.items() if key in (*COUNTS, "energy_mj")}
        figures |= frame.event_figures
        row = flatten({"input": frame.input, self.findings: frame.found, **figures})
        for key in SPREADS:
            seen = (row[key], *self._extremes.get(key, ()))
            self._extremes[key] = min(seen), max(seen)
        if self._count % self.step == 0:
            self.frames.append(row)
        if len(self.frames) > MOST_ROWS:
            self.frames, self.step = self.frames[::2], 2 * self.step
        self._count += 1
        if image and frame.prediction is not None and len(self.pictures) < PICTURES:
            self.pictures.append(
                {
                    "input": frame.input,
                    "caption": frame.prediction.caption,
                    "url": _picture_url(image(), frame.prediction),
                }
            )

    def add_activity(self, spikes: Mapping[str, np.ndarray]) -> None:
        """Show some of a frame's tensors, spread from the first to the last.

        Each is height × width × channels. The spikes along a first axis of time steps are added up.
        """
        maps = [(name, values) for name, values in spikes.items() if min(values.shape[-3:-1]) > 1]
        for index in sorted({step * (len(maps) - 1) // (ACTIVITY_MAPS - 1) for step in range(ACTIVITY_MAPS) if maps}):
            name, values = maps[index]
            bits = np.bitwise_count(values).mean(axis=-1).reshape(-1, *values.shape[-3:-1]).sum(axis=0)
            url = data_url("image/png", picture.encode(picture.heat_map(bits)))
            self.activity.append({"name": name, "shape": values.shape, "peak": bits.max(), "url": url})

    def write(self, path: Path | str, summary: Summary, accuracy: Accuracy | None = None) -> None:
        layers = summary.mean_layers
        prices = [
            {"entry": name, "meaning": Prices.model_fields[name].description, **dict(price)}
            for name, price in summary.cost.prices
        ]
        tables = {"layers": layers, "frames": self.frames, "prices": prices}
        html = render(
            "page.html",
            title=self.title,
            page=self,
            summary=summary,
            mean=summary.mean,
            accuracy=accuracy,
            formatting=formatting,
            headline=headline,
            spreads=[self._spread(key) for key in SPREADS] if summary.count > 1 else [],
            timelines=self._timelines() if summary.spans > 1 and not accuracy else [],
            csv={name: csv_url(rows) for name, rows in tables.items()},
            **tables,
        )
        write_file(path, html)

    def _timelines(self) -> list[dict[str, Any]]:
        """Give the spans of recordings in their order, as the means of at most `TIMELINE_BARS` stretches."""
        rows = [row for row in self.frames if "time_us" in row]
        lines = {"events": "Events", self.findings: self.findings.capitalize(), **TIMELINES}
        stretches = np.array_split([[row[key] for key in lines] for row in rows], min(len(rows), TIMELINE_BARS))
        columns = np.array([stretch.mean(axis=0) for stretch in stretches]).T.tolist()
        first, last = (f"{row['time_us'] / 1e6:.3f} s" for row in (rows[0], rows[-1]))
        named = zip(lines.values(), columns, strict=True)
        return [{"name": name, "bars": bars, "first": first, "last": last} for name, bars in named if any(bars)]

    def _spread(self, key: str) -> dict[str, Any]:
        name, write = SPREADS[key]
        values = [frame[key] for frame in self.frames]
        low, high = self._extremes[key]
        least, median, most = map(write, (low, np.median(values), high))
        bins = np.histogram(values, SPREAD_BINS, (low, high))[0] if least != most else np.array([len(values)])
        return {"name": name, "least": least, "median": median, "most": most, "bins": bins.tolist()}


def picture_urls(predictions: Iterable[tuple[int, Pixels, Prediction]]) -> dict[int, str]:
    return {number: _picture_url(image, prediction) for number, image, prediction in islice(predictions, PICTURES)}


def _picture_url(image: Pixels, prediction: Prediction) -> str:
    return data_url("image/jpeg", picture.encode(picture.draw(image, prediction, PICTURE_SIDES), ".jpg"))
