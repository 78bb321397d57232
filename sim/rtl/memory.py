"""A program and its tensors as they lie in external memory."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from spikedet.sim.ports import Values, from_bytes, to_bytes
from spikedet.spec.image import raw_image
from spikedet.spec.network import Tensor
from spikedet.spec.program import Placement, Program
from spikedet.spec.target import PAGE_BYTES
from spikedet.support.alignment import round_up


def memory_image(program: Program, values: Mapping[Tensor, Values], seed: int = 1) -> NDArray[np.uint8]:
    """The program with the values of its input tensors. Every other byte is random, so nothing can lean on zeros."""
    schedule = program.schedule
    size = round_up(schedule.memory_bytes, PAGE_BYTES)
    memory = np.random.default_rng(seed).integers(256, size=size, dtype=np.uint8)
    constants = np.frombuffer(raw_image(program), np.uint8)
    memory[: len(constants)] = constants
    inputs = {port.tensor for port in program.network.inputs}
    for placement in schedule.placements:
        if (tensor := placement.tensor) in inputs:
            memory[_addresses(placement)] = to_bytes(tensor, values[tensor]).reshape(tensor.height, -1)
    return memory


def read_outputs(program: Program, memory: NDArray[np.uint8]) -> dict[Tensor, Values]:
    outputs = {port.tensor for port in program.network.outputs}
    placements = [placement for placement in program.schedule.placements if placement.tensor in outputs]
    return {placement.tensor: from_bytes(placement.tensor, memory[_addresses(placement)]) for placement in placements}


def _addresses(placement: Placement) -> NDArray[np.int64]:
    tensor = placement.tensor
    rows = placement.address + placement.row_step * np.arange(tensor.height)
    return rows[:, None] + np.arange(tensor.width * tensor.pixel_bytes)
