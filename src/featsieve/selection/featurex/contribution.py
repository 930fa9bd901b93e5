"""A trained network on raw rows, and how far each feature can move its prediction."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import ceil
from typing import Any

import numpy as np
import torch

from featsieve.data.batches import Batch
from featsieve.data.dataset import Dataset, Stream
from featsieve.data.encoding import Encoder
from featsieve.data.rows import Fold
from featsieve.importance.sweeps import sweep
from featsieve.learners.estimator_setup import flattened
from featsieve.learners.estimators import fit_estimator, inner_split, is_scikit_learn
from featsieve.learners.fit_arguments import needs_validation
from featsieve.learners.modules import Schedule, fit_module
from featsieve.nn.featurex import LAYOUTS, PaperNetwork

NARROW = Schedule(steps=600, check_every=20, patience=6, balance_classes=True)
PUBLISHED_EPOCHS, PUBLISHED_BATCH, PUBLISHED_RATE = 40, 32, 1e-3


@dataclass(frozen=True)
class NetworkSpec:
    estimator: Any
    width: float
    device: torch.device

    def __post_init__(self) -> None:
        if isinstance(self.estimator, str) and self.estimator not in LAYOUTS:
            raise ValueError(
                f"estimator is {self.estimator!r}, but must be one of {', '.join(LAYOUTS)}, or a "
                "model of your own."
            )
        if not (isinstance(self.width, int | float) and 0 < self.width <= 1):
            raise ValueError(f"width is {self.width!r}, but must be above 0 and at most 1.")

    def schedule(self, n_rows: int) -> Schedule:
        if self.width < 1:
            return NARROW
        epoch = ceil(n_rows / PUBLISHED_BATCH)
        steps = PUBLISHED_EPOCHS * epoch
        return Schedule(PUBLISHED_RATE, PUBLISHED_BATCH, steps, epoch, 3, None, True)


class FeatureXModel:
    """A model trained on one fold, which reads `columns` of `dataset.table` in the given order."""

    def __init__(
        self, spec: NetworkSpec, dataset: Dataset, fold: Fold, columns: Sequence[int]
    ) -> None:
        self._columns = list(columns)
        table = dataset.table.take(columns=columns)
        self._encoder = Encoder(table, fold.train)
        estimator = spec.estimator
        self._scaled = isinstance(estimator, str) or not is_scikit_learn(estimator)
        encoded = self._encoder.for_network(table.dense(), self._scaled)
        self._order = np.argsort(encoded.owner, kind="stable")
        self._owner, values = encoded.owner[self._order], encoded.values[:, self._order]

        is_balanced = self._scaled and bool(dataset.target.classes)
        self._class_shares = dataset.baseline(fold).clip(1e-9) if is_balanced else None

        def make() -> Any:
            if not isinstance(estimator, str):
                return estimator(values.shape[1])
            return PaperNetwork(estimator, values.shape[1], dataset.y_encoded.shape[1], spec.width)

        split = inner_split(dataset, fold.train, rng := dataset.rng(Stream.INNER_FOLDS))
        if self._scaled:
            schedule = spec.schedule(len(split.train))
            self.model = fit_module(make, values, dataset, split, schedule, rng, spec.device)
        else:
            split = split if needs_validation(estimator) else Fold(fold.train, split.test)
            self.model = fit_estimator(estimator, values, flattened, dataset, split)

    def predict(self, raw: np.ndarray) -> np.ndarray:
        """For scoring: a network that was trained on balanced classes gets their shares back."""
        output = self.output(raw).astype(float)
        shares = self._class_shares
        if shares is None:
            return output
        others = (1 - output) * (1 - shares) if len(shares) == 1 else 0
        return output * shares / ((output * shares).sum(axis=1, keepdims=True) + others)

    def output(self, raw: np.ndarray) -> np.ndarray:
        return self.model.predict_all(self._inputs(raw[:, self._columns]))

    def changes(self, anchors: np.ndarray, grids: Sequence[np.ndarray]) -> list[np.ndarray]:
        """For each of its columns, (points, anchors, outputs): the prediction less the anchor's."""
        base = self._inputs(anchors[:, self._columns])
        before = self.model.predict_all(base)
        found: dict[Any, np.ndarray] = {}
        # Grids of like length share a sweep, padded to the longest.
        size_class = np.log2([len(grids[column]) + 8 for column in self._columns]).astype(int)
        for size in np.unique(size_class):
            places = np.flatnonzero(size_class == size)
            chunk_grids = [grids[self._columns[place]] for place in places]
            raw = np.zeros((max(map(len, chunk_grids)), len(self._columns)))
            raw[:, places] = np.column_stack([np.resize(grid, len(raw)) for grid in chunk_grids])
            positions = [np.flatnonzero(self._owner == place) for place in places]
            swept = sweep(self.model, base, self._inputs(raw), positions) - before
            found |= {
                p: s[: len(grid)] for p, s, grid in zip(places, swept, chunk_grids, strict=True)
            }
        return [found[place] for place in range(len(self._columns))]

    def _inputs(self, raw: np.ndarray) -> Batch:
        return Batch((self._encoder.for_network(raw, self._scaled).values[:, self._order],))


def strongest_curves(
    predictor: FeatureXModel,
    dataset: Dataset,
    fold: Fold,
    anchors: np.ndarray,
    grids: Sequence[np.ndarray],
) -> list[np.ndarray]:
    """Each column's change along its grid, at the anchor where it is largest.

    For classes, in the probability of the anchor's most probable class. For an amount, as a share
    of the range that holds 95% of the target, which plays the part of the range from 0 to 1.
    """
    before = predictor.output(anchors)
    output = before.argmax(axis=1)
    scale = np.where(before[:, 0] > 0.5, 1.0, -1.0)
    if not dataset.target.is_ordered:
        scale = np.ones(len(anchors))
    elif not dataset.target.classes:
        amounts = dataset.target.values[fold.train]
        spread = np.ptp(np.quantile(amounts, [0.025, 0.975])) or np.ptp(amounts) or 1.0
        scale = np.full(len(anchors), 1 / spread)
    curves = [
        c[:, np.arange(len(anchors)), output] * scale for c in predictor.changes(anchors, grids)
    ]
    return [curve[:, np.abs(curve).max(axis=0).argmax()].clip(-1, 1) for curve in curves]
