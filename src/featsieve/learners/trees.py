"""A small LightGBM."""

import lightgbm
import numpy as np

from featsieve.adapters.model import Model
from featsieve.data.axes import FeaturePositions, Outputs, RowIndex
from featsieve.data.batches import Batch
from featsieve.data.dataset import Dataset
from featsieve.data.encoding import N_BINS, Encoded
from featsieve.data.rows import subsample
from featsieve.data.target import Objective

ROUNDS = 40
RATE = 0.2
LEAVES = 16
MANY_ROWS = 20_000
TREE_BUDGET = 120
LUCKY_GAIN = 8.0  # The chi-square of the best of a leaf's splits on noise.
CHECK_EVERY = 8


class Trees(Model):
    """Boosted trees on binned columns. Many classes get fewer rounds, at a higher rate."""

    def __init__(
        self,
        values: np.ndarray,
        is_category: np.ndarray,
        y_encoded: Outputs,
        objective: Objective,
        weights: np.ndarray,
        seed: int,
    ) -> None:
        n_rows, n_outputs = y_encoded.shape
        self._link = objective.learn_link(y_encoded, weights)
        rounds = int(np.clip(TREE_BUDGET // n_outputs, 8, ROUNDS))
        # Many rows can show finer effects.
        rounds = round(rounds * max(1, n_rows / MANY_ROWS) ** 0.2)
        settings = {
            "objective": objective.lightgbm,
            "num_class": n_outputs,
            "learning_rate": RATE * max(ROUNDS / rounds, 1) ** 0.4,
            "num_leaves": LEAVES if n_outputs <= 10 else LEAVES // 2,
            "min_data_in_leaf": int(np.clip(n_rows // 15, 2, 20)),
            "min_data_per_group": int(np.clip(n_rows // 20, 5, 100)),
            "lambda_l2": 1.0,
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
        label = y_encoded.argmax(axis=1) if n_outputs > 1 else self._link.scaled(y_encoded)[:, 0]
        weights = self._link.training_weights(y_encoded, weights)
        rows = lightgbm.Dataset(
            values,
            label,
            weight=weights / weights.mean(),
            categorical_feature=np.flatnonzero(is_category).tolist(),
            params=settings,
        )
        self._booster = lightgbm.Booster(settings, rows)
        for done in range(rounds):
            if n_rows > MANY_ROWS and done % CHECK_EVERY == 0:
                # Here, splits that fit noise would cost more than a faint effect gains.
                noise = self._noise(values, label) if self._link.class_weights is None else 1.0
                self._booster.reset_parameter({"min_gain_to_split": LUCKY_GAIN * noise})
            self._booster.update()
        self._booster.free_dataset()
        self.gain = self._booster.feature_importance("gain")

    @classmethod
    def of_dataset(cls, dataset: Dataset, rows: RowIndex, inputs: Encoded, seed: int) -> "Trees":
        values, y_encoded, weights = (
            inputs.values[rows],
            dataset.y_encoded[rows],
            dataset.rows.weights[rows],
        )
        return cls(values, inputs.is_category, y_encoded, dataset.objective, weights, seed % 2**31)

    def _noise(self, values: np.ndarray, label: np.ndarray) -> float:
        rows = subsample(len(label), 2000)
        return float(np.var(label[rows] - self._booster.predict(values[rows], num_threads=1)))

    def predict(self, batch: Batch) -> np.ndarray:
        output = self._booster.predict(batch.parts[0], raw_score=True, num_threads=1)
        return self._link.predictions(np.reshape(output, (len(batch), -1)))

    def ignores(self, features: FeaturePositions) -> np.ndarray:
        return np.array([not self.gain[positions].any() for positions in features])
