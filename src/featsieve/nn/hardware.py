"""Devices, threads and seeds, borrowed and handed back as they were found."""

from collections.abc import Iterator
from contextlib import contextmanager

import joblib
import torch
from threadpoolctl import threadpool_limits

from featsieve.data.table import Table

FEATURES_WORTH_A_GPU = 500


def device_for(device: str, table: Table) -> torch.device:
    """A step on a narrow table is mostly overhead, which a GPU only adds to, however many rows."""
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
