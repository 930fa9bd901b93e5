"""Running independent jobs on threads or, under joblib's Dask backend, on a cluster."""

from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from typing import Any, Self, TypeVar

import joblib

from featsieve.nn.hardware import count_workers, repeatable

T = TypeVar("T")


def cluster_size() -> int:
    """How many jobs joblib's Dask backend can run at once; 0 if it is not in use."""
    backend = joblib.parallel.get_active_backend()[0]
    return max(backend.effective_n_jobs(-1), 1) if "Dask" in type(backend).__name__ else 0


def on_cluster(jobs: Sequence[Callable[[], T]]) -> list[T]:
    return list(
        joblib.Parallel(n_jobs=-1, batch_size=1)(
            joblib.delayed(_on_one_thread)(job) for job in jobs
        )
    )


def _on_one_thread(job: Callable[[], T]) -> T:
    with repeatable():
        return job()


class Workers:
    """Each job gets one thread, so sums are added in the same order however many there are."""

    def __init__(self, n_jobs: int | None) -> None:
        self._pool = ThreadPoolExecutor(count_workers(n_jobs))
        self._stack = ExitStack()

    def __enter__(self) -> Self:
        self._stack.enter_context(repeatable())
        self._stack.callback(self._pool.shutdown, cancel_futures=True)
        return self

    def __exit__(self, *fault: Any) -> None:
        self._stack.close()

    def map(self, function: Callable[[Any], T], items: Iterable[Any]) -> list[T]:
        return list(self._pool.map(function, items))

    def here(self, job: Callable[[], T]) -> Callable[[], T]:
        """Starts a job on this machine. The result waits for it."""
        return self._pool.submit(job).result

    def anywhere(self, jobs: Sequence[Callable[[], T]]) -> Callable[[], list[T]]:
        if cluster_size():
            return lambda: on_cluster(jobs)
        running = [self.here(job) for job in jobs]
        return lambda: [wait() for wait in running]
