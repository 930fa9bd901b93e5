"""Signs that a score misleads: a leak, repeated subjects, drift in time, or outliers."""

import re
from collections.abc import Sequence

import numpy as np
from sklearn.tree import DecisionTreeRegressor

from featsieve.data.batches import Batch
from featsieve.data.dataset import Dataset, Stream
from featsieve.data.encoding import Encoder
from featsieve.data.names import counted
from featsieve.data.order import ranks
from featsieve.data.rows import Fold, codes, forward_folds, shuffled_folds, subsample
from featsieve.data.schema import ID_NAME
from featsieve.data.table import Table
from featsieve.learners.trees import Trees
from featsieve.stats.correlation import label_association
from featsieve.stats.scoring import HeldOutScorer

SUSPECTS = 3
ROWS_FOR_SUSPECTS = 1000
GIVES_AWAY = 0.95  # Of the loss of guessing.
STRONG = 0.75  # Enough, if nearly all its errors are in one class:
ONE_WAY = 5  # so many times as many as in the other.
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


def diagnose(dataset: Dataset, has_signal: bool = True) -> tuple[str, ...]:
    """Warnings, the gravest first. Without signal, there is no score to doubt."""
    found = [*dataset.rows.warnings, *_telling_identifiers(dataset)]
    if has_signal and dataset.table.is_flat:
        leaks = _leaks(dataset) if len(dataset.table.names) > 1 else {}
        found += _subject_warning(dataset, [*leaks])
        found += _leak_warnings(dataset, leaks)
        found += _drift_warning(dataset, [*leaks])
    if has_signal:
        found += _length_warning(dataset) + _outlier_warning(dataset)
    return tuple(found)


def _telling_identifiers(dataset: Dataset) -> list[str]:
    labels = dataset.row_labels
    if not labels.names:
        return []
    correlations, p_values = label_association(labels, dataset.target, dataset.rows.weights)
    return [
        f"`{name}` was set aside as an identifier, but it goes with the target (correlation "
        f"{correlation:.2f}). If it is a measure, and not just the order of the file, include it "
        f"with --type {name}=number or --keep {name} (in Python, always_keep=)."
        for name, correlation, p_value in zip(labels.names, correlations, p_values, strict=True)
        if name in dataset.schema.set_aside and abs(correlation) >= TELLING_ID and p_value < CERTAIN
    ]


def _length_warning(dataset: Dataset) -> list[str]:
    if (padding := dataset.table.padding) is None:
        return []
    lengths = Table(("length",), padding.lengths(dataset.table.values)[:, None].astype(float))
    (correlation,), (p_value,) = label_association(lengths, dataset.target, dataset.rows.weights)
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


def _leaks(dataset: Dataset) -> dict[int, np.ndarray]:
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
    # Beside one leak, other strong columns are most likely made from it.
    is_leak = (alone[c][0] > GIVES_AWAY or _errs_one_way(dataset, strong[c]) for c in strong)
    return strong if any(is_leak) else {}


def _leak_warnings(dataset: Dataset, leaks: dict[int, np.ndarray]) -> list[str]:
    if not leaks:
        return []
    scorer = HeldOutScorer.of_dataset(dataset)
    others = _columns_except(dataset, [*leaks])
    without = _by_trees(dataset, dataset.folds, others) if others else scorer.baseline
    metric = scorer.metric.name
    it = "it" if len(leaks) == 1 else "such columns"
    return [
        f"Likely leak: `{dataset.table.names[column]}` alone all but gives the target away "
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
    fewer, more = np.sort(np.bincount(y[(predictions[:, 0] > 0.5) != y], minlength=2))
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
        f"is to predict for new subjects, run again with --group {name} (in Python, groups=)."
    ]


def _drift_warning(dataset: Dataset, leaks: list[int]) -> list[str]:
    """Names the date, index or row number along which the target changes most slowly."""
    if dataset.rows.time is not None:
        return []
    table = dataset.table
    clocks = {
        name: part.column(column)
        for part in (table.select(sorted(table.dates & {*table.names})), dataset.row_labels)
        for column, name in enumerate(part.names)
    }
    likeness = {name: _autocorrelation(dataset, values) for name, values in clocks.items()}
    name = max(likeness, key=likeness.__getitem__, default=None)
    if name is None or likeness[name] < LIKE_NEIGHBOURS:
        return []
    if name in dataset.schema.set_aside and _alone(dataset, clocks[name])[0] > GIVES_AWAY:
        return []  # The file is sorted by the target.
    forward = forward_folds(clocks[name], None, 5, dataset.rng(Stream.DIAGNOSTICS))
    if not (fall := _fall(dataset, forward, _columns_except(dataset, leaks))):
        return []
    option = f"--time {name} (in Python, time=)" if name in dataset.names else "time=X.index"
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
    return f"{scorer.metric.name} falls from {usual:.3f} to {score.value:z.3f}"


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
