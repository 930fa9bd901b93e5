"""Results on the terminal and on disk."""

import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from rich.console import Console

from featsieve.cli.options import Run
from featsieve.data.names import listed
from featsieve.data.output import replacing
from featsieve.report import text

if TYPE_CHECKING:
    from featsieve.results.record import Result

WIDTH_IN_A_PIPE = 160


def deliver(result: Result, run: Run, notes: Sequence[str] = ()) -> None:
    from featsieve.report.page import page

    result = replace(result, notes=(*notes, *result.notes))
    summary, content = result.summary(), result.to_json()
    report_path, result_path = run.files
    with replacing(report_path) as report:
        report.write_text(page(summary), encoding="utf-8")
        with replacing(result_path) as saved:
            saved.write_text(content, encoding="utf-8")
    if run.json:
        sys.stdout.buffer.write(content.encode())
        sys.stdout.flush()
    console = Console(stderr=run.json, highlight=False)
    if not console.is_terminal:
        console.width = WIDTH_IN_A_PIPE
    text.write(summary, console)
    text.say(console, f"Report: {report_path}   Result: {result_path}")


def source_note(files: list[Path], ignored: list[str] | None) -> str:
    """What a reader of the report cannot know from the result alone."""
    without = f", without {listed(ignored, 20)}" if ignored else ""
    return f"From {listed(file.resolve().name for file in files)}{without}."
