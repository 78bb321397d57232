"""The compiler's front half: an ONNX file becomes an integer network, which suits any target with that accumulator."""

import itertools
import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import onnx
import onnx_ir as ir
from numpy.typing import NDArray

from spikedet.compiler.accuracy import layer_errors, output_errors, worth_refining
from spikedet.compiler.balance import balance
from spikedet.compiler.clipping import LONGEST_WINDOW, SHORTEST_WINDOW, clip_windows
from spikedet.compiler.evaluate import FeatureMap
from spikedet.compiler.graph import Graph
from spikedet.compiler.integer_onnx import integer_onnx
from spikedet.compiler.onnx_file import read_model
from spikedet.compiler.passes import PASSES
from spikedet.compiler.quantise.network import Quantiser, QuantiserSettings
from spikedet.compiler.read.clean import Signature, clean
from spikedet.compiler.read.importer import import_model, node_name
from spikedet.compiler.read.tail import build_tail
from spikedet.compiler.report import Report
from spikedet.compiler.straight_through import drop_straight_through
from spikedet.spec.host import Host
from spikedet.spec.network import Network, Pair
from spikedet.support.errors import SpikedetError
from spikedet.support.progress import Progress, no_progress

FEWEST_FRAMES, MOST_FRAMES = 4, 256
COMPARED_FRAMES, FEWEST_TO_HOLD_OUT = 4, 32
FRAME_BYTES = 2**29  # of all frames together
CONVERSION_MACS, SPIKING_MACS = 5e11, 2e10  # of all frames together

Frames = Callable[[tuple[int, int, int]], Iterable[NDArray]]


@dataclass(frozen=True)
class Lowered:
    network: Network
    report: Report
    source: Signature

    def integer_onnx(self, metadata: Mapping[str, str] | None = None) -> onnx.ModelProto:
        """With the source model's own batch axis and input type."""
        return integer_onnx(self.network, metadata, batch=self.source.batch, input_type=self.source.input_type)


def lower(
    path: Path | str,
    *,
    accumulator_bits: int = 32,
    frames: Frames | None = None,
    host: Host | None = None,
    size: Pair | None = None,
    window: int = LONGEST_WINDOW,
    progress: Progress = no_progress,
) -> Lowered:
    """`frames` is called with the input's channels, height and width, and yields calibration frames of that shape.

    `size` fixes a symbolic height and width. `window` is the steps of the spike trains that replace ReLUs;
    under 8, it also clips those of a spiking network.
    """
    if not SHORTEST_WINDOW <= window <= LONGEST_WINDOW:
        raise SpikedetError(f"The window is {SHORTEST_WINDOW} to {LONGEST_WINDOW} steps, not {window}.")
    proto = read_model(path)
    drop_straight_through(proto.graph)
    try:
        model, signature = clean(proto, size)
        imported = import_model(model)
        graph, tail = imported.graph, build_tail(model, imported)
        for rewrite in PASSES:
            rewrite(graph)
        longest = clip_windows(graph, window if window < LONGEST_WINDOW else None)
        seen = _calibration_frames(graph, frames) if frames else []
        compared = seen[-COMPARED_FRAMES:]
        if graph.converted and len(seen) >= FEWEST_TO_HOLD_OUT:
            seen = seen[:-COMPARED_FRAMES]
        settings = QuantiserSettings(accumulator_bits, window, (host or Host()).preprocessing, seen, progress)
        quantiser, network = _quantise(graph, settings)
        network = balance(network, graph, quantiser.stored, seen)
        network = replace(network, tail=tail, tail_operators=tuple(node.op_type for node in imported.tail))
    except SpikedetError as error:
        raise SpikedetError(f"Cannot compile {path}: {error}") from error
    report = Report(
        input=quantiser.input_words,
        converted=graph.converted,
        window=window if graph.converted else None,
        calibration_frames=len(seen) if quantiser.calibrated else 0,
        host_nodes=[f"{node.op_type} {node_name(node)}" for node in imported.tail],
        weight_bits=quantiser.weight_bits,
        narrowed_bits=quantiser.narrowed_bits,
        neuron_window=longest,
        clipped_window=window if window < min(longest or 0, LONGEST_WINDOW) else None,
    )
    if quantiser.calibrated:
        progress("Comparing", 0, 1)
        report = replace(report, output_snr_db=output_errors(ir.to_proto(model), network, compared))
        if graph.converted:
            errors = layer_errors(quantiser, quantiser.calibrated, compared[-1])
            by_name = {
                quantiser.names.layer(node.name): ratio for node, ratio in errors.items()
            }  # the worst comes last
            names = sorted({quantiser.names.layer(node.name) for node in quantiser.refined})
            report = replace(report, layer_snr_db=by_name, refined_layers=names)
        progress("Comparing", 1, 1)
    return Lowered(network, report, signature)


def _quantise(graph: Graph, settings: QuantiserSettings) -> tuple[Quantiser, Network]:
    """A conversion at the longest window runs again, with more precision in the layers that caused most error."""
    quantiser = Quantiser(graph, settings)
    network = quantiser.run()
    calibrated = quantiser.calibrated if graph.converted and settings.window == LONGEST_WINDOW else None
    if calibrated and (refined := worth_refining(quantiser, calibrated, settings.frames[-1])):
        quantiser = Quantiser(graph, settings, calibrated=calibrated, refined=refined)
        network = quantiser.run()
    return quantiser, network


def _calibration_frames(graph: Graph, frames: Frames) -> list[FeatureMap]:
    """The first frames, as many as time and memory allow."""
    shape = (graph.input.channels, *graph.input.size)
    budget = (CONVERSION_MACS if graph.converted else SPIKING_MACS) / max(sum(graph.dense_macs.values()), 1)
    count = int(np.clip(min(budget, FRAME_BYTES / (4 * math.prod(shape))), FEWEST_FRAMES, MOST_FRAMES))
    seen = [np.asarray(frame, np.float32) for frame in itertools.islice(frames(shape), count)]
    if not seen:
        raise SpikedetError("there are no calibration frames. Give --calibrate some images, or a .npy of frames.")
    for frame in seen:
        if frame.shape not in (shape, (1, *shape), graph.input_shape):
            raise SpikedetError(
                f"it takes frames of {list(shape)}, not {list(frame.shape)}. Calibrate with such frames."
            )
        if not np.isfinite(frame).all():
            raise SpikedetError("a calibration frame holds infinite or NaN values. Leave it out.")
    return [frame.reshape(graph.input_shape) for frame in seen]
