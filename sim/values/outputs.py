"""`ports.decode` as a kernel, from values as the core stores them."""

import numpy as np
from numpy.typing import NDArray

from spikedet.sim.native.language import Value, Variable
from spikedet.sim.native.plan import Band, Plan
from spikedet.sim.ports import Floats
from spikedet.spec.network import Port

BAND_BYTES = 2**14


class OutputPlanner:
    """For a tensor that is now complete. No layer waits for this work."""

    def __init__(self, plan: Plan, port: Port, stored: NDArray[np.uint8]) -> None:
        tensor = port.tensor
        self.port, self._address = port, np.zeros(1, np.int64)
        self._shape = (tensor.channels, tensor.height, tensor.width)
        constants = np.empty((tensor.channels, 2), np.float32)
        constants[:, 0], constants[:, 1] = port.scale, port.zero
        call = plan.call(
            decode,
            address=self._address,
            source=stored,
            height=tensor.height,
            width=tensor.width,
            channels=tensor.channels,
            constants=constants,
            value_bytes=tensor.value_bytes,
        )
        plan.add([call], plan.bands(tensor.height, BAND_BYTES // stored[0].size), 0, awaited=False)

    def new_array(self) -> Floats:
        """The plan's next run fills it."""
        self._planes = np.empty(self._shape, np.float32)
        self._address[0] = self._planes.ctypes.data
        return self._planes.reshape(self.port.shape)


def decode(
    band: Band,
    address: Value,
    source: Value,
    height: Value,
    width: Value,
    channels: Value,
    constants: Value,
    *,
    value_bytes: int,
) -> None:
    code, planes, pixel_bytes = band.code, address.load(), channels * value_bytes
    for channel in code.range(channels):
        scale, zero = ((constants + channel * 8 + at).load(32).as_floats() for at in (0, 4))
        origin = Variable(source + band.first * width * pixel_bytes + channel)
        for pixel in code.range(band.rows * width):
            value = origin.load(8).resize(32)
            for byte in range(1, value_bytes):
                value |= (origin + channels * byte).load(8).resize(32) << 8 * byte
            (planes + ((channel * height + band.first) * width + pixel) * 4).store((value.to_floats() - zero) * scale)
            origin.set(origin + pixel_bytes)
