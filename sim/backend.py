"""The interface between the loop and whatever runs a frame: a float model, the simulator, the RTL or a board."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from spikedet.sim.ports import rest_state
from spikedet.spec.counts import Counts
from spikedet.spec.network import Layer, named_steps
from spikedet.spec.program import Program
from spikedet.support.progress import Progress, no_progress

if TYPE_CHECKING:
    from spikedet.sim.board.backend import BoardRunner, Candidates
    from spikedet.sim.rtl.backend import RtlResult, RtlSimulator
    from spikedet.sim.rtl.harness import Waveform
    from spikedet.sim.simulator import Simulator


@dataclass(frozen=True, eq=False)
class Step:
    """One frame's outputs, by name, with what they cost."""

    outputs: Mapping[str, np.ndarray]
    counts: Counts | None = None  # A float model has none.
    measured: Mapping[str, int] = field(default_factory=dict)  # These are the hardware's own counters.


class Backend(ABC):
    """It starts on first use, so that a mistake in the options is reported without waiting for it."""

    @abstractmethod
    def run(self, frame: np.ndarray) -> Step: ...

    def reset(self) -> None:  # noqa: B027
        """Forget the state that earlier frames left, as a new input begins."""

    def close(self) -> None:  # noqa: B027
        """Release what it holds, such as a serial port."""


@dataclass(eq=False)
class FloatBackend(Backend):
    forward: Callable[[np.ndarray], Mapping[str, np.ndarray]]

    def run(self, frame: np.ndarray) -> Step:
        return Step(self.forward(frame))


@dataclass(eq=False)
class ProgramBackend(Backend):
    program: Program
    _at_rest: bool = field(default=True, init=False)

    def reset(self) -> None:
        self._at_rest = True

    def _named(self, frame: np.ndarray) -> dict[str, np.ndarray]:
        state, self._at_rest = rest_state(self.program.network) if self._at_rest else {}, False
        return {**self.program.network.feed(frame), **state}


@dataclass(eq=False)
class SimulatorBackend(ProgramBackend):
    keeps_tensors: bool = False

    @cached_property
    def _simulator(self) -> Simulator:
        from spikedet.sim.simulator import Simulator

        return Simulator(self.program)

    def run(self, frame: np.ndarray) -> Step:
        result = self._simulator.run(self._named(frame), trace=self.keeps_tensors)
        self._tensors = result.tensors
        return Step(result.outputs, result.counts)

    @cached_property
    def mapped_layers(self) -> dict[str, Sequence[Layer]]:
        return named_steps(self.program.network.layers)

    def spike_maps(self) -> dict[str, np.ndarray]:
        """Give each layer's output for the last frame, as integers of height × width × channels, by its name.

        A native LIF neuron's map has a first axis of time steps.
        """
        assert self._tensors is not None
        maps = {}
        for name, steps in self.mapped_layers.items():
            rows, count = self._tensors[steps[0].output], len(steps)
            maps[name] = np.stack([rows[step::count] for step in range(count)]) if count > 1 else rows
        return maps


@dataclass(eq=False)
class RtlBackend(ProgramBackend):
    waveform: Waveform | None = None
    progress: Progress = no_progress

    @cached_property
    def _rtl(self) -> RtlSimulator:
        from spikedet.sim.rtl.backend import RtlSimulator

        return RtlSimulator(self.program, waveform=self.waveform, progress=self.progress)

    def run(self, frame: np.ndarray) -> Step:
        return _measured_step(self._rtl.run(self._named(frame)))


@dataclass(eq=False)
class BoardBackend(ProgramBackend):
    port: str
    candidates: Candidates | None = None
    progress: Progress = no_progress

    @cached_property
    def _board(self) -> BoardRunner:
        from spikedet.sim.board.backend import BoardRunner, connect

        connection = connect(self.port, self.program, self.progress)
        return BoardRunner(self.program, connection, self.port, candidates=self.candidates, progress=self.progress)

    def run(self, frame: np.ndarray) -> Step:
        result = self._board.run(self._named(frame))
        return _measured_step(result, link_bytes=result.link_bytes)

    def close(self) -> None:
        if "_board" in vars(self):
            self._board.close()


def _measured_step(result: RtlResult, **others: int) -> Step:
    measured = {"cycles": result.cycles, "ac_ops": result.ac_ops, "dram_bytes": result.dram_bytes}
    return Step(result.outputs, result.counts, others | measured)
