"""Decides how the host turns a frame into integers: by the first neuron, the preprocessing or the frames."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from spikedet.compiler import sums
from spikedet.compiler.evaluate import FeatureMap
from spikedet.compiler.graph import Graph, Node, Reals
from spikedet.compiler.quantise.qparams import QuantParams, covering
from spikedet.compiler.quantise.roles import Roles
from spikedet.spec.host import Preprocessing
from spikedet.support.errors import SpikedetError

PIXEL = 255
SCALES = (1, 1 / PIXEL, *(2.0**-bits for bits in range(1, 9)))
TOLERANCE = 2e-3  # A value may miss a level by this fraction of their spacing.
HALF_PRECISION = 0.07  # A pixel / 255 that has been through float16 misses it by this much.
REAL_HEADROOM = 2
MANY_VALUES = 1e5  # With this many, the calibration frames show the whole range.


@dataclass(frozen=True, eq=False)
class EncodedNode:
    """The host computes this node from the frame, as `spec.network.Port` does with this scale and zero."""

    node: Node
    params: QuantParams
    scale: Reals
    zero: Reals


@dataclass(frozen=True)
class InputEncoding:
    ports: list[EncodedNode]
    description: str
    exact: bool = True  # The frame's values are evenly spaced, so its encoding loses nothing.


def encode_input(
    graph: Graph, roles: Roles, preprocessing: Preprocessing | None, frames: Sequence[FeatureMap]
) -> InputEncoding:
    """Leave each neuron that sits right on the input to the host, and encode the frame itself for any other reader."""
    readers, ports = graph.readers()[graph.input], []
    for node in readers:
        if (
            not graph.input.integer
            and node not in roles.outputs
            and _suits_host(node, encoding_known=preprocessing is not None or bool(frames))
        ):
            params = QuantParams.filling(np.ones(node.channels), -node.low, int((node.high - node.low).max()))
            ports.append(EncodedNode(node, params, 1 / node.links[0].factors, node.pieces[0].sum.bias - 0.5 - node.low))
    if len(ports) == len(readers):
        return InputEncoding(ports, "rounded by the model's own first neuron")
    encoding = encode_frame(graph, preprocessing, frames)
    return replace(encoding, ports=[*ports, *encoding.ports])


def encode_frame(graph: Graph, preprocessing: Preprocessing | None, frames: Sequence[FeatureMap]) -> InputEncoding:
    """Choose the integers that hold the frame itself."""
    lattice = _own_type(graph.input, preprocessing) or _frame_lattice(graph.input.channels, preprocessing, frames)
    params, description = lattice or _real_values(graph, frames)
    return InputEncoding(
        [EncodedNode(graph.input, params, params.scale, params.zero_point)], description, bool(lattice)
    )


def _suits_host(node: Node, encoding_known: bool) -> bool:
    link, spans = node.copied, node.high - node.low
    if link is None or not node.integer or node.strict or not link.factors.all():
        return False
    # Unless it rounds to the nearest, the last bit of the host's division could change the result.
    to_nearest = sums.is_whole(node.pieces[0].sum.bias - 0.5)
    entire = np.array_equal(link.picked, np.arange(link.source.channels))
    return entire and 0 < spans.min() == spans.max() < 2**16 and (to_nearest or not encoding_known)


def _own_type(frame: Node, preprocessing: Preprocessing | None) -> tuple[QuantParams, str] | None:
    if not frame.integer:
        return None
    if preprocessing and preprocessing.divisor * max(preprocessing.std) > 2:
        raise SpikedetError("it takes bytes, and scales them itself. Leave out --divisor, --mean and --std.")
    words = (
        "int8, which for an image is its pixels less 128"
        if frame.low.any()
        else "uint8, which for an image is its pixels"
    )
    return QuantParams.filling(np.ones(frame.channels), -frame.low, PIXEL), words


def _frame_lattice(
    channels: int, preprocessing: Preprocessing | None, frames: Sequence[FeatureMap]
) -> tuple[QuantParams, str] | None:
    """Return the evenly spaced values that the input takes, if it does, and a few words on them for the report."""
    levels = [_levels([frame.reshape(channels, -1)[c] for frame in frames]) for c in range(channels) if frames]
    if frames and preprocessing is None and not any(seen.any() for seen in levels):
        raise SpikedetError("the calibration frames are all zero, which tells nothing of the input. Give typical ones.")
    for params, words, tolerance in _lattices(channels, preprocessing, levels):
        if all(_holds(params, channel, seen, tolerance) for channel, seen in enumerate(levels)):
            return params, words
    return None


def _real_values(graph: Graph, frames: Sequence[FeatureMap]) -> tuple[QuantParams, str]:
    if not frames:
        raise SpikedetError(
            "it does not state how its input is encoded. Give --calibrate with images or with a .npy of frames, or "
            "state it, as in --divisor 255."
        )
    low, high = min(0.0, *(frame.min() for frame in frames)), max(0.0, *(frame.max() for frame in frames))
    room, bits = REAL_HEADROOM, 12 if graph.converted else 16
    if graph.converted and frames[0].size * len(frames) > MANY_VALUES:
        room, bits = 1, 8
    low, high, channels = float(low * room), float(high * room), graph.input.channels
    params = covering(np.full(channels, low), np.full(channels, high), 2**bits - 1, shared_zero=True)
    return params, f"real values from {low:.4g} to {high:.4g} in {bits} steps"


def _levels(planes: list[FeatureMap]) -> Reals:
    return np.unique(np.concatenate([np.unique(plane) for plane in planes]))


def _holds(params: QuantParams, channel: int, levels: Reals, tolerance: float) -> bool:
    integers = levels / params.scale[channel] + params.zero_point[channel]
    nearest = np.clip(np.rint(integers), 0, params.qmax)
    return bool(np.abs(integers - nearest).max() <= tolerance)


def _lattices(
    channels: int, preprocessing: Preprocessing | None, levels: list[Reals]
) -> Iterator[tuple[QuantParams, str, float]]:
    """Yield the evenly spaced values that the input may take, the likeliest first."""
    ones = np.ones(channels)
    if preprocessing is not None:
        if not {len(preprocessing.mean), len(preprocessing.std)} <= {1, channels}:
            raise SpikedetError(f"its input has {channels} channels. Give one mean and deviation, or one for each.")
        scales, zeros = (
            ones / preprocessing.divisor / preprocessing.std,
            ones * preprocessing.mean * preprocessing.divisor,
        )
        yield QuantParams.filling(scales, zeros, PIXEL), "8-bit pixels", TOLERANCE
    if not levels:
        return
    for bits in (8, 16):
        for scale in SCALES:
            for zero_point in (0, 2 ** (bits - 1)):
                params = QuantParams.filling(ones * scale, ones * zero_point, 2**bits - 1)
                words = f"{'signed ' if zero_point else ''}{bits}-bit integers" + (
                    f" ÷ {1 / scale:.0f}" if scale != 1 else ""
                )
                yield params, words, TOLERANCE
        if bits == 8 and all(len(seen) > 1 for seen in levels):
            low, high = np.array([(seen[0], seen[-1]) for seen in levels], float).T
            scales = (high - low) / PIXEL
            if all(len(seen) > PIXEL // 2 for seen in levels):
                yield (
                    QuantParams.filling(scales, -low / scales, PIXEL),
                    "8-bit pixels, scaled and shifted",
                    HALF_PRECISION,
                )
