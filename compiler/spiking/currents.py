"""Adds each LIF neuron's currents to the typed graph, so that the passes and the quantiser treat them like any sum.

The graph keeps the neuron's ordinary form too, which calibration runs and which stays wherever the native one cannot.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np

from spikedet.compiler import sums
from spikedet.compiler.graph import Graph, Link, Node, Output, Reals, Sum, whole
from spikedet.compiler.read.operand import Operand
from spikedet.compiler.refusal import UnsupportedError
from spikedet.compiler.spiking.chains import Chain
from spikedet.compiler.spiking.linear import Factors
from spikedet.spec.lif import MAX_SPIKES, NO_LEAK, Carry
from spikedet.spec.weights import round_to_int8

LEAK_ERROR = 0.01  # The rounding of a leak may change the membrane that a steady current builds up by this share.
STEADY_BITS = 16
FEWEST_LEVELS = 2**12  # A stored current has at least this many to a threshold.


@dataclass(frozen=True, eq=False)
class Population:
    """The nodes are held as outputs of the graph, which passes neither drop nor reorder."""

    spikes: Sequence[Output]
    currents: Sequence[Output]  # These are in units of the threshold, and hold the bias.
    shared: Sequence[Output]  # Several steps read these, so no pass may move them into one.
    carry: Carry
    strict: bool

    @property
    def held(self) -> list[Output]:
        return [*self.spikes, *self.currents, *self.shared]


def add_currents(graph: Graph, operands: Mapping[str, Operand], chains: Iterable[Chain]) -> list[Population]:
    """`operands` are the tensors of the unrolled model, by name."""
    found = [each for chain in chains if (each := _Found.of(chain, operands))]
    readers = _count_readers(graph, found)
    populations = []
    for each in found:
        inlined = {total: _inlined(total, readers) for total in each.currents}
        shared = []
        for total, count in Counter(each.currents).items():
            if count > 1:  # A still input's current is computed once.
                inlined[total] = _stored(inlined[total], each)
                shared += [link.source for link in inlined[total].links if link.source.pieces]
        totals = (inlined[total].affine(offset=bias) for total, bias in zip(each.currents, each.biases, strict=True))
        nodes = [sums.make_node(each.spikes[0].name, total.size, whole(total)) for total in totals]
        carry = Carry(round(each.chain.leak * NO_LEAK), each.chain.hard)
        spikes, currents, once = (list(map(_held, group)) for group in (each.spikes, nodes, shared))
        populations.append(Population(spikes, currents, once, carry, each.chain.strict))
    graph.outputs += [output for each in populations for output in each.held]
    return populations


def _stored(total: Sum, found: _Found) -> Sum:
    """Store a current that several steps add, unless they can add it by a shift alone.

    A steady current that is well under 0 never fires, and one well over the ceiling always does. If it is not exact
    anyway, two bytes that saturate there are enough.
    """
    name, bias = found.spikes[0].name, found.biases[-1]
    if total.is_view and all(sums.is_whole(np.log2(np.abs(link.factors) + 1e-300)) for link in total.links):
        return total
    steady = len(set(found.currents)) == 1 and np.abs(np.array(found.biases) - bias).max() <= 1
    levels = 2.0 ** (STEADY_BITS - (found.chain.ceiling + 2).bit_length())
    if found.exact or not steady or levels < FEWEST_LEVELS:
        return sums.store(name, total.size, whole(total))
    stored = sums.store(name, total.size, whole(total.affine(levels, (bias + 1) * levels + 0.5)))
    for node in (link.source for link in stored.links):
        node.integer, node.low, node.high = True, np.zeros(node.channels), np.full(node.channels, 2.0**STEADY_BITS - 1)
    return stored.affine(1 / levels, -1 - bias)


def _held(node: Node) -> Output:
    return Output(node.name, (1, node.channels, *node.size), node, np.ones(node.channels), np.zeros(node.channels))


@dataclass(frozen=True)
class _Found:
    chain: Chain
    spikes: list[Node]
    currents: list[Sum]  # Steps with the same current share one object.
    biases: list[Reals]
    exact: bool  # Its weights fit int8, so the program has to equal the graph.

    @classmethod
    def of(cls, chain: Chain, operands: Mapping[str, Operand]) -> _Found | None:
        names = [name for step in chain.steps for name in (step.spikes, *step.current)]
        leak = round(chain.leak * NO_LEAK) / NO_LEAK
        built_up, wanted = (sum(each**step for step in range(len(chain.steps))) for each in (leak, chain.leak))
        coarse = abs(built_up / wanted - 1) > LEAK_ERROR or not leak
        if coarse or chain.ceiling > MAX_SPIKES or not operands.keys() >= set(names):
            return None
        fired = [operands[step.spikes] for step in chain.steps]
        layouts = {(each.sum.channels, each.sum.size, each.order is None) for each in map(operands.__getitem__, names)}
        if layouts != {(fired[0].sum.channels, fired[0].sum.size, True)} or not all(map(_is_one_node, fired)):
            return None
        shared: dict[tuple[tuple[str, bytes], ...], Sum] = {}
        currents = []
        try:
            for step in chain.steps:
                parts = {name: operands[name].per_channel(factor) for name, factor in step.current.items()}
                total = reduce(sums.add, (operands[name].sum.affine(factors) for name, factors in parts.items()))
                key = tuple((name, factors.astype(np.float32).tobytes()) for name, factors in parts.items())
                currents.append(shared.setdefault(key, total))
            biases = [operand.per_channel(step.bias) for operand, step in zip(fired, chain.steps, strict=True)]
        except UnsupportedError:  # A threshold varies with the position.
            return None
        spikes = [operand.sum.links[0].source for operand in fired]
        short = abs(leak - chain.leak) < 1e-7 and all(_is_short(step.gain) for step in chain.steps)
        exact = _has_int8_weights(operands[next(iter(chain.steps[-1].current))].sum)
        recurrent = not _ancestors(link.source for total in currents for link in total.links).isdisjoint(spikes)
        return cls(chain, spikes, currents, biases, exact) if (short or not exact) and not recurrent else None


def _is_one_node(operand: Operand) -> bool:
    link, *others = operand.sum.links
    entire = operand.sum.is_view and np.array_equal(link.picked, np.arange(link.source.channels))
    return entire and not others and link.source.integer and (link.factors == 1).all() and not operand.sum.bias.any()


def _is_short(gain: Factors) -> bool:
    """Weights that are exact stay so under a factor of a few bits."""
    return sums.is_whole(np.atleast_1d(np.frexp(gain)[0] * 16))


def _has_int8_weights(total: Sum) -> bool:
    def exact(link: Link) -> bool:
        if not link.source_op_name:
            return link.source.integer or all(_has_int8_weights(piece.sum) for piece in link.source.pieces)
        flat = link.weights.reshape(len(link.gain), -1) * link.gain[:, None]
        rounded, exponents = round_to_int8(flat)
        return bool((np.ldexp(rounded.astype(float), exponents[:, None]) == flat).all())

    return all(map(exact, total.links))


def _ancestors(nodes: Iterable[Node]) -> set[Node]:
    found, waiting = set(), list(nodes)
    while waiting:
        if (node := waiting.pop()) not in found:
            found.add(node)
            waiting += node.sources
    return found


def _count_readers(graph: Graph, found: Sequence[_Found]) -> Counter[Node]:
    """Count the links that read each node once the neurons have their native form."""
    native = {node: each for each in found for node in each.spikes}
    readers, seen = Counter(output.node for output in graph.outputs), set[int]()
    waiting = list(readers)
    while waiting:
        node = waiting.pop()
        reader = native.get(node, node)
        if id(reader) not in seen:
            seen.add(id(reader))
            currents = dict.fromkeys(native[node].currents) if node in native else {}
            sources = [link.source for total in currents for link in total.links] or node.sources
            readers.update(sources)
            waiting += sources
    return readers


def _inlined(total: Sum, readers: Counter[Node]) -> Sum:
    """Take over the sums that were stored only because the ordinary form reads a membrane more than once."""
    result = replace(total, links=())
    for link in total.links:
        source = link.source
        plain = len(source.pieces) == 1 and not (source.integer or source.clipped or source.maximum or source.product)
        if plain and readers[source] == 1 and link.copies(total.size) and len(link.rows) == total.channels:
            channels = np.argsort(link.rows)
            inner = source.pieces[0].sum.select(link.picked[channels]).affine(link.factors[channels])
            result = sums.add(result, _inlined(inner, readers))
        else:
            result = replace(result, links=(*result.links, link))
    return result
