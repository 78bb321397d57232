"""NIR's neurons, stepped by Euler's method in fixed point. Each step integrates, then fires, then resets."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from spikedet.compiler import sums
from spikedet.compiler.graph import Link, Node, Reals, Sum, whole
from spikedet.compiler.nir.synapses import per_channel
from spikedet.compiler.quantise.qparams import QuantParams, sum_range, unclipped_range
from spikedet.compiler.refusal import UnsupportedError

SPIKING = {"IF", "LIF", "CubaLIF"}
STATEFUL = SPIKING | {"I", "LI", "CubaLI"}
STATE_BITS = 22  # float32 holds such an integer and a half exactly, and an int8 weight still fits the accumulator.
DEEPEST = 1020  # A spiking neuron's state saturates this many thresholds from rest.
LONGEST_SUM = 1024  # An integrator that neither leaks nor fires has room for this many steps of its largest input.
COARSEST_WEIGHT = 1 / 32  # of a threshold; coarser weights get further digits
FEWEST_INPUTS = 16  # The errors of fewer weights do not average out, and a second digit costs little.
FINER = 2  # A part of a leak is stored in steps this many times finer than its state's.
NOISE = 1e-6  # This much of a decay comes from float32 time constants.


@dataclass(frozen=True, eq=False)
class State:
    """`before` is an input that holds what `after` was in the last step."""

    name: str
    before: Node
    after: Node

    @property
    def next_name(self) -> str:
        """The name of the output that holds `after`."""
        return f"{self.name}/next"


class _Ranges(dict[Node, QuantParams]):
    """Knows only each node's least and greatest value, and works them out when asked."""

    def __missing__(self, node: Node) -> QuantParams:
        low, high = unclipped_range(node, self) if node.pieces else (node.low, node.high)
        low, high = np.clip(low, node.low, node.high), np.clip(high, node.low, node.high)
        self[node] = QuantParams(np.ones(node.channels), np.zeros(node.channels), 1, low, high)
        return self[node]


