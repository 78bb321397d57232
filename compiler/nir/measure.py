"""Measures a network with state against its float graph, over a short run from rest."""

from collections.abc import Iterator, Sequence
from itertools import cycle, islice

import numpy as np

from spikedet.compiler import onnx_run
from spikedet.compiler.accuracy import core_outputs, decibels
from spikedet.compiler.calibration import Calibration
from spikedet.compiler.evaluate import FeatureMap
from spikedet.compiler.graph import Graph, Node
from spikedet.compiler.integer_onnx import integer_onnx
from spikedet.compiler.nir.neurons import State
from spikedet.spec.network import Network, Port

STEPS = 16
SPIKE_RATE = 0.1  # Counts as high as 255 would saturate every membrane, and so hide its error.


def trial_frames(calibration: Calibration, port: Port, counts: bool) -> list[FeatureMap]:
    """Give a frame for each step: those held out or, failing that, random spikes or noise."""
    if counts and not calibration.held_out:
        frame = calibration.graph.input
        return list((np.random.default_rng(0).random((STEPS, frame.channels, *frame.size)) < SPIKE_RATE).astype("f"))
    return list(islice(cycle(calibration.unseen(port)), STEPS))


def with_states(
    graph: Graph, states: Sequence[State], frames: Sequence[FeatureMap]
) -> Iterator[dict[Node, FeatureMap]]:
    """Give each step's inputs: its frame, and the states that the float graph has reached by then."""
    held = [np.zeros((state.before.channels, *state.before.size), np.float32) for state in states]
    for frame in frames:
        inputs = {graph.input: frame, **{state.before: value for state, value in zip(states, held, strict=True)}}
        yield inputs
        outputs = core_outputs(graph, [inputs])
        held = [outputs[state.next_name][0] for state in states]


def output_decibels(graph: Graph, network: Network, steps: Sequence[dict[Node, FeatureMap]]) -> dict[str, float]:
    """Return each output's signal to error ratio. The integer network carries its own state, so errors add up."""
    port, carried = network.inputs[0], {after for _, after in network.states}
    names = [output.name for output in network.outputs if output.name not in carried]
    frames = np.stack([inputs[graph.input] for inputs in steps]).reshape(-1, *port.shape[1:])
    actual = onnx_run.session(integer_onnx(network, batch=len(frames))).run(names, {port.name: frames})
    expected = core_outputs(graph, steps)
    return {name: decibels(expected[name], values[:, None]) for name, values in zip(names, actual, strict=True)}
