import numpy as np
import pytest

from spikedet.compiler import lower as lowering
from spikedet.compiler.schedule import schedule
from spikedet.sim.simulator import Simulator
from spikedet.spec.program import Program
from spikedet.spec.target import Target
from tests.onnx_graphs import Sketch, pixels


@pytest.fixture
def lopsided():
    """Every fourth channel fires and the others hardly ever do, which in this order would all go to one port."""
    sketch = Sketch(pixels((3, 12, 12)))
    thresholds = np.where(np.arange(32) % 4, -6.0, 6.0).reshape(-1, 1, 1)
    first = sketch.neuron(sketch.op("Add", sketch.conv(sketch.input, 32), thresholds))
    second = sketch.neuron(sketch.op("Add", sketch.conv(first, 32, group=32, spread=0.5), first))
    return sketch.finish(sketch.conv(second, 32), sketch.conv(first, 5))


def run(sketch, folder):
    network = sketch.lower(folder).network
    return Simulator(Program(network, Target(), schedule(network, Target()))).run({"frame": sketch.frames[:1]})


def test_the_order_of_channels_changes_only_the_cycles(lopsided, tmp_path, monkeypatch):
    balanced = run(lopsided, tmp_path)
    monkeypatch.setattr(lowering, "balance", lambda network, *_: network)
    plain = run(lopsided, tmp_path)
    np.testing.assert_equal(balanced.outputs, plain.outputs)
    np.testing.assert_equal(balanced.counts.ac_ops, plain.counts.ac_ops)
    dense_readers = slice(2, None)
    assert balanced.counts.cycles[dense_readers].sum() < plain.counts.cycles[dense_readers].sum() / 2
