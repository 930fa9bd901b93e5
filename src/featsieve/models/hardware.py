"""Devices, threads and seeds, borrowed and handed back as they were found."""

from collections.abc import Iterator
from contextlib import contextmanager

import joblib
import torch
from threadpoolctl import threadpool_limits

CELLS_WORTH_A_GPU = 1_000_000


def choose_device(device: str | torch.device, n_cells: float = CELLS_WORTH_A_GPU) -> torch.device:
    """On small data a step is mostly overhead, which a GPU only adds to."""
    if device == "auto":
        return torch.device(
            "cuda" if n_cells >= CELLS_WORTH_A_GPU and torch.cuda.is_available() else "cpu"
        )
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
def limited_threads(count: int) -> Iterator[None]:
    found = torch.get_num_threads()
    try:
        with threadpool_limits(count), torch.inference_mode(False):
            torch.set_num_threads(count)
            yield
    finally:
        torch.set_num_threads(found)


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
