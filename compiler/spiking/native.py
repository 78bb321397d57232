"""Puts one layer for each time step in the place of the layers that spell a LIF neuron's membrane and its reset."""

import graphlib
import heapq
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from spikedet.compiler.graph import Node, Reals
from spikedet.compiler.quantise.layers import Stored, Weighed
from spikedet.compiler.quantise.network import QuantisedGraph
from spikedet.compiler.quantise.weights import Digit, to_digits
from spikedet.compiler.spiking.currents import Population
from spikedet.compiler.verify import VerificationError, verify_network
from spikedet.spec.lif import THRESHOLD_BIT
from spikedet.spec.network import Layer, Network, Tensor, Term, accumulator_bits
from spikedet.spec.weights import weight_exponents

THRESHOLD = 2**THRESHOLD_BIT
LOST_SHARE = 2**-10  # Weights that are finer than the membrane's unit may change it by this much of the threshold.

Writers = dict[Tensor, list[Layer]]
Place = tuple[Tensor, int, int]  # A step's spikes lie in a tensor, from this row on and in every so-manyth row.


def use_native_neurons(
    quantised: QuantisedGraph, populations: Sequence[Population], bits: int
) -> tuple[Network, Mapping[Node, Stored]]:
    """Return the network, and the tensor of each node. The graph loses the outputs that held the populations."""
    own = len(quantised.graph.outputs) - sum(len(each.held) for each in populations)
    del quantised.graph.outputs[own:]
    source, stored = replace(quantised.network, outputs=quantised.network.outputs[:own]), dict(quantised.stored)
    if not populations:
        return source, stored
    ordinary: Writers = defaultdict(list)
    for layer in source.layers:
        ordinary[layer.output].append(layer)
    writers, places = dict(ordinary), dict[Tensor, Place]()
    for population in populations:
        if (steps := _steps(quantised, population)) and accumulator_bits(steps) <= bits:
            merged = steps[0].output
            writers[merged] = steps
            for step, output in enumerate(population.spikes):
                alone = stored[output.node].tensor
                places[alone], writers[alone] = (merged, step, len(steps)), [_copy(steps[0].name, alone)]
                stored[output.node] = replace(stored[output.node], tensor=merged)
    writers = {tensor: [_reading(layer, places) for layer in layers] for tensor, layers in writers.items()}
    try:
        network = _assembled(source, writers)
        verify_network(network, bits, after="merging time steps")
    except (graphlib.CycleError, VerificationError):  # Two populations wait for each other, or a size passes a limit.
        return _assembled(source, ordinary), quantised.stored
    for name in {layer.name for layer in network.layers if layer.carry}:  # Only the ordinary form has lost bits.
        quantised.narrowed_bits.pop(name, None)
        quantised.weight_bits.pop(name, None)
    return network, stored


def _steps(quantised: QuantisedGraph, population: Population) -> list[Layer] | None:
    first, count = population.currents[0].node, len(population.currents)
    ceiling = max(quantised.stored[output.node].tensor.ceiling for output in population.spikes)
    name = quantised.names.layer(population.spikes[0].node.name)
    tensor_name = quantised.names.new_tensor(population.spikes[0].node.name)
    output = Tensor(tensor_name, first.size[0] * count, first.size[1], first.channels, ceiling)
    shifts, unit = np.full(first.channels, THRESHOLD_BIT, np.uint8), np.zeros(first.channels, np.intp)
    rounded: dict[bytes, tuple[list[Digit], Reals]] = {}  # Steps with the same weights share their block of weights.
    layers = []
    for step, node in reversed(list(enumerate(output.node for output in population.currents))):
        if len(node.pieces) > 1 or node.integer or node.clipped or node.product:
            return None
        terms, bias = [], node.pieces[0].sum.bias * THRESHOLD
        for link in node.links:
            read = quantised.link_input(node, quantised.stored, link)
            gain, params = np.full(node.channels, float(THRESHOLD)), read.source.params
            if link.copies(node.size):  # A constant channel would take up the range of its whole tensor.
                fixed = (params.real_min == params.real_max)[link.picked]
                bias, gain = bias + fixed * gain * link.factors * params.real_min[link.picked], gain * ~fixed
            part = Weighed(read, gain, node.size)
            key = part.flat.astype(np.float32).tobytes() + part.params.zero_point.tobytes()
            if key not in rounded:
                digits, exact = to_digits(part.flat, unit, read.rounding, read.precision)
                if part.missing is not None or _loses_bits(part, exact):
                    return None
                rounded[key] = digits, part.constant(digits, exact)
            digits, constant = rounded[key]
            terms += [
                part.term(each, unit, each is digits[0]) for each in digits if each is digits[0] or each.weights.any()
            ]
            bias = bias + constant
        # For `>`, the membrane runs one unit low. A subtraction keeps that unit, and a reset to zero does not.
        lowered = population.strict and (step == 0 or population.carry.hard)
        whole = np.rint(np.clip(bias, -(2.0**60), 2.0**60)).astype(np.int64) - lowered
        carry = population.carry if step < count - 1 else None
        layers.append(
            Layer(name, output, node.size, tuple(terms), whole, shifts, origin=(step, 0), step=(count, 1), carry=carry)
        )
    return layers[::-1]


