"""Between the float32 tensors of the ONNX graph and the integer ones of the core. Both back ends use this."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from spikedet.spec.network import Network, Port, Tensor
from spikedet.support.errors import SpikedetError

Floats = NDArray[np.float32]
Values = NDArray[np.unsignedinteger[Any]]  # height × width × channels

CLIPPED_POWER = 0.01  # A frame is refused if clipping takes this share of its power.
FEW_LEVELS, OFF_LEVEL = 3, 0.05  # It is also refused if it stays this near zero, and misses its levels by this much.


def encode(port: Port, frame: Floats) -> Values:
    tensor = port.tensor
    planes = np.asarray(frame, np.float32).reshape(tensor.channels, tensor.height, tensor.width)
    with np.errstate(over="ignore"):  # the clamp takes care of infinities
        levels = planes / _per_plane(port.scale)
    levels += _per_plane(port.zero) + np.float32(0.5)
    refuse_nan(port, np.isnan(levels.min()))
    np.clip(levels, 0, tensor.ceiling, out=levels)
    return levels.astype(np.min_scalar_type(tensor.ceiling)).transpose(1, 2, 0)


def decode(port: Port, values: Values) -> Floats:
    planes = np.subtract(np.ascontiguousarray(values.transpose(2, 0, 1)), _per_plane(port.zero), dtype=np.float32)
    planes *= _per_plane(port.scale)
    return planes.reshape(port.shape)


def _per_plane(per_channel: Floats) -> Floats:
    return np.asarray(per_channel, np.float32).reshape(-1, 1, 1)


def frame_for(port: Port, inputs: Mapping[str, Floats]) -> Floats:
    """Return a port's frame with its channels first, ready to be encoded. Every back end takes its frames from here."""
    if port.name not in inputs:
        raise SpikedetError(f"The program needs an input named {port.name!r}, and got {list(inputs)}.")
    frame = np.asarray(inputs[port.name], np.float32)
    sides = port.shape[2:]
    if (
        frame.size == port.tensor.values
        and frame.ndim >= len(port.shape)
        and frame.shape[frame.ndim - len(sides) :] == sides
    ):
        frame = frame.reshape(port.shape)  # The time steps of a sequence lie along the channels.
    if frame.shape not in (port.shape, port.shape[1:]):
        raise SpikedetError(f"Input {port.name!r} has shape {frame.shape}. The program was compiled for {port.shape}.")
    if port.channels_last:
        frame = np.ascontiguousarray(port.frame_shape.from_model(frame.reshape(port.shape)))
    planes = frame.reshape(port.tensor.channels, port.tensor.height, port.tensor.width)
    return _with_ties_settled(port, planes).reshape(frame.shape) if port.tie_origin else frame


def _with_ties_settled(port: Port, planes: Floats) -> Floats:
    """Move each value onto its level, since the encoding itself would take a tie up."""
    scale, shift = _per_plane(port.scale), _per_plane(port.zero - port.tie_origin)
    with np.errstate(over="ignore"):
        return (np.rint(planes / scale + shift) - shift) * scale


def refuse_misfit(port: Port, frame: Floats) -> None:
    """Refuse a frame that the encoding would plainly ruin, by clipping much of it or by leaving it a few levels."""
    if not port.holds_frame:
        return
    planes = frame.reshape(port.tensor.channels, port.tensor.height, port.tensor.width)
    scale, zero, ceiling = _per_plane(port.scale), _per_plane(port.zero), port.tensor.ceiling
    ends = np.stack([planes.min(axis=(1, 2), keepdims=True), planes.max(axis=(1, 2), keepdims=True)]).astype(float)
    levels = ends / scale + zero
    if levels.min() < -0.5 or levels.max() > ceiling + 0.5:
        values = planes.astype(float) / scale
        excess = np.maximum(np.abs(values + zero - ceiling / 2) - (ceiling + 1) / 2, 0)
        misfit = np.square(excess).sum() >= CLIPPED_POWER * np.square(values).sum()
    elif np.abs(levels - zero).max() <= FEW_LEVELS:
        values = planes / scale
        # Normalised pixels have no level at zero, and a frame of nothing but zeros is still a fair one.
        misfit = np.minimum(np.abs(values + zero - np.rint(values + zero)), np.abs(values)).max() > OFF_LEVEL
    else:
        return
    if misfit:
        limits = np.stack([-zero * scale, (ceiling - zero) * scale])
        raise SpikedetError(
            f"A frame of input {port.name!r} holds values from {ends.min():z.4g} to {ends.max():z.4g}, but the program "
            f"was compiled for {limits.min():z.4g} to {limits.max():z.4g} in steps of {np.abs(scale).max():.3g}. "
            "Scale the frames like that, or compile again with --calibrate on frames like this one."
        )


