"""The compiler's front half: an ONNX file becomes an integer network, which suits any target with that accumulator."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import onnx
import onnx_ir as ir

from spikedet.compiler.accuracy import OutputErrors, output_errors
from spikedet.compiler.balance import balance
from spikedet.compiler.calibration import FrameSource, calibrate
from spikedet.compiler.clipping import LONGEST_WINDOW, SHORTEST_WINDOW, longest_window
from spikedet.compiler.graph import Graph
from spikedet.compiler.integer_onnx import integer_onnx
from spikedet.compiler.layer_errors import by_layer_name
from spikedet.compiler.onnx_file import read_model
from spikedet.compiler.passes import STRUCTURAL_PASSES, precision_passes, run_passes
from spikedet.compiler.quantise.scales import QuantiserSettings
from spikedet.compiler.read.clean import clean
from spikedet.compiler.read.frame import Signature
from spikedet.compiler.read.importer import import_model, node_name
from spikedet.compiler.read.tail import build_tail
from spikedet.compiler.refinement import choose_quantiser, quantise
from spikedet.compiler.report import REFUSED_DB, Report, worst
from spikedet.compiler.spiking.currents import add_currents
from spikedet.compiler.spiking.native import use_native_neurons
from spikedet.compiler.spiking.unroll import unroll
from spikedet.compiler.upsampling import read_through_upsampling
from spikedet.compiler.verify import verify_graph, verify_network, verify_regular
from spikedet.spec.host import Host
from spikedet.spec.network import Network, Pair
from spikedet.support.errors import SpikedetError
from spikedet.support.progress import Progress, no_progress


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
    accept_loss: bool = False,
    progress: Progress = no_progress,
) -> Lowered:
    """Turn an ONNX file into an integer network.

    `frames` is called with a frame's shape, and yields calibration frames of that shape, with their channels first.
    `size` fixes a symbolic height and width. `window` is the time steps of the spike trains that replace ReLUs;
    under 8, it also clips those of a spiking network. `accept_loss` allows a network that is far from its graph.
    """
    if not SHORTEST_WINDOW <= window <= LONGEST_WINDOW:
        raise SpikedetError(f"The window is {SHORTEST_WINDOW} to {LONGEST_WINDOW} steps, not {window}.")
    proto = read_model(path)
    settings = QuantiserSettings(accumulator_bits, window, (host or Host()).preprocessing)
    try:
        unrolled = unroll(proto, size)
        model, signature = clean(unrolled.model if unrolled else proto, size)
        imported = import_model(model, signature.channels_last)
        graph, tail = imported.graph, build_tail(model, imported)
        populations = add_currents(graph, imported.operands, unrolled.chains if unrolled else ())
        verify_graph(graph, after="reading")
        run_passes(graph, STRUCTURAL_PASSES)
        verify_regular(graph)
        longest, calibration = longest_window(graph), calibrate(graph, frames, progress)
        run_passes(
            graph, precision_passes(window, calibration, partial(choose_quantiser, graph, calibration, settings))
        )
        quantised, by_layer = quantise(graph, calibration, settings)
        verify_network(quantised.network, accumulator_bits, after="quantising")
        network, stored = use_native_neurons(quantised, populations, accumulator_bits)
        network = balance(network, graph, stored, calibration.frames)
        verify_network(network, accumulator_bits, after="balancing")
        network = read_through_upsampling(network)
        verify_network(network, accumulator_bits, after="reading through upsampling")
        network = replace(network, tail=tail, tail_operators=tuple(node.op_type for node in imported.tail))
        progress("Comparing the outputs", 0, None)
        errors = output_errors(ir.to_proto(model), graph, network, calibration.unseen(network.inputs[0]))
        ratios, refinements = {node: each.decibels for node, each in by_layer.items()}, quantised.quantiser.refinements
        names, best_first = quantised.names, sorted(ratios, key=ratios.__getitem__, reverse=True)
        refined = [node for node in reversed(best_first) if refinements.digits[node] or refinements.steps[node]]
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
            held_out_frames=len(calibration.held_out),
            output_snr_db=errors.of_model,
            layer_snr_db=by_layer_name(quantised, ratios),
            refined_layers=list(dict.fromkeys(names.layer(node.name) for node in refined)),
        )
        if not accept_loss:
            _refuse_loss(report, errors)
    except SpikedetError as error:
        raise SpikedetError(f"Cannot compile {path}: {error}") from error
    return Lowered(network, report, signature, graph, unrolled.input_shape if unrolled else None)


def _refuse_loss(report: Report, errors: OutputErrors) -> None:
    """Refuse a program that is far from its graph. A conversion with a short window has been told to lose."""
    anyway = "or use `compile --accept-loss` to write the program anyway."
    if not report.converted:
        if poor := report.poor_layers:
            raise SpikedetError(
                f"some layers stay far from the float model, even with more precision: {worst(poor)}. Raise the "
                f"target's accumulator_bits, train with weights of more even size, {anyway}"
            )
    elif report.window == LONGEST_WINDOW and not report.held_out_frames:
        raise SpikedetError(f"one calibration frame leaves none to check the conversion on. Give more, {anyway}")
    elif report.window == LONGEST_WINDOW and min(errors.of_core.values()) < REFUSED_DB:
        raise SpikedetError(
            f"on frames kept out of calibration, the outputs are far from the float model: {worst(errors.of_core)}. "
            f"The worst layers alone give {worst(report.layer_snr_db)}. Calibrate on more and typical frames, {anyway}"
        )
