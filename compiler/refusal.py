"""Collects why nodes cannot be compiled, in one message that fits on a screen."""

import textwrap
from collections import defaultdict
from collections.abc import Iterable

from spikedet.support.errors import SpikedetError

MOST_REASONS, MOST_NAMES, LONGEST_NAME, LONGEST_REASON = 5, 2, 48, 300


class UnsupportedError(Exception):
    """A reader raises this for one node, with the reason and the remedy. Whoever catches it knows which node."""


class Refusals:
    def __init__(self) -> None:
        self._nodes: dict[str, dict[str, str]] = defaultdict(dict)

    def add(self, kind: str, name: str, reason: object) -> None:
        self._nodes[str(reason)][name] = kind

    def raise_any(self, remedy: str = "") -> None:
        """Give a line for each reason, in the order of the graph, and then a `remedy` for all of them."""
        if not self._nodes:
            return
        lines = [_line(reason, kinds) for reason, kinds in list(self._nodes.items())[:MOST_REASONS]]
        if others := sum(map(len, list(self._nodes.values())[MOST_REASONS:])):
            lines.append(f"- {others} later nodes are refused for other reasons.")
        raise SpikedetError("\n".join(["these nodes cannot run on the core.", *lines, *filter(None, [remedy])]))


def end_before(tensors: Iterable[str]) -> str:
    """Say how to cut a model short at these tensors."""
    names = list(dict.fromkeys(tensors))
    listed = repr(names) if len(repr(names)) < 4 * LONGEST_NAME else "the tensors before those nodes"
    return f"To end the model earlier, call onnx.utils.extract_model with {listed} as the outputs."


def _line(reason: str, kinds: dict[str, str]) -> str:
    names = [name if len(name) <= LONGEST_NAME else f"…{name[-LONGEST_NAME:]}" for name in list(kinds)[:MOST_NAMES]]
    listed = ", ".join(f"{kind[:LONGEST_NAME]} {name!r}" for name, kind in zip(names, kinds.values(), strict=False))
    more = f" and {len(kinds) - MOST_NAMES} more" if len(kinds) > MOST_NAMES else ""
    return f"- {listed}{more}: {textwrap.shorten(reason, LONGEST_REASON, placeholder='…')}"
