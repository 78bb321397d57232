"""A run's history as a table, as a plot, and in Lightning's loggers."""

import csv
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from lightning.fabric.loggers import CSVLogger, Logger, TensorBoardLogger
from matplotlib.figure import Figure

from spikedet.support.errors import SpikedetError
from spikedet.support.files import replacing
from spikedet.sw.training.checkpoint import SCORE_NAMES, Epoch

LOGGERS = {"csv": CSVLogger, "tensorboard": TensorBoardLogger}


def make_loggers(loggers: Sequence[Any], folder: Path) -> list[Logger]:
    """Take any of Lightning's loggers as it is, and make those that are given by name under `folder`/logs."""
    made = []
    for logger in loggers if isinstance(loggers, list | tuple) else [loggers]:
        if not isinstance(logger, Logger) and logger not in LOGGERS:
            raise SpikedetError(f"There is no logger {logger!r}. Choose {' or '.join(LOGGERS)}, or give a Logger.")
        try:
            made.append(logger if isinstance(logger, Logger) else LOGGERS[logger](folder, name="logs"))
        except ModuleNotFoundError as error:
            raise SpikedetError("That logger needs TensorBoard. Install it: pip install tensorboard") from error
    return made


def write_curves(history: Sequence[Epoch], table: Path, plot: Path) -> None:
    rows = [epoch.figures() for epoch in history]
    keys = list(dict.fromkeys(key for row in reversed(rows) for key in row))
    with replacing(table) as scratch, scratch.open("w", newline="") as file:
        writer = csv.DictWriter(file, keys)
        writer.writeheader()
        writer.writerows(rows)

    panels = {
        "Training loss": [key for key in keys if key.endswith("_loss")],
        "Validation": list(SCORE_NAMES),
        "Spikes per synapse": ["spikes_per_synapse"],
        "Cycles": ["cycles"],
    }
    panels = {title: shown for title, wanted in panels.items() if (shown := [key for key in wanted if key in keys])}
    figure = Figure(figsize=(4 * len(panels), 3.2), layout="constrained")
    for axes, (title, shown) in zip(figure.subplots(1, len(panels), squeeze=False)[0], panels.items(), strict=True):
        for key in shown:
            known = [row for row in rows if key in row]
            axes.plot([row["epoch"] for row in known], [row[key] for row in known], ".-", label=key)
        axes.set(title=title, xlabel="epoch")
        axes.legend()
    with replacing(plot) as scratch:
        figure.savefig(scratch)
