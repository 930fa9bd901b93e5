"""Signs that a score misleads: a leak, repeated subjects, drift in time, or outliers."""

import re
from collections.abc import Sequence
from dataclasses import replace
from shlex import quote
from typing import NamedTuple

import numpy as np
from sklearn.tree import DecisionTreeRegressor

from featsieve.data.batches import Batch
from featsieve.data.dataset import Dataset, Stream
from featsieve.data.encoding import Encoder
from featsieve.data.names import counted
from featsieve.data.objectives import Binary, Regression
from featsieve.data.order import ranks
from featsieve.data.rows import Fold, codes, forward_folds, shuffled_folds, subsample
from featsieve.data.schema import ID_NAME, YEARS
from featsieve.data.table import Table
from featsieve.data.target import Target
from featsieve.learners.trees import Trees
from featsieve.stats.association import label_association
from featsieve.stats.scoring import HeldOutScorer

MOST_TARGETS = 12
SUSPECTS = 3
ROWS_FOR_SUSPECTS = 1000
GIVES_AWAY = 0.95  # Of the loss of guessing.
STRONG = 0.75  # Enough, if nearly all its errors are in one class:
ONE_WAY = 5  # so many times as many as in the other.
MADE_FROM = 0.9  # A strong column that correlates this much with a leak is named with it.
KEEPS_TIME = 0.99
HOPELESS = 0.5  # With this much of that loss left, the other folds need not be tried.
SUBJECT_NAME = re.compile(r"(?i)subj|patient|particip|person|user|customer|client|animal|^group$")
FEWEST_SUBJECTS = 10
SUBJECTS_EXPLAIN = 0.25
OUTLIERS_LEAVE = 0.25  # Of the variance.
TELLING_LENGTH = 0.3
TELLING_ID = 0.1
CERTAIN = 1e-4
LIKE_NEIGHBOURS = 0.2  # The correlation of the target with its next value in time.
SHARP_FALL = 0.25  # Of the score's lead over guessing.


class Clock(NamedTuple):
    """A column or index that may put the rows in order of time."""

    name: str
    values: np.ndarray


def diagnose(dataset: Dataset, has_signal: bool = True) -> tuple[str, ...]:
    """Warnings, the gravest first. Without signal, there is no score to doubt."""
    found = [*dataset.rows.warnings, *_telling_identifiers(dataset)]
    views = _plain_views(dataset)
    if has_signal and dataset.table.is_flat:
        clock = _likeliest_clock(views[0])
        leaks = [_leaks(view, clock) if len(dataset.table.names) > 1 else {} for view in views]
        leaking = list(dict.fromkeys(column for one in leaks for column in one))
        found += _subject_warning(views[0], leaking)
        for view, one in zip(views, leaks, strict=True):
            found += _leak_warnings(
                view, one, "the target" if len(views) == 1 else f"`{view.target.name}`"
            )
        found += _drift_warning(views[0], clock, leaking) if clock else []
    if has_signal:
        found += _length_warning(dataset)
        # Absolute errors bear outliers, and large claims are what a deviance is chosen for.
        squared = [part for part in dataset.by_target if part.objective.is_least_squares]
        found += [text for part in squared[:MOST_TARGETS] for text in _outlier_warning(part)]
    return tuple(found)


def _plain_views(dataset: Dataset) -> list[Dataset]:
    """Each target as one class or one amount under squared error, which the checks are made for.

    Survival becomes its log-rank scores, and whether the event happened.
    """
    target = dataset.target
    if target.is_survival:
        targets = [Target(target.name, Regression(), target.values)]
        if np.ptp(events := target.data[:, 1].astype(int)):
            targets.append(Target("event", Binary(), events, (False, True)))
    else:
        targets = [
            replace(part, objective=type(part.objective)() if part.classes else Regression())
            for part in (target.parts or (target,))[:MOST_TARGETS]
        ]
    return [replace(dataset, target=one) for one in targets]


