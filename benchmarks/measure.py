"""Clocks, memory and tables, shared by the benchmarks."""

import os
import signal
import subprocess
import time
from contextlib import contextmanager

import pandas as pd


def timed(function, *arguments, repeats=1, **keywords):
    """The function's result and its best wall time."""
    seconds = []
    for _ in range(repeats):
        start = time.perf_counter()
        result = function(*arguments, **keywords)
        seconds.append(time.perf_counter() - start)
    return result, min(seconds)


@contextmanager
def cpu_limit(seconds):
    """Raises TimeoutError after this much processor time; 0 is no limit."""

    expired = []

    def stop(*_):
        expired.append(True)
        raise TimeoutError

    signal.signal(signal.SIGPROF, stop)
    signal.setitimer(signal.ITIMER_PROF, seconds)
    try:
        yield
    except KeyboardInterrupt:  # CatBoost turns any exception from a signal into this one.
        if expired:
            raise TimeoutError from None
        raise
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)


def run_process(command, **options):
    """Wall seconds and peak resident megabytes of a command that must succeed."""
    start = time.perf_counter()
    process = subprocess.Popen(
        [str(part) for part in command], stdout=subprocess.DEVNULL, **options
    )
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command)
    return time.perf_counter() - start, usage.ru_maxrss / 1024


def show(title: str, table: pd.DataFrame, digits: int = 2) -> None:
    print(f"\n{title}\n{table.round(digits).to_string()}", flush=True)