def refuse_nan(port: Port, found: bool) -> None:
    if found:
        raise SpikedetError(f"Input {port.name!r} holds NaN. Give it numbers.")


def encode_inputs(network: Network, inputs: Mapping[str, Floats]) -> dict[Tensor, Values]:
    frames = {port: frame_for(port, inputs) for port in network.inputs}
    for port, frame in frames.items():
        refuse_misfit(port, frame)
    return {port.tensor: encode(port, frame) for port, frame in frames.items()}


def takes_plain_pixels(network: Network) -> bool:
    """Tell whether the inputs' stored values are pixels ÷ 255, so that images need no stated preprocessing."""
    return all(np.allclose(port.scale, 1 / 255) and not port.zero.any() for port in network.inputs)


def rest_state(network: Network) -> dict[str, Floats]:
    """Return the inputs with which a network that has state begins."""
    names = dict(network.states)
    return {port.name: np.zeros(port.shape, np.float32) for port in network.inputs if port.name in names}


class OutputDecoder:
    """Turns the core's output tensors into the source graph's outputs, through the network's tail if it has one.

    It keeps the outputs that are the network's state, for the next frame.
    """

    def __init__(self, network: Network) -> None:
        self._network, self._ports, self.state = network, network.outputs, rest_state(network)
        self._tail = _session(network.tail) if network.tail else None

    def with_state(self, inputs: Mapping[str, Floats]) -> Mapping[str, Floats]:
        """Add the state that the last frame left, unless the inputs give another."""
        if not self.state:
            return inputs
        port = self._network.inputs[0]
        frame = frame_for(port, inputs)
        if (port.scale == 1).all() and not port.zero.any() and (np.abs(frame - np.rint(np.abs(frame))) > 1e-3).any():
            raise SpikedetError(
                "The program takes counts of spikes, and this frame has fractions or negative values. "
                "Compile it with --calibrate and a .npy of such frames."
            )
        return {**self.state, **inputs}

    def __call__(self, tensors: Mapping[Tensor, Values]) -> dict[str, Floats]:
        return self.finish({port.name: decode(port, tensors[port.tensor]) for port in self._ports})

    def finish(self, outputs: dict[str, Floats]) -> dict[str, Floats]:
        """From the ports' values, already decoded."""
        self.state = {before: outputs.pop(after) for before, after in self._network.states}
        if self._tail is None:
            return outputs
        names = [output.name for output in self._tail.get_outputs()]
        try:
            feed = {needed.name: outputs[needed.name] for needed in self._tail.get_inputs()}
            return dict(zip(names, self._tail.run(names, feed), strict=True))
        except Exception as error:
            raise SpikedetError(f"The host's part of the program fails ({error}). Check the model's end.") from error


def _session(model: bytes) -> Any:
    # onnxruntime is slow to import, and most programs have no tail.
    from spikedet.support.onnx_session import open_session

    try:
        return open_session(model, optimise=True)
    except Exception as error:  # onnxruntime's errors have no narrower base
        raise SpikedetError(f"The host's part of the program does not load ({error}). Compile it again.") from error


def to_bytes(tensor: Tensor, values: Values) -> NDArray[np.uint8]:
    """Values as the core stores them: height × width × `pixel_bytes`."""
    stored = np.empty((tensor.height, tensor.width, tensor.pixel_bytes), np.uint8)
    for byte, channel in np.ndindex(tensor.value_bytes, tensor.channels):  # NumPy is slow across a few channels
        plane = values[..., channel]
        stored[..., byte * tensor.channels + channel] = plane >> 8 * byte if byte else plane
    return stored


def from_bytes(tensor: Tensor, stored: NDArray[np.uint8]) -> Values:
    """In the narrowest type that holds them."""
    planes = stored.reshape(tensor.height, tensor.width, tensor.value_bytes, tensor.channels)
    values = planes[:, :, -1].astype(np.min_scalar_type(tensor.ceiling))
    for byte in reversed(range(tensor.value_bytes - 1)):
        values <<= 8
        values |= planes[:, :, byte]
    return values
