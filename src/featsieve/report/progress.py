"""A progress bar for terminals and notebooks, which stays quiet in a pipe."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import Progress


@contextmanager
def progress_bar(task: str, wanted: bool) -> Iterator[Callable[[float], None]]:
    """Yields a function that takes the share of the work that is done; until then it pulses."""
    console = Console(stderr=True)
    if not (wanted and (console.is_terminal or console.is_jupyter)):
        yield lambda done: None
        return
    with Progress(console=console, transient=True, redirect_stdout=False) as bar:
        job = bar.add_task(task, total=None)
        yield lambda done: bar.update(job, completed=done, total=1.0)
