"""A Verilog bench that runs one frame, with the memory before it and the simulator's values after it."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from spikedet.report.package.hardware import BusPort
from spikedet.report.package.render import render
from spikedet.sim.ports import Floats, encode_inputs, rest_state
from spikedet.sim.rtl.memory import memory_image
from spikedet.sim.simulator import Simulator
from spikedet.spec import registers, timing
from spikedet.spec.program import Program


def bench_files(
    program: Program, description: dict[str, Any], frame: Floats, prefix: str, ports: Sequence[BusPort]
) -> tuple[dict[str, str], int]:
    """Return the files' texts by their paths, and the frame's cycles."""
    network, target = program.network, program.target
    inputs = {**network.feed(frame), **rest_state(network)}
    result = Simulator(program).run(inputs, trace=True)
    assert result.tensors is not None
    memory = memory_image(program, encode_inputs(network, inputs))
    given = -(-(description["inputs_offset"] + description["inputs_bytes"]) // target.bus_bytes)
    words = memory.reshape(-1, target.bus_bytes)[:given, ::-1]
    outputs = [result.tensors[port.tensor] for port in network.outputs]
    counts = result.counts
    counters = [int(each.sum()) for each in (counts.cycles, counts.ac_ops, counts.dram_bytes)]
    values = {"prefix": prefix, "target": target, "ports": ports, "about": description, "registers": registers}
    values |= {"given_words": given, "values": sum(map(np.size, outputs)), "beat_cycles": timing.beat_cycles(target)}
    texts = {
        f"sim/{prefix}_bench.v": render("bench.v", **values),
        f"sim/{prefix}_memory.v": render("memory.v", **values),
        "sim/memory.hex": words.tobytes().hex("\n", target.bus_bytes) + "\n",
        "sim/expected.hex": _lines(np.concatenate([each.ravel() for each in outputs]).tolist()),
        "sim/expected_counters.hex": _lines(counters),
    }
    return texts, counters[0]


def _lines(numbers: Iterable[int]) -> str:
    return "".join(f"{number:02x}\n" for number in numbers)
