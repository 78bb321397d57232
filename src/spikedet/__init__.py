"""Train, compile, simulate and generate hardware for the SpikeDet spiking detector.

Each verb of the command line is a function here. They load on first use, so that importing the package is instant.
"""

import importlib
from typing import TYPE_CHECKING, Any

from spikedet.support.errors import SpikedetError

if TYPE_CHECKING:
    from spikedet.api.compile import compile
    from spikedet.api.demo import demo
    from spikedet.api.energy import energy
    from spikedet.api.eval import eval
    from spikedet.api.explore import explore
    from spikedet.api.hardware import bitstream, synth, verilog
    from spikedet.api.inspect import inspect
    from spikedet.api.run import run
    from spikedet.api.simulate_events import simulate_events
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
    "compile": "compile",
    "demo": "demo",
    "energy": "energy",
    "eval": "eval",
    "explore": "explore",
    "export": "training",
    "inspect": "inspect",
    "run": "run",
    "simulate_events": "simulate_events",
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
