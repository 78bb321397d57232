"""A frame's work as a list of kernel calls, made once and then run without Python, on any number of threads."""

import ctypes
import inspect
import itertools
import math
from collections.abc import Callable, Hashable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any, NamedTuple, TypeVar, get_origin

import numpy as np
from numpy.typing import DTypeLike, NDArray

from spikedet.sim.kernels.builder import WORD, KernelBuilder, Value, Variable
from spikedet.sim.kernels.jit import Compiled, compile_kernel
from spikedet.support.alignment import round_up
from spikedet.support.errors import SpikedetError

LINE_BYTES = 64
SLACK_BYTES = 512  # on both sides of every array, since kernels read whole vectors
MAX_ARRAY_BYTES = 2**32
BANDS_PER_THREAD = 2
EAGER_LOOKS = 20_000  # some microseconds, which is all that most waits take; after that, others may have the core

Kernel = Callable[..., None]
Call = tuple[int, int]  # where a kernel's machine code and its arguments are

Word = TypeVar("Word")
"""A field of a group of parameters. The caller gives an integer or an array, and the kernel sees a `Value`."""


class Band(NamedTuple):
    """A kernel's first parameter: the rows that this call is for, and the memory of the thread that runs it."""

    builder: KernelBuilder
    scratch: Value
    first: Value
    rows: Value


class _Task(NamedTuple):
    first_call: int
    calls: int
    first_row: int
    rows: int
    after: int  # starts once so many awaited tasks are done
    awaited: int


def allocate(shape: tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]:
    """Return zeros that start on a cache line and have slack around them."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    if size > MAX_ARRAY_BYTES:
        raise SpikedetError(
            f"Simulating this program needs an array of {size / 2**30:.0f} GiB, and the limit is "
            f"{MAX_ARRAY_BYTES // 2**30} GiB. Compile the model for a smaller input."
        )
    memory = np.zeros(size + 2 * SLACK_BYTES + LINE_BYTES, np.uint8)
    start = SLACK_BYTES + -memory.ctypes.data % LINE_BYTES
    return memory[start : start + size].view(dtype).reshape(shape)


class Plan:
    """Calls are added in order. After `finish`, each `run` makes them all."""

    def __init__(self, threads: int) -> None:
        self.threads = threads
        self._kept: list[object] = []  # arrays and machine code, of which calls hold only the addresses
        self._calls: list[Call] = []
        self._tasks: list[_Task] = []
        self._awaited = 0
        self._scratch_bytes = 0

    def call(self, kernel: Kernel, **arguments: Any) -> Call:
        """Bind a kernel's arguments. Its keyword-only parameters are compiled in.

        Each other parameter takes an integer, an array (by its address) or a named tuple of those.
        """
        groups, options = _parameters(kernel)
        compiled = _compile(kernel, tuple((name, arguments[name]) for name in options))
        self._kept.append(compiled)
        fields = [
            field for name, group in groups.items() for field in (arguments[name] if group else [arguments[name]])
        ]
        return compiled.address, self._word(np.array(list(map(self._word, fields)), np.int64))

    def _word(self, argument: int | NDArray[Any]) -> int:
        if not isinstance(argument, np.ndarray):
            return argument
        self._kept.append(argument)
        return argument.ctypes.data

    def bands(self, height: int, most_rows: int) -> list[range]:
        count = -(-height // max(most_rows, 1))
        if self.threads > 1:
            count = min(round_up(count, BANDS_PER_THREAD * self.threads), height)
        return [range(height * index // count, height * (index + 1) // count) for index in range(count)]

    def add(self, calls: Sequence[Call], bands: Iterable[range], scratch_bytes: int, awaited: bool = True) -> None:
        """Make these calls for each band, once all awaited work that was added before is done."""
        tasks = [_Task(len(self._calls), len(calls), band.start, len(band), self._awaited, awaited) for band in bands]
        self._calls += calls
        self._tasks += tasks
        self._awaited += awaited * len(tasks)
        self._scratch_bytes = max(self._scratch_bytes, scratch_bytes)

    def finish(self) -> None:
        self.scratches = [allocate((self._scratch_bytes,), np.uint8) for _ in range(self.threads)]
        self._scratch_addresses = [scratch.ctypes.data for scratch in self.scratches]
        self._helpers = ThreadPoolExecutor(self.threads)
        self._progress = np.zeros(2, np.int64)
        tasks, calls = (self._word(np.array(table, np.int64)) for table in (self._tasks, self._calls))
        self._shared = (tasks, calls, len(self._tasks), self._word(self._progress))
        self._work, compiled = _worker()
        self._kept.append(compiled)

    def run(self) -> None:
        self._progress[:] = 0
        mine, *others = self._scratch_addresses
        helpers = []
        try:
            for scratch in others:
                helpers.append(self._helpers.submit(self._take_tasks, scratch))
            self._take_tasks(mine)
        finally:
            for helper in helpers:
                if not helper.cancel():
                    helper.result()

    def _take_tasks(self, scratch: int) -> None:
        self._work(*self._shared, scratch)


@cache
def _parameters(kernel: Kernel) -> tuple[dict[str, Any], list[str]]:
    """Return the named tuple of each parameter after the band, or None if it is one word; and the options' names."""
    found = inspect.getfullargspec(kernel)
    return {name: get_origin(found.annotations[name]) for name in found.args[1:]}, found.kwonlyargs


def record(kernel: Kernel, **options: Hashable) -> KernelBuilder:
    builder, groups = KernelBuilder(kernel.__name__, 4), _parameters(kernel)[0].values()
    address, *band = builder.parameters
    words = ((address + offset).load() for offset in itertools.count(0, 8))
    arguments = [group(*(next(words) for _ in group._fields)) if group else next(words) for group in groups]
    kernel(Band(builder, *band), *arguments, **options)
    return builder


@cache
def _compile(kernel: Kernel, options: tuple[tuple[str, Hashable], ...]) -> Compiled:
    return compile_kernel(record(kernel, **dict(options)))


@cache
def _worker() -> tuple[Callable[..., None], Compiled]:
    """Each thread takes the next task that nobody has, so one that starts late or never holds up no other."""
    builder = KernelBuilder("worker", 5)
    tasks, calls, count, progress, scratch = builder.parameters
    taken, done = progress.pointer(WORD), (progress + 8).pointer(WORD)

    def take() -> Value:
        return builder.emit("atomic_rmw", "add", taken, builder.constant(1).node, "monotonic")

    index = Variable(take())
    with builder.repeat(lambda: index < count):
        fields = len(_Task._fields)
        first_call, call_count, first_row, rows, after, awaited = (tasks + index * (8 * fields)).load_words(fields)
        looks = Variable(builder.constant(0))
        with builder.repeat(lambda: builder.emit("load_atomic", done, "acquire", 8) < after):
            looks.set(looks + 1)
            with builder.when(looks > EAGER_LOOKS):
                builder.call_c("yield")
        for call in builder.range(call_count):
            kernel, arguments = (calls + (first_call + call) * 16).load_words(2)
            builder.call(kernel, arguments, scratch, first_row, rows)
        builder.emit("atomic_rmw", "add", done, awaited.node, "release")
        index.set(take())
    compiled = compile_kernel(builder)
    return ctypes.CFUNCTYPE(None, *[ctypes.c_int64] * 5)(compiled.address), compiled
