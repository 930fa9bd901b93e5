"""Signs that a score misleads: a leak, repeated subjects, telling lengths, or outliers."""

import re
from collections.abc import Sequence

import numpy as np
from sklearn.tree import DecisionTreeRegressor

from featsieve.data.batches import Batch
from featsieve.data.encoding import Encoder
from featsieve.data.folds import Fold, codes, shuffled_folds, thinned
from featsieve.data.names import counted
from featsieve.data.order import ranks
from featsieve.data.study import Study
from featsieve.data.table import Table
from featsieve.data.target import outlier_limits
from featsieve.data.unusable import ID_NAME
from featsieve.importance.correlation import label_association
from featsieve.models.scoring.losses import squared_error
from featsieve.models.scoring.scoreboard import Scoreboard
from featsieve.models.trees import Trees

SUSPECTS = 3
ROWS_FOR_SUSPECTS = 1000
GIVES_AWAY = 0.95  # Of the loss of guessing.
HOPELESS = 0.4  # With this much of that loss left, the other folds need not be tried.
SUBJECT_NAME = re.compile(r"(?i)subj|patient|particip|person|user|customer|client|animal|^group$")
FEWEST_SUBJECTS = 10
SUBJECTS_EXPLAIN = 0.25
OUTLIERS_LEAVE = 0.25  # Of the variance.
TELLING_LENGTH = 0.3
SHARP_FALL = 0.25  # Of the score's lead over guessing.


def alarms(study: Study) -> tuple[str, ...]:
    if not study.table.is_flat or len(study.table.names) < 2:
        return (*_length_alarm(study), *_outlier_alarm(study))
    return (*_subject_alarm(study), *_leak_alarm(study), *_outlier_alarm(study))


def _length_alarm(study: Study) -> list[str]:
    if (padding := study.table.padding) is None:
        return []
    lengths = Table(("length",), padding.lengths(study.table.values)[:, None].astype(float))
    (correlation,), (p_value,) = label_association(lengths, study.target, study.rows.weights)
    if abs(correlation) < TELLING_LENGTH or p_value > 0.001:
        return []
    return [
        f"The sequences' lengths go with the target (correlation {correlation:.2f}). Any channel "
        "shows them, so one may be kept for that alone, and the score counts it."
    ]


def _outlier_alarm(study: Study) -> list[str]:
    """The judges clip far values, but the reported score does not."""
    amounts = study.truth[:, 0]
    tamed = amounts.clip(*outlier_limits(study.target.task, amounts))
    if tamed.var() >= OUTLIERS_LEAVE * amounts.var():
        return []
    farthest = amounts[np.abs(amounts - tamed).argmax()]
    return [
        f"`{study.target.name}` is extreme in {counted(int((amounts != tamed).sum()), 'row')}, as "
        f"with {farthest:g}, and those decide the score. Check that they are no totals or slips."
    ]


def _leak_alarm(study: Study) -> list[str]:
    rows = thinned(len(study.table), ROWS_FOR_SUSPECTS)
    table = study.table.take(rows)
    target = study.target.take(rows)
    strength = np.abs(label_association(table, target, study.rows.weights[rows])[0])
    suspects = np.argsort(-strength, kind="stable")[:SUSPECTS].tolist()
    if (gaps := np.isnan(table.dense())).any():  # Such as a date of leaving, for those who left.
        outcome = study.truth[rows] - study.truth[rows].mean(axis=0)
        share = np.square(gaps.T @ outcome).sum(axis=1) / np.maximum(gaps.var(axis=0), 1e-9)
        suspects.append(int(share.argmax()))
    alone = {
        c: found for c in dict.fromkeys(suspects) if (found := _given_away(study, c)) is not None
    }
    if not alone:
        return []
    board = Scoreboard.of_study(study)
    others = [c for c in range(len(strength)) if c not in alone]
    without = _by_trees(study, study.folds, others) if others else board.guess
    metric = board.metric.name
    it = "it" if len(alone) == 1 else "such columns"
    return [
        f"Likely leak: `{study.table.names[column]}` alone all but gives the target away "
        f"({metric} {board.value(predictions):.3f}). Without {it}, {metric} is "
        f"{board.score(without)}. If it is not known before the target is, leave it out."
        for column, predictions in alone.items()
    ]


