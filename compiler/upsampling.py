"""Lets 1×1 convolutions read through a nearest-neighbour upsampling, so that its copies are never made."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from spikedet.spec.network import Layer, Network, Pair, Tensor, Term


def read_through_upsampling(network: Network) -> Network:
    """Replace each reader of an upsampled tensor by one layer for each phase, which reads the small tensor itself."""
    layers = network.layers
    for tensor in network.tensors:
        writers = [layer for layer in layers if layer.output is tensor]
        readers = [layer for layer in layers if _reads(layer, tensor)]
        if not readers or any(port.tensor is tensor for port in network.outputs) or not _repeats_pixels(writers):
            continue
        if all(_reads_pixel_by_pixel(reader, tensor) for reader in readers):
            small, factor = writers[0].terms[0].source, writers[0].step
            kept = (layer for layer in layers if layer not in writers)
            layers = tuple(
                each
                for layer in kept
                for each in (_phases(layer, tensor, small, factor) if layer in readers else [layer])
            )
    return replace(network, layers=layers)


def _reads(layer: Layer, tensor: Tensor) -> bool:
    return any(reader and reader.source is tensor for reader in (*layer.terms, layer.gate))


def _in_place(term: Term) -> bool:
    return (term.kernel, term.stride, term.origin) == ((1, 1), (1, 1), (0, 0))


def _repeats_pixels(writers: Sequence[Layer]) -> bool:
    """Return whether these layers write each phase of their output with the same unchanged copy of one tensor."""

    def copies(layer: Layer) -> bool:
        term, source, output = layer.terms[0], writers[0].terms[0].source, layer.output
        whole = layer.size == (source.height, source.width) and layer.channels == source.channels == output.channels
        changes = (term.weights != 1).any() or term.shifts.any() or layer.shifts.any() or layer.bias.any()
        alone = len(layer.terms) == 1 and not layer.gate and term.source is source and source.ceiling == output.ceiling
        evenly = (output.height, output.width) == (source.height * layer.step[0], source.width * layer.step[1])
        return whole and alone and evenly and term.depthwise and _in_place(term) and not changes

    return len(writers) > 1 and all(map(copies, writers))


def _reads_pixel_by_pixel(layer: Layer, tensor: Tensor) -> bool:
    whole = layer.size == (tensor.height, tensor.width) and layer.step == (1, 1)
    return whole and not layer.gate and all(_in_place(term) for term in layer.terms if term.source is tensor)


def _phases(layer: Layer, tensor: Tensor, small: Tensor, factor: Pair) -> Iterator[Layer]:
    share, remainder = divmod(layer.dense_macs, factor[0] * factor[1])
    for y, x in np.ndindex(*factor):
        terms = tuple(
            replace(term, source=small)
            if term.source is tensor
            else replace(
                term,
                origin=(term.origin[0] + y * term.stride[0], term.origin[1] + x * term.stride[1]),
                stride=(term.stride[0] * factor[0], term.stride[1] * factor[1]),
            )
            for term in layer.terms
        )
        yield replace(
            layer,
            terms=terms,
            size=(small.height, small.width),
            origin=(layer.origin[0] + y, layer.origin[1] + x),
            step=factor,
            dense_macs=share + remainder * (y == x == 0),
        )
