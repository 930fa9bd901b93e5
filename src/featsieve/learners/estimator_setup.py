"""Finding out, by trial fits, in which form the user's estimator takes their columns."""

import re
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from featsieve.data.axes import FeatureIndex
from featsieve.data.batches import Batch
from featsieve.data.dataset import Dataset
from featsieve.data.rows import Fold, subsample
from featsieve.data.source import DataSource
from featsieve.data.user_columns import Restore, UserColumns
from featsieve.learners.base import Encode, FoldData
from featsieve.learners.estimators import fit_estimator, is_scikit_learn
from featsieve.learners.fit_arguments import parameters

TRIAL_ROWS = 2000
TRIAL_ROWS_PER_CLASS = 30
TRIAL_FEATURES = 1000
# Settings that list columns. With a column gone, a position would silently mean another.
ABOUT_COLUMNS = re.compile(
    r".*(monoton\w*|interaction_c\w+|categorical_\w+|(cat|text)_features|transformers"
    r"|feature_(weights|types|contri|penalty)|penalty_factor)"
)


@dataclass(frozen=True, eq=False)
class EstimatorSetup:
    estimator: Any
    source: DataSource
    gets_own_columns: bool = False  # Or else our encoding.
    holds_columns: bool = False  # Whether a dropped column is held constant, and not removed.
    width: int = 0  # What our encoding is then padded to.

    @property
    def notes(self) -> tuple[str, ...]:
        if not is_scikit_learn(self.estimator):
            return ()
        form = "your own columns, in their own types"
        if not self.gets_own_columns:
            form = (
                "the columns as numbers (gaps filled and flagged, categories one-hot), since it "
                "refused them as they are"
            )
        held = " It cannot lose a column, so dropped ones were held constant."
        return (f"Your estimator got {form}.{held * self.holds_columns}",)

    def user_columns(self, dataset: Dataset) -> UserColumns | None:
        return self.source.user_columns(dataset) if self.gets_own_columns else None

    def encoding(self, data: FoldData) -> Encode:
        if self.gets_own_columns:
            return data.unencoded
        encode = partial(data.encoder.for_network, scaled=not is_scikit_learn(self.estimator))
        return lambda raw: encode(data.table.values if raw is None else raw)

    def restorer(self, columns: UserColumns | None, names: Sequence[str]) -> Restore:
        """For values whose positions come from the columns of these `names`."""
        if columns is None:
            return partial(flattened, width=self.width)
        return columns.restorer(names, self.holds_columns)


def flattened(values: np.ndarray, width: int = 0) -> np.ndarray:
    flat = values.reshape(len(values), -1)
    return np.pad(flat, ((0, 0), (0, max(width - flat.shape[1], 0))))


def set_up(estimator: Any, source: DataSource, dataset: Dataset) -> EstimatorSetup:
    """The first form that trains: the user's own columns before our encoding, and with dropped
    columns removed before held constant."""
    setup = EstimatorSetup(estimator, source)
    if not (is_scikit_learn(estimator) and dataset.features):
        return setup
    features, rows = _trial_features(dataset), _trial_rows(dataset)
    dataset = dataset.with_features(features)
    forms = [(True, False), (True, True), (False, False), (False, True)]
    if _lists_columns(estimator):
        forms = [(True, True)]
    errors = []
    for own, holds in forms:
        try:
            with warnings.catch_warnings(action="ignore"):
                return _tried(
                    replace(setup, gets_own_columns=own, holds_columns=holds), dataset, rows
                )
        except Exception as error:
            errors.append(error)
    # Where our encoding fails too, the columns' types were not the cause.
    told = dict.fromkeys(
        f"{type(e).__name__}: {str(e).strip().rstrip('.')}" for e in errors[1::2] or errors
    )
    raise ValueError(
        f"{type(estimator).__name__} could not be trained on these columns and the "
        f"{dataset.objective.task} target `{dataset.target.name}` "
        f"({'; and with the columns as numbers, '.join(told)}). Check that it suits them, and that "
        "its own fit(X, y) works."
    ) from errors[-1]


def _tried(setup: EstimatorSetup, dataset: Dataset, rows: np.ndarray) -> EstimatorSetup:
    """Trains on all features, and on the first and the last alone. No result is kept."""
    everything, fold = np.arange(len(dataset.features)), Fold(rows, rows)
    data = FoldData(dataset, fold, everything, as_given=True)
    encoded, columns = setup.encoding(data)(None), setup.user_columns(dataset)
    if setup.holds_columns and columns is None:
        setup = replace(setup, width=max(encoded.values[0].size, setup.source.cells_per_row))
    for features in (everything[:1], everything[-1:], everything):
        inputs = encoded.take(
            np.flatnonzero(np.isin(data.feature_of_column[encoded.owner], features))
        )
        restore = setup.restorer(columns, [data.table.names[column] for column in inputs.owner])
        model = fit_estimator(setup.estimator, inputs.values, restore, dataset, fold)
        model.predict(Batch((inputs.values[rows[:10]],)))
    return setup


def columns_read_by(estimator: Any) -> list[str]:
    """Those that its settings name, such as the free text that a vectorizer reads."""
    found: list[Any] = []
    for name, value in parameters(estimator).items():
        if name.endswith("transformers") and isinstance(value, list):
            found += [np.ravel(columns) for _, step, columns in value if step != "drop"]
        elif name.endswith("text_features") and value is not None:
            found.append(np.ravel(value))
    return [str(name) for names in found for name in names if isinstance(name, str)]


def _lists_columns(estimator: Any) -> bool:
    """A column transformer that only picks by type or pattern does not."""
    for name, value in parameters(estimator).items():
        if not ABOUT_COLUMNS.fullmatch(name) or value is None:
            continue
        if name.endswith("transformers"):
            if not all(callable(columns) for _, _, columns in value):
                return True
        elif isinstance(value, list | tuple | dict | np.ndarray) or re.search(r"\d", str(value)):
            return True
    return False


def _trial_features(dataset: Dataset) -> FeatureIndex:
    """Of very many, first those that are not plain numbers."""
    table = dataset.table
    is_odd = np.array([name in table.levels or name in table.dates for name in table.names])
    is_odd |= np.isnan(np.asarray(table.values.sum(axis=0)).reshape(len(is_odd), -1)).any(1)
    n_odd = np.bincount(dataset.feature_of_column, is_odd)
    return np.sort(np.argsort(-n_odd, kind="stable")[:TRIAL_FEATURES])


def _trial_rows(dataset: Dataset) -> np.ndarray:
    """Of very many, some of each class, and each column's first gap."""
    rows, kinds = [subsample(len(dataset.table), TRIAL_ROWS)], dataset.target.kinds
    for kind in () if kinds is None else np.unique(kinds):
        rows.append(np.flatnonzero(kinds == kind)[:TRIAL_ROWS_PER_CLASS])
    if len(rows[0]) < len(dataset.table):
        rows += [np.isnan(chunk.values).argmax(axis=0) for chunk in dataset.table.column_chunks()]
    return np.unique(np.concatenate(rows))
