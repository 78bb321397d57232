"""Which tensors are stored two values to a byte, in the spike buffer and in memory."""

import numpy as np
from numpy.typing import NDArray

from spikedet.spec.network import Network, Tensor
from spikedet.spec.passes import PACKED_STEPS
from spikedet.spec.target import Target


def packings(network: Network, target: Target) -> dict[Tensor, int]:
    """Returns the values in a byte of each tensor.

    A tensor is packed if its values fit a nibble and everything that writes or reads it does so in whole bytes. The
    host's tensors stay plain.
    """
    plain = {port.tensor for port in network.inputs + network.outputs}
    for layer in network.layers:
        # A pass computes the outputs of one convolution group.
        groups = [1, *(term.groups for term in layer.terms if not term.depthwise)]
        odd_outputs = any(layer.channels // count % 2 for count in groups)
        if odd_outputs or layer.first_channel % 2 or target.neurons % 2:
            plain.add(layer.output)
        for term in layer.terms:
            if term.first_channel % 2 or (odd_outputs if term.depthwise else term.weights.shape[1] % 2):
                plain.add(term.source)
        if layer.gate and (layer.gate.first_channel % 2 or odd_outputs):
            plain.add(layer.gate.source)
    return {tensor: 1 if tensor in plain or tensor.window > PACKED_STEPS else 2 for tensor in network.tensors}


def stored_bytes(values: NDArray[np.uint8], packing: int) -> NDArray[np.uint8]:
    """Packs the last axis. Value 2i goes into the low nibble of byte i, and value 2i + 1 into the high one."""
    return values if packing == 1 else values[..., ::2] | values[..., 1::2] << np.uint8(PACKED_STEPS)
