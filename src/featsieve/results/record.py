"""What every result can do."""

import math
import warnings
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, Any, ClassVar, get_args, get_type_hints

import msgspec
import numpy as np
import pandas as pd

from featsieve.data.names import listed
from featsieve.data.output import PathLike, replacing
from featsieve.report.summary import Summary

if TYPE_CHECKING:
    from matplotlib.figure import Figure

FORMAT_VERSION = 1
MOST_CLASSES_SHOWN = 6
USUAL_LOSSES = ("squared error", "Brier score")
GIVEN_ROWS = "scored on the rows given"


class DataWarning(UserWarning):
    """Something about the data that makes a result misleading, such as a likely leak.

    Each of a result's `warnings` is also raised as one, so that it shows inside a pipeline.

    Examples
    --------
    >>> import warnings, featsieve as fs
    >>> with warnings.catch_warnings(action="ignore", category=fs.DataWarning):
    ...     fs.FeatureSieve().fit(X.assign(copy=y), y).result_.warnings[0][:19]
    'Likely leak: `copy`'
    """


def number(value: Any) -> float | None:
    """A float that JSON can hold."""
    return float(value) if value is not None and math.isfinite(value) else None


# A number that may be undefined. JSON has no NaN, so it is saved as null and read back as NaN.
if TYPE_CHECKING:
    MaybeNaN = float
else:
    MaybeNaN = float | None


def null_as_nan(record: Any, *names: str) -> None:
    for name in names:
        if number(getattr(record, name)) is None:
            object.__setattr__(record, name, math.nan)


def amount(price: float) -> str:
    return f"{price:,.2f}".removesuffix(".00") if price >= 1 else f"{price:.3g}"


def score_text(value: float, form: str = "z.3f") -> str:
    return "undefined" if math.isnan(value) else format(value, form)


@dataclass(frozen=True)
class Score:
    """A held-out score and its 95% interval."""

    value: MaybeNaN
    low: MaybeNaN
    high: MaybeNaN

    def __post_init__(self) -> None:
        null_as_nan(self, "value", "low", "high")

    def __str__(self) -> str:
        form = "z,.0f" if abs(self.value) >= 100 else "z.3f"
        if math.isnan(self.low + self.high):
            return score_text(self.value, form)
        return f"{self.value:{form}} ({self.low:{form}} to {self.high:{form}})"


@dataclass(frozen=True)
class Setting:
    """What was predicted, and how it was tested."""

    target: str
    task: str
    n_rows: int
    validation: str
    metric: str
    guessing: MaybeNaN
    classes: tuple[tuple[str, int], ...] = ()  # Each with its number of rows.
    loss: str = ""  # What decided.
    unit: str = ""  # Of points.
    targets: tuple[str, ...] = ()  # If there are several.

    def __post_init__(self) -> None:
        null_as_nan(self, "guessing")

    def __str__(self) -> str:
        task = self.task + (" classification" if self.task in ("binary", "multiclass") else "")
        if self.classes:
            sizes = [f"{label}: {size:,}" for label, size in self.classes[:MOST_CLASSES_SHOWN]]
            more = "; ..." if len(self.classes) > MOST_CLASSES_SHOWN else ""
            task += f" ({'; '.join(sizes)}{more})"
        if self.targets:
            task = f"{len(self.targets)} targets"
        if self.loss and not set(self.loss.split(" and ")) <= set(USUAL_LOSSES):
            task += f", by {self.loss}"
        named = f"Targets {listed(self.targets)}" if self.targets else f"Target `{self.target}`"
        return f"{named}: {task}, {self.n_rows:,} rows, {self.validation}."


