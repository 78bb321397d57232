"""Where long work runs: in this process, in others on the local cores, or on a Dask cluster."""

import importlib.util
import signal
import threading
import time
import uuid
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import cached_property
from typing import Any, Self, TypeVar

from spikedet.api.resuming import Shelf, code_fingerprint
from spikedet.support.errors import SpikedetError

MAX_DEFAULT_PROCESSES, MAX_PROCESSES = 16, 1024
WORTH_PROCESSES_SECONDS = 8  # less work is done here before they have repaid their start
CLUSTER_SECONDS = 30  # to answer, and to have a worker
ORPHAN_SECONDS = 30  # after which an idle process ends, even if this one was killed

Task = TypeVar("Task")
Result = Mapping[str, Any]  # as JSON holds it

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
        if cluster and not importlib.util.find_spec("distributed"):
            raise SpikedetError("A cluster needs Dask. Install spikedet with its `dask` extra: pip install '.[dask]'")
        self._count, self._cluster = count, cluster
        self._elsewhere = bool(cluster) or (count or 1) > 1
        self._cleanup = ExitStack()

    def __enter__(self) -> Self:
        if self._cluster:
            self._client = self._connect()
        return self

    def __exit__(self, *exception: object) -> None:
        self._cleanup.close()

    def map(
        self,
        start: Callable[[], Callable[[Task], Result]],
        here: Callable[[Task], Result],
        tasks: Mapping[str, Task],
        shelf: Shelf,
        uses_all_cores: bool = False,
    ) -> Iterator[Result]:
        """Each named task's result, in order: from the shelf, or else worked out and put there.

        `here` does a task in this process. `start` is sent to any other, and called once to make the same function.
        """
        kept = {name: shelf.get(name) for name in tasks}
        left = {name: task for name, task in tasks.items() if kept[name] is None}
        futures: dict[str, Any] = {}
        seconds = [0.0, 0.0]
        for name, task in tasks.items():
            result = kept.pop(name)
            if result is None:
                if not uses_all_cores and min(seconds[-2:]) * len(left) > WORTH_PROCESSES_SECONDS:
                    self._elsewhere |= self._processes > 1
                if self._elsewhere:
                    with self._explaining_failures():
                        futures = futures or self._submit(start, left)
                        result = futures.pop(name).result()
                else:
                    began = time.monotonic()
                    result = here(task)
                    seconds.append(time.monotonic() - began)
                shelf.put(name, result)
                del left[name]
            yield result

    def _submit(self, start: object, tasks: Mapping[str, object]) -> dict[str, Any]:
        import cloudpickle

        job, about = cloudpickle.dumps(start), (uuid.uuid4().hex, code_fingerprint())
        if not self._cluster:
            return {name: self._pool.submit(_perform, job, *about, task) for name, task in tasks.items()}
        (sent,) = self._client.scatter([job], broadcast=True, hash=False)
        return {name: self._client.submit(_perform, sent, *about, task) for name, task in tasks.items()}

    @cached_property
    def _processes(self) -> int:
        import loky

        return self._count or min(loky.cpu_count(), MAX_DEFAULT_PROCESSES)

    @cached_property
    def _pool(self) -> Any:
        import loky

        pool = loky.ProcessPoolExecutor(
            self._processes,
            timeout=ORPHAN_SECONDS,
            initializer=signal.signal,
            initargs=(signal.SIGINT, signal.SIG_IGN),  # this process hears Ctrl-C, and ends the others
            env={"OMP_NUM_THREADS": "1"},
        )
        self._cleanup.callback(pool.shutdown, kill_workers=True)
        return pool

    def _connect(self) -> Any:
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
        return client

    @contextmanager
    def _explaining_failures(self) -> Iterator[None]:
        try:
            yield
        except SpikedetError:
            raise
        except Exception as error:
            remedy = "Check that it has spikedet and enough memory" if self._cluster else "Try fewer --workers"
            raise SpikedetError(f"A worker failed with {error!r}. {remedy}; the same command resumes.") from error


def _perform(job: bytes, job_id: str, code: str, task: object) -> Result:
    """Runs on a worker. Each of its threads starts a job once."""
    import cloudpickle

    if code != code_fingerprint():
        raise SpikedetError("A worker has another spikedet, NumPy, OpenCV or onnxruntime. Install the same everywhere.")
    if getattr(_started, "job_id", None) != job_id:
        _started.do = cloudpickle.loads(job)()
        _started.job_id = job_id
    return _started.do(task)
