"""Finds the neurons that carry a membrane from step to step, and states each step in units of their threshold.

A step's membrane is `u = leak · reset(the u before) + Σ factor · value + bias`, and it fires `clip(⌊u⌋, 0, ceiling)`.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from spikedet.compiler.spiking.algebra import Algebra, Firing
from spikedet.compiler.spiking.linear import Factors, alike, compact
from spikedet.compiler.spiking.tape import Value


@dataclass(frozen=True)
class NeuronStep:
    spikes: str  # This and the keys of `current` name tensors of the unrolled model.
    current: Mapping[str, Factors]
    bias: Factors
    gain: Factors  # It takes the source's own membrane to units of the threshold.


@dataclass(frozen=True)
class Chain:
    steps: Sequence[NeuronStep]
    leak: float
    hard: bool
    strict: bool
    ceiling: int


@dataclass(frozen=True)
class _Link:
    """A membrane is `kept · P + fired · s + current`, where `P` is the membrane that fired `s` in the step before.

    If the reset is `hard`, `P` counts only where `s` is 0.
    """

    before: Value
    kept: Factors
    fired: Factors
    hard: bool
    current: Mapping[Value, Factors]


def longest_chain(algebra: Algebra) -> int:
    """Count the most steps through which a neuron carries its membrane."""
    depth: dict[Value, int] = {}
    for spikes, firing in algebra.firings.items():
        terms = algebra.sums[firing.membrane].terms if firing.membrane in algebra.sums else {}
        resets = [algebra.resets[value][0] for value in terms if value in algebra.resets]
        resets += [value for value, factor in terms.items() if value in depth and (factor < 0).all()]
        depth[spikes] = 1 + max((depth[value] for value in resets), default=0)
    return max(depth.values(), default=1)


def find_chains(algebra: Algebra, names: Mapping[str, str]) -> Iterator[Chain]:
    """`names` has each tensor of the tape that the model needs, with the name under which the compiler will meet it."""
    firings = {spikes: firing for spikes, firing in algebra.firings.items() if spikes.name in names}
    links = {spikes: link for spikes, firing in firings.items() if (link := _link(algebra, firing))}
    followers = Counter(link.before for link in links.values())
    following = {link.before: spikes for spikes, link in links.items() if followers[link.before] == 1}
    for first in [spikes for spikes in following if spikes not in links]:
        run = [first]
        while run[-1] in following:
            run.append(following[run[-1]])
        with np.errstate(all="ignore"):  # What is not finite is not a chain.
            chain = _chain(run, [algebra.firings[each] for each in run], [links[each] for each in run[1:]], names)
        if chain:
            yield chain


def _link(algebra: Algebra, firing: Firing) -> _Link | None:
    terms = dict(algebra.sums[firing.membrane].terms) if firing.membrane in algebra.sums else {}
    for value in terms:
        if value in algebra.resets:
            spikes = algebra.resets[value][0]
            return _Link(spikes, terms.pop(value), terms.pop(spikes, compact(0)), True, terms)
    for value in terms:
        if value in algebra.firings and (membrane := algebra.firings[value].membrane) in terms:
            return _Link(value, terms.pop(membrane), terms.pop(value), False, terms)
    return None


def _chain(run: list[Value], firings: list[Firing], links: list[_Link], names: Mapping[str, str]) -> Chain | None:
    first = firings[0]
    if not links[0].current and not links[0].hard:
        # On a still input the first membrane is the current itself, so the second step has one factor for both.
        share = links[1].current.get(first.membrane, compact(0)) if len(links) > 1 else links[0].kept / 2
        links[0] = replace(links[0], kept=links[0].kept - share, current={first.membrane: share})
    currents = [{first.membrane: compact(1)}, *(link.current for link in links)]
    kinds = {(each.ceiling, each.strict, each.ties_to_even) for each in firings}
    if kinds != {(first.ceiling, first.strict, False)} or len({link.hard for link in links}) > 1 or not all(currents):
        return None

    # The reset tells each step's unit. The last step has none, and takes the one that leaves its weights as they were.
    resets = [link.fired / link.kept for link in links]
    units = [each.threshold - reset if links[0].hard else -reset for each, reset in zip(firings, resets, strict=False)]
    before, last = (next(iter(current.values())) for current in currents[-2:])
    units.append(firings[-1].spacing if first.ceiling > 1 else units[-1] * last / before)
    if not all(np.isfinite(unit).all() and (unit > 0).all() for unit in units):
        return None
    if first.ceiling > 1 and not all(alike(unit, each.spacing) for unit, each in zip(units, firings, strict=True)):
        return None
    leaks = [compact(link.kept * earlier / unit) for link, (earlier, unit) in zip(links, pairwise(units), strict=True)]
    leak = float(leaks[0].flat[0])
    if not 0 < leak <= 1 + 1e-6 or not all(alike(each, leak) for each in leaks):
        return None

    offsets = [
        compact(0),
        *(link.kept * (f.threshold - unit) for link, f, unit in zip(links, firings, units, strict=False)),
    ]
    steps = [
        NeuronStep(
            names[spikes.name],
            {names[value.name]: compact(factor / unit) for value, factor in current.items()},
            compact((offset - firing.threshold) / unit + 1),
            compact(1 / unit),
        )
        for spikes, firing, current, unit, offset in zip(run, firings, currents, units, offsets, strict=True)
    ]
    return Chain(steps, min(leak, 1.0), links[0].hard, first.strict, first.ceiling)
