from contextlib import closing

import pytest

from spikedet.sim.board.simulation import SimulatedBoard
from tests.board.rig import BOARD, TARGET


@pytest.fixture
def board():
    """At the real baud rate, with an SDRAM full of noise."""
    with closing(SimulatedBoard(BOARD, TARGET)) as simulated:
        yield simulated
