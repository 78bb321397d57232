"""`ports.encode` as a kernel, which also lays the values out as the core stores them and counts their spikes."""

from functools import reduce
from operator import add

import numpy as np
from numpy.typing import NDArray

from spikedet.sim.native.language import Value, Variable, joined
from spikedet.sim.native.plan import LINE_BYTES, Band, Plan
from spikedet.sim.ports import Floats
from spikedet.sim.values.firing import unstage
from spikedet.spec.network import Port
from spikedet.support.alignment import round_up

LANES = 16
MOST_INTERLEAVED = 4  # bytes of a pixel that are put together in registers; more are stored one by one
BAND_BYTES = 2**14


class InputPlanner:
    """`tally` and `free` are as for a layer."""

    def __init__(self, plan: Plan, port: Port, stored: NDArray[np.uint8], tally: int, free: int) -> None:
        tensor, stage, row_bytes = port.tensor, round_up(free, LINE_BYTES), stored[0].size
        self.port, self._exchange = port, np.zeros(2, np.int64)
        self._shape = (tensor.channels, tensor.height, tensor.width)
        constants = np.empty((tensor.channels, 2), np.float32)
        constants[:, 0], constants[:, 1] = port.scale, port.zero + np.float32(0.5)
        encoding = plan.call(
            encode,
            exchange=self._exchange,
            height=tensor.height,
            width=tensor.width,
            channels=tensor.channels,
            constants=constants,
            ceiling=tensor.ceiling,
            stage=stage,
            tally=tally,
            value_bytes=tensor.value_bytes,
            interleaved=tensor.channels if tensor.pixel_bytes <= MOST_INTERLEAVED else 0,
        )
        whole_rows = {"pieces": 1, "piece_step": 0, "planes": 1, "plane_step": 0, "length": row_bytes}
        storing = plan.call(unstage, stage=stage, output=stored, row_step=row_bytes, **whole_rows)
        bands = plan.bands(tensor.height, BAND_BYTES // row_bytes)
        plan.add([encoding, storing], bands, stage + max(map(len, bands)) * row_bytes + LANES * tensor.pixel_bytes)

    def load(self, frame: Floats) -> None:
        """For the plan's next run."""
        self._frame = np.ascontiguousarray(frame, np.float32).reshape(self._shape)
        self._exchange[:] = self._frame.ctypes.data, 0

    @property
    def met_nan(self) -> bool:
        return bool(self._exchange[1])


def encode(
    band: Band,
    exchange: Value,
    height: Value,
    width: Value,
    channels: Value,
    constants: Value,
    ceiling: Value,
    stage: Value,
    tally: Value,
    *,
    value_bytes: int,
    interleaved: int,
) -> None:
    """`exchange` holds the frame's address, and then a word that is set on meeting NaN."""
    code, pixels, frame = band.code, band.rows * width, exchange.load()
    pixel_bytes, nan = channels * value_bytes, Variable(code.constant(0, 32, LANES))
    for group in code.range(channels, interleaved or 1):
        members = [group + member for member in range(interleaved or 1)]
        tallies = [Variable(code.constant(0, 32, LANES)) for _ in members]
        for first in code.range(pixels, LANES):
            inside, planes = code.vector(range(LANES), 32) < (pixels - first).minimum(LANES), []
            for channel, spikes in zip(members, tallies, strict=True):
                bits = (frame + ((channel * height + band.first) * width + first) * 4).load_where(inside, 32)
                nan.set(nan.maximum(bits & 2**31 - 1))
                scale, offset = ((constants + channel * 8 + at).load(32).spread(LANES).as_floats() for at in (0, 4))
                values = (bits.as_floats() / scale + offset).floor_within(bits.like(ceiling))
                planes.append([(values >> 8 * byte).resize(8) for byte in range(value_bytes)])
                spikes.set(spikes + reduce(add, map(Value.bit_count, planes[-1])).resize(32).where(inside, 0))
            destination = band.scratch + stage + first * pixel_bytes + group
            if interleaved:
                stacked = joined([plane for same_byte in zip(*planes, strict=True) for plane in same_byte])
                destination.store(stacked.take(np.arange(stacked.lanes or 0).reshape(-1, LANES).T.ravel().tolist()))
            else:
                for lane, byte in np.ndindex(LANES, value_bytes):
                    (destination + pixel_bytes * lane + channels * byte).store(planes[0][byte].lane(lane))
        for channel, spikes in zip(members, tallies, strict=True):
            (band.scratch + tally + channel * 8).increase(spikes.reduce("add"))
    with code.when(nan.reduce("smax") > int(np.float32(np.inf).view(np.int32))):
        (exchange + 8).store(code.constant(1))
