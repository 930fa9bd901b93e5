"""Options that several commands share."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

from cyclopts import Parameter

import featsieve as fs
from featsieve.report.progress import showing_progress

Columns = Annotated[list[str] | None, Parameter(negative=(), json_list=False)]
Flag = Annotated[bool, Parameter(negative=(), show_default=False)]


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class Reading:
    missing: Columns = None
    "A mark of a missing value, such as tbc, or COLUMN=MARK. May be repeated."
    type: Columns = None
    """COLUMN=TYPE, where TYPE is category, number, decimal-comma, decimal-point, date, or a
    date's format such as %d/%m/%y. May be repeated."""
    footer: int | Literal["auto"] = "auto"
    "How many lines to skip at the end. With auto, totals that add up and remarks are skipped."


DEFAULT_READING = Reading()


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class Roles:
    target: str
    "The column to predict."
    group: str | None = None
    "A column that names each row's subject; a subject is never in both training and test rows."
    time: str | None = None
    "A column of dates or numbers, and a feature too; models are tested on its later rows."
    weight: str | None = None
    "A column of row weights."
    ignore: Columns = None
    "A column to leave out. May be repeated."
    task: Literal["auto", "classification", "binary", "multiclass", "regression"] = "auto"
    "What kind of target it is."
    sheet: str | None = None
    "The sheet of a workbook."
    reading: Reading = DEFAULT_READING


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class Run:
    out: Path = Path("featsieve-output")
    "The folder for report.html and result.json."
    json: Flag = False
    "Print only the result, as JSON, on standard output."
    seed: int = 0
    "The seed of all random choices."
    device: str = "auto"
    "Where networks train: auto, cpu or cuda."
    scheduler: str | None = None
    "The address of a Dask scheduler to send folds and parts of files to."

    @contextmanager
    def working(self) -> Iterator[None]:
        """Warnings about the data are held back, since the summary opens with them."""
        with (
            showing_progress(True),
            warnings.catch_warnings(action="ignore", category=fs.DataWarning),
            self._cluster() if self.scheduler else nullcontext(),
        ):
            yield

    @contextmanager
    def _cluster(self) -> Iterator[None]:
        import joblib

        try:
            from distributed import Client
        except ModuleNotFoundError as error:
            raise ValueError(
                '--scheduler needs the `dask` extra: pip install ".[dask]".'
            ) from error
        with Client(self.scheduler, timeout=10), joblib.parallel_config("dask", n_jobs=-1):
            yield

    @property
    def arguments(self) -> dict[str, Any]:
        return {"device": self.device, "random_state": self.seed}

    @property
    def files(self) -> tuple[Path, Path]:
        return self.out / "report.html", self.out / "result.json"


DEFAULT_RUN = Run()


def pairs(given: list[str] | None, option: str) -> list[tuple[str, str]]:
    if odd := [text for text in given or () if "=" not in text]:
        raise ValueError(f"{option} takes NAME=VALUE, but was given {odd[0]!r}.")
    return [(name, value) for name, _, value in (text.rpartition("=") for text in given or ())]
