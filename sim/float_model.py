"""A float ONNX model on onnxruntime."""

from pathlib import Path

import numpy as np

from spikedet.spec.frames import FrameShape
from spikedet.spec.host import METADATA_KEY, Host
from spikedet.support.errors import SpikedetError
from spikedet.support.onnx_session import open_session

TYPES = {
    "tensor(float)": np.float32,
    "tensor(float16)": np.float16,
    "tensor(double)": np.float64,
    "tensor(uint8)": np.uint8,
    "tensor(int8)": np.int8,
}


class FloatModel:
    """`shape` is that of a frame without its batch axis. `size` fixes a height and width that the model leaves open."""

    def __init__(
        self,
        path: Path | str,
        size: tuple[int, int] | None = None,
        content: bytes | None = None,
        channels_last: bool = False,
        host: Host | None = None,
    ) -> None:
        self.path = path
        try:
            self.session = open_session(content or Path(path), optimise=True, threads=0)
        except Exception as error:  # onnxruntime's errors share no narrower base
            raise SpikedetError(f"onnxruntime cannot load {path}: {error}") from error
        inputs = self.session.get_inputs()
        if len(inputs) != 1 or inputs[0].type not in TYPES:
            raise SpikedetError(
                f"{path} must take one tensor of floats or bytes, not {[entry.type for entry in inputs]}."
            )
        self.input = inputs[0]
        self.type, sides = np.dtype(TYPES[self.input.type]), list(self.input.shape[1:])
        if size:
            sides[slice(-1) if channels_last else slice(1, None)] = size[-max(len(sides) - 1, 1) :]
        self.shape = FrameShape.of_model(
            tuple(sides), channels_last=channels_last, takes_integers=self.type.kind != "f"
        )
        if not all(isinstance(side, int) and side > 0 for side in self.shape):
            raise SpikedetError(f"{path} leaves its input's size open, as {self.input.shape}. Give --size H W.")
        self.names = [output.name for output in self.session.get_outputs()]
        stated = self.session.get_modelmeta().custom_metadata_map.get(METADATA_KEY)
        self.host = host or (Host.from_json(stated, path) if stated else Host())

    def __call__(self, frame: np.ndarray) -> dict[str, np.ndarray]:
        typed = np.ascontiguousarray(self.shape.to_model(frame), self.type)
        if self.shape.takes_integers and (self.shape.from_model(typed) != frame).any():
            raise SpikedetError(
                f"{self.path} takes {self.type}, but a frame holds other values, from {frame.min():.4g} to "
                f"{frame.max():.4g}. Give it whole numbers, and leave out --divisor, --mean and --std."
            )
        try:
            outputs = self.session.run(None, {self.input.name: typed})
        except Exception as error:
            raise SpikedetError(f"onnxruntime cannot run {self.path} on a frame of {frame.shape}: {error}") from error
        return dict(zip(self.names, outputs, strict=True))
