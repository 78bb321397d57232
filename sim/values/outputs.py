"""Plans the decoding of an output, from its values as the core stores them."""

import numpy as np
from numpy.typing import NDArray

from spikedet.sim.kernels.floats import BAND_BYTES, DECODE_LANES, decode, planes_of
from spikedet.sim.kernels.plan import Plan
from spikedet.sim.ports import Floats
from spikedet.spec.network import Port


class OutputPlanner:
    """The port's tensor must be complete at this point of the plan. No layer waits for this work."""

    def __init__(self, plan: Plan, port: Port, stored: NDArray[np.uint8]) -> None:
        tensor = port.tensor
        self.port, self._address = port, np.zeros(1, np.int64)
        self._shape = (tensor.channels, tensor.height, tensor.width)
        bands = plan.bands(tensor.height, BAND_BYTES // stored[0].size)
        call = plan.call(
            decode,
            address=self._address,
            source=stored,
            planes=planes_of(self._shape, port.scale, port.zero),
            value_bytes=tensor.value_bytes,
            lanes=DECODE_LANES if min(map(len, bands)) * tensor.width >= DECODE_LANES else 1,
        )
        plan.add([call], bands, 0, awaited=False)

    def new_array(self) -> Floats:
        """Return the array that the next run will fill. It is kept here, since the kernel holds only its address."""
        self._planes = np.empty(self._shape, np.float32)
        self._address[0] = self._planes.ctypes.data
        return self._planes.reshape(self.port.shape)
