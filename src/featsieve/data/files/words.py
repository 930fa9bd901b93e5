"""Dates, truth values and labels written as text."""

import re
import warnings

import pandas as pd

from featsieve.data.files.layout import REMEDIES
from featsieve.data.names import fold_name

CLOCK = (
    r"(?:[ T,]+\d{1,2}:\d\d(?::\d\d(?:[.,]\d+)?)?\s*(?:[ap]m)?\s*(?:z|utc|[-+]\d\d:?(?:\d\d)?)?)?"
)
MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
YEAR = r"(?:\d{4}|\d\d)"
DAY_AND_MONTH = rf"(\d{{1,2}})([-/.])(\d{{1,2}})[-/.]({YEAR})"
DATE = re.compile(
    rf"(?:[a-z]{{3,9}},? )?(?:\d{{4}}[-/.]\d{{1,2}}[-/.]\d{{1,2}}|{DAY_AND_MONTH}"
    rf"|\d{{1,2}}(?:st|nd|rd|th|\.)?[- ]?{MONTH}[-, ]*{YEAR}"
    rf"|{MONTH}[- ]\d{{1,2}}(?:st|nd|rd|th)?,?[- ]{YEAR}"
    rf"|(?:19|20)\d\d-(?:0[1-9]|1[0-2])|{MONTH}[- ]\d{{4}}){CLOCK}",
    re.IGNORECASE,
)
GENOTYPE = re.compile(r"(?:(.)\1)+")
FEW = 0.25
ANSWERS = {"y": "yes", "n": "no", "yes": "yes", "no": "no"}
SHORTEST_WORD = 4


def as_dates(text: pd.Series, name: str) -> pd.Series | None:
    codes, distinct = pd.factorize(text)
    matches = []
    for value in distinct:
        matches.append(DATE.fullmatch(value))
        if len(matches) == 20 and not any(matches):
            return None
    odd = [value for value, match in zip(distinct, matches, strict=True) if not match]
    if not matches or len(odd) > 0.1 * len(matches):
        return None
    values = pd.Series(distinct)
    has_order = pd.Series([bool(match and match[1]) for match in matches])
    day_first = _day_comes_first([match for match in matches if match and match[1]], name)
    moments = pd.concat(
        [_parse(values[has_order], day_first), _parse(values[~has_order], False)]
    ).sort_index()
    if moments.isna().mean() > 0.1:  # Such as version numbers.
        return None
    if odd := odd or list(values[moments.isna()]):
        raise ValueError(f"Column `{name}` holds dates, but {odd[0][:40]!r} is not one. {REMEDIES}")
    has_zone = values.str.contains(r"(?i)\d:\d\d.*(?:z|utc|[-+]\d\d:?(?:\d\d)?)$").any()
    moments = moments if has_zone else moments.dt.tz_localize(None)
    return pd.Series(moments.array.take(codes, allow_fill=True))


def _parse(values: pd.Series, day_first: bool) -> pd.Series:
    """By the first value's format, which is quick, and the rest one by one."""
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        quick = pd.to_datetime(values, dayfirst=day_first, errors="coerce", utc=True)
        rest = values[quick.isna()]
        slow = pd.to_datetime(rest, dayfirst=day_first, errors="coerce", utc=True, format="mixed")
    return quick.dt.as_unit("us").fillna(slow.dt.as_unit("us"))


def _day_comes_first(matches: list[re.Match[str]], name: str) -> bool:
    pairs = [(int(match[1]), int(match[3])) for match in matches]
    day_first, month_first = (any(pair[side] > 12 for pair in pairs) for side in (0, 1))
    # Short years between dashes may come first, and those far ahead may be last century's.
    if unclear := [
        m[0] for m in matches if len(m[4]) == 2 and (m[2] == "-" or 45 <= int(m[4]) <= 68)
    ]:
        raise ValueError(
            f"Column `{name}` is ambiguous: the year in {unclear[0]!r} has two digits. "
            "Write dates as in 2024-12-31, or leave the column out with --ignore."
        )
    if day_first != month_first:
        return day_first
    if all(match[2] == "." or match[1] == match[3] for match in matches):
        return True
    raise ValueError(
        f"Column `{name}` is ambiguous: dates such as {matches[0][0]!r} may have the day or the "
        "month first. Write them as in 2024-12-31, or leave the column out with --ignore."
    )


def as_truth_values(text: pd.Series) -> pd.Series | None:
    folded = text.str.lower()
    if not (folded.isin(["true", "false"]) | text.isna()).all():
        return None
    truth = folded == "true"
    return truth.astype("boolean").mask(text.isna()) if text.isna().any() else truth.astype(bool)


def respellings(text: pd.Series) -> dict[str, str]:
    """Labels that are another spelling, in case or spacing, of a commoner one.

    In a code, case can carry meaning, as in the genotypes AA, Aa and aa. So unless the label is
    a word, only a few rows may differ.
    """
    counts = text.value_counts().sort_index().sort_values(ascending=False, kind="stable")
    folded = counts.index.map(fold_name)
    if are_answers := folded.isin(ANSWERS).all():
        counts = counts.sort_index(key=lambda labels: labels.str.len() == 1, kind="stable")
        folded = counts.index.map(fold_name).map(ANSWERS)  # Spelled out, where any is.
    if folded.nunique() == 1:
        return {}
    shared = folded.duplicated(keep=False)
    merged = {}
    for key, spellings in counts[shared].groupby(folded[shared]):
        are_few = spellings.iloc[1:].sum() <= FEW * spellings.sum()
        is_safe = are_few or all(map(_is_a_word, spellings.index))
        if are_answers or (is_safe and not GENOTYPE.fullmatch(str(key))):
            merged.update(dict.fromkeys(spellings.index[1:], spellings.index[0]))
    return merged


def _is_a_word(label: str) -> bool:
    usual_cases = (label.lower(), label.upper(), label.title(), label.capitalize())
    is_long = len(label) >= SHORTEST_WORD or label.lower() in ("yes", "no")
    return is_long and label in usual_cases and not any(map(str.isdigit, label))
