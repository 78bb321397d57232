"""The compiler's front half: an ONNX file becomes an integer network, which suits any target with that accumulator."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import onnx
import onnx_ir as ir

from spikedet.compiler.accuracy import layer_errors, output_errors, worth_refining
from spikedet.compiler.balance import balance
from spikedet.compiler.calibration import Calibration, FrameSource, calibrate
from spikedet.compiler.clipping import LONGEST_WINDOW, SHORTEST_WINDOW, longest_window
from spikedet.compiler.graph import Graph
from spikedet.compiler.integer_onnx import integer_onnx
from spikedet.compiler.onnx_file import read_model
from spikedet.compiler.passes import STRUCTURAL_PASSES, precision_passes, run_passes
from spikedet.compiler.quantise.exact import ExactQuantiser
from spikedet.compiler.quantise.network import QuantisedGraph
from spikedet.compiler.quantise.post_training import PostTrainingQuantiser
from spikedet.compiler.quantise.scales import QuantiserSettings
from spikedet.compiler.read.clean import Signature, clean
from spikedet.compiler.read.importer import import_model, node_name
from spikedet.compiler.read.tail import build_tail
from spikedet.compiler.report import Report
from spikedet.compiler.spiking.unroll import unroll
from spikedet.compiler.upsampling import read_through_upsampling
from spikedet.compiler.verify import verify_graph, verify_network, verify_regular
from spikedet.spec.host import Host
from spikedet.spec.network import Network, Pair
from spikedet.support.errors import SpikedetError
from spikedet.support.progress import Progress, no_progress

CHEAP_MACS = 2e9  # A network up to this size is calibrated whenever there are frames, whether it has to be or not.


@dataclass(frozen=True)
class Lowered:
    network: Network
    report: Report
    source: Signature
    graph: Graph
    sequence_shape: tuple[int, ...] | None = None  # The source takes this, and the network the same along channels.

    def integer_onnx(self, metadata: Mapping[str, str] | None = None) -> onnx.ModelProto:
        """Write the network in standard operators, with the source model's own batch axis and input type."""
        ports = tuple(replace(port, shape=self.sequence_shape or port.shape) for port in self.network.inputs)
        network = replace(self.network, inputs=ports)
        return integer_onnx(network, metadata, batch=self.source.batch, input_type=self.source.input_type)


def lower(
    path: Path | str,
    *,
    accumulator_bits: int = 32,
    frames: FrameSource | None = None,
    host: Host | None = None,
    size: Pair | None = None,
    window: int = LONGEST_WINDOW,
    progress: Progress = no_progress,
) -> Lowered:
    """Turn an ONNX file into an integer network.

    `frames` is called with the input's channels, height and width, and yields calibration frames of that shape.
    `size` fixes a symbolic height and width. `window` is the time steps of the spike trains that replace ReLUs;
    under 8, it also clips those of a spiking network.
    """
    if not SHORTEST_WINDOW <= window <= LONGEST_WINDOW:
        raise SpikedetError(f"The window is {SHORTEST_WINDOW} to {LONGEST_WINDOW} steps, not {window}.")
    proto = read_model(path)
    settings = QuantiserSettings(accumulator_bits, window, (host or Host()).preprocessing)
    try:
        unrolled = unroll(proto, size)
        model, signature = clean(unrolled.model if unrolled else proto, size)
        imported = import_model(model)
        graph, tail = imported.graph, build_tail(model, imported)
        verify_graph(graph, after="reading")
        run_passes(graph, STRUCTURAL_PASSES)
        verify_regular(graph)
        longest, calibration = longest_window(graph), calibrate(graph, frames, progress)
        run_passes(graph, precision_passes(window, calibration))
        quantised = _quantise(graph, calibration, settings)
        verify_network(quantised.network, accumulator_bits, after="quantising")
        network = balance(quantised.network, graph, quantised.stored, calibration.frames)
        verify_network(network, accumulator_bits, after="balancing")
        network = read_through_upsampling(network)
        verify_network(network, accumulator_bits, after="reading through upsampling")
        network = replace(network, tail=tail, tail_operators=tuple(node.op_type for node in imported.tail))
    except SpikedetError as error:
        raise SpikedetError(f"Cannot compile {path}: {error}") from error
    report = Report(
        input=quantised.quantiser.input.description,
        converted=graph.converted,
        window=window if graph.converted else None,
        calibration_frames=len(calibration.frames) if calibration.gathered else 0,
        host_nodes=[f"{node.op_type} {node_name(node)}" for node in imported.tail],
        weight_bits=quantised.weight_bits,
        narrowed_bits=quantised.narrowed_bits,
        neuron_window=longest,
        clipped_window=window if window < min(longest or 0, LONGEST_WINDOW) else None,
    )
    if calibration.gathered:
        progress("Comparing", 0, 1)
        report = replace(report, output_snr_db=output_errors(ir.to_proto(model), network, calibration.compared))
        if graph.converted:
            errors = layer_errors(quantised, calibration.gathered, calibration.compared[-1])
            by_name = {quantised.names.layer(node.name): ratio for node, ratio in errors.items()}
            names = sorted({quantised.names.layer(node.name) for node in quantised.quantiser.refined})
            report = replace(report, layer_snr_db=by_name, refined_layers=names)
        progress("Comparing", 1, 1)
    return Lowered(network, report, signature, graph, unrolled.input_shape if unrolled else None)


def _quantise(graph: Graph, calibration: Calibration, settings: QuantiserSettings) -> QuantisedGraph:
    """Quantise the graph. A conversion at the longest window runs again, with more precision where it lost most."""
    progress = calibration.progress
    if not graph.converted:
        if calibration.frames and sum(graph.dense_macs.values()) <= CHEAP_MACS:
            calibration.statistics()
        return QuantisedGraph(ExactQuantiser(graph, calibration, settings), progress)
    quantised = QuantisedGraph(PostTrainingQuantiser(graph, calibration, settings), progress)
    if settings.window == LONGEST_WINDOW and (
        refined := worth_refining(quantised, calibration.statistics(), calibration.frames[-1])
    ):
        return QuantisedGraph(PostTrainingQuantiser(graph, calibration, settings, refined), progress)
    return quantised
