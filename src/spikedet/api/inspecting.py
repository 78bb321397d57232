"""`inspect`."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from spikedet.api.common import File, check_destinations
from spikedet.sim.report.files import write_json
from spikedet.sw.events.formats import named_as_recording, open_recording
from spikedet.sw.events.recording import Summary

if TYPE_CHECKING:
    from spikedet.api.compiling import Inspection
    from spikedet.spec.program import Program


def inspect(file: File | Program, *, json: File | None = None) -> Inspection | Summary:
    """A program or an event recording: `str()` of the result is its listing or its summary."""
    check_destinations([json], [file])
    result: Inspection | Summary
    if isinstance(file, File) and named_as_recording(Path(file)):
        result = open_recording(file).summary
    else:
        from spikedet.api.accelerator import open_program
        from spikedet.api.compiling import Inspection

        result = Inspection(open_program(file))
    if json:
        write_json(json, result.to_json())
    return result
