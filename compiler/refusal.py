"""Why a node cannot be compiled, and one message for all such nodes."""

from collections import defaultdict

from spikedet.support.errors import SpikedetError


class UnsupportedError(Exception):
    """A reader raises this for one node, with the reason and the remedy. Whoever catches it knows which node."""


class Refusals:
    def __init__(self) -> None:
        self._nodes: dict[tuple[str, str], list[str]] = defaultdict(list)

    def add(self, kind: str, name: str, reason: object) -> None:
        self._nodes[kind, str(reason)].append(name)

    def raise_any(self) -> None:
        if self._nodes:
            lines = (
                f"- {kind} {', '.join(map(repr, dict.fromkeys(names)))}: {reason}"
                for (kind, reason), names in self._nodes.items()
            )
            raise SpikedetError("\n".join(["these nodes cannot run on the core.", *lines]))
