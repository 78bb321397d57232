"""RVT-T, the recurrent vision transformer of Gehrig and Scaramuzza (2023). It has no spikes, and does not compile."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from spikedet.sw.nn.neuron import replace_neurons
from spikedet.sw.nn.yolox import YoloxHead, YoloxNeck

WIDTHS, HEAD_WIDTH, COARSEST_STRIDE = (32, 64, 128, 256), 32, 32
MOST_COUNTS = 10

State = tuple[Tensor, Tensor]  # These are an LSTM's h and c.


class PartitionAttention(nn.Module):
    """Attention and an MLP among `size` positions, which are a window or else a grid spread over the map."""

    def __init__(self, width: int, grid: bool) -> None:
        super().__init__()
        self.grid = grid
        self.norm = nn.LayerNorm(width) if grid else nn.Identity()
        self.qkv, self.project = nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.mlp = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width)
        )
        self.scales = nn.Parameter(torch.full((2, width), 1e-5))

    def forward(self, values: Tensor, size: tuple[int, int]) -> Tensor:
        """`values` are batch × height × width × channels."""
        rows, columns = ((side, -1) if self.grid else (-1, side) for side in size)
        split = self.norm(values).unflatten(2, columns).unflatten(1, rows)
        axes = (1, 3) if self.grid else (2, 4)
        parts = split.movedim(axes, (3, 4))
        heads = self.qkv(parts.flatten(3, 4).flatten(0, 2)).unflatten(2, (-1, HEAD_WIDTH)).transpose(1, 2)
        mixed = functional.scaled_dot_product_attention(*heads.chunk(3, 1)).transpose(1, 2).reshape(parts.shape)
        values = values + self.scales[0] * self.project(mixed).movedim((3, 4), axes).reshape(values.shape)
        return values + self.scales[1] * self.mlp(values)


class RecurrentStage(nn.Module):
    def __init__(self, inputs: int, width: int, stride: int) -> None:
        super().__init__()
        self.down = nn.Conv2d(inputs, width, 2 * stride - 1, stride, stride - 1, bias=False)
        self.norm = nn.LayerNorm(width)
        self.blocks = nn.ModuleList(PartitionAttention(width, grid) for grid in (False, True))
        self.gates = nn.Conv2d(2 * width, 4 * width, 1)

    def forward(self, values: Tensor, state: State | None, size: tuple[int, int]) -> State:
        values = self.norm(self.down(values).movedim(1, -1))
        for block in self.blocks:
            values = block(values, size)
        values = values.movedim(-1, 1)
        hidden, cell = state or (torch.zeros_like(values), torch.zeros_like(values))
        forget, admit, emit, candidate = self.gates(torch.cat([values, hidden], 1)).chunk(4, 1)
        cell = forget.sigmoid() * cell + admit.sigmoid() * candidate.tanh()
        return emit.sigmoid() * cell.tanh(), cell


class RVT(nn.Module):
    """Its input holds `frames` frames along the channels, the newest first. It detects in the newest.

    Its state starts at zero with the oldest frame. `step` carries the state through a sequence of any length.
    """

    nms_iou = 0.45

    def __init__(
        self, classes: int = 2, channels: int = 20, *, frames: int = 1, most_counts: int | None = MOST_COUNTS
    ) -> None:
        super().__init__()
        self.frames, self.most_counts = frames, most_counts
        self.stages = nn.ModuleList(map(RecurrentStage, (channels // frames, *WIDTHS), WIDTHS, (4, 2, 2, 2)))
        self.neck = YoloxNeck(WIDTHS[1], 1)
        self.head = YoloxHead(WIDTHS[1:], classes)
        replace_neurons(self, nn.SiLU)

    def step(self, frame: Tensor, states: Sequence[State] = ()) -> list[State]:
        """Attention is among as many positions as the coarsest map has, which is 8 × 10 for Gen1."""
        size = frame.shape[2] // COARSEST_STRIDE, frame.shape[3] // COARSEST_STRIDE
        values, result = frame.clamp(max=self.most_counts) if self.most_counts else frame, []
        for number, stage in enumerate(self.stages):
            result.append(stage(values, states[number] if states else None, size))
            values = result[-1][0]
        return result

    def detect(self, states: Sequence[State]) -> tuple[Tensor, ...]:
        return self.head(self.neck([hidden for hidden, _ in states[1:]]))

    def forward(self, frames: Tensor) -> tuple[Tensor, ...]:
        states: list[State] = []
        for frame in reversed(frames.chunk(self.frames, 1)):
            states = self.step(frame, states)
        return self.detect(states)
