"""Numbers written as text: decimal commas, thousands separators, signs and units."""

import re
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from featsieve.data.column_types import NOT_A_NUMBER
from featsieve.data.files.layout import REMEDIES

PROBE_ROWS = 200
NEARLY_ALL = 0.9
FEW_VALUES = 12  # So few, with a word among them, are the levels of a scale.
UNIT = re.compile(r"\d( ?[^\W\d][\w/²³°]{0,5}| ?°[CF]?)$")


def _pattern(decimal: str, thousands: str) -> str:
    grouped = rf"[1-9]\d{{0,2}}(?:{thousands}\d{{2,3}})*{thousands}\d{{3}}"
    digits = rf"(?:{grouped}|\d+)(?:{decimal}\d*)?|{decimal}\d+"
    return rf"(?i)^[-+]?(?:(?:{digits})(?:e[-+]?\d+)?|inf|infinity)$"


PATTERNS = {".": _pattern(r"\.", "[, ']"), ",": _pattern(",", "[. ']")}
TIDYING = (
    (r"[\x{a0}\x{202f}\x{2009}]", " "),
    (r"\x{2019}", "'"),
    (r"\x{2212}", "-"),
    (r"\s*[$€£¥%]\s*", ""),
    (r"^\((.*)\)$|^(.*\d)-$", r"-\1\2"),
)


@dataclass(frozen=True)
class Numerals:
    """A column of numbers as text, and the decimal marks that all of it can be read with."""

    text: pa.ChunkedArray
    marks: str
    is_plain: bool = False

    @property
    def has_marks(self) -> bool:
        return bool(pc.any(pc.match_substring_regex(self.text, "[.,]")).as_py())

    def read(self, mark: str) -> pa.ChunkedArray:
        text = self.text
        if not (self.is_plain and mark == "."):
            text = pc.replace_substring_regex(text, rf"[ '{',' if mark == '.' else '.'}]|^\+", "")
            text = pc.replace_substring(text, ",", ".")
        numbers = text.cast(pa.float64())
        if not pc.all(pc.equal(pc.floor(numbers), numbers)).as_py() or not _all(text, r"^-?\d+$"):
            return numbers
        is_code = pc.any(pc.match_substring_regex(text, r"^0\d|\d{19}")).as_py()
        return text if is_code else text.cast(pa.int64())


def as_numerals(text: pa.ChunkedArray, name: str) -> Numerals | None:
    """The column as numerals, or None if it is not one of numbers. Missing cells are null."""
    probe = text.drop_null()[:PROBE_ROWS]
    if _all(probe, r"^-?\d+(\.\d+)?([eE][-+]?\d+)?$") and not _all(probe, PATTERNS[","]):
        try:
            text.cast(pa.float64())
            return Numerals(text, ".", is_plain=True)
        except pa.ArrowInvalid:
            pass
    starts_like_a_number = pc.match_substring_regex(probe, r"^\P{L}*\d|^\P{L}*$")
    if len(probe) and pc.mean(starts_like_a_number).as_py() < 0.05:
        return None
    tidy = pc.if_else(pc.is_in(pc.utf8_lower(text), pa.array(NOT_A_NUMBER)), None, text)
    if _all(tidy, r"^-?\d+$"):
        return Numerals(tidy, ".,", is_plain=True)
    if (unit := UNIT.search(tidy.drop_null()[0].as_py())) and len(tidy.unique()) > FEW_VALUES:
        tidy = pc.replace_substring_regex(tidy, re.escape(unit[1]) + "$", "")
    for pattern, replacement in TIDYING:
        tidy = pc.replace_substring_regex(tidy, pattern, replacement)
    fits = {
        mark: pc.match_substring_regex(tidy, pattern).fill_null(True).to_numpy()
        for mark, pattern in PATTERNS.items()
    }
    if marks := "".join(mark for mark, fit in fits.items() if fit.all()):
        return Numerals(tidy, marks)
    odd = np.flatnonzero(~(fits["."] | fits[","]))
    n_present = len(tidy) - tidy.null_count
    if len(odd) > (1 - NEARLY_ALL) * n_present or (len(odd) and len(tidy.unique()) <= FEW_VALUES):
        return None
    row = odd[0] if len(odd) else np.flatnonzero(~max(fits.values(), key=np.sum))[0]
    cause = "is not a number" if len(odd) else "has another decimal mark than the rest"
    others = f" ({len(odd):,} such cells in all)" if len(odd) > 1 else ""
    raise ValueError(
        f"Column `{name}` holds numbers, but {text[int(row)].as_py()[:40]!r} in data row {row + 1} "
        f"{cause}{others}. {REMEDIES}"
    )


def decimal_mark(name: str, column: Numerals, seen: set[str], separator: str | None) -> str:
    """A column like 1,234 or 1.234 follows the file's other columns, or else its separator."""
    if len(column.marks) == 1 or not column.has_marks:
        return column.marks[0]
    if len(seen) == 1:
        return next(iter(seen))
    has_commas = pc.any(pc.match_substring(column.text, ",")).as_py()
    if not seen and (separator == "," or (separator != ";" and not has_commas)):
        return "."
    example = column.text.filter(pc.match_substring_regex(column.text, "[.,]"))[0].as_py()
    raise ValueError(
        f"Column `{name}` is ambiguous: in {example!r} the mark may separate thousands or "
        "decimals. Save the numbers without thousands separators, or with a fourth decimal."
    )


def _all(text: pa.ChunkedArray, pattern: str) -> bool:
    return pc.all(pc.match_substring_regex(text, pattern), min_count=0).as_py() is True
