"""Numbers written as text: decimal commas, thousands separators, signs and units."""

import re
from contextlib import suppress
from dataclasses import dataclass
from shlex import quote

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from featsieve.data.conversion import CODE, NOT_A_NUMBER
from featsieve.data.names import bad_cell
from featsieve.io.cells import all_match, is_text, matches, without

PROBE_ROWS = 200
NEARLY_ALL = 0.9
FEW_VALUES = 12  # So few, with a word among them, are the levels of a scale.
CURRENCY = r"[A-Z]{0,2}[$¢-¥₠-⃀]"
UNIT = re.compile(rf"^[-+(]?({CURRENCY})|\d ?({CURRENCY}|%|°[CF]?|[^\W\d][\w/²³°]{{0,5}})\)?$")
TIDYING = (
    (r"[\x{a0}\x{202f}\x{2009}]", " "),
    (r"\x{2019}", "'"),
    (r"\x{2212}", "-"),
    (r"^\((.*)\)$|^(.*\d)-$", r"-\1\2"),
)


def _pattern(decimal: str, thousands: str) -> str:
    grouped = rf"[1-9]\d{{0,2}}(?:{thousands}\d{{2,3}})*{thousands}\d{{3}}"
    digits = rf"(?:{grouped}|\d+)(?:{decimal}\d*)?|{decimal}\d+"
    return rf"(?i)^[-+]?(?:(?:{digits})(?:e[-+]?\d+)?|inf|infinity)$"


PATTERNS = {".": _pattern(r"\.", "[, ']"), ",": _pattern(",", "[. ']")}


@dataclass(frozen=True)
class Numerals:
    """A column of numbers as text, and the decimal marks that all of it can be read with."""

    text: pa.ChunkedArray
    marks: str
    unit: str = ""

    def read(self, mark: str) -> pa.ChunkedArray:
        if mark == "." and (plain := _plain(self.text)) is not None:
            return plain
        grouping = rf"[ '{',' if mark == '.' else '.'}]|^\+"
        text = pc.replace_substring_regex(self.text, grouping, "")
        return _plain(pc.replace_substring(text, ",", "."))

    def decimal_mark(self, name: str, seen: set[str], separator: str | None) -> str:
        """A column like 1,234 or 1.234 follows the file's other columns, or else its separator."""
        if len(self.marks) == 1 or not len(marked := self.text.filter(matches(self.text, "[.,]"))):
            return self.marks[0]
        if len(seen) == 1:
            return next(iter(seen))
        if not seen and (separator == "," or (separator != ";" and all_match(marked, r"\."))):
            return "."
        raise ValueError(
            f"Column `{name}` is ambiguous: in {marked[0].as_py()!r} the mark may separate "
            f"thousands or decimals. Say which with --type {quote(name)}=decimal-comma or "
            f"--type {quote(name)}=decimal-point (in Python, types=)."
        )


def as_numerals(text: pa.ChunkedArray, name: str, marks: str = "") -> Numerals | None:
    """None if the column is not one of numbers, unless the user says so by giving `marks`."""
    probe = text.drop_null()[:PROBE_ROWS]
    if not marks:
        if len(probe) and matches(probe, r"^[A-Z]{0,2}\P{L}*(\d|$)").mean() < 0.05:
            return None
        if not all_match(probe, PATTERNS[","]) and _plain(text) is not None:
            return None if matches(text, CODE).any() else Numerals(text, ".")
    tidy, unit = _bare(without(text, NOT_A_NUMBER, fold=True))
    is_gap = tidy.is_null().to_numpy()
    fits = {mark: matches(tidy, PATTERNS[mark]) | is_gap for mark in marks or PATTERNS}
    if not marks and (matches(tidy, CODE).any() or (len(probe) and is_gap.all())):
        return None
    if fitting := "".join(mark for mark, fit in fits.items() if fit.all()):
        return Numerals(tidy, fitting, unit)
    odd = np.flatnonzero(~np.any(list(fits.values()), axis=0))
    are_few = len(odd) <= (1 - NEARLY_ALL) * (~is_gap).sum() and len(tidy.unique()) > FEW_VALUES
    if len(odd) and not (marks or are_few):
        return None
    row = int(odd[0] if len(odd) else np.argmin(max(fits.values(), key=np.sum)))
    cause = "is not a number" if len(odd) else "has another decimal mark than the rest"
    others = f" ({len(odd):,} such cells in all)" if len(odd) > 1 else ""
    cell = f"{text[row].as_py()[:40]!r} in data row {row + 1}"
    raise bad_cell(name, f"holds numbers, but {cell} {cause}{others}")


def either_reading(column: pa.ChunkedArray) -> np.ndarray:
    """(rows, 2): each cell with a decimal point and with a decimal comma, or else NaN."""
    text = pc.utf8_trim_whitespace(column if is_text(column) else column.cast(pa.string()))
    if (plain := _plain(without(text, ("",)))) is not None and not all_match(text, PATTERNS[","]):
        return np.column_stack([plain.to_numpy().astype(float)] * 2)
    tidy = _bare(text)[0]
    readings = [Numerals(pc.if_else(matches(tidy, p), tidy, None), m) for m, p in PATTERNS.items()]
    return np.column_stack([one.read(one.marks).to_numpy().astype(float) for one in readings])


def _bare(text: pa.ChunkedArray) -> tuple[pa.ChunkedArray, str]:
    """With plain signs and spaces, and without a unit if every number has the same one."""
    if all_match(text, r"^-?[\d.,]*$"):
        return text, ""
    for pattern, replacement in TIDYING:
        text = pc.replace_substring_regex(text, pattern, replacement)
    numbers = text.filter(matches(text, r"\d"))
    first = numbers[0].as_py() if len(numbers) else ""
    if re.match(PATTERNS["."], first) or not (found := UNIT.search(first)):
        return text, ""
    unit = found[1] or found[2]
    place = rf"^([-+]?){re.escape(unit)} *" if found[1] else rf" ?{re.escape(unit)}($)"
    if not all_match(numbers, place):
        return text, ""
    return without(pc.replace_substring_regex(text, place, r"\1"), ("-",)), unit


def _plain(text: pa.ChunkedArray) -> pa.ChunkedArray | None:
    """Whole numbers if all are written as such, or else floats; None if some are neither."""
    with suppress(pa.ArrowInvalid):
        floats = text.cast(pa.float64())
        is_whole = all_match(text[:PROBE_ROWS], r"^-?\d+$") and all_match(text, r"^-?\d{1,18}$")
        return text.cast(pa.int64()) if is_whole else floats
    return None
