"""How each node is read, which decides how it is best stored."""

from dataclasses import dataclass

from spikedet.compiler.graph import Graph, Node


@dataclass(frozen=True)
class Roles:
    spikes: set[Node]  # Synapses, a gate or a maximum read these.
    gates: set[Node]
    single_bytes: set[Node]  # A gate or a maximum reads these.
    padded: set[Node]
    summed: set[Node]  # Some layer reads these.
    outputs: set[Node]

    @classmethod
    def of(cls, graph: Graph) -> "Roles":
        roles = cls(set(), set(), set(), set(), set(), {output.node for output in graph.outputs})
        for node in reversed(graph.nodes()):
            roles.summed.update(node.sources)
            if node.product:
                roles.spikes.add(node.product.source)
                roles.gates.add(node.product.source)
                roles.single_bytes.add(node.product.source)
            if node.maximum or node.selects:  # It takes its source's scale.
                for role in (roles.spikes, roles.padded, roles.gates, roles.single_bytes):
                    role.update(node.sources[:1] if node in role else [])
                roles.spikes.update(node.sources if node.maximum else [])
                roles.single_bytes.update(node.sources if node.maximum else [])
                continue
            for piece in node.pieces:
                roles.spikes.update(link.source for link in piece.sum.links if link.source_op_name)
                roles.padded.update(link.source for link in piece.sum.links if link.pads(piece.sum.size))
        return roles
