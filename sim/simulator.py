"""The fast simulator: a program's values, counts and cycles, without stepping clocks or spikes."""

import os
import threading
from collections.abc import Mapping
from dataclasses import dataclass
from functools import reduce

import numpy as np

from spikedet.sim import ports
from spikedet.sim.kernels.plan import Plan, allocate
from spikedet.sim.kernels.simd import SimdKernels, available
from spikedet.sim.ports import Floats, Values
from spikedet.sim.timing.costs import Costs
from spikedet.sim.timing.decoding import decode
from spikedet.sim.timing.scans import ScanPlanner
from spikedet.sim.timing.timeline import ChunkSizes, Timeline
from spikedet.sim.values.activity import Activity
from spikedet.sim.values.inputs import InputPlanner
from spikedet.sim.values.layers import LayerPlanner
from spikedet.sim.values.outputs import OutputPlanner
from spikedet.sim.values.passes import passes_of
from spikedet.sim.values.taps import plan_coverage
from spikedet.sim.values.tensors import TensorMemory
from spikedet.spec.bounds import check_bounds
from spikedet.spec.counts import Column, Counts
from spikedet.spec.network import Network, Tensor, neuron_steps
from spikedet.spec.program import Program
from spikedet.support.alignment import round_up
from spikedet.support.cores import usable_cores

MAX_DEFAULT_THREADS = 8
MACS_PER_THREAD = 20_000_000  # less is done before another thread has started


@dataclass(frozen=True, eq=False)
class Result:
    outputs: dict[str, Floats]  # of the source graph
    counts: Counts
    tensors: dict[Tensor, Values] | None = None  # height × width × channels
    issue_cycles: Column | None = None  # of each instruction


class Simulator:
    """Runs a program one frame at a time. Its results do not depend on `threads` or `simd`."""

    def __init__(self, program: Program, threads: int | None = None, simd: SimdKernels | None = None) -> None:
        check_bounds(program)
        self._one_frame = threading.Lock()  # Two frames at once would free memory under the kernels.
        network = self._network = program.network
        self._simd, self._names = simd or available()[0], network.layer_names
        self._plan = Plan(threads or default_threads(network))
        self._tensors = TensorMemory(self._plan, network)
        self._memory = self._tensors.arrays
        self._activity, self._decoder = Activity(network), ports.OutputDecoder(network)
        decoded = decode(program)
        self._costs = Costs(program.target, decoded, len(self._names))
        self._chunks, self._timeline = ChunkSizes(program), Timeline(program, decoded, len(self._names))

        # Each thread's scratch memory starts with its tallies: the activity's, and then the costs'.
        free = 8 * (self._activity.tally_length + self._costs.tally_length)
        tallies = 8 * (self._activity.tally_length + self._costs.tally_starts)
        self._scans = ScanPlanner(self._plan, program, decoded.computes, tallies, free)
        self._inputs = self._plan_inputs(free)
        self._plan_layers(free)
        self._outputs = [OutputPlanner(self._plan, port, self._memory[port.tensor]) for port in network.outputs]
        self._plan.finish()
        self._tallies = [scratch[:free].view(np.int64) for scratch in self._plan.scratches]

    def _plan_inputs(self, free: int) -> list[InputPlanner]:
        planners = []
        for port, start in zip(self._network.inputs, self._activity.input_starts, strict=True):
            planners.append(InputPlanner(self._plan, port, self._memory[port.tensor], 8 * start, free))
            self._plan_counting(port.tensor)
        return planners

    def _plan_layers(self, free: int) -> None:
        layers, inputs = self._network.layers, {port.tensor for port in self._network.inputs}
        last_writers = {layer.output: layer for layer in layers}
        kept = {
            first.output: allocate((*first.size, round_up(first.channels, self._simd.lanes)), np.int32)
            for first, *later in neuron_steps(layers)
            if later
        }
        for layer, start in zip(layers, self._activity.layer_starts, strict=True):
            passes = passes_of(layer, self._simd, inputs)
            LayerPlanner(self._plan, self._memory, self._simd, layer, passes, free).add(
                8 * start, kept.get(layer.output)
            )
            if last_writers[layer.output] is layer:
                self._plan_counting(layer.output)
                self._tensors.plan_copy(layer.output)

    def _plan_counting(self, complete: Tensor) -> None:
        self._scans.add(complete, self._memory[complete])
        self._chunks.add(self._plan, complete, self._memory[complete])
        for coverage, place in self._activity.uneven[complete]:
            plan_coverage(self._plan, self._simd, coverage, self._memory[complete], 8 * place)

    @property
    def state(self) -> Mapping[str, Floats]:
        """What the last frame left, as inputs of the next."""
        return self._decoder.state

    def reset(self) -> None:
        """Put a program that has state back at rest, for a new input."""
        self._decoder.state = ports.rest_state(self._network)

    def run(self, inputs: Mapping[str, Floats], trace: bool = False) -> Result:
        """Run one frame. `trace` adds every integer tensor and the time at which each instruction issues."""
        with self._one_frame:
            return self._run(inputs, trace)

    def _run(self, inputs: Mapping[str, Floats], trace: bool) -> Result:
        inputs = self._decoder.with_state(inputs)
        for tally in self._tallies:
            tally[:] = 0
        for each in self._inputs:
            each.load(ports.frame_for(each.port, inputs))
        decoded = {each.port.name: each.new_array() for each in self._outputs}
        self._tensors.begin_frame(trace)
        self._plan.run()
        for each in self._inputs:
            each.check()

        tally, cycles = reduce(np.add, self._tallies), self._scans.position_cycles
        columns, lanewise_ops = self._activity.counts(tally[: self._activity.tally_length])
        columns |= self._costs.counts(cycles, tally[self._activity.tally_length :], self._scans.scanned, lanewise_ops)
        times = self._timeline.run(self._costs.busy(cycles), self._chunks.sizes)
        columns |= times.counts
        outputs, counts = self._decoder.finish(decoded), Counts(self._names, **columns)
        if not trace:
            return Result(outputs, counts)
        return Result(outputs, counts, self._tensors.traced(), times.issues)


def default_threads(network: Network) -> int:
    """Take one thread for each usable core, within OMP_NUM_THREADS, and fewer for a small network."""
    setting = os.environ.get("OMP_NUM_THREADS", "")
    limit = int(setting) if setting.isdecimal() else MAX_DEFAULT_THREADS
    return max(1, min(usable_cores(), limit, sum(layer.dense_macs for layer in network.layers) // MACS_PER_THREAD))