def _telling_identifiers(dataset: Dataset) -> list[str]:
    labels = dataset.row_labels
    if not labels.names:
        return []
    correlations, p_values, _ = label_association(labels, dataset.target, dataset.rows.weights)
    return [
        f"`{name}` was set aside as an identifier, but it goes with the target (correlation "
        f"{correlation:.2f}). If it is a measure, and not just the order of the file, include it "
        f"with --type {quote(name)}=number or --keep {quote(name)} (in Python, always_keep=)."
        for name, correlation, p_value in zip(labels.names, correlations, p_values, strict=True)
        if name in dataset.schema.set_aside and abs(correlation) >= TELLING_ID and p_value < CERTAIN
    ]


def _length_warning(dataset: Dataset) -> list[str]:
    if (padding := dataset.table.padding) is None:
        return []
    lengths = Table(("length",), padding.lengths(dataset.table.values)[:, None].astype(float))
    (correlation,), (p_value,), _ = label_association(lengths, dataset.target, dataset.rows.weights)
    if abs(correlation) < TELLING_LENGTH or p_value > 0.001:
        return []
    return [
        f"The sequences' lengths go with the target (correlation {correlation:.2f}). Any channel "
        "shows them, so one may be kept for that alone, and the score counts it."
    ]


def _outlier_warning(dataset: Dataset) -> list[str]:
    """The learners clip far values, but the reported score does not."""
    amounts = dataset.y_encoded[:, 0]
    clipped = amounts.clip(*dataset.objective.limits(amounts))
    if clipped.var() >= OUTLIERS_LEAVE * amounts.var():
        return []
    farthest = amounts[np.abs(amounts - clipped).argmax()]
    rows = counted(int((amounts != clipped).sum()), "row")
    return [
        f"`{dataset.target.name}` is extreme in {rows}, as with {farthest:g}, and those decide "
        "the score. Check that they are no totals or slips."
    ]


def _leaks(dataset: Dataset, clock: Clock | None) -> dict[int, np.ndarray]:
    """The columns that give the target away, each with its held-out predictions."""
    rows = subsample(len(dataset.table), ROWS_FOR_SUSPECTS)
    table, target = dataset.table.take(rows), dataset.target.take(rows)
    strength = np.abs(label_association(table, target, dataset.rows.weights[rows])[0])
    suspects = np.argsort(-strength, kind="stable")[:SUSPECTS].tolist()
    if (gaps := np.isnan(table.dense())).any():  # Such as a date of leaving, for those who left.
        outcome = dataset.y_encoded[rows] - dataset.y_encoded[rows].mean(axis=0)
        share = np.square(gaps.T @ outcome).sum(axis=1) / np.maximum(gaps.var(axis=0), 1e-9)
        suspects.append(int(share.argmax()))
    alone = {c: _alone(dataset, dataset.table.column(c)) for c in dict.fromkeys(suspects)}
    strong = {c: predictions for c, (share, predictions) in alone.items() if share > STRONG}
    values = {c: dataset.table.column(c) for c in strong}
    # Shuffled folds let any column that keeps time fill in a smooth target. That is drift.
    leaks = [
        c
        for c in strong
        if (alone[c][0] > GIVES_AWAY or _errs_one_way(dataset, strong[c]))
        and not (clock and _rank_correlation(values[c], clock.values) > KEEPS_TIME)
    ]
    return {
        c: strong[c]
        for c in strong
        if any(
            c == leak or _rank_correlation(values[c], values[leak]) > MADE_FROM for leak in leaks
        )
    }


def _rank_correlation(a: np.ndarray, b: np.ndarray) -> float:
    """Unsigned, with gaps as the lowest value."""
    return abs(np.corrcoef(np.nan_to_num(ranks(np.column_stack([a, b])), nan=-1).T)[0, 1])


