"""Results on the terminal and on disk."""

import sys
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from rich.console import Console
from rich.table import Table
from rich.text import Text

from featsieve.cli.options import Run
from featsieve.data.output import replacing
from featsieve.report.summary import shown

if TYPE_CHECKING:
    from featsieve.results.record import Result

MOST_NOTES = 4


def printable(text: str) -> str:
    """Users' text without control characters, which a terminal would obey."""
    return "".join(c if c.isprintable() or c == "\n" else repr(c)[1:-1] for c in text)


def deliver(result: "Result", run: Run, notes: Sequence[str] = ()) -> None:
    result = replace(result, notes=(*notes, *result.notes))
    page = result.to_html()
    content = result.to_json()
    report_path, result_path = run.files
    with replacing(report_path) as report, replacing(result_path) as saved:
        report.write_text(page, encoding="utf-8")
        saved.write_text(content, encoding="utf-8")
    if run.json:
        sys.stdout.buffer.write(content.encode())
        sys.stdout.flush()
    _print_summary(result, run)


def _print_summary(result: "Result", run: Run) -> None:
    console = Console(stderr=run.json, highlight=False)
    summary = result.summary()
    if not console.is_terminal:
        console.width = 160

    def text(words: str, style: str = "") -> Text:
        return Text(
            printable(words).encode(console.encoding, "replace").decode(console.encoding), style
        )

    for warning in summary.warnings:
        console.print(text(warning, "bold yellow"), soft_wrap=True)
    console.print(text(summary.answer, "bold"), soft_wrap=True)
    for fact in summary.facts:
        console.print(text(fact), soft_wrap=True)
    table = Table(box=None, pad_edge=False)
    for number, name in enumerate(summary.top.header):
        table.add_column(text(name), overflow="fold", max_width=None if number else 32)
    for row in summary.top.rows:
        table.add_row(*(text(shown(cell)) for cell in row))
    console.print("", table, "")
    for note in summary.notes[:MOST_NOTES]:
        console.print(text(note, "dim"), soft_wrap=True)
    console.print(text(f"Report: {run.files[0]}   Result: {run.files[1]}"), soft_wrap=True)
