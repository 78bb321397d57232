"""`.npy` files, of frames, events or boxes."""

from pathlib import Path

import numpy as np

from spikedet.support.errors import SpikedetError


def map_npy(path: Path) -> np.ndarray:
    try:
        return np.lib.format.open_memmap(path, "r")
    except OSError as error:
        raise SpikedetError(f"Cannot read {path}: {error.strerror or error}.") from error
    except Exception as error:  # NumPy reads the header as Python, whose parser raises many kinds
        raise SpikedetError(
            f"{path} is cut off, or not a NumPy array of numbers ({error}). Save it again with np.save."
        ) from error
