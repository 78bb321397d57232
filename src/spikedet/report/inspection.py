"""A program, described for people and as JSON."""

from dataclasses import dataclass
from typing import Any

from spikedet.report.listing import listing
from spikedet.sim.timing.worst_case import worst_case_cycles
from spikedet.spec.host import host_of
from spikedet.spec.program import Program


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
            "worst_case_cycles": worst_case_cycles(self.program),
        }
