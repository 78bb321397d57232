"""A float ONNX model on onnxruntime."""

from pathlib import Path

import numpy as np

from spikedet.spec.host import METADATA_KEY, Host
from spikedet.support.errors import SpikedetError
from spikedet.support.onnx_session import open_session

FLOAT_TYPES = {"tensor(float)": np.float32, "tensor(float16)": np.float16, "tensor(double)": np.float64}


class FloatModel:
    """`shape` is that of a frame without its batch axis. `size` fixes a height and width that the model leaves open."""

    def __init__(self, path: Path | str, size: tuple[int, int] | None = None, content: bytes | None = None) -> None:
        self.path = path
        try:
            self.session = open_session(content or Path(path), optimise=True, threads=0)
        except Exception as error:  # onnxruntime's errors share no narrower base
            raise SpikedetError(f"onnxruntime cannot load {path}: {error}") from error
        inputs = self.session.get_inputs()
        if len(inputs) != 1 or inputs[0].type not in FLOAT_TYPES:
            raise SpikedetError(f"{path} must take one float tensor; it takes {[entry.type for entry in inputs]}.")
        self.input = inputs[0]
        self.shape = (*self.input.shape[1:-2], *size) if size else tuple(self.input.shape[1:])
        if not all(isinstance(side, int) and side > 0 for side in self.shape):
            raise SpikedetError(f"{path} leaves its input's size open, as {self.input.shape}. Give --size H W.")
        self.names = [output.name for output in self.session.get_outputs()]
        stated = self.session.get_modelmeta().custom_metadata_map.get(METADATA_KEY)
        self.host = Host.from_json(stated, path) if stated else Host()

    def __call__(self, frame: np.ndarray) -> dict[str, np.ndarray]:
        try:
            outputs = self.session.run(None, {self.input.name: frame.astype(FLOAT_TYPES[self.input.type], copy=False)})
        except Exception as error:
            raise SpikedetError(f"onnxruntime cannot run {self.path} on a frame of {frame.shape}: {error}") from error
        return dict(zip(self.names, outputs, strict=True))
