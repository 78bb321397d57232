"""Which tensors are stored two values to a byte, in the spike buffer and in memory."""

import numpy as np
from numpy.typing import NDArray

from spikedet.spec.network import Network, Tensor
from spikedet.spec.target import Target


def packings(network: Network, target: Target) -> dict[Tensor, int]:
    """Returns the values in a byte of each tensor."""
    return dict.fromkeys(network.tensors, 1)


def stored_bytes(values: NDArray[np.uint8], packing: int) -> NDArray[np.uint8]:
    """Packs the last axis. Value 2i goes into the low nibble of byte i, and value 2i + 1 into the high one."""
    return values if packing == 1 else values[..., ::2] | values[..., 1::2] << np.uint8(4)
