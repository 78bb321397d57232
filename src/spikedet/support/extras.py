"""Naming the optional part of spikedet that some work needs, where it is not installed."""

import importlib.util

from spikedet.support.errors import SpikedetError


def need_extra(work: str, extra: str, library: str, *modules: str) -> None:
    """Refuse `work` unless all of `modules` are installed. `library` is what people call them."""
    if not all(map(importlib.util.find_spec, modules)):
        raise SpikedetError(
            f"{work} needs {library}. Install spikedet with its `{extra}` extra: pip install '.[{extra}]'"
        )


def need_pytorch(work: str) -> None:
    need_extra(work, "train", "PyTorch", "torch", "lightning")
