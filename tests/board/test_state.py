import numpy as np
import pytest

from spikedet.sim.board.backend import BoardRunner
from spikedet.spec.image import raw_image
from tests.board.rig import TARGET

pytest.importorskip("nir")
from tests.compiler.test_nir import DT, compiled, outputs, recurrent, spikes_for, step_graph


def test_the_board_carries_a_programs_state(board, tmp_path):
    graph, order = recurrent()
    frames, program = spikes_for(graph, 3, rate=0.8), compiled(graph, tmp_path, target=TARGET)
    board.preload(raw_image(program))
    actual = outputs(BoardRunner(program, board, "test"), frames)
    np.testing.assert_allclose(actual, step_graph(graph, order, frames, DT), atol=2e-3)
    assert actual[-1].any()
