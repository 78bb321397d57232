"""What a user may state about the host's side of a run, in place of what the model says or leaves open.

Each field is a keyword of every verb that takes its group. The command line's are in `spikedet.cli.options`.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, get_args

import numpy as np

from spikedet.spec.host import Preprocessing, TaskName
from spikedet.support.errors import SpikedetError
from spikedet.sw.events.noise import MAX_LEVEL, Noise
from spikedet.sw.events.recording import Size, Stated, TimeUnit

Protocol = Literal["gen1", "none"]

Decoder = Callable[[Mapping[str, np.ndarray]], tuple[np.ndarray, np.ndarray]]
"""It turns a frame's outputs into boxes (n × 4: x1, y1, x2, y2 in the frame's pixels) and scores (n × classes)."""


@dataclass(frozen=True, kw_only=True)
class SourceOptions:
    """How inputs become frames."""

    preprocessing: Preprocessing | Mapping[str, Any] | None = None
    slicing: Mapping[str, Any] | None = None  # Its keys are `window_ms`, `slices` and `mask`.
    step_ms: float | None = None  # A recording gives a frame this often, or else one for each window.
    time_unit: TimeUnit | None = None
    sensor_size: Size | None = None  # The width comes first.

    @property
    def stated(self) -> Stated:
        return Stated(self.time_unit, self.sensor_size)

    def check(self) -> None:
        _ = self.stated
        if self.step_ms is not None and not 0.001 <= self.step_ms <= 1e9:
            raise SpikedetError(f"The step is at least 0.001 ms, not {self.step_ms}.")


@dataclass(frozen=True, kw_only=True)
class TaskOptions:
    """How outputs become predictions."""

    task: TaskName | None = None
    names: Sequence[str] | Path | None = None
    decoder: Decoder | str | None = None
    nms_iou: float | None = None

    def check(self) -> None:
        if self.task not in (None, *get_args(TaskName)):
            raise SpikedetError(f"There is no task {self.task!r}. Choose one of: {', '.join(get_args(TaskName))}.")
        if self.nms_iou is not None and not 0 < self.nms_iou <= 1:
            raise SpikedetError(f"The overlap for NMS is above 0 and at most 1, not {self.nms_iou}.")


@dataclass(frozen=True, kw_only=True)
class ScoringOptions:
    """The conditions under which a validation split is scored."""

    protocol: Protocol | None = None
    noise: Noise | None = None
    noise_level: float = 1.0
    classes_by_position: bool = False

    def check(self) -> None:
        if self.protocol not in (None, *get_args(Protocol)) or self.noise not in (None, *get_args(Noise)):
            raise SpikedetError("The protocol is gen1 or none, and the noise is random, background, still or mixed.")
        if not 0 <= self.noise_level <= MAX_LEVEL:
            raise SpikedetError(
                f"The noise level is 0 to {MAX_LEVEL} random events for each real one, not {self.noise_level}."
            )


@dataclass(frozen=True, kw_only=True)
class HostOptions(SourceOptions, TaskOptions, ScoringOptions):
    """All of them as one value, which is checked once."""

    def __post_init__(self) -> None:
        for group in (SourceOptions, TaskOptions, ScoringOptions):
            group.check(self)
