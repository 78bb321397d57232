"""Where long work runs: in this process, or on an `Executor` of local processes or of a Dask cluster."""

import signal
import threading
import time
import uuid
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Executor
from contextlib import ExitStack
from typing import Any, Self, TypeVar

from spikedet.support.cores import usable_cores
from spikedet.support.errors import SpikedetError
from spikedet.support.extras import need_extra
from spikedet.support.result_cache import Record, ResultCache, code_fingerprint

MAX_DEFAULT_PROCESSES, MAX_PROCESSES = 16, 1024
WORTH_PROCESSES_SECONDS = 8  # Less work is done here before they have repaid their start.
CLUSTER_SECONDS = 30  # A cluster has this long to answer, and to have a worker.
ORPHAN_SECONDS = 30  # An idle process ends after this long, even if this one was killed.

Piece = TypeVar("Piece")

_started = threading.local()


class Workers:
    """`count` processes, or the Dask scheduler at `cluster`. With neither, processes start if the work proves long."""

    def __init__(self, count: int | None = None, cluster: str | None = None) -> None:
        if count is not None and cluster is not None:
            raise SpikedetError("A cluster has its own workers. Give --workers or --cluster, not both.")
        if count is not None and not 1 <= count <= MAX_PROCESSES:
            raise SpikedetError(f"--workers is from 1 to {MAX_PROCESSES:,}, not {count}.")
        if cluster is not None and not cluster.strip():
            raise SpikedetError("--cluster takes a Dask scheduler's address, such as tcp://127.0.0.1:8786.")
        if cluster:
            need_extra("A cluster", "dask", "Dask", "distributed")
        self._count, self._cluster = count, cluster
        self._executor: Executor | None = None
        self._share: Callable[[bytes], Any] = bytes
        self._cleanup = ExitStack()

    def __enter__(self) -> Self:
        if self._cluster:
            self._connect()
        elif self._count:
            self._start_processes(self._count)
        return self

    def __exit__(self, *exception: object) -> None:
        self._cleanup.close()

    def map(
        self,
        start: Callable[[], Callable[[Piece], Record]],
        here: Callable[[Piece], Record],
        pieces: Mapping[str, Piece],
        cache: ResultCache,
        uses_all_cores: bool = False,
    ) -> Iterator[Record]:
        """Give each named piece's result in order: from the cache, or else worked out and put there.

        `here` does a piece in this process. `start` is sent to any other, and called once to make the same function.
        """
        kept = {name: cache.get(name) for name in pieces}
        left = [piece for name, piece in pieces.items() if kept[name] is None]
        fresh = self._results(start, here, left, may_grow=not (uses_all_cores or self._count or self._cluster))
        for name in pieces:
            if (result := kept.pop(name)) is None:
                result = next(fresh)
                cache.put(name, result)
            yield result

    def _results(
        self, start: object, here: Callable[[Piece], Record], pieces: list[Piece], may_grow: bool
    ) -> Iterator[Record]:
        seconds = [0.0, 0.0]
        for done, piece in enumerate(pieces):
            if may_grow and not self._executor and min(seconds[-2:]) * (len(pieces) - done) > WORTH_PROCESSES_SECONDS:
                self._start_processes(min(usable_cores(), MAX_DEFAULT_PROCESSES))
            if self._executor:
                yield from self._elsewhere(self._executor, start, pieces[done:])
                return
            began = time.monotonic()
            result = here(piece)
            seconds.append(time.monotonic() - began)
            yield result

    def _elsewhere(self, executor: Executor, start: object, pieces: list[Piece]) -> Iterator[Record]:
        import cloudpickle

        try:
            job = self._share(cloudpickle.dumps(start)), uuid.uuid4().hex, code_fingerprint()
            futures = [executor.submit(_perform, *job, piece) for piece in pieces][::-1]
            while futures:
                yield futures.pop().result()
        except SpikedetError:
            raise
        except Exception as error:
            remedy = "Check that it has spikedet and enough memory" if self._cluster else "Try fewer --workers"
            raise SpikedetError(f"A worker failed with {error!r}. {remedy}; the same command resumes.") from error

    def _start_processes(self, count: int) -> None:
        if count == 1:
            return
        import loky

        self._executor = pool = loky.ProcessPoolExecutor(
            count,
            timeout=ORPHAN_SECONDS,
            initializer=signal.signal,
            initargs=(signal.SIGINT, signal.SIG_IGN),  # This process hears Ctrl-C, and ends the others.
            env={"OMP_NUM_THREADS": "1"},
        )
        self._cleanup.callback(pool.shutdown, kill_workers=True)

    def _connect(self) -> None:
        from distributed import Client

        with ExitStack() as connection:
            try:
                client = connection.enter_context(Client(self._cluster, timeout=CLUSTER_SECONDS, set_as_default=False))
                client.wait_for_workers(1, CLUSTER_SECONDS)
            except (OSError, ValueError) as error:
                raise SpikedetError(
                    f"Cannot use the Dask cluster at {self._cluster}: {error}. Give the address of a scheduler that "
                    "has workers, such as tcp://127.0.0.1:8786."
                ) from error
            self._cleanup.push(connection.pop_all())
        self._executor = client.get_executor()
        self._share = lambda job: client.scatter([job], broadcast=True, hash=False)[0]


def _perform(job: bytes, job_id: str, code: str, piece: object) -> Record:
    """This runs on a worker, each of whose threads starts a job once."""
    import cloudpickle

    if code != code_fingerprint():
        raise SpikedetError("A worker has another spikedet, NumPy, OpenCV or onnxruntime. Install the same everywhere.")
    if getattr(_started, "job_id", None) != job_id:
        _started.do = cloudpickle.loads(job)()
        _started.job_id = job_id
    return _started.do(piece)
