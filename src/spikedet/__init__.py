"""Train, compile, simulate and generate hardware for the SpikeDet spiking detector.

Each verb of the command line is a function here. They load on first use, so that importing the package is instant.
"""

import importlib
from typing import TYPE_CHECKING, Any

from spikedet.support.errors import SpikedetError

if TYPE_CHECKING:
    from spikedet.api.bitstream import bitstream
    from spikedet.api.compare import compare
    from spikedet.api.compile import compile
    from spikedet.api.demo import demo
    from spikedet.api.eigencam import eigencam
    from spikedet.api.energy import energy
    from spikedet.api.eval import eval
    from spikedet.api.explore import explore
    from spikedet.api.export import export
    from spikedet.api.inspect import inspect
    from spikedet.api.package import package
    from spikedet.api.power import power
    from spikedet.api.run import run
    from spikedet.api.simulate_events import simulate_events
    from spikedet.api.synth import synth
    from spikedet.api.train import train
    from spikedet.api.verilog import verilog

__all__ = [
    "SpikedetError",
    "bitstream",
    "compare",
    "compile",
    "demo",
    "eigencam",
    "energy",
    "eval",
    "explore",
    "export",
    "inspect",
    "package",
    "power",
    "run",
    "simulate_events",
    "synth",
    "train",
    "verilog",
]


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return importlib.import_module("importlib.metadata").version("spikedet")
    if name in ("events", "nn"):
        return importlib.import_module(f"spikedet.{name}")
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"spikedet.api.{name}"), name)


def __dir__() -> list[str]:
    from importlib.util import find_spec

    # `help` loads every name that is listed, and `nn` cannot load without PyTorch.
    modules = ["events", "nn"] if find_spec("torch") else ["events"]
    return sorted({*__all__, *modules, "__version__", *(name for name in globals() if name.startswith("__"))})
