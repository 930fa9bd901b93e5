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
LossName = Literal[
    "auto", "squared_error", "absolute_error", "log_loss", "poisson", "gamma", "tweedie", "quantile"
]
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
    target: Annotated[list[str], Parameter(negative=(), json_list=False)]
    "The column to predict; for survival, the time. May be repeated, for several targets."
    event: str | None = None
    "For survival: a column that is 1 where the event happened, and 0 where the row is censored."
    exposure: str | None = None
    "A column of how long each row was at risk, for counts or costs."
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
    loss: LossName = "auto"
    "What models train on, and what decides. With auto and an --exposure, poisson."
    power: float = 1.5
    "Of the tweedie loss, from 1 to 2."
    quantile: float = 0.5
    "Of the quantile loss."
    pos_label: str | None = None
    "The positive one of two classes, or the value of --event that marks an event."
    sheet: str | None = None
    "The sheet of a workbook."
    reading: Reading = DEFAULT_READING

    @property
    def target_options(self) -> dict[str, Any]:
        """Those that differ from the defaults, since not every method takes them."""
        if self.event is not None and (len(self.target) > 1 or self.task != "auto"):
            raise ValueError("--event goes with one --target, the time, and with no --task.")
        names = ("loss", "power", "quantile", "pos_label")
        given = {n: getattr(self, n) for n in names if getattr(self, n) != getattr(Roles, n)}
        return {"task": self.task if self.event is None else "survival", **given}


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
