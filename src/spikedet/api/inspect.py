"""`inspect`."""

from contextlib import suppress
from pathlib import Path

from spikedet.report.files import write_json
from spikedet.report.inspection import Inspection
from spikedet.runtime.model_files import describe_file, files_behind, has_suffix
from spikedet.spec import isa
from spikedet.spec.image import is_raw_image
from spikedet.spec.program import Program
from spikedet.support import guard
from spikedet.support.errors import SpikedetError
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
        if isinstance(file, File) and has_suffix(file, ".bin"):
            _refuse_raw_image(Path(file))
        result = describe_file(file, Stated(time_unit, sensor_size))
        if json:
            write_json(json, result.to_json())
    return result


def _refuse_raw_image(file: Path) -> None:
    """Any bytes would pass for an ATIS recording, which has the same suffix and no header."""
    with suppress(OSError), file.open("rb") as opened:  # The recording's reader reports a file that cannot be read.
        if is_raw_image(opened.read(2 * isa.INSTRUCTION_BYTES)):
            raise SpikedetError(f"{file} is a program's raw memory, which names no layers. Inspect its .spk file.")
