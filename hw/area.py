"""The core's size on an ECP5, without running Yosys. It is always that of the pipelined core, which an FPGA needs.

`benchmarks/area_model.py` fits the weights and checks them.
"""

from typing import NamedTuple

from spikedet.spec import passes
from spikedet.spec.target import SUM_BYTES, Target

# For each of `terms`.
LUTS = (2071.0, 324.6, 422.6)
FLIP_FLOPS = (4105.0, 211.1, 101.7)

CHECKED = {"lanes": (16, 128), "sram_kib": (34, 544), "bus_bytes": (8, 16)}

BLOCK_SHAPES = ((1, 16384), (2, 8192), (4, 4096), (9, 2048), (18, 1024), (36, 512))  # of a DP16KD: bits × words
LUT_RAM_SHAPE, LUT_RAM_LUTS = (4, 16), 6
LUT_RAMS_PER_BLOCK = 24  # Yosys takes whichever is cheaper at this rate

Rams = tuple[int, int, int]  # how many, their bits and their words


class Area(NamedTuple):
    luts: int
    flip_flops: int
    block_rams: int
    checked: bool  # whether it is within CHECKED and has its buffers in block RAM, like those held against Yosys


def estimate_area(target: Target) -> Area:
    """The model holds for targets that set only lanes, on-chip memory and bandwidth, and let the other keys follow."""
    luts, flip_flops = (
        round(sum(weight * term for weight, term in zip(weights, terms(target), strict=True)))
        for weights in (LUTS, FLIP_FLOPS)
    )
    block_rams, ram_luts = ram_cells(buffers(target) + small_rams(target))
    checked = all(least <= getattr(target, key) <= most for key, (least, most) in CHECKED.items())
    return Area(luts + ram_luts, flip_flops, block_rams, checked and not ram_cells(buffers(target))[1])


def terms(target: Target) -> tuple[int, ...]:
    """Returns a size for the sequencer, control and DMA, one for the array, and one for rotators and dispatcher."""
    return 1, target.lanes, target.word_bytes


def buffers(target: Target) -> list[Rams]:
    banks = -(-target.spike_buffer_bytes // target.spike_bank_bytes)
    return [
        (banks * target.word_bytes, 8, min(target.spike_bank_bytes, target.spike_buffer_bytes) // target.word_bytes),
        (target.lanes // target.weight_ram_width, 8 * target.weight_ram_width, target.weight_lines),
        (1, target.neurons * target.accumulator_bits, target.sum_buffer_bytes // (SUM_BYTES * target.neurons)),
    ]


def small_rams(target: Target) -> list[Rams]:
    """Lists the dispatcher's queues, the codec's values and masks in each direction, and the instructions."""
    beat_bits = 8 * target.bus_bytes
    return [
        (passes.SLICES, 8 * passes.piece_bytes(target), passes.QUEUE_DEPTH),
        (1, 8 * passes.LENGTH_BYTES, passes.QUEUE_DEPTH),
        (2 * target.bus_bytes, 8, target.chunk_beats),
        (2, beat_bits, target.chunk_beats // 8),
        (1, beat_bits, target.chunk_beats),
    ]


def ram_cells(rams: list[Rams]) -> tuple[int, int]:
    """Returns their block RAMs, and the LUTs of those too shallow for one. These are counted, not fitted."""
    block_rams = luts = 0
    for count, bits, words in rams:
        blocks = min(_cells(bits, words, shape) for shape in BLOCK_SHAPES)
        lut_rams = _cells(bits, words, LUT_RAM_SHAPE)
        if lut_rams < LUT_RAMS_PER_BLOCK * blocks:
            luts += count * lut_rams * LUT_RAM_LUTS
        else:
            block_rams += count * blocks
    return block_rams, luts


def _cells(bits: int, words: int, shape: tuple[int, int]) -> int:
    return -(-bits // shape[0]) * -(-words // shape[1])
