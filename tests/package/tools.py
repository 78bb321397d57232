"""The outside tools that check a package, and a core in Python for its runtime and its driver."""

import os
import subprocess

from spikedet.sim.ports import decode, from_bytes, to_bytes
from spikedet.sim.rtl import verilator
from spikedet.sim.rtl.install import installed
from spikedet.sim.simulator import Simulator
from spikedet.support.errors import SpikedetError

ICARUS = "iverilog >=11,<14"
STRICT_C99 = "-std=c99", "-pedantic", "-Wall", "-Wextra", "-Wconversion", "-Wdouble-promotion", "-Wshadow", "-Werror"


def run_tool(command, folder):
    """Icarus and Verilator come from conda-forge, on first use."""
    prefixes = installed("icarus", ICARUS, "Icarus Verilog"), verilator.toolchain().prefix
    path = os.pathsep.join([*(str(prefix / "bin") for prefix in prefixes), os.environ["PATH"]])
    # A `make` that runs these tests must not pass its own flags on.
    environment = {key: value for key, value in os.environ.items() if not key.startswith("MAKE")} | {"PATH": path}
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    return subprocess.run(list(map(str, command)), cwd=folder, env=environment, **options)


def compile_c(*arguments, folder):
    """The toolchain's own command would not do, since it compiles C++ and silences every warning."""
    compiler = next(verilator.toolchain().prefix.glob("bin/*-cc"), "cc")
    done = run_tool([compiler, *STRICT_C99, *arguments], folder)
    if done.returncode:
        raise SpikedetError(done.stdout)


class SimulatedCore:
    """Each call runs the program on what `memory` holds. `seen` collects the stored inputs."""

    def __init__(self, program, memory):
        self.program, self.memory, self.simulator, self.seen = program, memory, Simulator(program), []

    def _place(self, tensor):
        (placement,) = (each for each in self.program.schedule.placements if each.tensor == tensor)
        rows = self.memory[placement.address :][: tensor.height * placement.row_step].reshape(tensor.height, -1)
        return rows[:, : tensor.width * tensor.pixel_bytes]

    def __call__(self):
        network = self.program.network
        stored = {port: from_bytes(port.tensor, self._place(port.tensor).copy()) for port in network.inputs}
        self.seen.append(stored[network.inputs[0]])
        tensors = self.simulator.run(
            {port.name: decode(port, each) for port, each in stored.items()}, trace=True
        ).tensors
        for port in network.outputs:
            self._place(port.tensor)[...] = to_bytes(port.tensor, tensors[port.tensor]).reshape(port.tensor.height, -1)
