"""The fast simulator: a program's values, counts and cycles, without stepping clocks or spikes."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from spikedet.sim import ports
from spikedet.sim.bounds import check_bounds
from spikedet.sim.native.plan import Plan, allocate
from spikedet.sim.ports import Floats, Values
from spikedet.sim.timing.costs import Costs
from spikedet.sim.timing.decoding import decode
from spikedet.sim.timing.scans import ScanPlanner
from spikedet.sim.values.activity import Activity, spikes_per_channel
from spikedet.sim.values.layers import LayerPlanner
from spikedet.sim.values.products import Products, available
from spikedet.spec.counts import Column, Counts
from spikedet.spec.network import Network, Tensor
from spikedet.spec.program import Program

MAX_DEFAULT_THREADS = 8
MACS_PER_THREAD = 20_000_000  # less is done before another thread has started


@dataclass(frozen=True, eq=False)
class Result:
    outputs: dict[str, Floats]  # of the source graph
    counts: Counts
    tensors: dict[Tensor, Values] | None = None  # height × width × channels
    issue_cycles: Column | None = None  # of each instruction


class Simulator:
    """Built once for a program; runs one frame at a time. Results do not depend on `threads` or `products`."""

    def __init__(self, program: Program, threads: int | None = None, products: Products | None = None) -> None:
        check_bounds(program)
        network = self._network = program.network
        self._names = network.layer_names
        self._memory = {
            tensor: allocate((tensor.height, tensor.width, tensor.pixel_bytes), np.uint8) for tensor in network.tensors
        }
        self._activity = Activity(network)
        self._outputs = ports.OutputDecoder(network)
        decoded = decode(program)
        self._costs = Costs(program.target, decoded, len(self._names))

        # Each thread's scratch memory starts with its tally of spikes.
        self._plan = Plan(threads or default_threads(network))
        tally_bytes = 8 * self._activity.channels
        self._scans = ScanPlanner(self._plan, program, decoded.computes, tally_bytes)
        for port in network.inputs:
            self._scans.add(port.tensor, self._memory)
        last_writers = {layer.output: layer for layer in network.layers}
        for layer, start in zip(network.layers, self._activity.layer_starts, strict=True):
            LayerPlanner(self._plan, self._memory, products or available()[0], layer, tally_bytes).add(8 * start)
            if last_writers[layer.output] is layer:
                self._scans.add(layer.output, self._memory)
        self._plan.finish()
        self._tallies = [scratch[:tally_bytes].view(np.int64) for scratch in self._plan.scratches]

    def run(self, inputs: Mapping[str, Floats], trace: bool = False) -> Result:
        """One frame. `trace` adds every integer tensor and the time at which each instruction issues."""
        for tally in self._tallies:
            tally[:] = 0
        encoded = ports.encode_inputs(self._network, inputs)
        for port, start in zip(self._network.inputs, self._activity.input_starts, strict=True):
            tensor, values = port.tensor, encoded[port.tensor]
            ports.to_bytes(tensor, values, out=self._memory[tensor])
            self._tallies[0][start : start + tensor.channels] = spikes_per_channel(values)
        self._plan.run()

        totals = self._scans.totals()
        columns: dict[str, Any] = self._activity.counts(np.sum(self._tallies, axis=0)) | self._costs.counts(totals)
        counts = Counts(self._names, **columns)
        wanted = self._memory if trace else [port.tensor for port in self._network.outputs]
        tensors = {tensor: ports.from_bytes(tensor, self._memory[tensor]) for tensor in wanted}
        if trace:
            return Result(self._outputs(tensors), counts, tensors, self._costs.issue_cycles(totals))
        return Result(self._outputs(tensors), counts)


def default_threads(network: Network) -> int:
    """One for each core that this process may use, within OMP_NUM_THREADS, and fewer for a small network."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    setting = os.environ.get("OMP_NUM_THREADS", "")
    limit = int(setting) if setting.isdecimal() else MAX_DEFAULT_THREADS
    return max(1, min(cores, limit, sum(layer.dense_macs for layer in network.layers) // MACS_PER_THREAD))
