"""Builds the integer network, node by node, from the parameters that a quantiser has chosen."""

from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np

from spikedet.compiler.graph import Link, Node, Output, whole
from spikedet.compiler.quantise.inputs import EncodedNode
from spikedet.compiler.quantise.layers import Built, LayerBuilder, LinkInput, Stored, TooWideError
from spikedet.compiler.quantise.names import LayerNames
from spikedet.compiler.quantise.qparams import QuantParams
from spikedet.compiler.quantise.scales import Quantiser
from spikedet.compiler.quantise.statistics import in_blocks
from spikedet.compiler.quantise.weights import Rounding, gptq_rounding, round_keeping_sum, round_upwards
from spikedet.compiler.refusal import Refusals, UnsupportedError
from spikedet.spec.network import Layer, Network, Port, Tensor
from spikedet.support.errors import SpikedetError
from spikedet.support.progress import Progress

FEWEST_WEIGHT_BITS = 4
FEWEST_MEMBRANE_BITS = 12
WIDEST_ACCUMULATOR = 32


class QuantisedGraph:
    """The integer `network`, with the tensor and the layers that each node of the graph has become."""

    def __init__(self, quantiser: Quantiser, progress: Progress) -> None:
        self.quantiser, self.graph = quantiser, quantiser.graph
        self._accumulator_bits = quantiser.settings.accumulator_bits
        self.names = LayerNames()
        self.stored: dict[Node, Stored] = {}
        self.layers: dict[Node, list[Layer]] = {}
        self.weight_bits: dict[str, int] = {}  # The accumulator left these layers' weights fewer than 8 bits.
        self.narrowed_bits: dict[str, int] = {}  # These layers drop bits of a membrane that they read.
        inputs = tuple(map(self._input_port, quantiser.input.ports))
        nodes, refusals = self.graph.nodes(), Refusals()
        for done, node in enumerate(nodes, 1):
            if node.pieces and node not in self.stored:
                self.stored[node] = self._tensor(node, quantiser.params_of[node])
                try:
                    self.layers[node] = self._build(node)
                except UnsupportedError as reason:
                    refusals.add("Node", node.name, reason)
            progress("Quantising", done, len(nodes))
        refusals.raise_any()
        self.network = Network(inputs, tuple(self._with_macs()), tuple(map(self._output_port, self.graph.outputs)))

    def _tensor(self, node: Node, params: QuantParams) -> Stored:
        return Stored(Tensor(self.names.new_tensor(node.name), *node.size, node.channels, params.qmax), params)

    def _input_port(self, encoded: EncodedNode) -> Port:
        node = encoded.node
        stored = self.stored[node] = self._tensor(node, encoded.params)
        origin = () if node.tie_origin is None else tuple((node.tie_origin - node.low).tolist())
        scale, zero = encoded.scale.astype(np.float32), encoded.zero.astype(np.float32)
        name, shape = self.graph.input.name, self.graph.frame_shape
        return Port(
            name,
            (1, *shape.in_model),
            stored.tensor,
            scale,
            zero,
            shape.channels_last,
            origin,
            node is self.graph.input,
        )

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
        """List all layers, with each source layer's dense MACs on the first that computes a part of it."""
        waiting, result = dict(self.graph.dense_macs), []
        for node, layers in self.layers.items():
            macs = sum(waiting.pop(link.source_op_name, 0) for link in node.links)
            first = next(i for i, layer in enumerate(layers) if layer.output is self.stored[node].tensor)
            result += [replace(layer, dense_macs=macs) if i == first else layer for i, layer in enumerate(layers)]
        return result

    def _build(self, node: Node) -> list[Layer]:
        """Build a node's layers. If the accumulator is short, drop a wide source's lowest bits before the weights'."""
        name, bits = self.names.layer(node.name), self._accumulator_bits
        gate = self._gate(node)
        sources = {link.source: self.stored[link.source] for link in node.links}
        while True:
            builder = LayerBuilder(name, node, self.stored[node], gate, partial(self.link_input, node, sources), bits)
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
        kept = min(built.kept_bits.values(), default=8) if built else 0
        if built is None or kept < FEWEST_WEIGHT_BITS:
            raise self._too_wide(needed or bits + FEWEST_WEIGHT_BITS - kept)
        if kept < 8:
            self.weight_bits[name] = min(kept, self.weight_bits.get(name, 8))
        return self._after_narrowing(name, built, sources)

    def _too_wide(self, needed: int) -> UnsupportedError:
        wider = "Raise accumulator_bits in the target file, or give" if needed <= WIDEST_ACCUMULATOR else "Give"
        return UnsupportedError(
            f"it needs {needed} accumulator bits even with coarse weights, and this target has "
            f"{self._accumulator_bits}. {wider} its inputs fewer time steps."
        )

    def _after_narrowing(self, name: str, built: Built, sources: dict[Node, Stored]) -> list[Layer]:
        """List the layers, after the copies that make any narrowed source."""
        copies, renamed = [], {}
        for source, narrow in sources.items():
            if narrow is not self.stored[source]:
                dropped = self.stored[source].params.bits - narrow.params.bits
                self.narrowed_bits[name] = max(dropped, self.narrowed_bits.get(name, 0))
                output = self._tensor(source, narrow.params)
                renamed[narrow.tensor] = output.tensor
                copies += self._copy(name, source, output)
        return copies + [
            replace(layer, terms=tuple(replace(t, source=renamed.get(t.source, t.source)) for t in layer.terms))
            for layer in built.layers
        ]

    def _copy(self, name: str, source: Node, output: Stored) -> list[Layer]:
        """Build the layers that drop a source's lowest bits. A copy has one weight, which it cannot round away."""
        copy = Node.unbounded(source.name, source.channels, source.size, whole(source.view()))
        read = partial(self.link_input, copy, self.stored)
        with suppress(TooWideError):
            built = LayerBuilder(name, copy, output, None, read, self._accumulator_bits).build()
            if not built.lost_bits:
                return built.layers
        raise self._too_wide(self.stored[source].params.bits + 2)  # The sum has a sign, and rounding can carry.

    def _gate(self, node: Node) -> Stored | None:
        gate = self.stored[node.product.source] if node.product else None
        if gate and (gate.params.bits > 8 or np.abs(gate.params.zero_point).max() > 1e-6):
            raise UnsupportedError(
                "it multiplies two tensors, and neither is a spike train of at most 8 steps that starts at zero. "
                "Put a neuron or a ReLU before one of them."
            )
        return gate

    def link_input(self, node: Node, sources: dict[Node, Stored], link: Link) -> LinkInput:
        """With statistics, round the weights by GPTQ and let the bias take out the mean error."""
        source, precision = sources[link.source], self.quantiser.weight_precision(node, link)
        typical = np.clip(0, source.params.real_min, source.params.real_max)
        rounding: Rounding = round_keeping_sum
        if precision.digits > 1 and not link.source_op_name:
            rounding = round_upwards
        elif statistics := self.quantiser.calibration.gathered:
            typical = statistics.channels_of[link.source].mean
            if patches := statistics.patches.get(link):
                scales = np.repeat(source.params.scale[link.inputs], link.weights[0, 0].size, axis=1)
                scales = in_blocks(scales[:, None])
                scales = np.where(scales > 0, scales, 1)
                rounding = gptq_rounding(patches.covariance() / (scales * scales.swapaxes(2, 3)), patches.count)
        return LinkInput(link, source, typical, rounding, precision)