def _leak_warnings(dataset: Dataset, leaks: dict[int, np.ndarray], target: str) -> list[str]:
    if not leaks:
        return []
    scorer = HeldOutScorer.of_dataset(dataset)
    others = _columns_except(dataset, [*leaks])
    without = _by_trees(dataset, dataset.folds, others) if others else scorer.baseline
    metric = scorer.metric.name
    it = "it" if len(leaks) == 1 else "such columns"
    return [
        f"Likely leak: `{dataset.table.names[column]}` alone all but gives {target} away "
        f"({metric} {scorer.value(predictions):.3f}). Without {it}, {metric} is "
        f"{scorer.score(without)}. If it is not known before the target is, leave it out."
        for column, predictions in leaks.items()
    ]


def _alone(dataset: Dataset, values: np.ndarray) -> tuple[float, np.ndarray]:
    """The share of the loss that these values alone explain, and their held-out predictions."""
    x = np.nan_to_num(ranks(values[:, None]), nan=-1)
    weights, y, objective = dataset.rows.weights, dataset.y_encoded, dataset.objective
    parts = []
    loss = guessing = 0.0
    for fold in dataset.folds:
        tree = DecisionTreeRegressor(
            max_leaf_nodes=max(24, dataset.y_encoded.shape[1]), min_samples_leaf=2, random_state=0
        )
        tree.fit(x[fold.train], dataset.y_encoded[fold.train], weights[fold.train])
        parts.append(tree.predict(x[fold.test]).reshape(len(fold.test), -1))
        loss += weights[fold.test] @ objective.loss(y[fold.test], parts[-1])
        guessing += weights[fold.test] @ objective.loss(y[fold.test], dataset.baseline(fold))
        if loss > HOPELESS * guessing:
            break
    return 1 - loss / max(guessing, 1e-300), np.concatenate(parts)


def _errs_one_way(dataset: Dataset, predictions: np.ndarray) -> bool:
    """What follows from the class, as spending follows from being given a card, never shows in
    the other class. A cause, however strong, errs on both sides."""
    if not dataset.target.is_binary:
        return False
    y = dataset.target.values[dataset.splits.held_out]
    fewer, more = sorted(np.bincount(y[(predictions[:, 0] > 0.5) != y], minlength=2).tolist())
    return bool(more >= ONE_WAY * max(fewer, 2))


def _subject_warning(dataset: Dataset, leaks: list[int]) -> list[str]:
    if dataset.rows.groups is not None or (suspect := _likeliest_subject(dataset, leaks)) is None:
        return []
    column, subjects = suspect
    name = dataset.table.names[column]
    # Any real category does badly on levels it has not seen. So unless its name says that it is
    # an id, it counts only if the other columns recognise its levels too.
    columns = _columns_except(dataset, leaks if _names_subjects(name) else [*leaks, column])
    apart = shuffled_folds(subjects, dataset.target.values, 5, dataset.rng(Stream.DIAGNOSTICS))
    if len(dataset.table.names) < 2 or not (fall := _fall(dataset, apart, columns)):
        return []
    return [
        f"`{name}` looks like a subject id: {fall} on subjects that the model has not seen. If it "
        f"is to predict for new subjects, run again with --group {quote(name)} (in Python, "
        "groups=)."
    ]


def _likeliest_clock(dataset: Dataset) -> Clock | None:
    """The date, year, index or row number along which the target changes most slowly."""
    if dataset.rows.time is not None:
        return None
    table = dataset.table
    names = [n for c, n in enumerate(table.names) if n in table.dates or _are_years(table, c)]
    clocks = [
        Clock(name, part.column(column))
        for part in (table.select(sorted(names)), dataset.row_labels)
        for column, name in enumerate(part.names)
    ]
    clock = max(clocks, key=lambda one: _autocorrelation(dataset, one.values), default=None)
    if clock is None or _autocorrelation(dataset, clock.values) < LIKE_NEIGHBOURS:
        return None
    if clock.name in dataset.schema.set_aside and _alone(dataset, clock.values)[0] > GIVES_AWAY:
        return None  # The file is sorted by the target.
    return clock


