"""A program of format 2 that uses the codec, packed tensors and overlapped transfers.

`python -m tests.stored.test_stored_program` wrote it. Its expected outputs are the spike-by-spike interpreter's.
"""

from pathlib import Path

import numpy as np

from spikedet.compiler.schedule import schedule, search
from spikedet.sim.ports import decode, encode_inputs
from spikedet.sim.simulator import Simulator
from spikedet.spec.program import Program
from spikedet.spec.program_file import load_program, save_program
from spikedet.spec.target import Target
from tests.compiler.test_schedule import residual_chain
from tests.machine import execute
from tests.networks import random_inputs
from tests.reference import interpret

FILE = Path(__file__).with_name("0.2.0") / "coded.spk"


def test_the_stored_program_gives_its_outputs_on_the_simulator_and_by_its_instructions():
    program, recorded = load_program(FILE), np.load(FILE.with_suffix(".npz"))
    (source,), (output,) = program.network.inputs, program.network.outputs
    frame = {source.name: recorded["frame"]}
    executed = execute(program.schedule, program.target, encode_inputs(program.network, frame))
    np.testing.assert_array_equal(Simulator(program).run(frame).outputs[output.name], recorded["output"])
    np.testing.assert_array_equal(decode(output, executed[output.tensor]), recorded["output"])


if __name__ == "__main__":
    search.MAX_FUSED_STAGES = 1
    network, target = residual_chain(9, 8, 16, depth=2), Target(weight_buffer_bytes=8192, spike_buffer_bytes=768)
    program = Program(network, target, schedule(network, target))
    assert program.schedule.coded
    save_program(program, FILE)
    frame, (port,) = random_inputs(network, 0), network.outputs
    values, _ = interpret(network, encode_inputs(network, frame))
    np.savez_compressed(FILE.with_suffix(".npz"), frame=frame["t0"], output=decode(port, values[port.tensor]))