class Neurons:
    def __init__(
        self, dt: float, accumulator_bits: int, frame: Node, frame_params: QuantParams, largest: float
    ) -> None:
        """A state that never fires has room for inputs that stay at `largest`."""
        self.dt, self._accumulator_bits = dt, accumulator_bits
        self.states: list[State] = []
        self.params: dict[Node, QuantParams] = {}  # These nodes' scales are chosen here, and not by the quantiser.
        self.precise: set[Node] = set()  # These nodes' weights need more than one digit.
        self.leak_parts: set[Node] = set()  # These hold the last digits of a decay.
        self._ranges = _Ranges({frame: frame_params})
        low, high = (np.clip(end, -largest, largest) for end in (frame_params.real_min, frame_params.real_max))
        self._usual_ranges = _Ranges({frame: replace(frame_params, real_min=low, real_max=high)})

    def step(self, kind: str, node: Any, current: Sum, name: str) -> Sum:
        """Return the spikes of one step, or the membrane of a neuron that has none. States count from rest."""

        def parameter(field: str, default: float = 0.0) -> Reals:
            stated = getattr(node, field, None)
            return per_channel(default if stated is None else stated, current)

        rest, resistance = parameter("v_leak"), parameter("r")
        threshold, reset = parameter("v_threshold") - rest, parameter("v_reset") - rest
        unit = np.maximum(np.abs(threshold), np.abs(threshold - reset)) if kind in SPIKING else None
        unit = None if unit is None else np.where(unit > 0, unit, 1)
        decay: Reals
        if kind in ("I", "IF"):
            decay, drive = np.ones(current.channels), current.affine(self._gain_of_integrator(resistance))
        else:
            rate = self._rate(parameter("tau_mem" if kind.startswith("Cuba") else "tau"))
            decay, drive = 1 - rate, current.affine(rate * resistance)
        row = next((link.source_op_name for link in current.links if link.source_op_name), name)
        if kind.startswith("Cuba"):
            rate = self._rate(parameter("tau_syn"))
            drive = drive.affine(rate * parameter("w_in", 1))
            low, high = self._reachable(drive, 1 - rate, unit)
            before, after = self._integrate(row, drive, 1 - rate, low, high, None if unit is None else unit * rate)
            self.states.append(State(f"{name}.i", before, after))
            drive = after.view()
        low, high = self._reachable(drive, decay, unit)
        if unit is not None:  # How far a membrane has passed its threshold does not matter.
            low, high = (
                np.minimum(low + np.minimum(reset, 0), threshold),
                np.maximum(np.maximum(threshold, reset), 0) + unit,
            )
        before, membrane = self._integrate(row, drive, decay, low, high, unit)
        if unit is None:
            self.states.append(State(f"{name}.v", before, membrane))
            return membrane.view().affine(offset=rest)
        excess = membrane.view().affine(offset=-threshold).affine(1 / self.params[membrane].scale)
        spikes = sums.threshold(excess, row, strict=True)
        after = sums.multiply(membrane.view().affine(offset=-reset), spikes.affine(-1, 1), row).links[0].source
        assert after.product
        after.product = replace(after.product, offset=reset)
        self.states.append(State(f"{name}.v", before, self._fixed(after, self.params[membrane])))
        return spikes

    def earlier_spikes(self, name: str, channels: int, size: tuple[int, int]) -> Node:
        """Make an input for a recurrent edge."""
        spikes = replace(Node.unbounded(name, channels, size), integer=True)
        return self._fixed(spikes, QuantParams.filling(np.ones(channels), np.zeros(channels), 1))

    def _rate(self, tau: Reals) -> Reals:
        if (tau < self.dt * (1 - NOISE)).any():
            raise UnsupportedError(
                f"its time constant of {tau.min():.3g} s is shorter than the step of {self.dt:.3g} s. "
                "Give the step that the network was exported with, as --dt SECONDS."
            )
        return self.dt / tau

    def _gain_of_integrator(self, resistance: Reals) -> Reals:
        """SpikingJelly states R for each second and sinabs for each step. Both mean a gain near 1, which decides."""
        typical = np.abs(resistance).max() or 1.0
        return resistance * (self.dt if abs(np.log(typical * self.dt)) < abs(np.log(typical)) else 1)

    def _reachable(self, drive: Sum, decay: Reals, unit: Reals | None) -> tuple[Reals, Reals]:
        low, high = sum_range(drive, self._usual_ranges if unit is None else self._ranges)
        steps = np.where(decay < 1, 1 / np.maximum(1 - decay, 1e-12), LONGEST_SUM if unit is None else 1e12)
        limit = np.inf if unit is None else DEEPEST * unit
        return np.clip(low * steps, -limit, 0), np.clip(high * steps, 0, limit)

    def _fixed(self, node: Node, params: QuantParams) -> Node:
        self.params[node], node.low, node.high = params, params.real_min, params.real_max
        return node

    def _integrate(
        self, name: str, drive: Sum, decay: Reals, low: Reals, high: Reals, unit: Reals | None
    ) -> tuple[Node, Node]:
        """Return a state before and after `state · decay + drive`.

        The accumulator has room for only a few bits of the decay. Further layers work out the rest.
        """
        least, most = sum_range(drive, self._ranges)
        ceiling, room = 2 ** min(STATE_BITS, self._accumulator_bits - 10) - 1, self._accumulator_bits - 2
        reach = np.maximum(most, 0) - np.minimum(least, 0)
        scale = np.maximum((high - low) / (ceiling - 1), reach / 2 ** (room - 3))
        scale = np.exp2(np.ceil(np.log2(np.where(scale > 0, scale, 1))))
        params = QuantParams.filling(scale, np.ceil(-low / scale), ceiling)
        before = self._fixed(Node.unbounded(name, drive.channels, drive.size), params)
        levels = np.exp2(np.clip(room - np.ceil(np.log2(reach / scale + ceiling)), 0, 7))
        coarse = np.rint(decay * levels) / levels
        weighted = [link for link in drive.links if link.source_op_name]
        rough = unit is not None and any(
            (_weight_steps(link).ravel() > COARSEST_WEIGHT * unit[link.rows]).any() for link in weighted
        )
        if rough:
            drive = replace(drive, links=tuple(part for link in drive.links for part in _first_digit_apart(link)))
        total, left = sums.add(drive, before.view().affine(coarse)), decay - coarse
        while (np.abs(left) > NOISE).any():
            mantissa, exponent = np.frexp(np.where(np.abs(left) > NOISE, left, 0))
            fine = np.ldexp(np.clip(np.rint(mantissa * 128), -127, 127) / 128, exponent)
            total, left = sums.add(total, self._product(name, before, fine).view()), left - fine
        after = self._fixed(sums.make_node(name, drive.size, whole(total)), params)
        if rough or any(link.weights[0].size < FEWEST_INPUTS for link in weighted):
            self.precise.add(after)
        return before, after

    def _product(self, name: str, state: Node, factor: Reals) -> Node:
        """Store a small multiple of a state, in steps that are finer than the state's own."""
        params = self.params[state]
        scale = params.scale / FINER
        zero = np.ceil(np.maximum(-factor * params.real_min, -factor * params.real_max) / scale)
        ceiling = int(np.abs(factor).max() * params.qmax * FINER) + 2
        node = sums.make_node(name, state.size, whole(state.view().affine(factor)))
        self.leak_parts.add(node)
        return self._fixed(node, QuantParams.filling(scale, zero, ceiling))


def _weight_steps(link: Link) -> Reals:
    """Return what one unit of an int8 weight is worth, for each output."""
    largest = np.abs(link.weights).max(axis=(1, 2, 3)) * np.abs(link.gain)
    return np.exp2(np.ceil(np.log2(np.where(largest > 0, largest, 1e-30) / 127)))[:, None, None, None]


def _first_digit_apart(link: Link) -> list[Link]:
    """Split weights into int8 ones and the rest, which the quantiser gives two more digits."""
    weights, step = link.weights * link.gain[:, None, None, None], _weight_steps(link)
    first, ones = np.rint(weights / step) * step, np.ones(len(link.gain))
    if not link.source_op_name or link.outside is not None or (first == weights).all():
        return [link]
    return [
        replace(link, weights=first, gain=ones),
        replace(link, weights=weights - first, gain=ones, source_op_name=""),
    ]
