"""The shape of a frame. The host always holds frames with their channels first, whatever the model takes."""

from typing import Self

import numpy as np


class FrameShape(tuple[int, ...]):
    """A frame's sides with the channels first and no batch axis, and how the model itself wants its frames."""

    channels_last: bool = False
    takes_integers: bool = False

    @classmethod
    def of_model(cls, sides: tuple[int, ...], *, channels_last: bool, takes_integers: bool = False) -> Self:
        """Make it from the sides as the model has them."""
        shape = cls((sides[-1], *sides[:-1]) if channels_last else sides)
        shape.channels_last, shape.takes_integers = channels_last, takes_integers
        return shape

    @property
    def in_model(self) -> tuple[int, ...]:
        return (*self[1:], self[0]) if self.channels_last else tuple(self)

    def to_model(self, frames: np.ndarray) -> np.ndarray:
        """Arrange a batch of the host's frames as the model takes it."""
        return np.moveaxis(frames, 1, -1) if self.channels_last else frames

    def from_model(self, frames: np.ndarray) -> np.ndarray:
        """Arrange a batch of the model's frames as the host holds it."""
        return np.moveaxis(frames, -1, 1) if self.channels_last else frames