def _given_away(study: Study, column: int) -> np.ndarray | None:
    """Held-out predictions from this column alone, if they are nearly perfect."""
    x = np.nan_to_num(ranks(study.table.take(columns=[column]).dense()), nan=-1)
    weights = study.rows.weights
    parts = []
    squared = squared_error(study.truth)
    loss = guessing = 0.0
    for fold in study.folds:
        tree = DecisionTreeRegressor(
            max_leaf_nodes=max(24, study.truth.shape[1]), min_samples_leaf=2, random_state=0
        )
        tree.fit(x[fold.train], study.truth[fold.train], weights[fold.train])
        parts.append(tree.predict(x[fold.test]).reshape(len(fold.test), -1))
        loss += weights[fold.test] @ squared(parts[-1], fold.test)
        guessing += weights[fold.test] @ squared(study.guess(fold), fold.test)
        if loss > HOPELESS * guessing:
            return None
    return np.concatenate(parts) if loss < (1 - GIVES_AWAY) * guessing else None


def _subject_alarm(study: Study) -> list[str]:
    if study.rows.groups is not None or (suspect := _likeliest_subject(study)) is None:
        return []
    column, subjects = suspect
    name = study.table.names[column]
    # Any real category does badly on levels it has not seen. So unless its name says that it is
    # an id, it counts only if the other columns recognise its levels too.
    columns = [
        c for c in range(len(study.table.names)) if c != column or _is_named_like_a_subject(name)
    ]
    apart = shuffled_folds(subjects, study.target.values, len(study.folds), study.rng(8))
    board = Scoreboard.of_study(study)
    mixed = board.value(_by_trees(study, study.folds, columns))
    split = Scoreboard.of_study(study, folds=apart).score(_by_trees(study, apart, columns))
    fall = mixed - split.value
    if fall < max(SHARP_FALL * (mixed - board.guessing), 0.05) or mixed <= split.high:
        return []
    return [
        f"`{name}` looks like a subject id: {board.metric.name} falls from {mixed:.3f} to "
        f"{split.value:z.3f} on subjects that the model has not seen. If it is to predict for new "
        f"subjects, run again with --group {name} (in Python, groups=)."
    ]


def _is_named_like_a_subject(name: str) -> bool:
    return bool(ID_NAME.search(name) or SUBJECT_NAME.search(name))


def _likeliest_subject(study: Study) -> tuple[int, np.ndarray] | None:
    """Among labels with many levels of several rows each, the one that says most about y."""
    centred = study.truth - study.truth.mean(axis=0)
    best = SUBJECTS_EXPLAIN
    found = None
    for column, name in enumerate(study.table.names):
        is_named = _is_named_like_a_subject(name)
        if not (is_named or name in study.table.levels):
            continue
        values = study.table.take(columns=[column]).dense()[:, 0]
        sizes = np.bincount(subjects := codes(values))
        if not FEWEST_SUBJECTS <= len(sizes) <= len(values) / 2 or np.nansum(values % 1):
            continue
        between = sum(np.square(np.bincount(subjects, y)) @ (1 / sizes) for y in centred.T)
        explained = 1 - (1 - between / np.square(centred).sum()) / (1 - len(sizes) / len(values))
        if explained > SUBJECTS_EXPLAIN and explained + is_named > best:
            best = explained + is_named
            found = (column, subjects)
    return found


def _by_trees(study: Study, folds: Sequence[Fold], columns: list[int]) -> np.ndarray:
    table = study.table.take(columns=columns)
    parts = []
    for fold in folds:
        encoded = Encoder(table, fold.train).for_trees(table.dense())
        trees = Trees.of_study(study, fold.train, encoded, seed=0)
        parts.append(trees.predict_all(Batch((encoded.values,)), fold.test))
    return np.concatenate(parts)
