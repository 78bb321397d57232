"""Chooses how the kernels walk through a pass: its tiles, its digits, and whether silent inputs are skipped."""

from spikedet.sim.kernels import lanewise
from spikedet.sim.kernels.patches import InputDigit
from spikedet.sim.kernels.sums import TileShape
from spikedet.sim.values.passes import Pass
from spikedet.spec.network import Layer, Term
from spikedet.support.alignment import round_up

LANEWISE_POSITIONS = 4
WIDE_LANEWISE_POSITIONS = 6  # with AVX-512, which has twice the registers
MOST_REACH = 7  # a wider kernel's row is not unrolled
LEAST_SPARSE_INPUTS = 64  # of an output; with fewer, listing the steps takes as long as skipping them saves
MOST_SPARSE_CEILING = 255  # wider values come from converted networks, and few of them are zero


def tile_of(each: Pass, layer: Layer, lanes: int) -> TileShape:
    """Choose the widest of the tiles that waste least. A tile of one vector would wait for its loads."""
    vectors = -(-layer.channels // lanes)
    if each.term.depthwise:
        return TileShape(
            lanes, 2, 1 if layer.size[1] == 1 else WIDE_LANEWISE_POSITIONS if lanes == 16 else LANEWISE_POSITIONS
        )
    positions = each.method.sparse_positions if is_sparse(each) else each.method.positions
    tiles = [TileShape(lanes, *tile) for tile in enumerate(positions, 1)]
    return tiles[0] if vectors == 1 else min(tiles[:0:-1], key=lambda tile: round_up(vectors, tile.vectors))


def slide_of(term: Term) -> lanewise.Slide:
    """Let neighbouring positions share the columns that they both read, if there are any."""
    overlaps = 0 < term.stride[1] < term.kernel[1] <= MOST_REACH and term.dilation[1] == 1
    return lanewise.Slide(term.kernel[1], term.stride[1]) if overlaps else lanewise.Slide()


def is_sparse(each: Pass) -> bool:
    """Say whether to look for steps that meet no spike."""
    term, readings = each.term, each.readings
    inputs = sum(reading.channels for reading in readings) * term.kernel[0] * term.kernel[1]
    spikes = all(reading.source.ceiling <= MOST_SPARSE_CEILING for reading in readings)
    return spikes and inputs >= LEAST_SPARSE_INPUTS and term.groups == 1 and not term.depthwise


def digits_of(each: Pass) -> list[InputDigit[int]]:
    """Split the inputs into digits. All but the lowest are skipped in bands where they are zero throughout."""
    bits = each.method.bits
    lowest = InputDigit(0, (1 << bits) - 1)
    return [lowest, InputDigit(bits, 255 >> bits)] if each.readings[0].ceiling >> bits else [lowest]
