"""A checkpoint's network, with a view of the maps inside it."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from torch import Tensor, nn

from spikedet.sw.nn.front_ends import without_front_end
from spikedet.sw.training.checkpoint import Checkpoint, NumpyNetwork, with_numpy


def load_watched(path: Path | str, module: nn.Module | None) -> tuple[NumpyNetwork, dict[str, np.ndarray]]:
    """The dictionary holds each module's last map, as height × width × channels and summed over any time steps."""
    checkpoint, maps = Checkpoint.load(path), dict[str, np.ndarray]()
    network = checkpoint.network(module)

    def keep(name: str, _: nn.Module, __: Any, output: Any) -> None:
        if isinstance(output, Tensor) and output.dim() == 4:
            maps[name] = output.sum(0).movedim(0, -1).cpu().numpy()

    for name, part in without_front_end(network).named_modules():
        part.register_forward_hook(partial(keep, name))
    return with_numpy(network, checkpoint.description), maps
