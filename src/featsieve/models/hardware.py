"""Devices, threads and seeds, borrowed and handed back as they were found."""

from collections.abc import Iterator
from contextlib import contextmanager

import joblib
import torch
from threadpoolctl import threadpool_limits


def choose_device(device: str | torch.device) -> torch.device:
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
    return torch.get_num_threads() if n_jobs is None else int(joblib.effective_n_jobs(n_jobs))


@contextmanager
def limited_threads(count: int) -> Iterator[None]:
    found = torch.get_num_threads()
    try:
        with threadpool_limits(count):
            torch.set_num_threads(count)
            yield
    finally:
        torch.set_num_threads(found)


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """For layers that draw from torch's global generator: initial weights and dropout."""
    with torch.random.fork_rng(devices=range(torch.cuda.device_count())):
        torch.manual_seed(seed)
        yield
