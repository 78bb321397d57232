import lzma
from pathlib import Path

import numpy as np

from spikedet.sw.training.checkpoint import Checkpoint, load_network

STORED = Path(__file__).parent


def test_a_checkpoint_with_a_checksum(tmp_path):
    """It is the detector of 0.1.0, saved again in version 2 of the format."""
    file = tmp_path / "a.safetensors"
    file.write_bytes(lzma.decompress((STORED / "0.2.0" / "checksummed.safetensors.xz").read_bytes()))
    assert Checkpoint.load(file).description.version == 2
    outputs = load_network(file).forward(np.load(STORED / "0.1.0" / "detector_frames.npy"))
    for name, expected in np.load(STORED / "0.1.0" / "detector_outputs.npz").items():
        np.testing.assert_allclose(outputs[name], expected, atol=1e-3)
