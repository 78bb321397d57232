"""`inspect`."""

from spikedet.report.files import write_json
from spikedet.report.inspection import Inspection
from spikedet.runtime.model_files import describe_file, files_behind
from spikedet.spec.program import Program
from spikedet.support import guard
from spikedet.support.files import File
from spikedet.sw.events.recording import Size, Stated, Summary, TimeUnit


def inspect(
    file: File | Program,
    *,
    json: File | None = None,
    time_unit: TimeUnit | None = None,
    sensor_size: Size | None = None,
) -> Inspection | Summary:
    """Describe a program or an event recording: `str()` of the result is its listing or its summary."""
    with guard.guarded([(json, guard.RESULTS)], files_behind([file])):
        result = describe_file(file, Stated(time_unit, sensor_size))
        if json:
            write_json(json, result.to_json())
    return result
