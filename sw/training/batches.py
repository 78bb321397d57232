"""Decides which pictures each device sees in each step, and loads them."""

from collections.abc import Iterator, Sequence
from typing import Any

import torch
from lightning.fabric import Fabric
from torch import Tensor

from spikedet.support.cores import usable_cores
from spikedet.sw.training.augment import Pictures, WholeFrame

MOST_WORKERS = 8
WHOLE_FRAME_PERIOD = 3  # While a network of crops settles, one step in this many sees whole frames.


class Batches:
    """A step's share of the batch goes through the network in `passes` parts, so that it fits the device."""

    def __init__(self, fabric: Fabric, pictures: Pictures) -> None:
        self.fabric, self.pictures, self.recipe = fabric, pictures, pictures.recipe
        self.steps = self.recipe.epochs * pictures.steps_per_epoch
        self.settling_step = self.steps - round(self.recipe.settling * self.steps)
        share = self.recipe.batch // fabric.world_size
        self.passes = min(-(-share // self.recipe.device_batch), share // 2)
        self.pass_size = share // self.passes

    def shows_whole_frames(self, step: int) -> bool:
        """Attention averages over a frame, which is far emptier than a crop that was placed on an object."""
        is_due = step % self.pictures.steps_per_epoch % WHOLE_FRAME_PERIOD == 1
        return self.pictures.framing.cropped and step >= self.settling_step and is_due

    def of_steps(self, steps: range) -> Iterator[tuple[Tensor, Any]]:
        """Give the frames and the targets of each pass."""
        batch, rank, ranks = self.recipe.batch, self.fabric.global_rank, self.fabric.world_size
        passes = [
            (step, range(step * batch + rank, (step + 1) * batch, ranks)[part :: self.passes])
            for step in steps
            for part in range(self.passes)
        ]
        return self._load([self._whole(each) if self.shows_whole_frames(step) else each for step, each in passes])

    def before(self, step: int, count: int, *, whole_frames: bool = False) -> Iterator[Tensor]:
        """Give `count` batches of frames that end at `step` if they can. They are the same on every device."""
        first = max(0, step * self.recipe.batch - count * self.pass_size)
        starts = range(first, first + count * self.pass_size, self.pass_size)
        numbers = [range(start, start + self.pass_size) for start in starts]
        return (frames for frames, _ in self._load([self._whole(each) if whole_frames else each for each in numbers]))

    def _whole(self, numbers: range) -> list[WholeFrame]:
        """Choose whole frames with about as many pixels as these pictures have."""
        _, height, width = self.pictures.framing.shape
        count = max(1, round(len(numbers) * self.pictures.side**2 / (height * width)))
        return [WholeFrame(number) for number in numbers[:count]]

    def _load(self, keys: Sequence[Sequence[Any]]) -> Iterator[tuple[Tensor, Any]]:
        on_cpu = self.fabric.device.type == "cpu"  # There the network needs every core, and loading is a small part.
        loader = torch.utils.data.DataLoader(
            self.pictures,
            batch_sampler=[list(each) for each in keys],
            collate_fn=self.pictures.collate,
            num_workers=0 if on_cpu else min(MOST_WORKERS, usable_cores() // self.fabric.world_size),
            pin_memory=self.fabric.device.type == "cuda",
        )
        for pixels, targets in loader:
            pixels, targets = self.fabric.to_device((pixels, targets))
            yield pixels.permute(0, 3, 1, 2).float().div_(self.pictures.framing.preprocessing.divisor), targets
