"""One progress bar, for terminals and notebooks, which stays quiet in a pipe.

An entry point opens it with `showing_progress`, and any loop below reports through `tracked`.
"""

import time
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TimeElapsedColumn

Draw = Callable[[str, float | None], None]
"""Takes the task, and the share of it that is done, or None where that is unknown."""

WORKING = "Working"
SECONDS_PER_FRAME = 0.2


@dataclass
class _Bar:
    draw: Draw
    is_taken: bool = False


_bar: ContextVar[_Bar | None] = ContextVar("bar", default=None)


@contextmanager
def showing_progress(wanted: bool) -> Iterator[None]:
    console = Console(stderr=True) if wanted and _bar.get() is None else None
    if console is None or not (console.is_jupyter or console.is_interactive):
        yield
        return
    with _in_notebook() if console.is_jupyter else _in_terminal(console) as draw:
        token = _bar.set(_Bar(draw))
        try:
            yield
        finally:
            _bar.reset(token)


def tracked[T](items: Collection[T], task: str) -> Iterator[T]:
    """The items, while the bar follows them. Inner loops and other threads do not show."""
    bar = _bar.get()
    if bar is None or bar.is_taken:
        yield from items
        return
    bar.is_taken = True
    try:
        for done, item in enumerate(items):
            bar.draw(task, done / len(items))
            yield item
    finally:
        bar.is_taken = False
        bar.draw(WORKING, None)


@contextmanager
def _in_terminal(console: Console) -> Iterator[Draw]:
    columns = ("{task.description:<18}", BarColumn(), TaskProgressColumn(), TimeElapsedColumn())
    with Progress(*columns, console=console, transient=True, redirect_stdout=False) as progress:
        job = progress.add_task(WORKING, total=None)

        def draw(task: str, done: float | None) -> None:
            progress.tasks[job].total = None if done is None else 1
            progress.update(job, description=task, completed=done or 0)

        yield draw


@contextmanager
def _in_notebook() -> Iterator[Draw]:
    """Plain HTML, since rich's own bar needs ipywidgets there."""
    from IPython.display import display

    shown = display({"text/html": f"<progress></progress> {WORKING}"}, raw=True, display_id=True)
    drawn_at, drawn_task = 0.0, WORKING

    def draw(task: str, done: float | None) -> None:
        nonlocal drawn_at, drawn_task
        if task not in (drawn_task, WORKING) or time.monotonic() - drawn_at > SECONDS_PER_FRAME:
            drawn_at, drawn_task = time.monotonic(), task
            value = "" if done is None else f' value="{done:.2f}"'
            shown.update({"text/html": f"<progress{value}></progress> {task}"}, raw=True)

    try:
        yield draw
    finally:
        shown.update({"text/html": ""}, raw=True)
