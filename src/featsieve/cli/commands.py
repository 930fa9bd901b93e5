"""The commands. Each imports what it needs, so that help and `apply` start quickly."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from cyclopts import App, Parameter

import featsieve as fs
from featsieve.cli.options import DEFAULT_RUN, Columns, Flag, Missing, Roles, Run, pairs
from featsieve.cli.terminal import deliver
from featsieve.data.names import counted, find_columns, fold_name, listed
from featsieve.data.output import check_outputs
from featsieve.report.text import printable

if TYPE_CHECKING:
    from featsieve.data.files.roles import Job

app = App(
    name="featsieve",
    help="Find the inputs a model needs, with a reason for each and a held-out check.",
    version=fs.__version__,
    help_format="markdown",
    suppress_keyboard_interrupt=False,
)


@app.command(sort_key=0)
def demo(*, run: Run = DEFAULT_RUN) -> None:
    """Select features of the breast cancer data that ships with scikit-learn.

    Example: `featsieve demo --out demo`
    """
    check_outputs(run.files, [])
    from sklearn.datasets import load_breast_cancer

    data = load_breast_cancer(as_frame=True)
    diagnosis = data.target.map(dict(enumerate(data.target_names))).rename("diagnosis")
    sieve = fs.FeatureSieve(**run.arguments)
    with run.working():
        result = sieve.fit(data.data, diagnosis).result_
    deliver(result, run)


@app.command(sort_key=1)
def select(
    file: Path,
    /,
    *,
    roles: Roles,
    keep: Columns = None,
    n_features: int | None = None,
    tolerance: float | None = None,
    method: Literal["sieve", "featurex"] = "sieve",
    network: Literal["cnn", "lstm", "gru", "cnn-lstm", "cnn-gru"] | None = None,
    grid: Literal["quantile", "published"] | None = None,
    jobs: int | None = None,
    run: Run = DEFAULT_RUN,
) -> None:
    """Choose the columns worth keeping, with a reason for each.

    Example: `featsieve select customers.csv --target churned --ignore email`

    Parameters
    ----------
    file
        CSV, TSV, Parquet or xlsx.
    keep
        A column to keep whatever it is worth. May be repeated.
    n_features
        Keep exactly this many. By default the number is found.
    tolerance
        The share of the explained loss that may be given up for fewer features; 0.01 by default.
    method
        Our default selection, or FeatureX as published.
    network
        FeatureX's network; cnn by default.
    grid
        FeatureX's grid; quantile by default.
    jobs
        Threads to use. By default all.
    """
    if method == "featurex" and (n_features, tolerance) != (None, None):
        raise ValueError("FeatureX's rule has no --n-features or --tolerance. Use --method sieve.")
    if method == "sieve" and (network, grid) != (None, None):
        raise ValueError("--network and --grid belong to FeatureX. Add --method featurex.")
    if fold_name(roles.target) in map(fold_name, keep or ()):
        raise ValueError("The target is not a feature. To copy it, use `featsieve apply --carry`.")
    if both := set(keep or ()) & set(roles.ignore or ()):
        raise ValueError(f"{listed(both)} is given to both --keep and --ignore. Choose one.")
    job = _read(file, roles, run)
    shared = {"always_keep": keep or (), "task": roles.task, "n_jobs": jobs, **run.arguments}
    if method == "featurex":
        selector: Any = fs.FeatureX(network or "cnn", grid or "quantile", **shared)
    else:
        given: dict[str, Any] = {} if tolerance is None else {"tolerance": tolerance}
        selector = fs.FeatureSieve(n_features, **given, **shared)
    with run.working():
        result = selector.fit(job.X, **job.arguments).result_
    deliver(result, run, [*job.notes, _source_note([file], roles.ignore)])


@app.command(sort_key=3)
def rank(
    file: Path,
    /,
    *,
    roles: Roles,
    method: Literal["perturbation", "bottleneck"] = "perturbation",
    published: Flag = False,
    run: Run = DEFAULT_RUN,
) -> None:
    """Train a small network and rank the columns on held-out rows.

    Example: `featsieve rank customers.csv --target churned --method bottleneck`

    Parameters
    ----------
    file
        CSV, TSV, Parquet or xlsx.
    method
        What the network leans on (perturbation), or needs information about (bottleneck).
    published
        Use the bottleneck method exactly as published, without noise gates.
    """
    if published and method != "bottleneck":
        raise ValueError("--published belongs to the bottleneck method. Add --method bottleneck.")
    job = _read(file, roles, run)
    shared = {"task": roles.task, **job.arguments, **run.arguments}
    with run.working():
        if method == "bottleneck":
            result: Any = fs.bottleneck_importance(job.X, published=published, **shared)
        else:
            result = fs.perturbation_importance(job.X, **shared)
    deliver(result, run, [*job.notes, _source_note([file], roles.ignore)])


@app.command(sort_key=2)
def apply(
    selection: Path,
    file: Path,
    /,
    *,
    out: Path,
    carry: Columns = None,
    n_features: int | None = None,
    sheet: str | None = None,
) -> None:
    """Copy the kept columns of a file into a new file, with their values as they were.

    Example: `featsieve apply featsieve-output/result.json new.csv --out slim.csv --carry id`

    Parameters
    ----------
    selection
        The result.json of `featsieve select`.
    file
        CSV, TSV, Parquet or xlsx.
    out
        The file to write; its ending gives the format.
    carry
        Another column to copy, such as the target or an id. May be repeated.
    n_features
        Copy the best this many, in place of those that were kept.
    sheet
        The sheet of a workbook.
    """
    from featsieve.data.columns import locate
    from featsieve.data.files.reading import open_table
    from featsieve.data.files.writing import copy_columns

    check_outputs([out], [selection, selection / "result.json", file])
    if file.suffix == ".json":
        raise ValueError(f"The selection comes first: featsieve apply {file} FILE --out FILE.")
    result = fs.load(selection)
    if not isinstance(result, fs.Selection):
        raise ValueError(f"{selection} is not a selection. Make one with `featsieve select`.")
    names = result.selected if n_features is None else result.top(n_features)
    source = open_table(file, sheet, names)
    kept = locate(names, source.names, str(file))
    carried = find_columns(carry or (), source.names, "a column to carry")
    leading = [column for column in carried if column < min(kept, default=0)]  # Such as an id.
    if not (columns := list(dict.fromkeys([*leading, *kept, *carried]))):
        raise ValueError(f"{selection} keeps no features, so there is nothing to write.")
    n_rows = copy_columns(source, columns, out)
    size = f"{counted(n_rows, 'row')} and {counted(len(columns), 'column')}"
    print(printable(" ".join([f"Wrote {size} to {out}.", *source.notes])), file=sys.stderr)


@app.command(sort_key=4)
def spatial(
    features: Path,
    target_file: Annotated[Path, Parameter(name="TARGET")],
    /,
    *,
    target: str | None = None,
    bits: int | None = None,
    history: int = 0,
    published: Flag = False,
    step: str | None = None,
    change: Columns = None,
    reference: str | None = None,
    only: Columns = None,
    angle: Columns = None,
    ignore: Columns = None,
    column: Columns = None,
    time_zone: str | None = None,
    sheet: Columns = None,
    missing: Missing = None,
    run: Run = DEFAULT_RUN,
) -> None:
    """Rank located, timed features, such as weather, by what they say about a target on a map.

    Example: `featsieve spatial weather.csv counts.csv --change temperature=24h`

    Parameters
    ----------
    features
        Records with time, latitude and longitude (or geometry), and value columns.
    target_file
        Records of the target, in the same form.
    target
        The target's column, if its file has several.
    bits
        The geohash depth. By default one that suits the target's places.
    history
        How many earlier time steps the network also sees.
    published
        Use the paper's set-up exactly: no gates and no calendar.
    step
        Round times up to this step, such as 1h.
    change
        COLUMN=PERIOD adds that column's change over the period. May be repeated.
    reference
        A column to divide the target by, as in speed over reference speed.
    only
        COLUMN=A,B keeps only the target's rows with those values. May be repeated.
    angle
        A column of directions in degrees, where its name does not say so. May be repeated.
    ignore
        A column to leave out. May be repeated.
    column
        ROLE=COLUMN names the time, latitude, longitude, geometry or weight column. Repeat it where
        the files differ, or to join a date and a time of day.
    time_zone
        The zone of times that have none, such as Europe/Paris.
    sheet
        The sheet of a workbook. Give it twice for the features' and then the target's.
    """
    from featsieve.data.files.roles import read_pair

    files = [features, target_file]
    check_outputs(run.files, files)
    study = fs.spatial.importance  # Says at once if the extra is missing.
    tables, notes = read_pair(files, sheet or [], missing or ())
    roles: dict[str, list[str]] = {}
    for role, name in pairs(column, "--column"):
        roles.setdefault(role, []).append(name)
    with run.working():
        result = study(
            *tables,
            target_column=target,
            bits=bits,
            history=history,
            published=published,
            step=step,
            changes=pairs(change, "--change"),
            reference=reference,
            only={name: values.split(",") for name, values in pairs(only, "--only")},
            angles=angle or (),
            ignore=ignore or (),
            columns=roles,
            time_zone=time_zone,
            **run.arguments,
        )
    deliver(result, run, [*notes, _source_note(files, ignore)])


def _read(file: Path, roles: Roles, run: Run) -> "Job":
    from featsieve.data.files.roles import read_job

    check_outputs(run.files, [file])
    columns = {
        "y": roles.target,
        "groups": roles.group,
        "time": roles.time,
        "sample_weight": roles.weight,
    }
    return read_job(file, columns, roles.ignore or (), roles.sheet, roles.missing or ())


def _source_note(files: list[Path], ignored: list[str] | None) -> str:
    """What a reader of the report cannot know from the result alone."""
    without = f", without {listed(ignored, 20)}" if ignored else ""
    return f"From {listed(file.resolve().name for file in files)}{without}."
