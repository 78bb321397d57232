"""Plans the encoding of an input, which lays its values out as the core stores them and counts their spikes."""

import numpy as np
from numpy.typing import NDArray

from spikedet.sim.kernels.copies import Destination, StageRuns, unstage
from spikedet.sim.kernels.floats import BAND_BYTES, ENCODE_LANES, FINDINGS, encode, planes_of
from spikedet.sim.kernels.plan import LINE_BYTES, Plan
from spikedet.sim.ports import FEW_LEVELS, Floats, refuse_misfit, refuse_nan
from spikedet.spec.network import Port
from spikedet.support.alignment import round_up

MOST_INTERLEAVED = 4  # bytes of a pixel that are put together in registers; more are stored one by one


class InputPlanner:
    """Spikes and non-zero values are counted at `tally`. Scratch memory from `free` on may be used."""

    def __init__(self, plan: Plan, port: Port, stored: NDArray[np.uint8], tally: int, free: int) -> None:
        tensor, stage, row_bytes = port.tensor, round_up(free, LINE_BYTES), stored[0].size
        self.port, self._exchange = port, np.zeros(1 + len(FINDINGS), np.int64)
        self._shape = (tensor.channels, tensor.height, tensor.width)
        encoding = plan.call(
            encode,
            exchange=self._exchange,
            planes=planes_of(self._shape, port.scale, port.zero + np.float32(0.5)),
            ceiling=tensor.ceiling,
            few_levels=FEW_LEVELS + 1,
            stage=stage,
            tally=tally,
            value_bytes=tensor.value_bytes,
            interleaved=tensor.channels if tensor.pixel_bytes <= MOST_INTERLEAVED else 0,
        )
        storing = plan.call(
            unstage, stage=stage, output=Destination(stored, row_bytes, 0, 0), pieces=StageRuns(1, 1, row_bytes)
        )
        bands = plan.bands(tensor.height, BAND_BYTES // row_bytes)
        plan.add(
            [encoding, storing], bands, stage + max(map(len, bands)) * row_bytes + ENCODE_LANES * tensor.pixel_bytes
        )

    def load(self, frame: Floats) -> None:
        """Give the frame to the plan's next run. It is kept here, since the kernel holds only its address."""
        self._frame = np.ascontiguousarray(frame, np.float32).reshape(self._shape)
        self._exchange[0], self._exchange[1:] = self._frame.ctypes.data, 0

    def check(self) -> None:
        """Refuse the frame of the last run if it was unfit. The kernel's findings clear most without another look."""
        found = dict(zip(FINDINGS, self._exchange[1:].tolist(), strict=True))
        refuse_nan(self.port, found["nan"])
        if found["clipped"] or not found["large"]:
            refuse_misfit(self.port, self._frame)
