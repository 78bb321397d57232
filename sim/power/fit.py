"""Fits the prices of sim.price_terms to what the gates took."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from spikedet.sim.energy import Price, Prices
from spikedet.sim.power.baselines import ArrayEnergy, draw_operands, measure_dense, measure_sparse
from spikedet.sim.power.gates import GateLevelCore, Measurement
from spikedet.sim.power.switching import Floats
from spikedet.sim.price_terms import DENSE_INT8_TERMS, LEAKAGE_TERMS, PE_TERMS, PERIPHERY_TERMS, SPARSE_INT8_TERMS, Term
from spikedet.spec.target import Target
from spikedet.support.progress import Progress, no_progress

FRAME_WEIGHT = 3  # of the error in a frame's sum, against that of all its layers
PRIOR_WEIGHT = 0.1
UW_PER_MW = 1e3

Run = tuple[GateLevelCore, Measurement]


class Observation(NamedTuple):
    """One frame: how much of each term each of its layers has, what they took, and what all of them took."""

    amounts: Floats
    pj: Floats  # NaN where it is not known
    total_pj: float


def fit_prices(runs: Sequence[Run], start: Prices, *, keep_shape: bool, progress: Progress = no_progress) -> Prices:
    """Return `start` with every fitted price replaced. The int8 arrays are measured on the first target's frames.

    One target cannot show how prices follow the shape. With `keep_shape`, what the runs leave open stays in proportion.
    """
    core = runs[0][0]
    library, gating = core.netlist.library, core.clock_gating
    operands = draw_operands([(frame.network, frame.tensors) for each, frame in runs if each is core])
    dense = measure_dense(operands, library, clock_gating=gating, progress=progress)
    sparse = measure_sparse(operands, library, core.target.lanes, clock_gating=gating, progress=progress)
    fitted: dict[str, float] = {}
    for terms, observations in (
        (PE_TERMS, list(_of_units(runs, PE_TERMS, in_pe=True))),
        (PERIPHERY_TERMS, list(_of_units(runs, PERIPHERY_TERMS, in_pe=False))),
        (LEAKAGE_TERMS, list(_of_leakage(runs))),
        (DENSE_INT8_TERMS, [_of_array(dense, DENSE_INT8_TERMS, core.target)]),
        (SPARSE_INT8_TERMS, [_of_array(sparse, SPARSE_INT8_TERMS, core.target)]),
    ):
        prior = np.array([getattr(start, name).pj for name in terms]) if keep_shape else None
        fitted |= zip(terms, solve(observations, prior), strict=True)
    source = f"Fitted to the gates in {library.name}" + ("" if core.clock_gating else ", without clock gating")
    return start.model_copy(update={name: Price(pj=float(f"{pj:.4g}"), source=source) for name, pj in fitted.items()})


def solve(observations: Sequence[Observation], prior: Floats | None = None) -> Floats:
    """Solve by least squares, with no negative price.

    Frames count alike, and a layer's error grows with the root of its size.
    """
    rows, wanted = [], list[Any]()
    for amounts, pj, total in observations:
        known = np.nan_to_num(pj) > 0
        spread = np.sqrt(pj[known] * total)
        rows += [amounts[known] / spread[:, None], FRAME_WEIGHT * amounts.sum(axis=0) / (total or 1)]
        wanted += [pj[known] / spread, FRAME_WEIGHT * bool(total)]
    shares = np.mean([each.amounts.sum(axis=0) / (each.total_pj or 1) for each in observations], axis=0)
    prices = np.zeros(len(shares))
    if prior is not None and shares @ prior:
        scaled = prior / (shares @ prior)
        rows.append(np.diag(PRIOR_WEIGHT * shares))
        wanted.append(PRIOR_WEIGHT * shares * scaled)
        prices = np.where(shares > 0, 0, scaled)
    scale = np.where(shares > 0, shares, 1)
    matrix = np.vstack(rows) / scale
    free = np.flatnonzero(shares > 0)
    while len(free):
        solution = np.linalg.lstsq(matrix[:, free], np.hstack(wanted))[0]
        if solution.min() >= 0:
            prices[free] = solution
            break
        free = np.delete(free, solution.argmin())
    return prices / scale


def _amounts(terms: Mapping[str, Term], counts: Any, target: Target) -> Floats:
    return np.array([term.amount(counts, target) for term in terms.values()], float).T


def _of_units(runs: Sequence[Run], terms: Mapping[str, Term], in_pe: bool) -> Iterator[Observation]:
    for core, frame in runs:
        units = core.in_pe == in_pe
        total = float(core.meter.by_unit(frame.by_cell)[units].sum())
        yield Observation(_amounts(terms, frame.counts, core.target), frame.by_layer[units].sum(axis=0), total)


def _of_leakage(runs: Sequence[Run]) -> Iterator[Observation]:
    for core, frame in runs:
        pj = frame.counts.cycles / core.target.clock_mhz * core.meter.leakage_mw.sum() * UW_PER_MW
        yield Observation(_amounts(LEAKAGE_TERMS, frame.counts, core.target), pj, float(pj.sum()))


def _of_array(energy: ArrayEnergy, terms: Mapping[str, Term], target: Target) -> Observation:
    return Observation(_amounts(terms, energy, target), energy.pj, float(energy.pj.sum()))
