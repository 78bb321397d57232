"""The verb that sets models side by side."""

from pathlib import Path

import spikedet
from spikedet.cli import options
from spikedet.cli.screen import show, show_written, working


def compare(
    *models: Path,
    data: Path,
    target: options.TargetName = "default",
    energy_table: options.EnergyTable = None,
    size: options.Size = None,
    json: options.Json = None,
    report: options.Report = None,
    sources: options.Sources | None = None,
    decoding: options.Decoding | None = None,
    scoring: options.Scoring | None = None,
    workers: options.Workers = None,
    cluster: options.Cluster = None,
) -> None:
    """Set models side by side in accuracy, cycles and energy.

    Args:
        models: Programs, or ONNX models and checkpoints, which are compiled for the target.
        data: A dataset, whose validation split is scored.
    """
    from spikedet.report.comparison import METHOD

    with working() as progress:
        result = spikedet.compare(
            models,
            data,
            target=target,
            energy_table=energy_table,
            size=size,
            json=json,
            report=report,
            workers=workers,
            cluster=cluster,
            progress=progress,
            **options.keywords(sources, decoding, scoring),
        )
    refused = (entry for entry in result.models if entry.refusal)
    show(result.render(), "", METHOD)
    show(
        *(
            f"{each.name} does not compile, so it is scored in floats: {each.refusal.splitlines()[0]}"
            for each in refused
        )
    )
    show_written(json, report)
