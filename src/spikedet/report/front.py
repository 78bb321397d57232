"""A sweep's Pareto front, as an HTML page and as a table for a terminal."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from rich.console import Group

from spikedet.hw.area import CHECKED
from spikedet.report import html
from spikedet.report.design_space import OBJECTIVES, Exploration, Point, unbeaten
from spikedet.report.formatting import digits
from spikedet.report.plots import Axis, polyline
from spikedet.report.terminal import table
from spikedet.support.files import write_file

ROWS_LISTED = 24

COLUMNS: dict[str, Callable[[Point], str]] = {
    "Lanes": lambda point: str(point.target.lanes),
    "KiB": lambda point: str(point.target.sram_kib),
    "B/cycle": lambda point: str(point.target.dram_bytes_per_cycle),
    "Latency": lambda point: str(point.target.dram_latency),
    "Window": lambda point: str(point.window),
    "Frames/s": lambda point: digits(point.fps),
    "mJ": lambda point: digits(point.total_mj),
    "LUTs": lambda point: _doubt(point) + f"{round(point.area.luts, -2):,}",
    "Block RAMs": lambda point: _doubt(point) + str(point.area.block_rams),
}
# Each objective's name on an axis, unless the task names it, and the factor from its cost to the figure shown.
AXES = {
    "fps": ("Frames a second", -1),
    "energy": ("Total energy, mJ", 1),
    "luts": ("LUTs, thousands", 1e-3),
    "block-rams": ("Block RAMs", 1),
    "map": ("", -100),
}
PLOTS = (("fps", "energy"), ("energy", "map"), ("fps", "luts"), ("fps", "block-rams"))


def _columns(result: Exploration) -> dict[str, Callable[[Point], str]]:
    return COLUMNS | {name: partial(_score, name) for name in result.points[0].scores.points}


def _score(name: str, point: Point) -> str:
    return point.scores.points[name]


def _doubt(point: Point) -> str:
    return "" if point.area.checked else "≈"


def method(result: Exploration) -> str:
    ranges = ", ".join(f"{key} {least} to {most}" for key, (least, most) in CHECKED.items())
    beyond = f" ≈ marks areas outside the range in which that was checked: {ranges}, in block RAM."
    return (
        f"Accuracy is of all {result.images:,} validation images. Cycles are counted, and energy is modelled, on "
        f"{result.costed_tiles:,} of their {result.tiles:,} frames or tiles, evenly spread, and are given for a whole "
        f"image at {result.points[0].target.clock_mhz:g} MHz (assumed). Area is a model of Yosys's counts for an ECP5."
    ) + ("" if all(point.area.checked for point in result.points) else beyond)


def render(result: Exploration) -> Group:
    """The points of the front that are nearest to the chosen one in frame rate."""
    middle = result.front.index(result.chosen) if result.chosen else 0
    first = max(0, min(middle - ROWS_LISTED // 2, len(result.front) - ROWS_LISTED))
    listed = result.front[first : first + ROWS_LISTED]
    title = f"{len(result.front):,} of {len(result.points):,} points are on the Pareto front"
    if len(listed) < len(result.front):
        title += f"; --report and --json have more than these {len(listed)}"
    columns = _columns(result)
    rows = (["*" if point is result.chosen else "", *(cell(point) for cell in columns.values())] for point in listed)
    return table(title, ["", *columns], rows)


def write_page(path: Path | str, model: str, result: Exploration) -> None:
    rows = result.to_json()["points"]
    page = html.render(
        "front.html",
        title=f"The design space of {model}",
        result=result,
        front=set(result.front),
        method=method(result),
        columns=_columns(result),
        goal=result.points[0].scores.goal_name,
        windows=sorted({point.window for point in result.points}, reverse=True),
        plots=[_plot(result.points, *names) for names in PLOTS],
        csv=html.csv_url(rows),
        toml=result.chosen and html.data_url("application/toml", result.chosen.target_file().encode()),
    )
    write_file(path, page)


def _plot(points: Sequence[Point], across: str, up: str) -> dict[str, Any]:
    def figures(objective: str) -> tuple[str, list[float]]:
        name, factor = AXES[objective]
        return name or points[0].scores.goal_name, [factor * OBJECTIVES[objective](point) for point in points]

    x, y = Axis.across(*figures(across)), Axis.up(*figures(up))
    best = unbeaten([(OBJECTIVES[across](point), OBJECTIVES[up](point)) for point in points])
    line = sorted((x.places[number], y.places[number]) for number, on_line in enumerate(best) if on_line)
    return {"x": x, "y": y, "line": polyline(*zip(*line, strict=True))}
