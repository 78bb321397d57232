"""A program of format 2 has state. The stored one is `recurrent` of tests/compiler/test_nir.py."""

from pathlib import Path

import numpy as np

import spikedet

FOLDER = Path(__file__).with_name("0.2.0")


def test_a_program_with_state_gives_the_outputs_that_were_recorded(tmp_path):
    recorded = np.load(FOLDER / "state.npz")
    spikedet.run(FOLDER / "state.spk", recorded["frames"], outputs=tmp_path / "now.npz")
    np.testing.assert_equal(np.load(tmp_path / "now.npz")["output"], recorded["output"])
