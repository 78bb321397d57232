"""Reports for a terminal, as things that Rich can print."""

from collections.abc import Iterable, Iterator, Sequence

from rich import box
from rich.console import Group, RenderableType
from rich.table import Column, Table
from rich.text import Text

from spikedet.report import headline
from spikedet.report.accuracy import Accuracy
from spikedet.report.formatting import CYCLE_USES, ENERGIES, digits, share, si
from spikedet.report.results import Frame, Summary
from spikedet.support.text import printable
from spikedet.sw.tasks.scores import Scores

FINDINGS_LISTED = 12
CLASSES_LISTED = 20


def table(title: str, headers: Sequence[str], rows: Iterable[Sequence[str]], left: Sequence[int] = (0,)) -> Group:
    """Cells are plain text, never markup. The columns in `left` hold words, and may wrap; the others hold numbers."""
    columns = [
        Column(header, overflow="fold") if index in left else Column(header, justify="right", no_wrap=True)
        for index, header in enumerate(headers)
    ]
    result = Table(*columns, box=box.SIMPLE_HEAD, show_edge=False, padding=(0, 0, 0, 1), show_header=any(headers))
    for row in rows:
        result.add_row(*(Text(printable(cell)) for cell in row))
    return Group(Text("\n" + title, "bold"), result)


def render(summary: Summary, *, layers: bool = True, frames: bool = True) -> Group:
    parts: list[RenderableType] = [Text(headline.verdict(summary), "bold")]
    parts += [_layers(summary)] if layers else []
    if frames and summary.count > 1:
        parts += _frames(summary)
    elif frames and not summary.advice:
        parts += _findings(summary.first_frames[0])
    return Group(*parts, *_totals(summary))


def classes(scores: Scores) -> Group:
    accuracy = Accuracy(scores)
    rows, others = accuracy.classes, ", ".join(f"{name}: {value}" for name, value in accuracy.other_figures.items())
    listed = table("Accuracy, out of 100", accuracy.headings, rows[:CLASSES_LISTED])
    return Group(listed, *_more(len(rows[CLASSES_LISTED:])), Text(f" {others}.\n"))


def _layers(summary: Summary) -> Group:
    headers = ["Layer", "Cycles", "Useful", "Accum.", "MACs", "Firing", "DRAM", "Total µJ"]
    rows = (
        [
            layer["name"],
            si(layer["cycles"]),
            share(layer["cycles_by_use"]["useful"], layer["cycles"]),
            si(layer["ac_ops"]),
            si(layer["dense_macs"]),
            f"{layer['firing_rate']:.1%}",
            si(layer["dram_bytes"], "B"),
            f"{layer['energy_mj']['total'] * 1e3:.2f}",
        ]
        for layer in summary.mean_layers
    )
    return table(f"Layers, for {headline.scope(summary)} (energy is modelled, the rest counted)", headers, rows)


def _findings(frame: Frame) -> Iterator[RenderableType]:
    assert frame.prediction is not None
    title, rows = printable(f"{frame.input}: {frame.prediction.caption}"), frame.prediction.rows()
    listed = [list(row.values()) for row in rows[:FINDINGS_LISTED]]
    yield table(title, list(rows[0]), listed) if rows else Text("\n" + title, "bold")
    yield from _more(len(rows) - len(listed))


def _frames(summary: Summary) -> Iterator[RenderableType]:
    def row(frame: Frame) -> list[str]:
        figures = frame.figures
        energies = (digits(figures["energy_mj"][name]) for name in ("paper", "total"))
        return [
            frame.input,
            "" if frame.prediction is None else frame.prediction.brief,
            si(figures["cycles"]),
            si(figures["ac_ops"]),
            *energies,
        ]

    headers = ["Input", "Found", "Cycles", "Accum.", "Paper mJ", "Total mJ"]
    yield table(f"Frames: {summary.outcome}", headers, map(row, summary.first_frames))
    yield from _more(summary.count - len(summary.first_frames))


def _more(count: int) -> Iterator[Text]:
    if count:
        yield Text(f" ... and {count:,} more; --json has them all.")


def _totals(summary: Summary) -> Iterator[RenderableType]:
    mean = summary.mean
    counter = "the RTL in Verilator" if summary.backend == "rtl" else "the simulator"
    yield table(f"Counted by {counter}, for {headline.scope(summary)}", [""] * 3, headline.counted(summary), (0, 2))
    uses = ([use, f"{n:,.0f}", share(n, mean["cycles"]), CYCLE_USES[use]] for use, n in mean["cycles_by_use"].items())
    yield table("Where the cycles go (counted by the simulator)", [""] * 4, uses, (0, 3))
    energies = ([name, f"{digits(mean['energy_mj'][name])} mJ", meaning] for name, meaning in ENERGIES.items())
    yield table("Energy (modelled: counts × a table of prices)", [""] * 3, energies, (0, 2))
    total = mean["energy_mj"]["total"]
    parts = (f"{name.replace('_', ' ')} {share(mj, total)}" for name, mj in mean["energy_parts_mj"].items())
    yield Text(f"\nOf the total: {', '.join(parts)}.")
    if summary.port:
        yield Text(printable(headline.describe_board(summary)))
    yield from (Text(f"{line.name}: {line.value}, {line.remark}.") for line in headline.front_end(summary))
    yield Text(f"Target: {headline.describe_target(summary.target)}.")
    yield Text(f"On the host, in no figure: {printable('; '.join(summary.on_host))}.")
