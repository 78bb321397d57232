"""Opens a NIR file as one flat set of nodes and edges."""

from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from spikedet.support.errors import SpikedetError
from spikedet.support.extras import need_extra

MOST_BYTES = 2**31  # of all arrays, once they are unpacked
MOST_ENTRIES = 100_000


@dataclass
class Netlist:
    """A node of a nested graph is named `outer.inner`. Such a graph's own inputs and outputs only pass values on."""

    nodes: dict[str, Any] = field(default_factory=dict)
    sources: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))
    inputs: list[str] = field(default_factory=list)
    outputs: list[str] = field(default_factory=list)

    def kind(self, name: str) -> str:
        return type(self.nodes[name]).__name__

    def in_order(self) -> list[str]:
        """List the nodes that the input reaches, each after its sources but for the edges that close a loop."""
        readers = defaultdict(list)
        for name, sources in self.sources.items():
            for source in sources:
                readers[source].append(name)
        finished, seen, stack = [], set(), [(name, False) for name in self.inputs]
        while stack:
            name, expanded = stack.pop()
            if expanded:
                finished.append(name)
            elif name not in seen:
                seen.add(name)
                stack += [(name, True), *((reader, False) for reader in sorted(readers[name]))]
        return finished[::-1]


def read_netlist(path: Path | str) -> Netlist:
    need_extra(f"Reading {path}", "nir", "the nir package", "nir", "h5py")
    import nir

    if not Path(path).is_file():
        raise SpikedetError(f"There is no file {path}. Give the path of a NIR graph.")
    netlist = Netlist()
    try:
        _check_contents(path)
        graph = nir.read(path, type_check=False)  # Exporters state shapes loosely, so they are worked out here.
        netlist.inputs, netlist.outputs = _add(netlist, graph, "")
    except SpikedetError:
        raise
    except Exception as error:  # h5py and nir raise many kinds.
        cause = " ".join(str(error).split())[:200] or type(error).__name__
        raise SpikedetError(f"{path} is not a NIR graph, or is damaged ({cause}). Export it with nir.write.") from error
    if (
        unknown := {name for sink, sources in netlist.sources.items() for name in (sink, *sources)}
        - netlist.nodes.keys()
    ):
        raise SpikedetError(f"{path} has an edge at {min(unknown)!r}, which is not a node. Export it again.")
    return netlist


def _check_contents(path: Path | str) -> None:
    """HDF5 can stand for data in other files, which a model must not make us read."""
    import h5py

    with h5py.File(path, "r") as file:
        groups, entries, size = [file], 0, 0
        while groups:
            group = groups.pop()
            for name in group:
                item = group[name] if isinstance(group.get(name, getlink=True), h5py.HardLink) else None
                if item is None or (isinstance(item, h5py.Dataset) and (item.external or item.is_virtual)):
                    raise SpikedetError(f"{path} links to data elsewhere. Export it again with nir.write.")
                groups += [item] if isinstance(item, h5py.Group) else []
                entries, size = entries + 1, size + getattr(item, "nbytes", 0)
                if entries > MOST_ENTRIES or size > MOST_BYTES:
                    raise SpikedetError(f"{path} holds over 2 GiB or {MOST_ENTRIES:,} arrays. Use a smaller network.")


def _add(netlist: Netlist, graph: Any, prefix: str) -> tuple[list[str], list[str]]:
    """Add a graph's nodes and edges, and return the names of its inputs and of its outputs."""
    ends = {}
    for name, node in graph.nodes.items():
        if type(node).__name__ == "NIRGraph":
            ends[name] = _add(netlist, node, f"{prefix}{name}.")
        else:
            netlist.nodes[prefix + name] = node
    for source, sink in dict.fromkeys(map(tuple, graph.edges)):
        for name in ends[sink][0] if sink in ends else [prefix + sink]:
            netlist.sources[name] += ends[source][1] if source in ends else [prefix + source]
    kinds = {prefix + name: type(node).__name__ for name, node in graph.nodes.items()}
    return [name for name in kinds if kinds[name] == "Input"], [name for name in kinds if kinds[name] == "Output"]
