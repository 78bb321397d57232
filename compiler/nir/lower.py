"""A NIR graph becomes an integer network whose states are inputs and outputs beside the graph's own."""

import math
from collections import Counter
from dataclasses import replace
from functools import reduce

import numpy as np
import onnx

from spikedet.compiler import sums
from spikedet.compiler.calibration import Calibration, FrameSource, calibrate
from spikedet.compiler.clipping import LONGEST_WINDOW
from spikedet.compiler.graph import Graph, Node, Output, Sum, whole
from spikedet.compiler.layer_errors import by_layer_name, layer_errors
from spikedet.compiler.lower import Lowered
from spikedet.compiler.nir import measure, synapses
from spikedet.compiler.nir.netlist import Netlist
from spikedet.compiler.nir.neurons import SPIKING, STATEFUL, Neurons, State
from spikedet.compiler.passes.channels import make_links_regular
from spikedet.compiler.quantise.exact import ExactQuantiser
from spikedet.compiler.quantise.inputs import EncodedNode, InputEncoding, encode_frame
from spikedet.compiler.quantise.network import QuantisedGraph
from spikedet.compiler.quantise.qparams import QuantParams
from spikedet.compiler.quantise.scales import QuantiserSettings, Refinements
from spikedet.compiler.read.clean import MAX_ELEMENTS
from spikedet.compiler.read.frame import ANY_BATCH, Signature
from spikedet.compiler.refusal import Refusals, UnsupportedError
from spikedet.compiler.report import Report, worst
from spikedet.compiler.verify import verify_network
from spikedet.spec.events import MAX_WINDOW_US, POLARITIES, EventInput
from spikedet.spec.frames import FrameShape
from spikedet.spec.host import Host, Preprocessing
from spikedet.spec.network import MAX_SIDE
from spikedet.support.errors import SpikedetError
from spikedet.support.progress import Progress, no_progress

USUAL_DT = 1e-4  # The exporters of snnTorch and SpikingJelly assume this step.
USUAL_WINDOW_US = 1000
HEADROOM = 4  # An input may stay at this many times the largest calibration value before a state saturates.
COUNTS = Preprocessing(resize="native", pad_value=0, divisor=1)


def nir_host(netlist: Netlist, dt: float | None) -> Host:
    """A graph whose input has two channels is taken to count a sensor's events by polarity."""
    shape = _input_shape(netlist)
    if len(shape) != 3 or shape[0] != POLARITIES:
        return Host()
    window_us = int(np.clip(np.rint(1e6 * dt), 1, MAX_WINDOW_US)) if dt else USUAL_WINDOW_US
    return Host(preprocessing=COUNTS, events=EventInput(window_us=window_us, slices=1, streaming=True))