def _loses_bits(part: Weighed, exact: NDArray[np.bool_]) -> bool:
    error = np.sqrt(part.flat.shape[1] / 12) * part.taps * part.params.qmax
    return bool((~exact & (weight_exponents(part.flat) < 0)).any()) and error > LOST_SHARE * THRESHOLD


def _copy(name: str, tensor: Tensor) -> Layer:
    """Gates and the host read a whole tensor, so for them a step's rows are copied out again."""
    none = np.zeros(tensor.channels, np.uint8)
    term = Term(tensor, np.ones((tensor.channels, 1, 1, 1), np.int8), none, groups=tensor.channels, synaptic=False)
    return Layer(name, tensor, (tensor.height, tensor.width), (term,), none.astype(np.int64), none)


def _reading(layer: Layer, places: Mapping[Tensor, Place]) -> Layer:
    def moved(term: Term) -> Term:
        if term.source not in places:
            return term
        merged, step, count = places[term.source]
        stride, dilation = ((rows * count, columns) for rows, columns in (term.stride, term.dilation))
        origin = (term.origin[0] * count + step, term.origin[1])
        return replace(term, source=merged, stride=stride, dilation=dilation, origin=origin)

    # The maximum of single spikes is their sum, clamped. That takes one pass, and not one for each tap.
    single = layer.output.ceiling == 1 and layer.terms[0].source.ceiling == 1
    return replace(layer, terms=tuple(map(moved, layer.terms)), maximum=layer.maximum and not single)


def _sources(layers: Iterable[Layer]) -> set[Tensor]:
    return {reader.source for layer in layers for reader in (*layer.terms, layer.gate) if reader}


def _assembled(source: Network, writers: Writers) -> Network:
    """Keep the layers that the outputs need, as near to their first order as their sources allow."""
    needs: dict[Tensor, set[Tensor]] = {}
    waiting = [port.tensor for port in source.outputs]
    while waiting:
        if (tensor := waiting.pop()) not in needs:
            needs[tensor] = _sources(writers.get(tensor, ()))
            waiting += needs[tensor]
    tensors = list(dict.fromkeys([*(port.tensor for port in source.inputs), *writers]))
    numbers, sorter, ready = (
        {tensor: index for index, tensor in enumerate(tensors)},
        graphlib.TopologicalSorter(needs),
        list[int](),
    )
    macs = Counter[str]()
    for layer in source.layers:
        macs[layer.name] += layer.dense_macs
    layers = []
    sorter.prepare()
    while sorter.is_active():
        for tensor in sorter.get_ready():
            heapq.heappush(ready, numbers[tensor])
        sorter.done(tensor := tensors[heapq.heappop(ready)])
        layers += [replace(layer, dense_macs=macs.pop(layer.name, 0)) for layer in writers.get(tensor, ())]
    return replace(source, layers=tuple(layers))
