"""Proofs by Yosys's SAT solver, on generated Verilog, from any state of its registers."""

import re
from dataclasses import dataclass, field, replace
from pathlib import Path

from spikedet.hw.verilog import without_initial_values
from spikedet.hw.yowasp import run_tool


@dataclass(frozen=True)
class Proof:
    """A file in proofs/, whose assertions are about the ports, and under `LEMMAS` about the signals in `probes`."""

    file: str
    verilog: str  # whose top module is `circuit`
    defines: dict
    probes: dict = field(default_factory=dict)  # the name of a new output port for each of some inner signals

    def holds_forever(self, folder, depth):
        """By induction over `depth` cycles."""
        log = self._solve(folder, "`define LEMMAS\n", f"-tempinduct -initsteps {depth - 1} -maxsteps {depth}")
        return "Induction step proven: SUCCESS!" in log

    def has_counterexample(self, folder, depth):
        """Whether some inputs break an assertion about the ports within `depth` cycles of power-up."""
        return "SAT proof finished - model found: FAIL!" in self._solve(folder, "", f"-seq {depth}")

    def broken(self, pattern, wrong):
        verilog, changes = re.subn(pattern, wrong, self.verilog)
        assert changes
        return replace(self, verilog=verilog)

    def _solve(self, folder, preamble, mode):
        preamble += "".join(f"`define {name} {value}\n" for name, value in self.defines.items())
        (folder / "design.v").write_text(without_initial_values(self.verilog))
        (folder / "proof.sv").write_text(preamble + (Path(__file__).parent / "proofs" / self.file).read_text())
        script = [
            "read_verilog design.v; hierarchy -top circuit; proc; flatten; memory_collect; memory_map; cd circuit",
            *(f"rename {signal} {port}" for port, signal in self.probes.items() if signal != port),
            *(f"select -assert-count 1 w:{port}; expose w:{port}" for port in self.probes),
            "cd; read_verilog -sv -formal proof.sv",
            "prep -flatten -top proof; async2sync; chformal -lower; opt -fast -keepdc",
            f"sat {mode} -prove-asserts -set-assumes -show-inputs",
        ]
        return run_tool("yosys", ["-l", "yosys.log", "-p", "; ".join(script)], folder)
