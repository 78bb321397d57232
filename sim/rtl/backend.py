"""Whole frames on the Verilog of the core, each one held against the fast simulator."""

from collections.abc import Mapping
from dataclasses import dataclass

from spikedet.sim.ports import Floats, OutputDecoder, Values, encode_inputs
from spikedet.sim.rtl.compare import Difference, first_difference
from spikedet.sim.rtl.harness import Probe, Waveform, run_core
from spikedet.sim.rtl.memory import memory_image, read_outputs
from spikedet.sim.simulator import Simulator
from spikedet.spec import registers
from spikedet.spec.counts import Counts
from spikedet.spec.network import Tensor
from spikedet.spec.program import Program
from spikedet.support.errors import SpikedetError
from spikedet.support.progress import Progress, no_progress

CYCLES_BEFORE = 500  # of a difference, in the waveform that is suggested
CYCLES_AFTER = 50


class MismatchError(SpikedetError):
    def __init__(self, difference: Difference) -> None:
        self.difference = difference
        stretch = f"{max(difference.cycle - CYCLES_BEFORE, 0)} {difference.cycle + CYCLES_AFTER}"
        super().__init__(
            f"The Verilog and the simulator first differ in cycle {difference.cycle:,}: {difference.description}."
            f" To see that stretch, run this input again with `--waveform mismatch.vcd --waveform-cycles {stretch}`."
        )


@dataclass(frozen=True, eq=False)
class RtlResult:
    """The first four are read from the hardware. The rest are the simulator's, and agree with all that it showed."""

    outputs: dict[str, Floats]
    cycles: int
    ac_ops: int
    dram_bytes: int
    counts: Counts
    tensors: Mapping[Tensor, Values]


class RtlSimulator:
    """It is used like `Simulator`. `seed` fills the registers, the RAMs and the unused memory before each frame."""

    def __init__(
        self,
        program: Program,
        *,
        quick: bool = False,
        seed: int = 1,
        waveform: Waveform | None = None,
        probe: Probe | None = None,
        progress: Progress = no_progress,
    ) -> None:
        self.program = program
        self.quick = quick
        self.seed = seed
        self.waveform = waveform
        self.probe = probe
        self.progress = progress
        self._simulator = Simulator(program)
        self._decode = OutputDecoder(program.network)

    def run(self, inputs: Mapping[str, Floats], trace: bool = False) -> RtlResult:
        program, inputs = self.program, self._decode.with_state(inputs)
        expected = self._simulator.run(inputs, trace=True)
        assert expected.tensors is not None and expected.issue_cycles is not None
        run = run_core(
            program.target,
            memory_image(program, encode_inputs(program.network, inputs), self.seed),
            expected_cycles=int(expected.counts.cycles.sum()),
            quick=self.quick,
            seed=self.seed,
            waveform=self.waveform,
            probe=self.probe,
            progress=self.progress,
        )
        if difference := first_difference(program, run, expected.tensors, expected.issue_cycles, expected.counts):
            raise MismatchError(difference)
        return RtlResult(
            outputs=self._decode(read_outputs(program, run.memory)),
            cycles=run.read(registers.CYCLES),
            ac_ops=run.read(registers.ACCUMULATES),
            dram_bytes=run.dram_bytes,
            counts=expected.counts,
            tensors=expected.tensors if trace else {},
        )
