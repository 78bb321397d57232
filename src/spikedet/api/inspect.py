"""`inspect`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from spikedet.api.accelerator import host_of, open_program
from spikedet.api.common import check_destinations
from spikedet.report.files import write_json
from spikedet.report.listing import listing
from spikedet.spec.program import Program
from spikedet.support.files import File
from spikedet.sw.events.formats import named_as_recording, open_recording
from spikedet.sw.events.recording import Summary


@dataclass(frozen=True)
class Inspection:
    program: Program

    def __str__(self) -> str:
        return "\n".join(listing(self.program))

    def to_json(self) -> dict[str, Any]:
        network, schedule = self.program.network, self.program.schedule
        return {
            "target": self.program.target.model_dump(),
            "host": host_of(self.program).model_dump(mode="json"),
            "inputs": {port.name: port.shape for port in network.inputs},
            "outputs": {port.name: port.shape for port in network.outputs},
            "layers": network.layer_names,
            "dense_macs": sum(layer.dense_macs for layer in network.layers),
            "instructions": len(schedule.instructions),
            "weight_bytes": schedule.weights.nbytes,
            "memory_bytes": schedule.memory_bytes,
        }


def inspect(file: File | Program, *, json: File | None = None) -> Inspection | Summary:
    """A program or an event recording: `str()` of the result is its listing or its summary."""
    check_destinations([json], [file])
    result: Inspection | Summary
    if isinstance(file, File) and named_as_recording(Path(file)):
        result = open_recording(file).summary
    else:
        result = Inspection(open_program(file))
    if json:
        write_json(json, result.to_json())
    return result
