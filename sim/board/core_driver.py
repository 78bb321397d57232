"""Drives a spikedet core through its registers, and runs a packaged model on one that is mapped into memory.

`spikedet package` copies this file, so it needs only NumPy and Python 3.8. The serial board's driver uses `Core` too.

    model = Model.on_pynq("spikedet_net.json", overlay.spikedet_axi_0)  # or Model.on_uio(..., "/dev/uio0")
    outputs = model.run(frame)
"""

from __future__ import annotations

import json
import mmap
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import numpy as np

START, ABORT = 1, 2  # These are CONTROL's bits.
POLL_SECONDS = 0.0002


class CoreError(Exception):
    """The core is not the program's, or did not finish."""


class Bus(Protocol):
    def read_words(self, offsets: Sequence[int]) -> list[int]: ...
    def write_word(self, offset: int, value: int) -> None: ...


class Core:
    """`table` has each register's offset and number of words, and each status code's name and meaning."""

    def __init__(self, bus: Bus, table: Mapping[str, Any], name: str) -> None:
        self.bus, self.name = bus, name
        self._registers, self._statuses = table["registers"], table["statuses"]

    def read(self, *names: str) -> list[int]:
        places = [self._registers[name] for name in names]
        words = iter(self.bus.read_words([offset + 4 * word for offset, count in places for word in range(count)]))
        return [sum(next(words) << 32 * word for word in range(count)) for _, count in places]

    def write(self, name: str, value: int) -> None:
        self.bus.write_word(self._registers[name][0], value)

    def take_over(self, signature: int, base: int, cycle_limit: int) -> None:
        """Check the core, stop whatever an earlier host left running, and point it at a program."""
        found, cycles = self.read("SIGNATURE", "CYCLES")
        if found != signature:
            raise CoreError(f"The program is for another core than the one on {self.name}.")
        self.write("CONTROL", ABORT)
        self._stopped(cycles + cycle_limit, lambda cycles: None)
        for register, value in (("BASE", base), ("INPUTS", 0), ("OUTPUTS", 0)):
            self.write(register, value)

    def start(self) -> None:
        self.write("CONTROL", START)

    def finish(self, cycle_limit: int, while_running: Callable[[int], object]) -> None:
        """Wait for the frame. `while_running` is told the cycles so far."""
        name, meaning = self._stopped(cycle_limit, while_running)
        if name != "DONE":
            raise CoreError(f"The core on {self.name} stopped with {name}. {meaning}.")

    def _stopped(self, cycle_limit: int, while_running: Callable[[int], object]) -> Sequence[str]:
        while True:
            status, cycles = self.read("STATUS", "CYCLES")
            if self._statuses[status][0] != "RUNNING":
                return self._statuses[status]
            if cycles > cycle_limit:
                self.write("CONTROL", ABORT)
                raise CoreError(f"The core on {self.name} does not stop.")
            while_running(cycles)


