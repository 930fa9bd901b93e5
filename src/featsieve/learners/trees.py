"""A small LightGBM."""

from functools import cached_property
from typing import Any

import lightgbm
import numpy as np

from featsieve.adapters.forests import read_trees
from featsieve.adapters.model import Model
from featsieve.adapters.tree_shortcut import TreeShortcut
from featsieve.data.axes import FeaturePositions, Outputs, RowIndex
from featsieve.data.batches import Batch
from featsieve.data.dataset import Dataset
from featsieve.data.encoding import N_BINS, Encoded
from featsieve.data.objectives import Link, Objective
from featsieve.data.rows import subsample

ROUNDS = 40
RATE = 0.2
LEAVES = 16
MANY_ROWS = 20_000
TREE_BUDGET = 120
LUCKY_GAIN = 8.0  # The chi-square of the best of a leaf's splits on noise.
CHECK_EVERY = 8
SWAPS_WORTH_A_SHORTCUT = 30_000  # In one fold. Loading it takes half a second.


class Trees(Model):
    """Boosted trees on binned columns. Many outputs get fewer rounds, at a higher rate."""

    def __init__(
        self,
        values: np.ndarray,
        is_category: np.ndarray,
        y_encoded: Outputs,
        objective: Objective,
        weights: np.ndarray,
        seed: int,
    ) -> None:
        self._links = [one.learn_link(y_encoded[:, at], weights) for one, at in objective.parts]
        n_rows, n_outputs = len(values), sum(len(link.start) for link in self._links)
        rounds = int(np.clip(TREE_BUDGET // n_outputs, 8, ROUNDS))
        # Many rows can show finer effects.
        rounds = round(rounds * max(1, n_rows / MANY_ROWS) ** 0.2)
        settings = {
            "learning_rate": RATE * max(ROUNDS / rounds, 1) ** 0.4,
            "num_leaves": LEAVES if n_outputs <= 10 and len(self._links) == 1 else LEAVES // 2,
            "min_data_in_leaf": int(np.clip(n_rows // 15, 2, 20)),
            "min_data_per_group": int(np.clip(n_rows // 20, 5, 100)),
            # Sampled columns give twins a turn each; few columns must all meet, to interact.
            "feature_fraction": min(1.0, (12 / values.shape[1]) ** 0.4),
            "max_bin": 2 * N_BINS,
            "min_data_in_bin": 1,
            "feature_pre_filter": False,
            "enable_bundle": False,
            "force_col_wise": True,
            "num_threads": 1,
            "metric": "none",
            "seed": seed,
            "verbose": -1,
        }
        categories = np.flatnonzero(is_category).tolist()
        binned = lightgbm.Dataset(values, categorical_feature=categories, params=settings)
        self._n_swapped = 0
        self._boosters, self.gain = [], np.zeros(values.shape[1])
        for link, (_, at) in zip(self._links, objective.parts, strict=True):
            booster = _boost(binned, values, y_encoded[:, at], weights, link, settings, rounds)
            self._boosters.append(booster)
            self.gain += booster.feature_importance("gain") / link.dispersion

    @classmethod
    def of_dataset(cls, dataset: Dataset, rows: RowIndex, inputs: Encoded, seed: int) -> Trees:
        values, y_encoded, weights = (
            inputs.values[rows],
            dataset.y_encoded[rows],
            dataset.rows.weights[rows],
        )
        return cls(values, inputs.is_category, y_encoded, dataset.objective, weights, seed % 2**31)

    def predict(self, batch: Batch) -> np.ndarray:
        each = []
        for booster, link in zip(self._boosters, self._links, strict=True):
            raw = booster.predict(batch.parts[0], raw_score=True, num_threads=1)
            each.append(link.predictions(np.reshape(raw, (len(batch), -1))))
        return np.hstack(each)

    def predict_swapped(self, base: Batch, donor: Batch, features: FeaturePositions) -> np.ndarray:
        self._n_swapped += len(base) * len(features)
        if self._n_swapped < SWAPS_WORTH_A_SHORTCUT:
            return super().predict_swapped(base, donor, features)
        each = [shortcut.predict_swapped(base, donor, features) for shortcut in self._shortcuts]
        return np.concatenate(each, axis=-1)

    @cached_property
    def _shortcuts(self) -> list[TreeShortcut]:
        pairs = zip(self._boosters, self._links, strict=True)
        return [TreeShortcut(read_trees(booster), link.predictions) for booster, link in pairs]

    def ignores(self, features: FeaturePositions) -> np.ndarray:
        return np.array([not self.gain[positions].any() for positions in features])


def _boost(
    binned: lightgbm.Dataset,
    values: np.ndarray,
    y: Outputs,
    weights: np.ndarray,
    link: Link,
    settings: dict[str, Any],
    rounds: int,
) -> lightgbm.Booster:
    """One target's trees. `binned` holds `values`, and gets this target's labels."""
    objective, label, weights = link.objective, link.label(y), link.training_weights(y, weights)
    weights = weights / weights.mean()
    # `set_weight` would ignore weights that are all 1, and so keep the last target's.
    binned.set_label(label).construct().set_field("weight", weights if np.ptp(weights) else None)
    own = {"num_class": len(link.start), "lambda_l2": link.dispersion, **objective.lightgbm}
    booster = lightgbm.Booster(settings | own, binned)
    derivatives = objective.derivatives(y, weights) if own["objective"] == "none" else None
    for done in range(rounds):
        if len(y) > MANY_ROWS and done % CHECK_EVERY == 0:
            # Here, splits that fit noise would cost more than a faint effect gains.
            rows = subsample(len(y), 2000)
            raw = np.asarray(booster.predict(values[rows], raw_score=True, num_threads=1))
            booster.reset_parameter(
                {"min_gain_to_split": LUCKY_GAIN * link.noise(label[rows], raw)}
            )
        booster.update(fobj=derivatives)
    return booster.free_dataset()
