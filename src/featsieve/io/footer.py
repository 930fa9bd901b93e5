"""Rows that are not data: empty ones, totals that add up, and remarks below the table."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, Literal

import numpy as np
import pyarrow as pa

from featsieve.data.names import counted
from featsieve.io.cells import NUMBER, empty_rows, is_text, matches
from featsieve.io.numbers import either_reading

MOST_REMARKS = 20
MOST_COLUMNS = 200
LABEL_COLUMNS = 8
AMOUNT_COLUMNS = 12
MANY_TERMS = 5  # One sum of so many does not match by chance.
MEAN = r"average|mean"
TOTAL = rf"(?i)(total|summe)s?\b|\b(sum|gesamt\w*|ergebnis|{MEAN})\b|^\s*all\b"
REMARKS = (r"[^\W\d]{3}", r"[^\W\d]{2}: ")  # A word among numbers, or as in "Source: ...".
ROUNDED, EXACT = 2e-4, 1e-9

Footer = int | Literal["auto"]
ReadCells = Callable[[Sequence[int]], Iterator[pa.Table]]
# Lines with another number of cells than the header: between which rows, the text, and the error.
Ragged = dict[float, tuple[list[str], str]]


def numbered(batches: Iterable[pa.Table]) -> Iterator[tuple[int, pa.Table]]:
    start = 0
    for batch in batches:
        yield start, batch
        start += len(batch)


def non_data_rows(
    cells: ReadCells, width: int, footer: Footer, ragged: Ragged
) -> tuple[np.ndarray, list[str]]:
    """Their numbers, and notes. Reading `cells` fills `ragged`."""
    n_last = 2 * MOST_REMARKS if footer == "auto" else footer + 1
    empty, last_rows = [], {}
    labels: dict[Any, str] = {}
    for start, batch in numbered(cells(range(width))):
        is_empty = empty_rows(batch)
        empty += (start + np.flatnonzero(is_empty)).tolist()
        for column in filter(is_text, batch.columns[:LABEL_COLUMNS]):
            rows = np.flatnonzero(matches(column, TOTAL))
            labels |= dict(zip(start + rows, column.take(rows).to_pylist(), strict=True))
        rows = np.flatnonzero(~is_empty)[-n_last:]
        columns = [column.take(rows).to_pylist() for column in batch.columns[:MOST_COLUMNS]]
        for row, *values in zip(start + rows, *columns, strict=True):
            last_rows[row] = ["" if value is None else str(value).strip() for value in values]
    texts = {row: " ".join(filter(None, values)) for row, values in last_rows.items()}
    texts |= {row: " ".join(words) for row, (words, _) in ragged.items()}
    skipped = set(sorted(texts)[::-1][: 0 if footer == "auto" else footer])
    if footer == "auto":
        skipped = _totals_and_remarks(cells, labels, last_rows, empty)
    end = max(last_rows.keys() - skipped, default=-1)
    has_colons = any(": " in texts[row] for row in last_rows.keys() - skipped)
    for row, (words, fault) in ragged.items():
        is_one_cell = len(words) == 1 or (re.search(REMARKS[1], words[0]) and not has_colons)
        if footer == "auto" and row > end and is_one_cell and not NUMBER.fullmatch(words[0]):
            skipped.add(row)
        elif row not in skipped:
            raise ValueError(fault)
    notes = []
    if shown := [repr((labels.get(row) or texts[row])[:40]) for row in sorted(skipped)[:2]]:
        lines = counted(len(skipped), "line")
        notes.append(f"Skipped {lines} of totals or remarks: {' and '.join(shown)}.")
    if footer == "auto" and list(labels.values()).count(labels.get(end, "")) == 1:
        notes.append(f"Kept the row {labels[end][:40]!r}, as it does not add up; see --footer.")
    return np.array([*empty, *skipped]), notes


def _totals_and_remarks(
    cells: ReadCells, labels: dict[int, str], last_rows: dict[int, list[str]], empty: list[int]
) -> set[float]:
    full = [row for row, values in last_rows.items() if sum(map(bool, values)) > 1]
    if len(full) < 2:
        return set()
    end, above = full[-1], last_rows[full[-2]]
    has_gap = any(before and not cell for before, cell in zip(above, last_rows[end], strict=True))
    lowest = [last_rows[end], *(last_rows[row] for row in full if row in labels)]
    amounts = [c for c in range(len(above)) if any(re.search(r"\d", row[c]) for row in lowest)]
    totals = _totals(cells, {end: ""} | labels, amounts[:AMOUNT_COLUMNS], has_gap)
    first = min(next(c for c, cell in enumerate(last_rows[row]) if cell) for row in full)
    usual = "\n".join(last_rows[row][first] for row in full if row not in totals)
    unusual = [pattern for pattern in REMARKS if not re.search(pattern, usual)]
    is_set_apart = end in totals or (end + 1 in empty and min(empty) > end)
    below = {row: values[first] for row, values in last_rows.items() if row > end}
    for top in below:
        are_words = all(re.search(r"[^\W\d]", text) for row, text in below.items() if row >= top)
        if are_words and (is_set_apart or any(re.search(p, below[top]) for p in unusual)):
            return {*totals, *(row for row in below if row >= top)}
    return {*totals}


def _totals(
    cells: ReadCells, labels: dict[int, str], amounts: list[int], has_gap: bool
) -> set[int]:
    """Those of these rows that add up the data below them, or else the data above them.

    The last row of the table may have no label.
    """
    if not amounts:
        return set()
    rows = sorted(labels)
    in_rows, above = _running_sums(cells(amounts), np.array(rows))
    all_data = above[-1] + in_rows[-1] * (not labels[rows[-1]])
    upwards = list(zip(rows, in_rows, all_data - above - in_rows, strict=True))[-2::-1]
    headings = _adding_up(upwards, labels, has_gap, set()) if upwards else set()
    return _adding_up(list(zip(rows, in_rows, above, strict=True)), labels, has_gap, headings)


def _adding_up(
    rows: list[tuple[int, np.ndarray, np.ndarray]],
    labels: dict[int, str],
    has_gap: bool,
    known: set[int],
) -> set[int]:
    """Rows, with their terms and the sums before them, that add up the data since the start or
    since an earlier total. All rows with one label must do so."""
    n_labelled = Counter(labels.values())
    in_totals = np.zeros_like(rows[0][1])
    starts, most_terms, failed = [in_totals], {}, set()
    for row, values, sums in rows:
        if row in known:
            in_totals = in_totals + values
        if row in known or (label := labels[row]) in failed:
            continue
        tolerance = ROUNDED if label or has_gap else EXACT
        for start in reversed(starts):
            expected, n_filled, n_terms, squares = sums - in_totals - start
            if re.search(MEAN, label, re.IGNORECASE):  # Any row is the mean of a constant.
                varies = n_filled * squares > (1 + EXACT) * expected**2
                expected = np.where(varies, expected / np.maximum(n_filled, 1), np.nan)
            counts = (values[1] > 0) & ((values[0] != 0) | (n_terms > 0))
            agrees = counts & np.isclose(values[0], expected, rtol=tolerance, atol=0)
            if label and not counts.any():  # A subtotal of zeros.
                adds_up = values[1].any() and n_labelled[label] > 1
            elif label:
                adds_up = 2 * agrees.sum() >= counts.sum() or (n_terms[agrees] >= MANY_TERMS).any()
            else:
                n_sums = (n_terms[agrees] >= MANY_TERMS).sum()
                adds_up = 2 * n_sums > counts.sum() and (has_gap or n_sums > 4)
            if adds_up:
                most_terms[row] = n_terms[agrees].max(initial=0)
                starts.append(sums - in_totals)
                in_totals = in_totals + values
                break
        else:
            failed.add(label)
    found = {row for row in most_terms if labels[row] not in failed}
    return known | (found if any(most_terms[row] > 2 for row in found) else set())


def _running_sums(batches: Iterator[pa.Table], rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """In each row, and summed above it: values, which are filled, which not zero, and squares."""
    in_rows, above, so_far = [], [], 0.0
    for start, batch in numbered(filter(len, batches)):
        values = np.hstack([either_reading(column) for column in batch.columns])
        is_filled = np.abs(values) < 1e100
        values = np.where(is_filled, values, 0)
        terms = np.stack([values, is_filled, values != 0, values**2], axis=1)
        running = so_far + terms.cumsum(axis=0)
        here = rows[(rows >= start) & (rows < start + len(batch))] - start
        in_rows.append(terms[here])
        above.append(running[here] - terms[here])
        so_far = running[-1]
    return np.concatenate(in_rows), np.concatenate(above)
