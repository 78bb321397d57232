"""A program, described for people and as JSON."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from spikedet.report.formatting import si
from spikedet.report.listing import listing
from spikedet.sim.timing.worst_case import worst_case_cycles
from spikedet.spec.host import host_of
from spikedet.spec.program import Program
from spikedet.support.display import Displayed, Tables


@dataclass(frozen=True, repr=False)
class Inspection(Displayed):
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

    def _line(self) -> str:
        facts = self.to_json()
        return (
            f"{len(facts['layers'])} layers, {si(facts['dense_macs'])} dense MACs, {facts['instructions']:,} "
            f"instructions, {si(facts['memory_bytes'], 'B')} of external memory"
        )

    def _tables(self) -> Tables:
        return {"layers": self._layers}

    def _layers(self) -> Iterator[dict[str, Any]]:
        layers, macs = self.program.network.layers, Counter[str]()
        for layer in layers:
            macs[layer.name] += layer.dense_macs
        for name, output in {layer.name: layer.output for layer in layers}.items():
            shape = {"height": output.height, "width": output.width, "channels": output.channels}
            yield {"name": name, **shape, "window": output.window, "dense_macs": macs[name]}
