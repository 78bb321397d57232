"""Train, compile, simulate and generate hardware for the SpikeDet spiking detector.

Each verb of the command line is a function here. They load on first use, so that importing the package is instant.
"""

import importlib
from typing import TYPE_CHECKING, Any

from spikedet.spec.errors import SpikedetError

if TYPE_CHECKING:
    from spikedet.api.compiling import compile
    from spikedet.api.demonstration import demo
    from spikedet.api.estimating import energy
    from spikedet.api.exploring import explore
    from spikedet.api.hardware import bitstream, synth, verilog
    from spikedet.api.inspecting import inspect
    from spikedet.api.running import run
    from spikedet.api.scoring import eval
    from spikedet.api.simulating import simulate_events
    from spikedet.api.training import export, train

__all__ = [
    "SpikedetError",
    "bitstream",
    "compile",
    "demo",
    "energy",
    "eval",
    "explore",
    "export",
    "inspect",
    "run",
    "simulate_events",
    "synth",
    "train",
    "verilog",
]

_HOMES = {
    "bitstream": "hardware",
    "compile": "compiling",
    "demo": "demonstration",
    "energy": "estimating",
    "eval": "scoring",
    "explore": "exploring",
    "export": "training",
    "inspect": "inspecting",
    "run": "running",
    "simulate_events": "simulating",
    "synth": "hardware",
    "train": "training",
    "verilog": "hardware",
}


def __getattr__(name: str) -> Any:
    if name in ("events", "nn"):
        return importlib.import_module(f"spikedet.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"spikedet.api.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