def lower_nir(
    netlist: Netlist,
    *,
    dt: float | None = None,
    accumulator_bits: int = 32,
    frames: FrameSource | None = None,
    host: Host | None = None,
    accept_loss: bool = False,
    progress: Progress = no_progress,
) -> Lowered:
    """Without `frames` or preprocessing, the input is taken to be counts of spikes from 0 to 255."""
    shape = _input_shape(netlist)
    *_, height, width = (1, 1, *shape[1:])
    frame = Node.unbounded(netlist.inputs[0], shape[0], (height, width))
    graph = Graph(frame, FrameShape(shape), [], {})
    preprocessing = (host.preprocessing if host else None) or COUNTS
    calibration = calibrate(graph, frames, progress)
    typical = [*calibration.frames, *calibration.held_out]
    own = encode_frame(graph, preprocessing, typical)
    params, description = own.ports[0].params, own.description
    if counts := preprocessing == COUNTS and description == "8-bit pixels":
        description = "counts of spikes from 0 to 255"
    largest = HEADROOM * max((float(np.abs(each).max()) for each in typical), default=0) or np.inf
    neurons = Neurons(dt or USUAL_DT, accumulator_bits, frame, params, largest)
    _Wiring(netlist, graph, neurons).run()
    states = [state for state in neurons.states if state.before in graph.nodes()]
    for state in states:
        ones = np.ones(state.after.channels)
        graph.outputs.append(Output(state.next_name, _shape(state.after), state.after, ones, 0 * ones))
    make_links_regular(graph)
    encoded = [(frame, params), *((state.before, neurons.params[state.before]) for state in states)]
    encoding = InputEncoding([EncodedNode(node, q, q.scale, q.zero_point) for node, q in encoded], description)
    quantised = QuantisedGraph(_Quantiser(graph, neurons, encoding, accumulator_bits), progress)
    first, *others = quantised.network.inputs
    ports = [
        replace(port, name=each.name, shape=_shape(each.before)) for port, each in zip(others, states, strict=True)
    ]
    pairs = tuple((state.name, state.next_name) for state in states)
    network = replace(quantised.network, inputs=(first, *ports), states=pairs)
    verify_network(network, accumulator_bits, after="quantising")
    progress("Measuring the layers", 0, None)
    steps = list(measure.with_states(graph, states, measure.trial_frames(calibration, first, counts)))
    # A part of a leak may be smaller than its own rounding, which is finer than the state's and so does no harm.
    ratios = {node: e.decibels for node, e in layer_errors(quantised, steps).items() if node not in neurons.leak_parts}
    report = Report(
        input=f"{description}, one time step of {1000 * neurons.dt:g} ms a frame",
        converted=False,
        window=None,
        calibration_frames=0,
        host_nodes=[],
        weight_bits=quantised.weight_bits,
        narrowed_bits=quantised.narrowed_bits,
        held_out_frames=len(calibration.held_out),
        output_snr_db=measure.output_decibels(graph, network, steps),
        layer_snr_db=by_layer_name(quantised, ratios),
    )
    if report.poor_layers and not accept_loss:
        raise SpikedetError(
            f"some layers are far from the graph's equations: {worst(report.poor_layers)}. Give --calibrate a .npy of "
            "typical frames, which narrows the states' ranges, or use `compile --accept-loss` to write it anyway."
        )
    return Lowered(network, report, Signature(onnx.TensorProto.FLOAT, ANY_BATCH, channels_last=False), graph)


def _shape(node: Node) -> tuple[int, ...]:
    return 1, node.channels, *node.size


def _input_shape(netlist: Netlist) -> tuple[int, ...]:
    if len(netlist.inputs) != 1 or not netlist.outputs:
        counts = f"{len(netlist.inputs)} inputs and {len(netlist.outputs)} outputs"
        raise SpikedetError(f"it has {counts}. Export it with one input and at least one output.")
    shape = tuple(int(side) for side in np.ravel(netlist.nodes[netlist.inputs[0]].input_type["input"]))
    while len(shape) > 3 and shape[0] == 1:
        shape = shape[1:]
    if len(shape) == 2 and shape[0] == 1 and "Conv1d" not in map(netlist.kind, netlist.nodes):
        shape = shape[1:]
    if not 1 <= len(shape) <= 3 or not all(0 < side <= MAX_SIDE for side in shape) or math.prod(shape) > MAX_ELEMENTS:
        raise SpikedetError(
            f"its input has shape {list(shape)}. Export it for C×H×W or C values, with no batch or time."
        )
    return shape


class _Quantiser(ExactQuantiser):
    def __init__(self, graph: Graph, neurons: Neurons, encoding: InputEncoding, accumulator_bits: int) -> None:
        self._neurons = neurons
        settings = QuantiserSettings(accumulator_bits, LONGEST_WINDOW, None)
        super().__init__(
            graph,
            Calibration(graph, [], [], no_progress),
            settings,
            Refinements(Counter(neurons.precise)),
            encoding,
        )

    def _choose(self, node: Node) -> QuantParams:
        return self._neurons.params.get(node) or super()._choose(node)


