"""Turns the typed graph, node by node, into the integer network."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial

import numpy as np

from spikedet.compiler import sums
from spikedet.compiler.evaluate import FeatureMap
from spikedet.compiler.graph import Graph, Link, Node, Output, whole
from spikedet.compiler.quantise import statistics
from spikedet.compiler.quantise.inputs import input_params
from spikedet.compiler.quantise.layers import Builder, Built, LinkInput, Stored, TooWideError
from spikedet.compiler.quantise.names import LayerNames
from spikedet.compiler.quantise.outliers import set_outliers_apart
from spikedet.compiler.quantise.qparams import QuantParams
from spikedet.compiler.quantise.scales import Chooser, Roles
from spikedet.compiler.quantise.weights import Rounding, compensating, round_keeping_sum
from spikedet.compiler.refusal import Refusals, UnsupportedError
from spikedet.spec.host import Preprocessing
from spikedet.spec.network import Layer, Network, Port, Tensor
from spikedet.support.errors import SpikedetError
from spikedet.support.progress import Progress

FEWEST_WEIGHT_BITS = 4
FEWEST_MEMBRANE_BITS = 12
CHEAP_MACS = 2e9  # a network up to this size is calibrated whenever there are frames, needed or not


@dataclass(frozen=True)
class QuantiserSettings:
    accumulator_bits: int
    window: int
    preprocessing: Preprocessing | None
    frames: Sequence[FeatureMap]
    progress: Progress


@dataclass
class Quantiser:
    graph: Graph
    settings: QuantiserSettings
    stored: dict[Node, Stored] = field(default_factory=dict)
    layers: dict[Node, list[Layer]] = field(default_factory=dict)
    weight_bits: dict[str, int] = field(default_factory=dict)  # where the accumulator left fewer than 8
    narrowed_bits: dict[str, int] = field(default_factory=dict)  # what a layer dropped from a membrane that it reads
    input_words: str = "rounded by the model's own first neuron"
    calibrated: statistics.Statistics | None = None
    refined: frozenset[Node] = frozenset()  # these get 15-bit weights, and as many steps as signed tensors
    names: LayerNames = field(default_factory=LayerNames)
    _params_of: dict[Node, QuantParams] = field(default_factory=dict)

    def run(self) -> Network:
        graph, settings = self.graph, self.settings
        if graph.converted and not settings.frames:
            raise SpikedetError(
                "it has ReLU-like activations, whose ranges are not known. To convert it to a spiking network, give "
                "--calibrate with some typical images, or with a .npy of frames."
            )
        if graph.converted and not self.calibrated:
            set_outliers_apart(graph, self._statistics())
        elif settings.frames and sum(graph.dense_macs.values()) <= CHEAP_MACS:
            self._statistics()
        ports, nodes, refusals = self._input_ports(), graph.nodes(), Refusals()
        chooser = Chooser(
            self._params_of,
            self._roles,
            graph.converted,
            settings.window,
            settings.accumulator_bits,
            self._stats,
            self.refined,
        )
        for done, node in enumerate(nodes, 1):
            if node.pieces and node not in self.stored:
                try:
                    self._keep(node, chooser.choose(node))
                    self.layers[node] = self._build(node)
                except UnsupportedError as reason:
                    refusals.add("Node", node.name, reason)
                    if node not in self.stored:  # a stand-in, so that later nodes are checked too
                        self._keep(node, QuantParams.filling(np.ones(node.channels), np.zeros(node.channels), 1))
            settings.progress("Quantising", done, len(nodes))
        refusals.raise_any()
        return Network(tuple(ports), tuple(self._with_macs()), tuple(map(self._output_port, graph.outputs)))

    @cached_property
    def _roles(self) -> Roles:
        return Roles.of(self.graph)

    def _statistics(self) -> statistics.Statistics:
        frames = self.settings.frames
        if not frames:
            raise UnsupportedError(
                "a layer reads its sums with no neuron between, and their range is not known. Give --calibrate."
            )
        if self.calibrated is None:
            narrow = {node for node in Roles.of(self.graph).spikes if self.graph.converted and not node.integer}
            self.calibrated = statistics.gather(
                self.graph, frames, narrow, lambda done: self.settings.progress("Calibrating", done, len(frames))
            )
        return self.calibrated

    def _stats(self, node: Node) -> statistics.ChannelStats:
        return self._statistics().channels_of[node]

    def _tensor(self, node: Node, params: QuantParams) -> Stored:
        return Stored(Tensor(self.names.new_tensor(node.name), *node.size, node.channels, params.qmax), params)

    def _keep(self, node: Node, params: QuantParams) -> None:
        self.stored[node], self._params_of[node] = self._tensor(node, params), params

    def _input_ports(self) -> list[Port]:
        """A neuron right on the input is how the host encodes it, and needs no layer."""
        frame, ports = self.graph.input, []

        def port(node: Node, params: QuantParams, scale: np.ndarray, zero: np.ndarray) -> Port:
            self._keep(node, params)
            tensor = self.stored[node].tensor
            return Port(frame.name, self.graph.input_shape, tensor, scale.astype(np.float32), zero.astype(np.float32))

        readers = self.graph.readers()[frame]
        for node in filter(self._encodes_input, readers):
            params = QuantParams.filling(np.ones(node.channels), -node.low, int((node.high - node.low).max()))
            ports.append(port(node, params, 1 / node.links[0].factors, node.pieces[0].sum.bias - 0.5 - node.low))
        if len(ports) < len(readers):
            settings = self.settings
            params, self.input_words = input_params(
                frame.channels, settings.preprocessing, settings.frames, self.graph.converted
            )
            ports.append(port(frame, params, params.scale, params.zero_point))
        return ports

    def _encodes_input(self, node: Node) -> bool:
        link, spans = node.copied, node.high - node.low
        if link is None or not node.integer or node in self._roles.outputs or not link.factors.all():
            return False
        known = self.settings.preprocessing is not None or bool(self.settings.frames)
        to_nearest = sums.is_whole(node.pieces[0].sum.bias - 0.5)  # else a division's last bit could change the result
        entire = np.array_equal(link.picked, np.arange(self.graph.input.channels))
        return entire and 0 < spans.min() == spans.max() < 2**16 and (to_nearest or not known)

    def _output_port(self, output: Output) -> Port:
        stored = self.stored[output.node]
        scale = stored.params.scale * output.gain
        zero = stored.params.zero_point - output.offset / scale
        # Weight decay can leave a dead output's weights so far below its bias that its zero is past float32.
        excess = np.maximum(np.abs(zero) * 2.0**-100, 1)
        scale, zero = scale * excess, zero / excess
        if not (np.abs(scale) < np.finfo(np.float32).max).all():
            raise SpikedetError(f"its output {output.name!r} is past float32. Check the training, and export again.")
        return Port(output.name, output.shape, stored.tensor, scale.astype(np.float32), zero.astype(np.float32))

    def _with_macs(self) -> list[Layer]:
        """All layers, with each source layer's dense MACs on the first that computes a part of it."""
        waiting, result = dict(self.graph.dense_macs), []
        for node, layers in self.layers.items():
            macs = sum(waiting.pop(link.source_op_name, 0) for link in node.links)
            first = next(i for i, layer in enumerate(layers) if layer.output is self.stored[node].tensor)
            result += [replace(layer, dense_macs=macs) if i == first else layer for i, layer in enumerate(layers)]
        return result

    def _build(self, node: Node) -> list[Layer]:
        """Where the accumulator is short, drops a wide source's lowest bits before it coarsens the weights."""
        name, bits = self.names.layer(node.name), self.settings.accumulator_bits
        gate = self._gate(node)
        sources = {link.source: self.stored[link.source] for link in node.links}
        while True:
            builder = Builder(
                name, node, self.stored[node], gate, partial(self._reading, sources, refined=node in self.refined), bits
            )
            built, needed = None, 0
            try:
                built = builder.build()
            except TooWideError as error:
                needed = error.bits
            wide = [source for source, stored in sources.items() if stored.params.bits > FEWEST_MEMBRANE_BITS]
            short = [
                source for source in wide if built is None or any(link.source is source for link in built.lost_bits)
            ]
            if not short:
                break
            for source in short:
                params = sources[source].params.coarser(1)
                sources[source] = Stored(replace(sources[source].tensor, ceiling=params.qmax), params)
        kept = min(built.spare_bits.values(), default=8) if built else 0
        if built is None or kept < FEWEST_WEIGHT_BITS:
            raise UnsupportedError(
                f"it needs {needed or bits + FEWEST_WEIGHT_BITS - kept} accumulator bits even with coarse weights, and "
                f"this target has {bits}. Raise accumulator_bits in the target file (up to 32), or use fewer steps."
            )
        if kept < 8:
            self.weight_bits[name] = min(kept, self.weight_bits.get(name, 8))
        return self._after_narrowing(name, built, sources)

    def _after_narrowing(self, name: str, built: Built, sources: dict[Node, Stored]) -> list[Layer]:
        """The layers, after the copies that make any narrowed source."""
        copies, renamed = [], {}
        for source, narrow in sources.items():
            if narrow is not self.stored[source]:
                dropped = self.stored[source].params.bits - narrow.params.bits
                self.narrowed_bits[name] = max(dropped, self.narrowed_bits.get(name, 0))
                copy = Node.unbounded(source.name, source.channels, source.size, whole(source.view()))
                output = self._tensor(copy, narrow.params)
                renamed[narrow.tensor] = output.tensor
                read = partial(self._reading, self.stored)
                copies += Builder(name, copy, output, None, read, self.settings.accumulator_bits).build().layers
        return copies + [
            replace(layer, terms=tuple(replace(t, source=renamed.get(t.source, t.source)) for t in layer.terms))
            for layer in built.layers
        ]

    def _gate(self, node: Node) -> Stored | None:
        gate = self.stored[node.product.source] if node.product else None
        if gate and (gate.params.bits > 8 or np.abs(gate.params.zero_point).max() > 1e-6):
            raise UnsupportedError(
                "it multiplies two tensors, and neither is a spike train of at most 8 steps that starts at zero. "
                "Put a neuron or a ReLU before one of them."
            )
        return gate

    def _reading(self, sources: dict[Node, Stored], link: Link, *, refined: bool = False) -> LinkInput:
        source = sources[link.source]
        typical = np.clip(0, source.params.real_min, source.params.real_max)
        rounding: Rounding = round_keeping_sum
        second = "if exact" if link.source_op_name else "always"
        if self.graph.converted:
            second = "always" if refined else "never"
        if self.calibrated is not None and second != "always":
            typical = self.calibrated.channels_of[link.source].mean
            if patches := self.calibrated.patches.get(link):
                steps = np.repeat(source.params.scale[link.inputs], link.weights[0, 0].size, axis=1)
                steps = statistics.in_blocks(steps[:, None])
                steps = np.where(steps > 0, steps, 1)
                rounding = compensating(patches.covariance() / (steps * steps.swapaxes(2, 3)), patches.count)
        return LinkInput(link, source, typical, rounding, second)