class MappedBus(NamedTuple):
    words: Any  # This is indexed by the word, and makes one access of 32 bits for each.

    def read_words(self, offsets: Sequence[int]) -> list[int]:
        return [int(self.words[offset // 4]) for offset in offsets]

    def write_word(self, offset: int, value: int) -> None:
        self.words[offset // 4] = value


class Memory(NamedTuple):
    """Bytes that the core sees at `bus_address`, and the calls that keep the processor's caches in step with them."""

    content: np.ndarray
    bus_address: int
    flush: Callable[[], object] = lambda: None
    invalidate: Callable[[], object] = lambda: None


class Model:
    """`description` is a package's .json file, with the .bin file of the same name beside it."""

    def __init__(self, description: str | Path, bus: Bus, allocate: Callable[[int], Memory], name: str) -> None:
        self.about = about = json.loads(Path(description).read_text(encoding="utf-8"))
        self.core, self._page = Core(bus, about, name), about["alignment"]
        size = self._whole_pages(about["memory_bytes"])
        self._memory = memory = allocate(size)
        if memory.bus_address % self._page or memory.bus_address + size > 2**32 or len(memory.content) < size:
            raise CoreError(f"The model needs {size:,} bytes below 4 GiB, at a multiple of {self._page}.")
        image = Path(description).with_suffix(".bin").read_bytes()
        if len(image) != about["image_bytes"]:
            raise CoreError(f"The .bin file beside {description} is not its own. Copy both again.")
        self.core.take_over(about["signature"], memory.bus_address, about["cycle_limit"])
        # Uncached memory may allow only aligned accesses, so whole pages go to and from a copy.
        self._copy = np.zeros(size, np.uint8)
        self._copy[: len(image)] = np.frombuffer(image, np.uint8)
        memory.content[:size] = self._copy
        memory.flush()
        self._state: dict[int, np.ndarray] = {}

    @classmethod
    def on_pynq(cls, description: str | Path, ip: Any) -> Model:
        """`ip` is the core in a loaded overlay."""
        import pynq

        def allocate(size: int) -> Memory:
            buffer = pynq.allocate((size,), np.uint8)
            return Memory(buffer, buffer.device_address, buffer.flush, buffer.invalidate)

        return cls(description, MappedBus(ip.mmio.array), allocate, "the overlay")

    @classmethod
    def on_uio(cls, description: str | Path, device: str | Path, sysfs: str | Path = "/sys/class/uio") -> Model:
        """The device's first map is the core's registers, and its second is memory that is reserved for the core."""

        def mapped(index: int) -> Memory:
            folder = Path(sysfs, Path(device).resolve().name, "maps", f"map{index}")
            address, size = (int((folder / name).read_text(), 16) for name in ("addr", "size"))
            with Path(device).open("r+b", buffering=0) as file:
                content = mmap.mmap(file.fileno(), size, offset=index * mmap.PAGESIZE)
            return Memory(np.frombuffer(content, np.uint8), address)

        return cls(description, MappedBus(mapped(0).content.view(np.uint32)), lambda size: mapped(1), str(device))

    def run(self, frame: np.ndarray) -> dict[str, np.ndarray]:
        """Return the core's outputs for one frame, by name.

        `frame` is floats of channels × height × width, or uint8 pixels of height × width (× RGB) at the frame's size.
        """
        self.start(frame)
        return self.finish()

    def start(self, frame: np.ndarray) -> None:
        for tensor in self.about["inputs"]:
            stored = self._stored(tensor, np.asarray(frame)).transpose(1, 2, 0)
            for byte, plane in enumerate(self._planes(tensor)):
                plane[...] = stored >> 8 * byte & 0xFF
        pages = self._pages("inputs")
        self._memory.content[pages] = self._copy[pages]
        self._memory.flush()
        self.core.start()

    def finish(self) -> dict[str, np.ndarray]:
        self.core.finish(self.about["cycle_limit"], lambda cycles: time.sleep(POLL_SECONDS))
        self._memory.invalidate()
        pages, outputs = self._pages("outputs"), {}
        self._copy[pages] = self._memory.content[pages]
        for index, tensor in enumerate(self.about["outputs"]):
            stored = sum(plane.astype(np.uint32) << 8 * byte for byte, plane in enumerate(self._planes(tensor)))
            values = np.transpose(stored, (2, 0, 1)).astype(np.float32) - _each(tensor["zero"])
            values *= _each(tensor["scale"])
            if any(each["state_from"] == index for each in self.about["inputs"]):
                self._state[index] = values
            else:
                outputs[tensor["name"]] = values.reshape(tensor["shape"])
        return outputs

    def forget(self) -> None:
        """Have the next frame begin a new recording."""
        self._state.clear()

    def _stored(self, tensor: Mapping[str, Any], frame: np.ndarray) -> np.ndarray:
        shape = tensor["channels"], tensor["height"], tensor["width"]
        if tensor["state_from"] >= 0:
            frame = self._state.get(tensor["state_from"], np.zeros(shape, np.float32))
        elif frame.dtype == np.uint8 and tensor["from_pixel"] and np.atleast_3d(frame).shape == (*shape[1:], shape[0]):
            planes = np.atleast_3d(frame).transpose(2, 0, 1)[:: -1 if self.about["bgr"] else 1]
            table = np.array(tensor["from_pixel"], np.uint32).reshape(-1, 256)
            return table[np.arange(shape[0])[:, None, None], planes]
        elif frame.dtype == np.uint8 or not _has_channels_first(frame, shape, tensor["shape"]):
            raise CoreError(f"The model takes floats of the shape {shape}, not {frame.dtype} of {frame.shape}.")
        elif np.isnan(frame).any():
            raise CoreError("The frame holds NaN. Give it numbers.")
        values, scale, zero = frame.astype(np.float32).reshape(shape), _each(tensor["scale"]), _each(tensor["zero"])
        if tensor["tie_origin"]:
            shift = zero - _each(tensor["tie_origin"])
            values = (np.rint(values / scale + shift) - shift) * scale
        return np.clip(values / scale + (zero + np.float32(0.5)), 0, tensor["ceiling"]).astype(np.uint32)

    def _planes(self, tensor: Mapping[str, Any]) -> list[np.ndarray]:
        """Return a view of height × width × channels for each byte of the tensor's values."""
        channels, count = tensor["channels"], tensor["value_bytes"]
        shape, steps = (tensor["height"], tensor["width"], channels), (tensor["row_step"], count * channels, 1)
        return [
            np.ndarray(shape, np.uint8, self._copy, tensor["offset"] + byte * channels, steps) for byte in range(count)
        ]

    def _pages(self, block: str) -> slice:
        start = self.about[f"{block}_offset"]
        return slice(start // self._page * self._page, self._whole_pages(start + self.about[f"{block}_bytes"]))

    def _whole_pages(self, size: int) -> int:
        return -(-size // self._page) * self._page


def _each(per_channel: Sequence[float]) -> np.ndarray:
    return np.array(per_channel, np.float32)[:, None, None]


def _has_channels_first(frame: np.ndarray, shape: Sequence[int], source_shape: Sequence[int]) -> bool:
    """The source model's shape serves too if it only splits the channels, as a sequence does into time steps."""
    sides, plane = _sides(frame.shape), _sides(shape[1:])
    return sides == _sides(shape) or (sides == _sides(source_shape) and sides[len(sides) - len(plane) :] == plane)


def _sides(shape: Sequence[int]) -> tuple[int, ...]:
    return tuple(side for side in shape if side != 1)
