"""What lowering assumed, coarsened and lost."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field

MOST_NAMED = 5
POOR_DB = 20


@dataclass(frozen=True)
class Report:
    input: str  # how the input becomes spike trains
    converted: bool  # from ReLU-like activations
    window: int | None  # of the spike trains that conversion made
    calibration_frames: int
    host_nodes: list[str]  # the tail, each as "Type name"
    weight_bits: dict[str, int]  # layers whose weights the accumulator cut to fewer than 8 bits
    narrowed_bits: dict[str, int]  # layers that drop this many bits of a membrane that they read
    neuron_window: int | None = None  # the longest of the model's own hidden neurons
    clipped_window: int | None = None  # what they were cut to
    output_snr_db: dict[str, float] = field(default_factory=dict)  # against the float model, on a few of the frames
    layer_snr_db: dict[str, float] = field(default_factory=dict)  # of the core's outputs, if only that layer is rounded
    refined_layers: list[str] = field(default_factory=list)  # with 15-bit weights and longer spike trains

    def lines(self) -> list[str]:
        lines = [f"Input: {self.input}."]
        if self.converted:
            lines.append(
                f"Converted with a window of {self.window} steps, calibrated on {self.calibration_frames} frames."
            )
        if self.clipped_window:
            lines.append(
                f"Windows of up to {self.neuron_window} steps are clipped to {self.clipped_window}: check with eval."
            )
        if self.output_snr_db:
            lines.append(f"Signal to error against the float model: {_worst(self.output_snr_db, '{:.1f} dB')}.")
        if self.layer_snr_db:
            lines.append(
                f"Layers that cause the most error, each rounded alone: {_worst(self.layer_snr_db, '{:.1f} dB')}."
            )
        if self.refined_layers:
            lines.append(f"Given more precision, at about twice the cost: {', '.join(map(repr, self.refined_layers))}.")
        if self.converted and min(self.output_snr_db.values(), default=POOR_DB) < POOR_DB:
            lines.append(
                "That is a poor match. Use more and typical frames, or a longer --window, and check with eval."
            )
        if self.weight_bits:
            lines.append(f"Weights coarsened to fit the accumulator: {_worst(self.weight_bits, '{} bits')}.")
        if self.narrowed_bits:
            dropped = _worst(self.narrowed_bits, "{} bits", highest_first=True)
            lines.append(f"Lowest bits dropped from the membranes that a layer reads: {dropped}.")
        if self.host_nodes:
            kinds = Counter(node.split()[0] for node in self.host_nodes)
            listed = ", ".join(kind if count == 1 else f"{count} × {kind}" for kind, count in kinds.items())
            lines.append(f"The host runs, outside all counts: {listed}.")
            if weighted := [node for node in self.host_nodes if node.split()[0] in ("Conv", "MatMul")]:
                lines.append(f"Among them, with the fixed weights of box decoding: {', '.join(weighted)}.")
        return lines


def _worst(figures: Mapping[str, float], form: str, *, highest_first: bool = False) -> str:
    ranked = sorted(figures, key=figures.__getitem__, reverse=highest_first)
    named = ", ".join(f"{form.format(figures[name])} in {name!r}" for name in ranked[:MOST_NAMED])
    return named + (f" and {len(ranked) - MOST_NAMED} more" if len(ranked) > MOST_NAMED else "")
