"""Runs a cocotb coroutine on Verilog in Verilator, from pytest: seeded, from a random state, under a cycle limit.

With WAVES=1 in the environment, each run leaves dump.vcd in its test's temporary folder.
"""

import importlib
import os
import pickle
import random
import warnings
from pathlib import Path

import cocotb
from cocotb.clock import Clock
from cocotb.triggers import RisingEdge, with_timeout

PERIOD_NS = 10


def simulate(folder, verilog, top, coroutine, *arguments, cycle_limit=30_000, seed=1):
    """What `coroutine(dut, *arguments)` returns, with the clock running."""
    from cocotb_tools import config, runner

    from spikedet.hw.verilog import without_initial_values
    from spikedet.sim.rtl import verilator

    waves = os.environ.get("WAVES") == "1"
    visible = f'`verilator_config\npublic_flat_rw -module "{top}" -port "*"\n`verilog\n'
    executable = verilator.build(
        visible + without_initial_values(verilog),
        top,
        (config.share_dir / "lib" / "verilator" / "verilator.cpp").read_text(),
        optimise=False,
        waveforms=waves,
        vpi=True,
        link_flags=(f"-Wl,-rpath,{config.libs_dir}", f"-L{config.libs_dir}", "-lcocotbvpi_verilator"),
    )
    job = (coroutine.__module__, coroutine.__name__, arguments, cycle_limit, seed)
    (folder / "job.pickle").write_bytes(pickle.dumps(job))
    results = runner.get_runner("verilator").test(
        __name__,
        top,
        hdl_toplevel_lang="verilog",
        build_dir=executable.parent,
        test_dir=folder,
        results_xml=str(folder / "results.xml"),
        seed=seed,
        plusargs=["+verilator+rand+reset+2", f"+verilator+seed+{seed}"],
        extra_env={"COCOTB_REWRITE_ASSERTION_FILES": "test_*.py", "COCOTB_LOG_LEVEL": "WARNING"},
    )
    assert runner.get_results(results) == (1, 0)
    return pickle.loads((folder / "result.pickle").read_bytes())


@cocotb.test()
async def run_job(dut):
    module, name, arguments, cycle_limit, seed = pickle.loads(Path("job.pickle").read_bytes())
    random.seed(seed)
    warnings.filterwarnings("ignore", category=DeprecationWarning, module="cocotbext")
    dut.rst.value = 1
    Clock(dut.clk, PERIOD_NS, "ns").start(start_high=False)
    running = getattr(importlib.import_module(module), name)(dut, *arguments)
    result = await with_timeout(running, cycle_limit * PERIOD_NS, "ns")
    Path("result.pickle").write_bytes(pickle.dumps(result))


async def reset(dut, **inputs):
    """One cycle of reset, with these inputs."""
    await cycle(dut, rst=1, **inputs)
    dut.rst.value = 0


async def cycle(dut, **inputs):
    """Drive inputs for a cycle. Afterwards, signals read as they stood in that cycle."""
    for name, value in inputs.items():
        getattr(dut, name).value = value
    await RisingEdge(dut.clk)


def stalls(share):
    """An endless seeded series of flags, true for about `share` of the cycles, and now and then for many on end."""
    while True:
        yield from [random.random() < share] * random.choice([1, 1, 1, 1, 1, 2, 3, 12])
