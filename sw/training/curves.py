"""A run's history as a table and a plot."""

import csv
from collections.abc import Sequence
from pathlib import Path

from matplotlib.figure import Figure

from spikedet.support.files import replacing
from spikedet.sw.training.checkpoint import Epoch


def write_curves(history: Sequence[Epoch], folder: Path) -> None:
    rows = [
        epoch.model_dump(exclude={"losses"}) | {f"{name}_loss": loss for name, loss in epoch.losses.items()}
        for epoch in history
    ]
    with replacing(folder / "history.csv") as scratch, scratch.open("w", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)

    panels = {
        "Training loss": [key for key in rows[0] if key.endswith("_loss")],
        "Validation": ["map50", "map50_95"],
        "Spikes per synapse": ["spikes_per_synapse"],
    }
    panels = {title: keys for title, keys in panels.items() if any(row[keys[0]] is not None for row in rows)}
    figure = Figure(figsize=(4 * len(panels), 3.2), layout="constrained")
    for axes, (title, keys) in zip(figure.subplots(1, len(panels), squeeze=False)[0], panels.items(), strict=True):
        for key in keys:
            known = [row for row in rows if row[key] is not None]
            axes.plot([row["epoch"] for row in known], [row[key] for row in known], ".-", label=key)
        axes.set(title=title, xlabel="epoch")
        axes.legend()
    with replacing(folder / "curves.png") as scratch:
        figure.savefig(scratch)
