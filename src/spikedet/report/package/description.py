"""All that a host must know of a program, as plain data. It fills the C header, and is the Python driver's JSON."""

import re
import zlib
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from spikedet.report.package.render import render
from spikedet.sim.ports import encode, frame_for, takes_plain_pixels
from spikedet.sim.timing.worst_case import worst_case_cycles
from spikedet.spec import registers
from spikedet.spec.host import Host, Level, Preprocessing
from spikedet.spec.image import port_block, raw_image
from spikedet.spec.network import Port
from spikedet.spec.program import Program
from spikedet.spec.target import PAGE_BYTES
from spikedet.support.alignment import round_up
from spikedet.sw.sources.tiles import to_frame

HEADER_VERSION = 1  # Additions leave this as it is.
SLOWER_MEMORY = 16  # A driver gives up on a frame after this many times its worst case.
FIXED_POINT_RANGE = 2**44  # This leaves a 64-bit number room for an interpolation's 16 bits.
RESHAPING = {"Flatten", "Reshape", "Squeeze", "Identity"}


def describe_program(program: Program, host: Host) -> dict[str, Any]:
    """`host` has the program's task settled, if it is to have one."""
    network = program.network
    inputs, outputs = port_block(program, network.inputs), port_block(program, network.outputs)
    preprocessing = host.preprocessing or Preprocessing()
    takes_images = host.preprocessing is not None or takes_plain_pixels(network)
    numbers = {port.name: index for index, port in enumerate(network.outputs)}
    states = {before: numbers[after] for before, after in network.states}

    def of_input(port: Port) -> dict[str, Any]:
        pixels = _from_pixel(port, preprocessing) if takes_images and port.name not in states else []
        return _tensor(port, program) | {"from_pixel": pixels, "state_from": states.get(port.name, -1)}

    return {
        **registers.as_table(),
        "signature": program.target.signature,
        "alignment": PAGE_BYTES,
        "image_bytes": len(raw_image(program)),
        "memory_bytes": program.schedule.memory_bytes,
        "frame_bytes": round_up(len(inputs), PAGE_BYTES) + round_up(len(outputs), PAGE_BYTES),
        "inputs_offset": inputs.start,
        "inputs_bytes": len(inputs),
        "outputs_offset": outputs.start,
        "outputs_bytes": len(outputs),
        "cycle_limit": SLOWER_MEMORY * worst_case_cycles(program),
        "inputs": [of_input(port) for port in network.inputs],
        "outputs": [_tensor(port, program) for port in network.outputs],
        "has_tail": bool(network.tail),
        **preprocessing.model_dump(include={"resize", "pad_value", "overlap"}),
        "crop": preprocessing.crop,
        "bgr": preprocessing.channel_order == "bgr",
        "names": host.names,
        **_results(program, host, {name: index for name, index in numbers.items() if index not in states.values()}),
    }


def c_header(description: dict[str, Any], stem: str) -> str:
    """The header's own names begin with `stem`, which is its file's."""
    name = re.sub(r"[^A-Za-z0-9]+", "_", stem).strip("_")
    name = name if name[:1].isalpha() and name.lower() != "spikedet" else f"model_{name}"
    # Two headers of one name then clash loudly, where one guard for both would drop the second in silence.
    guard = f"{name.upper()}_{zlib.crc32(repr(description).encode()):08X}_H"
    return render("model.h", **description, name=name, guard=guard, header_version=HEADER_VERSION)


def _tensor(port: Port, program: Program) -> dict[str, Any]:
    tensor = port.tensor
    placement = next(each for each in program.schedule.placements if each.tensor == tensor)
    sizes = {key: getattr(tensor, key) for key in ("height", "width", "channels", "value_bytes", "ceiling")}
    return {
        "name": port.name,
        "shape": port.shape,
        "offset": placement.address,
        "row_step": placement.row_step,
        **sizes,
        "scale": _for_each_channel(port, port.scale),
        "zero": _for_each_channel(port, port.zero),
        "tie_origin": _for_each_channel(port, port.tie_origin) if port.tie_origin else [],
        "from_pixel": [],
        "state_from": -1,
    }


def _from_pixel(port: Port, preprocessing: Preprocessing) -> list[int]:
    """Put all 256 pixel values through the code that `run` uses, so that a host needs only to look them up."""
    tensor = port.tensor
    if tuple(port.frame_shape) != (tensor.channels, tensor.height, tensor.width):
        return []
    ramp = to_frame(np.arange(256, dtype=np.uint8)[None, :, None].repeat(tensor.channels, axis=2), preprocessing)
    narrow = replace(port, shape=ramp.shape, tensor=replace(tensor, height=1, width=256), channels_last=False)
    return encode(narrow, frame_for(narrow, {port.name: ramp}))[0].T.ravel().tolist()


def _results(program: Program, host: Host, outputs: dict[str, int]) -> dict[str, Any]:
    """Say what the runtime can make of the outputs. It runs no part of an ONNX graph but a classifier's softmax."""
    network, head, result = program.network, host.head, min(outputs.values(), default=0)
    port, tail = network.outputs[result], set(network.tail_operators) - RESHAPING
    maps = {each.name: each.shape[1:] for each in network.outputs if _is_map(each) and not network.tail}
    facts: dict[str, Any] = {"task": "raw", "classes": 0, "result": result, "ends_in_softmax": False}
    facts |= {"fixed_point": [], "levels": [], "bins": 0, "nms_iou": 0.0, "voting": False}

    is_vector = len(outputs) == 1 and port.tensor.values == len(host.names)
    if host.task == "classify" and is_vector and (not network.tail or tail in ({"Softmax"}, {"LogSoftmax"})):
        facts |= {"task": "classify", "classes": len(host.names), "ends_in_softmax": "Softmax" in tail}
    elif host.task == "segment" and port.name in maps:
        facts |= {"task": "segment", "classes": port.tensor.channels, "fixed_point": _fixed_point(port)}
    elif host.task in (None, "detect") and head and all(_fits(level, head.bins, maps) for level in head.levels):
        levels = [(level.stride, outputs[level.boxes], outputs[level.scores]) for level in head.levels]
        facts |= {"task": "detect", "classes": maps[head.levels[0].scores][0], "levels": levels}
        facts |= {"bins": head.bins, "nms_iou": head.nms_iou, "voting": head.voting}
    return facts


def _is_map(port: Port) -> bool:
    return port.shape[1:] == (port.tensor.channels, port.tensor.height, port.tensor.width)


def _fits(level: Level, bins: int, maps: dict[str, tuple[int, ...]]) -> bool:
    return level.scores in maps and maps.get(level.boxes) == (4 * bins, *maps[level.scores][1:])


def _fixed_point(port: Port) -> list[int]:
    """Give each channel a multiplier and an addend. A stored value that equals its zero still gives exactly 0."""
    scale, zero = (np.array(_for_each_channel(port, each)) for each in (port.scale, port.zero))
    largest = (np.abs(scale) * (np.abs(zero) + port.tensor.ceiling)).max() or 1
    multipliers = np.rint(scale * FIXED_POINT_RANGE / largest)
    return np.stack([multipliers, np.rint(-zero * multipliers)], axis=1).astype(np.int64).ravel().tolist()


def _for_each_channel(port: Port, values: ArrayLike) -> list[float]:
    return np.broadcast_to(np.ravel(values), port.tensor.channels).astype(np.float32).tolist()
