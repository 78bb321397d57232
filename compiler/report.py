"""Says what lowering assumed, coarsened and lost."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Self

MOST_NAMED = 5
POOR_DB = 20
REFUSED_DB = 15  # Under this ratio, the error is nearly a fifth of the signal.
EXACT_DB = 100  # Over this ratio, only float32's own noise is left.


@dataclass(frozen=True)
class Report:
    input: str  # This says how the input becomes spike trains.
    converted: bool  # The network had ReLU-like activations.
    window: int | None  # The spike trains that conversion made have this many time steps.
    calibration_frames: int
    host_nodes: list[str]  # Each node of the tail is listed as "Type name".
    weight_bits: dict[str, int]  # The accumulator cut these layers' weights to fewer than 8 bits.
    narrowed_bits: dict[str, int]  # These layers drop this many bits of a membrane that they read.
    neuron_window: int | None = None  # This is the longest window of the model's own hidden neurons.
    clipped_window: int | None = None  # They were cut to this.
    held_out_frames: int = 0  # The ratios were measured on these, or on noise if there are none.
    output_snr_db: dict[str, float] = field(default_factory=dict)
    layer_snr_db: dict[str, float] = field(default_factory=dict)  # Each layer is judged alone. Exact ones are left out.
    refined_layers: list[str] = field(default_factory=list)  # These got more precision.

    @property
    def poor_layers(self) -> dict[str, float]:
        return {name: ratio for name, ratio in self.layer_snr_db.items() if ratio < REFUSED_DB}

    def for_events(self) -> Self:
        """Reword it for a model of recordings, whose frames come from a front end and are no images."""
        return replace(self, input=self.input.replace("8-bit pixels", "8-bit values from the event front end"))

    def lines(self) -> list[str]:
        lines = [f"Input: {self.input}."]
        if self.converted:
            lines.append(
                f"Converted with a window of {self.window} steps, calibrated on {_frames(self.calibration_frames)}."
            )
        if self.clipped_window:
            lines.append(
                f"Windows of up to {self.neuron_window} steps are clipped to {self.clipped_window}: check with eval."
            )
        lines += self._measurements()
        if self.weight_bits:
            lines.append(f"Weights coarsened to fit the accumulator: {worst(self.weight_bits, '{} bits')}.")
        if self.narrowed_bits:
            dropped = worst(self.narrowed_bits, "{} bits", highest_first=True)
            lines.append(f"Lowest bits dropped from the membranes that a layer reads: {dropped}.")
        if self.host_nodes:
            kinds = Counter(node.split()[0] for node in self.host_nodes)
            listed = ", ".join(kind if count == 1 else f"{count} × {kind}" for kind, count in kinds.items())
            lines.append(f"The host runs, outside all counts: {listed}.")
            if weighted := [node for node in self.host_nodes if node.split()[0] in ("Conv", "MatMul")]:
                lines.append(f"Among them, with the fixed weights of box decoding: {', '.join(weighted)}.")
        return lines

    def _measurements(self) -> list[str]:
        frames = f"{_frames(self.held_out_frames)} kept out of calibration" if self.held_out_frames else "noise"
        lowest = min(self.output_snr_db.values(), default=None)
        if lowest is None:
            lines = ["The outputs were not compared, as onnxruntime cannot run this model on one frame."]
        elif lowest >= EXACT_DB:
            lines = [f"The outputs match the float model's on {frames}."]
        else:
            lines = [f"Signal to error against the float model, on {frames}: {worst(self.output_snr_db)}."]
        if self.layer_snr_db:
            how = "cause the most error, each rounded alone" if self.converted else "are least exact, each judged alone"
            lines.append(f"Layers that {how}: {worst(self.layer_snr_db)}.")
        if self.refined_layers:
            more = f" and {len(self.refined_layers) - MOST_NAMED} more" if self.refined_layers[MOST_NAMED:] else ""
            named = ", ".join(map(repr, self.refined_layers[:MOST_NAMED]))
            lines.append(f"Given more precision, at two or three times the cost: {named}{more}.")
        if lowest is not None and lowest < POOR_DB and self.converted:
            lines.append(
                "That is a poor match. Use more and typical frames, or a longer --window, and check with eval."
            )
        elif lowest is not None and lowest < POOR_DB and not self.clipped_window:
            lines.append(
                "One flipped spike spreads, so the outputs' ratio can be low with good layers: check with eval."
            )
        return lines


def _frames(count: int) -> str:
    return "1 frame" if count == 1 else f"{count} frames"


def worst(figures: Mapping[str, float], form: str = "{:.1f} dB", *, highest_first: bool = False) -> str:
    ranked = sorted(figures, key=figures.__getitem__, reverse=highest_first)
    named = ", ".join(f"{form.format(figures[name])} in {name!r}" for name in ranked[:MOST_NAMED])
    return named + (f" and {len(ranked) - MOST_NAMED} more" if len(ranked) > MOST_NAMED else "")
