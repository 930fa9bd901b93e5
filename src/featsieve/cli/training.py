"""The commands that train on a table."""

import re
from pathlib import Path
from typing import Any, Literal

import featsieve as fs
from featsieve.cli.options import DEFAULT_RUN, Columns, Flag, Roles, Run
from featsieve.cli.terminal import deliver, source_note
from featsieve.data.names import fold_name, listed
from featsieve.data.output import check_outputs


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


def select(
    file: Path,
    /,
    *,
    roles: Roles,
    keep: Columns = None,
    n_features: int | None = None,
    tolerance: float | None = None,
    fdr: float | None = None,
    costs: Path | None = None,
    budget: float | None = None,
    feature_group: Columns = None,
    scoring: Columns = None,
    cv: int | None = None,
    gap: str | None = None,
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
    fdr
        Keep every feature that is related to the target, at this false discovery rate.
    costs
        A file of two columns: each column's or feature group's name, and its price. The cheapest
        good set is kept.
    budget
        With --costs, keep the best set that this buys.
    feature_group
        NAME=COLUMN,COLUMN: columns that are kept or dropped together. May be repeated.
    scoring
        A scikit-learn scorer to report, such as f1. May be repeated; the first leads.
    cv
        The number of folds; 5 by default.
    gap
        How much --time to leave out between training and testing: a number or, with dates, a
        length such as 7D.
    method
        Our default selection, or FeatureX as published.
    network
        FeatureX's network; cnn by default.
    grid
        FeatureX's grid; quantile by default.
    jobs
        Threads to use. By default all.
    """
    options = {
        "n_features": n_features,
        "tolerance": tolerance,
        "feature_group": feature_group,
        "scoring": scoring,
        "cv": cv,
        "fdr": fdr,
        "costs": costs,
        "budget": budget,
        "gap": gap,
    }
    options = {name: value for name, value in options.items() if value is not None}
    if method == "featurex":
        _refuse_options("FeatureX's rule", "sieve", roles, options)
    if method == "sieve" and (network, grid) != (None, None):
        raise ValueError("--network and --grid belong to FeatureX. Add --method featurex.")
    if set(map(fold_name, roles.target)) & set(map(fold_name, keep or ())):
        raise ValueError("The target is not a feature. To copy it, use `featsieve apply --carry`.")
    if both := set(keep or ()) & set(roles.ignore or ()):
        raise ValueError(f"{listed(both)} is given to both --keep and --ignore. Choose one.")
    X, arguments, notes = _read(file, roles, run)
    shared = {"always_keep": keep or (), **roles.target_options, "n_jobs": jobs, **run.arguments}
    if method == "featurex":
        selector: Any = fs.FeatureX(network or "cnn", grid or "quantile", **shared)
    else:
        from featsieve.cli.tables import feature_groups, read_costs

        groups = feature_groups(feature_group or [], list(X.columns))
        given: dict[str, Any] = {} if tolerance is None else {"tolerance": tolerance}
        selector = fs.FeatureSieve(
            n_features,
            feature_groups=groups,
            scoring=scoring,
            cv=cv,
            fdr=fdr,
            costs=None if costs is None else read_costs(costs, roles),
            budget=budget,
            gap=0 if gap is None else float(gap) if re.fullmatch(r"-?\d*\.?\d+", gap) else gap,
            **given,
            **shared,
        )
    with run.working():
        result = selector.fit(X, **arguments).result_
    deliver(result, run, [*notes, source_note([file], roles.ignore)])


def rank(
    file: Path,
    /,
    *,
    roles: Roles,
    method: Literal["perturbation", "bottleneck"] = "perturbation",
    published: Flag = False,
    conditional: Flag = False,
    scoring: str | None = None,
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
    conditional
        Draw each column from rows that are alike in the others, to see what it alone adds.
    scoring
        A scikit-learn scorer, whose fall is measured in place of the rise in loss.
    """
    if published and method != "bottleneck":
        raise ValueError("--published belongs to the bottleneck method. Add --method bottleneck.")
    options: dict[str, Any] = {"conditional": conditional, "scoring": scoring}
    if method == "bottleneck":
        _refuse_options(
            "The bottleneck method", "perturbation", roles, {n: v for n, v in options.items() if v}
        )
    X, arguments, notes = _read(file, roles, run)
    shared = {**roles.target_options, **arguments, **run.arguments}
    with run.working():
        if method == "bottleneck":
            result: Any = fs.bottleneck_importance(X, published=published, **shared)
        else:
            result = fs.perturbation_importance(X, **options, **shared)
    deliver(result, run, [*notes, source_note([file], roles.ignore)])


def _refuse_options(method: str, instead: str, roles: Roles, others: dict[str, Any]) -> None:
    given = [*others, *(name for name in roles.target_options if name != "task")]
    if given := [*given, *(["exposure"] if roles.exposure else [])]:
        flags = " or ".join(f"--{name.replace('_', '-')}" for name in given)
        raise ValueError(f"{method} has no {flags}. Use --method {instead}.")


def _read(file: Path, roles: Roles, run: Run) -> tuple[Any, dict[str, Any], list[str]]:
    from featsieve.cli.tables import read_by_role

    check_outputs(run.files, [file])
    return read_by_role(file, roles)
