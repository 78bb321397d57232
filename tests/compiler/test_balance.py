import numpy as np
import pytest

from spikedet.compiler import lower as lowering
from spikedet.compiler.schedule import schedule
from spikedet.sim.simulator import Simulator
from spikedet.spec.passes import slice_of
from spikedet.spec.program import Program
from spikedet.spec.target import Target
from tests.onnx_graphs import Sketch, pixels


@pytest.fixture
def lopsided():
    """A quarter of the channels fire and the others hardly ever do. In this order they would all go to one port."""
    sketch = Sketch(pixels((3, 12, 12)))
    thresholds = np.where(slice_of(Target(), np.arange(32) // 2) % 4, -6.0, 6.0).reshape(-1, 1, 1)
    first = sketch.neuron(sketch.op("Add", sketch.conv(sketch.input, 32), thresholds))
    second = sketch.neuron(sketch.op("Add", sketch.conv(first, 32, group=32, spread=0.5), first))
    return sketch.finish(sketch.conv(second, 32, kernel=1), sketch.conv(first, 5, kernel=1))


def run(sketch, folder):
    network = sketch.lower(folder).network
    return Simulator(Program(network, Target(), schedule(network, Target()))).run({"frame": sketch.frames[:1]})


def test_the_order_of_channels_changes_only_the_cycles(lopsided, tmp_path, monkeypatch):
    balanced = run(lopsided, tmp_path)
    monkeypatch.setattr(lowering, "balance", lambda network, *_: network)
    plain = run(lopsided, tmp_path)
    np.testing.assert_equal(balanced.outputs, plain.outputs)
    np.testing.assert_equal(balanced.counts.ac_ops, plain.counts.ac_ops)
    busy = [(each.counts.cycles - each.counts.memory_cycles)[2:].sum() for each in (balanced, plain)]
    assert busy[0] < busy[1] / 2
