"""A summary as text, for a terminal and for `repr`."""

import io
import re

from rich.console import Console
from rich.table import Table
from rich.text import Text

from featsieve.report.summary import DisplayTable, Summary

PLAIN_WIDTH = 120
MOST_NOTES = 6


def printable(text: str) -> str:
    """Users' text on one line and without control characters, which a terminal would obey."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in re.sub(r"[\r\n\t]+", " ", text))


def plain_text(summary: Summary) -> str:
    text = io.StringIO()
    write(summary, Console(file=text, width=PLAIN_WIDTH, force_jupyter=False, force_terminal=False))
    return re.sub(r" +\n", "\n", text.getvalue()).rstrip()


def write(summary: Summary, console: Console) -> None:
    for warning in summary.warnings:
        say(console, warning, "bold yellow")
    say(console, summary.answer, "bold")
    for line in (*summary.further_findings, summary.trust, *summary.facts):
        say(console, line)
    if summary.top.rows:
        console.print("", _table(summary.top, console))
        say(console, summary.rest)
    console.print()
    for note in summary.notes[:MOST_NOTES]:
        say(console, note, "dim")
    if len(summary.notes) > MOST_NOTES:
        say(console, "The report has more notes.", "dim")


def say(console: Console, words: str, style: str = "") -> None:
    """Wrapped between words on a terminal; elsewhere on one line, to be searched."""
    if words:
        console.print(_text(words, console, style), soft_wrap=not console.is_terminal)


def _text(words: str, console: Console, style: str = "") -> Text:
    return Text(
        printable(words).encode(console.encoding, "replace").decode(console.encoding), style
    )


def _table(grid: DisplayTable, console: Console) -> Table:
    table = Table(box=None, pad_edge=False)
    for name, holds_numbers in zip(grid.header, grid.holds_numbers(), strict=True):
        table.add_column(
            _text(name, console),
            justify="right" if holds_numbers else "left",
            overflow="fold",
            max_width=None if table.columns else 32,
        )
    for row in grid.text():
        table.add_row(*(_text(cell, console) for cell in row))
    return table