class _Wiring:
    """Works out each neuron in turn. One whose turn has not come yet is on a loop, and gives its earlier spikes."""

    def __init__(self, netlist: Netlist, graph: Graph, neurons: Neurons) -> None:
        self.netlist, self.graph, self.neurons = netlist, graph, neurons
        self._order = netlist.in_order()
        self._values: dict[str, Sum] = {netlist.inputs[0]: graph.input.view()}
        self._earlier: dict[str, Node] = {}

    def run(self) -> None:
        netlist, refusals = self.netlist, Refusals()
        neurons = [name for name in self._order if netlist.kind(name) in STATEFUL]
        try:
            for self._at in [*neurons, *netlist.outputs]:
                name, kind = self._at, netlist.kind(self._at)
                current = self._current(name, (name,))
                if kind in STATEFUL:
                    self._values[name] = self.neurons.step(kind, netlist.nodes[name], current, name)
                    self._close_loop(name)
                else:
                    self.graph.outputs.append(self._output(name, current))
        except UnsupportedError as reason:
            refusals.add(netlist.kind(self._at), self._at, reason)
        except (ValueError, TypeError, IndexError, ZeroDivisionError, RecursionError) as error:
            refusals.add(netlist.kind(self._at), self._at, f"its parameters are not valid ({error}). Export it again.")
        refusals.raise_any()

    def _current(self, name: str, path: tuple[str, ...]) -> Sum:
        """Sum what the node's edges bring. `path` holds the nodes that wait for it."""
        parts = [self._value(source, path) for source in self.netlist.sources[name] if source in self._order]
        self._at = name
        if not parts:
            raise UnsupportedError("the input does not reach it. Export the network again.")
        if len({(part.channels, part.size) for part in parts}) > 1:
            raise UnsupportedError(
                "its edges bring tensors of different shapes. Flatten a map only before a linear layer."
            )
        return reduce(sums.add, parts)

    def _value(self, name: str, path: tuple[str, ...]) -> Sum:
        kind = self.netlist.kind(name)
        if name in self._values:
            return self._values[name]
        if kind in SPIKING:
            return self._earlier_spikes(name).view()
        if kind in STATEFUL or name in path:
            self._at = name
            raise UnsupportedError("it closes a loop, which only a spiking neuron can do. Export it without that edge.")
        total, macs = synapses.apply(kind, self.netlist.nodes[name], self._current(name, (*path, name)), name)
        self.graph.dense_macs |= {name: macs} if macs else {}
        if not self._reads_earlier(total):
            self._values[name] = total
        return total

    def _reads_earlier(self, total: Sum) -> bool:
        """Such a value is worked out again for a reader whose turn comes after the loop has closed."""
        sources = (link.source for link in total.links)
        return any(
            source in self._earlier.values()
            or (source not in self.neurons.params and any(self._reads_earlier(piece.sum) for piece in source.pieces))
            for source in sources
        )

    def _earlier_spikes(self, name: str) -> Node:
        if name not in self._earlier:
            self._earlier[name] = self.neurons.earlier_spikes(name, *self._layout(name))
        return self._earlier[name]

    def _layout(self, name: str) -> tuple[int, tuple[int, int]]:
        """Find a node's channels and size by the edges that do not close a loop."""

        def forward(name: str) -> Sum:
            if name in self._values:
                return self._values[name]
            total = forward(min(set(self.netlist.sources[name]) & set(self._order), key=self._order.index))
            kind, stand_in = self.netlist.kind(name), Node.unbounded(name, total.channels, total.size).view()
            return total if kind in STATEFUL else synapses.apply(kind, self.netlist.nodes[name], stand_in, name)[0]

        total = forward(name)
        return total.channels, total.size

    def _close_loop(self, name: str) -> None:
        if name in self._earlier:
            self.neurons.states.append(State(f"{name}.z", self._earlier[name], self._values[name].links[0].source))

    def _output(self, name: str, total: Sum) -> Output:
        view = sums.as_single_view(total, name)
        link = view.links[0]
        if not link.source.pieces or link.source.channels != total.channels or not link.factors.all():
            view = sums.make_node(name, view.size, whole(view)).view()
        stated = np.ravel(self.netlist.nodes[name].output_type["output"]).tolist()
        values = total.channels * math.prod(total.size)
        flat = total.size == (1, 1) or stated == [values]
        shape = (1, values) if flat else (1, total.channels, *total.size)
        return Output(name, shape, view.links[0].source, view.links[0].factors, view.bias)