def _are_years(table: Table, column: int) -> bool:
    """Named as the year, or one row for each. A year of birth or of building is neither."""
    if table.names[column].strip().lower() in ("year", "yr"):
        return table.names[column] not in table.levels
    if len(table) > YEARS[1] - YEARS[0]:
        return False
    values = np.sort(table.column(column))
    return bool(YEARS[0] <= values[0] and values[-1] <= YEARS[1] and (np.diff(values) == 1).all())


def _drift_warning(dataset: Dataset, clock: Clock, leaks: list[int]) -> list[str]:
    name = clock.name
    forward = forward_folds(clock.values, None, 5, dataset.rng(Stream.DIAGNOSTICS))
    if not (fall := _fall(dataset, forward, _columns_except(dataset, leaks))):
        return []
    option = f"--time {quote(name)} (in Python, time=)" if name in dataset.names else "time=X.index"
    return [
        f"The rows seem to follow each other along `{name}`: {fall} when models train on earlier "
        f"rows and are tested on later ones. To predict the future, run again with {option}."
    ]


def _autocorrelation(dataset: Dataset, clock: np.ndarray) -> float:
    if np.isnan(clock).any():
        return 0.0
    ordered = ranks(dataset.y_encoded)[np.argsort(clock, kind="stable")]
    ordered -= ordered.mean(axis=0)
    return float((ordered[1:] * ordered[:-1]).sum() / np.square(ordered).sum())


def _fall(dataset: Dataset, stricter: Sequence[Fold], columns: list[int]) -> str | None:
    """How the trees' score falls from the dataset's folds to stricter ones, if it does sharply."""
    if not (columns and stricter):
        return None
    scorer = HeldOutScorer.of_dataset(dataset)
    usual = scorer.value(_by_trees(dataset, dataset.folds, columns))
    strict = HeldOutScorer.of_dataset(dataset, folds=stricter)
    score = strict.score(_by_trees(dataset, stricter, columns))
    if (
        usual - score.value < max(SHARP_FALL * (usual - scorer.guessing), 0.05)
        or usual <= score.high
    ):
        return None
    fall = f"falls from {usual:.3f} to {score.value:z.3f}"
    return f"a small tree model's {scorer.metric.name} {fall}"


def _names_subjects(name: str) -> bool:
    return bool(ID_NAME.search(name) or SUBJECT_NAME.search(name))


def _likeliest_subject(dataset: Dataset, leaks: list[int]) -> tuple[int, np.ndarray] | None:
    """Among labels with many levels of several rows each, the one that says most about y."""
    centred = dataset.y_encoded - dataset.y_encoded.mean(axis=0)
    best, found = SUBJECTS_EXPLAIN, None
    for column, name in enumerate(dataset.table.names):
        is_named = _names_subjects(name)
        if not (is_named or (name in dataset.table.levels and column not in leaks)):
            continue
        values = dataset.table.column(column)
        sizes = np.bincount(subjects := codes(values))
        has_a_crowd = 2 * sizes.max() > len(values)
        if has_a_crowd or not FEWEST_SUBJECTS <= len(sizes) <= len(values) / 2:
            continue
        between = sum(np.square(np.bincount(subjects, y)) @ (1 / sizes) for y in centred.T)
        explained = 1 - (1 - between / np.square(centred).sum()) / (1 - len(sizes) / len(values))
        if (
            explained > SUBJECTS_EXPLAIN
            and explained + is_named > best
            and not np.nansum(values % 1)
        ):
            best, found = explained + is_named, (column, subjects)
    return found


def _columns_except(dataset: Dataset, left_out: list[int]) -> list[int]:
    return [column for column in range(len(dataset.table.names)) if column not in left_out]


def _by_trees(dataset: Dataset, folds: Sequence[Fold], columns: list[int]) -> np.ndarray:
    table = dataset.table.take(columns=columns)
    parts = []
    for fold in folds:
        encoded = Encoder(table, fold.train).for_trees(table.dense())
        trees = Trees.of_dataset(dataset, fold.train, encoded, seed=0)
        parts.append(trees.predict_all(Batch((encoded.values,)), fold.test))
    return np.concatenate(parts)
