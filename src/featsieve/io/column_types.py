"""A file's cells as a typed frame, with a note for each reading that was not the plain one."""

import re
from collections import defaultdict
from itertools import islice

import pandas as pd
import pyarrow as pa

from featsieve.data.dates import as_dates, zone_of_offsets
from featsieve.data.names import fold_name, listed
from featsieve.io.cells import MISSING, all_match, is_text, matches, trimmed, without
from featsieve.io.numbers import as_numerals
from featsieve.io.table_file import UNNAMED, TableFile

DECIMAL_MARKS = {"number": ".,", "decimal-point": ".", "decimal-comma": ","}
TYPES = ("category", "date", *DECIMAL_MARKS)
MOST_ATTRIBUTES = 100  # pandas copies them whenever a column is taken.
GENOTYPE = re.compile(r"(?:(.)\1)+")
FEW = 0.25
ANSWERS = {"y": "yes", "n": "no", "yes": "yes", "no": "no"}
WORD = re.compile("|".join([r"\D{4,}", *ANSWERS.values()]))


def typed_frame(cells: pa.Table, file: TableFile) -> pd.DataFrame:
    """`attrs` holds the notes, the types that the user gave, the words taken for gaps, and a zone
    for the offsets of each column of times, which are themselves given in UTC."""
    if not len(cells):
        raise ValueError(f"{file.path} has a header but no rows of data.")
    types, names = file.options.types, cells.column_names
    marks = {name: _marks_of(name, file) for name in names}
    written, text, numerals = {}, {}, {}
    for name, column in zip(names, cells.columns, strict=True):
        form = types.get(name, "")
        is_dated = pa.types.is_temporal(column.type)
        if (is_text(column) and file.typed_by_hand) or (form and not is_dated):
            written[name] = trimmed(column.cast(pa.string()))
            text[name] = without(written[name], ("",) if form == "category" else MISSING)
            text[name] = without(text[name], marks[name], fold=True) if marks[name] else text[name]
            if not form or form in DECIMAL_MARKS:
                numerals[name] = as_numerals(text[name], name, DECIMAL_MARKS.get(form, ""))
    seen = {n.marks for name, n in numerals.items() if n and len(n.marks) == 1}
    columns, gaps, zones, notes = {}, {}, {}, defaultdict(list)
    for name, column in zip(names, cells.columns, strict=True):
        if name.startswith(UNNAMED) and text.get(name, column).null_count == len(column):
            continue
        if found := numerals.get(name):
            mark = found.decimal_mark(name, seen, file.separator)
            series, note = _series(found.read(mark)), f"Took the unit {found.unit!r} off"
            note = note if found.unit else "Read decimal commas in" * (found.marks == ",")
        elif name in text:
            series, note = _from_words(name, text[name], types.get(name, ""))
            if isinstance(series.dtype, pd.DatetimeTZDtype):
                zones[name] = zone_of_offsets(_series(text[name]), series)
        else:
            series, note = _series(column), ""
        notes[note].append(name)
        if marks[name]:
            series = series.mask(_is_marked(series, marks[name]))
        if series.hasnans and (name in text or marks[name]):
            lost = written.get(name, column).filter(series.isna().to_numpy()).unique().drop_null()
            if words := sorted(filter(None, map(str, lost.to_pylist()))):
                gaps[name] = " and ".join(map(repr, words[:3]))
                notes[f"Took {gaps[name]} for missing in"].append(name)
        columns[name] = series.astype("category") if types.get(name) == "category" else series
    frame = pd.DataFrame(columns)
    listing = (f"{note} {listed(where)}." for note, where in notes.items() if note)
    file.notes += [note for note in listing if note not in file.notes]
    words_for_gaps = dict(islice(gaps.items(), MOST_ATTRIBUTES))
    frame.attrs = {
        "notes": file.notes,
        "types": dict(types),
        "gaps": words_for_gaps,
        "zones": zones,
    }
    return frame


def _marks_of(name: str, file: TableFile) -> tuple[str, ...]:
    """The user's own marks of a missing value: MARK, or COLUMN=MARK for just one column."""
    given = (mark.rpartition("=")[::2] for mark in file.options.missing)
    return tuple(m.strip().lower() for only, m in given if fold_name(only) in ("", fold_name(name)))


def _is_marked(column: pd.Series, marks: tuple[str, ...]) -> pd.Series:
    """Numbers match in any spelling, and words in any case."""
    if column.dtype.kind in "iuf":
        return column.isin(pd.to_numeric(pd.Series(marks), errors="coerce").dropna())
    return column.astype(str).str.strip().str.lower().isin(marks)


def _from_words(name: str, cells: pa.ChunkedArray, form: str) -> tuple[pd.Series, str]:
    """Truth values, dates or labels, and the start of a note."""
    text = _series(cells)
    if form == "category":
        return text, ""
    if not form and all_match(cells, "(?i)^(true|false)$"):
        return _series(cells.cast(pa.bool_())), ""
    if (dates := as_dates(text, name, form)) is not None:
        row = dates.argmin()
        note = f"Read dates such as {text[row]!r} as {dates[row].date()} in"
        return dates, "" if text[row].startswith(str(dates[row].date())) else note
    if respelled := _respellings(text):
        note = f"Merged the spellings {', '.join(map(repr, list(respelled)[:5]))} with others in"
        return text.where(~text.isin(list(respelled)), text.map(respelled)), note
    is_padded = matches(cells, r"^0\d+(\.\d+)?$").any()
    return text, "Kept codes with leading zeros as categories in" if is_padded else ""


def _respellings(text: pd.Series) -> dict[str, str]:
    """Labels that are another spelling, in case or spacing, of a commoner one.

    In a code, case can carry meaning, as in the genotypes AA, Aa and aa. So unless the label is
    a word, only a few rows may differ.
    """
    counts = text.value_counts().sort_index().sort_values(ascending=False, kind="stable")
    folded = counts.index.map(fold_name)
    if are_answers := folded.isin(ANSWERS).all():
        counts = counts.sort_index(key=lambda labels: labels.str.len() == 1, kind="stable")
        folded = counts.index.map(fold_name).map(ANSWERS)  # Spelled out, where any is.
    shared = folded.duplicated(keep=False) & (folded.nunique() > 1)
    merged = {}
    for key, spellings in counts[shared].groupby(folded[shared]):
        are_few = spellings.iloc[1:].sum() <= FEW * spellings.sum()
        are_words = WORD.fullmatch(str(key)) and all(map(_has_a_usual_case, spellings.index))
        if are_answers or ((are_few or are_words) and not GENOTYPE.fullmatch(str(key))):
            merged.update(dict.fromkeys(spellings.index[1:], spellings.index[0]))
    return merged


def _has_a_usual_case(label: str) -> bool:
    return label in (label.lower(), label.upper(), label.title(), label.capitalize())


def _series(column: pa.ChunkedArray) -> pd.Series:
    """Whole numbers with gaps stay whole, as a float would change long ones."""
    exact = {pa.int64(): pd.Int64Dtype(), pa.bool_(): pd.BooleanDtype()}.get
    return column.to_pandas(date_as_object=False, types_mapper=exact if column.null_count else None)
