"""Where work runs: devices, threads and a cluster, with the seeds that make it repeat."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any, Self

import joblib
import sklearn
import torch
from threadpoolctl import ThreadpoolController, threadpool_limits

from featsieve.data.table import Table

FEATURES_WORTH_A_GPU = 500


def device_for(device: str, table: Table) -> torch.device:
    """A step on a narrow table is mostly overhead, so a GPU gains little, however many rows."""
    pays = not table.is_flat or len(table.names) >= FEATURES_WORTH_A_GPU
    return choose_device("cpu" if device == "auto" and not pays else device)


def choose_device(device: str) -> torch.device:
    if device == "auto":
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    try:
        chosen = torch.device(device)
        torch.zeros(1, device=chosen)
    except (RuntimeError, AssertionError, TypeError, ImportError) as error:
        raise ValueError(
            f"Device {device!r} is not available here. Use 'auto' or 'cpu'."
        ) from error
    return chosen


def count_workers(n_jobs: int | None) -> int:
    """By default as many as torch would use, which respects OMP_NUM_THREADS and joblib's cap."""
    if n_jobs == 0:
        raise ValueError("The number of jobs is 0, but must be at least 1, or -1 for all cores.")
    return torch.get_num_threads() if n_jobs is None else int(joblib.effective_n_jobs(n_jobs))


@contextmanager
def repeatable(n_threads: int = 1) -> Iterator[None]:
    """Sums are added in the same order in every run: on so many threads, and on a GPU."""
    cudnn = torch.backends.cudnn
    found = torch.get_num_threads(), cudnn.deterministic, cudnn.benchmark
    try:
        with threadpool_limits(n_threads), torch.inference_mode(False):
            torch.set_num_threads(n_threads)
            cudnn.deterministic, cudnn.benchmark = True, False
            yield
    finally:
        torch.set_num_threads(found[0])
        cudnn.deterministic, cudnn.benchmark = found[1:]


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """For layers that draw from torch's global generator: initial weights and dropout."""
    # Reading a GPU's generator would start that GPU, so one that is not in use is left alone.
    gpus = range(torch.cuda.device_count() if torch.cuda.is_initialized() else 0)
    with torch.random.fork_rng(devices=gpus), torch.inference_mode(False):
        torch.default_generator.manual_seed(seed)
        for gpu in gpus:
            torch.cuda.default_generators[gpu].manual_seed(seed)
        yield


def cluster_size() -> int:
    """How many jobs joblib's Dask backend can run at once; 0 if it is not in use."""
    backend = joblib.parallel.get_active_backend()[0]
    return max(backend.effective_n_jobs(-1), 1) if "Dask" in type(backend).__name__ else 0


def on_cluster[T](jobs: Sequence[Callable[[], T]]) -> list[T]:
    bound = [partial(_on_one_thread, job, sklearn.get_config()) for job in jobs]
    return list(joblib.Parallel(n_jobs=-1, batch_size=1)(joblib.delayed(job)() for job in bound))


def _on_one_thread[T](job: Callable[[], T], config: dict[str, Any]) -> T:
    with repeatable(), sklearn.config_context(**config):
        return job()


def _start_thread(config: dict[str, Any]) -> None:
    """scikit-learn's configuration and OpenMP's limit are each thread's own."""
    sklearn.set_config(**config)
    ThreadpoolController().select(user_api="openmp").limit(limits=1)


class Workers:
    """Each job gets one thread, so sums are added in the same order however many there are."""

    def __init__(self, n_jobs: int | None) -> None:
        self._pool = ThreadPoolExecutor(
            count_workers(n_jobs), initializer=_start_thread, initargs=(sklearn.get_config(),)
        )
        self._stack = ExitStack()

    def __enter__(self) -> Self:
        self._stack.enter_context(repeatable())
        self._stack.callback(self._pool.shutdown, cancel_futures=True)
        return self

    def __exit__(self, *fault: Any) -> None:
        self._stack.close()

    def map[T](self, function: Callable[[Any], T], items: Iterable[Any]) -> list[T]:
        return list(self._pool.map(function, items))

    def here[T](self, job: Callable[[], T]) -> Callable[[], T]:
        """Starts a job on this machine. The result waits for it."""
        return self._pool.submit(job).result

    def anywhere[T](self, jobs: Sequence[Callable[[], T]]) -> Callable[[], list[T]]:
        if cluster_size():
            return lambda: on_cluster(jobs)
        running = [self.here(job) for job in jobs]
        return lambda: [wait() for wait in running]