@dataclass(frozen=True, repr=False, kw_only=True)
class Result(ABC):
    kind: ClassVar[str]
    views: ClassVar[dict[str, str]]  # From `by` to the field that holds its rows.

    warnings: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()

    @abstractmethod
    def summary(self) -> Summary:
        """What the report, the terminal and `plot` show."""

    def to_frame(self, by: str = "feature") -> pd.DataFrame:
        """One row per feature, in input order, or another view named by `by`.

        Parameters
        ----------
        by : str
            One of `views`, such as "size" for a selection or "point" for response curves.

        Returns
        -------
        pandas.DataFrame

        Examples
        --------
        >>> selection.to_frame().verdict.tolist()
        ['needed', 'needed', 'irrelevant']
        >>> selection.to_frame(by="size")["size"].tolist()
        [1, 2, 3]
        """
        if by not in self.views:
            raise ValueError(f"by is {by!r}, but this result has {listed(self.views, 9)}.")
        field = self.views[by]
        return _frame(getattr(self, field), get_args(get_type_hints(type(self))[field])[0])

    # Quoted, since inspect.signature evaluates annotations, and matplotlib is imported late.
    def plot(self, chart: int = 0) -> "Figure":  # noqa: UP037
        """One of the report's charts, which shows itself in a notebook.

        Parameters
        ----------
        chart : int
            Its place in the report, counted from 0.

        Returns
        -------
        matplotlib.figure.Figure

        Examples
        --------
        >>> selection.plot(1).savefig(folder / "contributions.png")
        """
        from featsieve.report.plots import figure

        charts = [section.chart for section in self.summary().sections if section.chart]
        if not -len(charts) <= chart < len(charts):
            raise ValueError(f"chart is {chart}, but this result has {len(charts)} charts.")
        return figure(charts[chart])

    def to_html(self, path: PathLike | None = None) -> str:
        """The report as one offline page.

        Parameters
        ----------
        path : path, optional
            A file to write it to, whole or not at all.

        Returns
        -------
        str

        Examples
        --------
        >>> "Kept 2 of 3 features." in selection.to_html(folder / "report.html")
        True
        """
        from featsieve.report.page import page

        text = page(self.summary())
        if path is not None:
            write_text(path, text)
        return text

    def to_json(self) -> str:
        """The text that `save` writes."""
        record = msgspec.to_builtins(self, enc_hook=_plain)
        content = {"format_version": FORMAT_VERSION, "kind": self.kind, **record}
        return msgspec.json.format(msgspec.json.encode(content), indent=1).decode() + "\n"

    def save(self, path: PathLike) -> None:
        """Write plain JSON that `featsieve.load` reads back.

        Parameters
        ----------
        path : path

        Examples
        --------
        >>> import featsieve as fs
        >>> selection.save(folder / "result.json")
        >>> fs.load(folder / "result.json") == selection
        True
        """
        write_text(path, self.to_json())

    def __repr__(self) -> str:
        from featsieve.report.text import plain_text

        return plain_text(self.summary())

    def _repr_html_(self) -> str:
        from featsieve.report.page import framed

        return framed(self.summary())


def raise_warnings[R: Result](result: R, stacklevel: int = 3) -> R:
    """Gives the result back, after warning at the line that called the entry point."""
    for text in result.warnings:
        warnings.warn(text, DataWarning, stacklevel=stacklevel)
    return result


def write_text(path: PathLike, text: str) -> None:
    with replacing(path) as scratch:
        scratch.write_text(text, encoding="utf-8")


def _frame(rows: Sequence[Any], row_type: type) -> pd.DataFrame:
    columns = {}
    hints = get_type_hints(row_type)
    for name in (field.name for field in fields(row_type)):
        cells = [getattr(row, name) for row in rows]
        dtype = {float | None: float, int | None: "Int64"}.get(hints[name])
        columns[name] = pd.Series([list(c) if type(c) is tuple else c for c in cells], dtype=dtype)
    return pd.DataFrame(columns)


class Unsaved:
    """Holds a field's value that is saved as null, and that no file can set."""

    def __init__(self, value: Any) -> None:
        self.value = value


def _plain(value: np.generic | Unsaved) -> Any:
    return None if isinstance(value, Unsaved) else value.item()
