"""Cox's objective for right-censored times. y is (time, event); predictions are log hazard ratios.

The loss is the deviance of the partial likelihood, with Breslow's rule for ties. Given the baseline
hazard, it is a sum over rows.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from featsieve.data.axes import Outputs
from featsieve.data.objectives import Link, Objective, Weights
from featsieve.data.order import ranks

if TYPE_CHECKING:
    from torch import Tensor

FARTHEST = 30.0  # Of a log hazard ratio, so that its exponential stays finite.


@dataclass(frozen=True, eq=False)
class Hazard:
    """Breslow's estimate of the baseline hazard, at each time when there was an event."""

    times: np.ndarray
    jumps: np.ndarray

    @classmethod
    def of(cls, y: Outputs, predictions: Outputs, weights: Weights) -> Hazard:
        weights = np.ones(len(y)) if weights is None else weights
        times, moment = np.unique(y[:, 0], return_inverse=True)
        jumps = _jumps(
            moment, np.bincount(moment, weights * y[:, 1]), weights * _ratios(predictions)
        )
        return cls(times[jumps > 0], jumps[jumps > 0])

    def up_to(self, time: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The cumulative hazard, and its latest jump."""
        place = np.searchsorted(self.times, time, "right")
        return np.append(0, self.jumps.cumsum())[place], np.append(1, self.jumps)[place]


def _jumps(moment: np.ndarray, events: np.ndarray, risks: np.ndarray) -> np.ndarray:
    """At each distinct time: its events, over the risks of the rows that lasted so long."""
    return events / np.bincount(moment, risks)[::-1].cumsum()[::-1]


def _ratios(predictions: Outputs) -> np.ndarray:
    return np.exp(predictions[..., 0].clip(-FARTHEST, FARTHEST), dtype=float)


@dataclass(frozen=True)
class Cox(Objective):
    hazard: Hazard | None = None  # By default, estimated from the rows at hand.

    task, metric, is_ranked = "survival", "concordance", False

    @property
    def name(self) -> str:
        return "Cox deviance"

    @property
    def lightgbm(self) -> dict[str, Any]:
        """A censored time says little, so larger trees only fit noise."""
        return {"objective": "none", "num_leaves": 4, "lambda_l2": 10.0, "max_delta_step": 3.0}

    def learn_link(self, y: Outputs, weights: np.ndarray) -> Link:
        share = max(float(np.average(y[:, 1], weights=weights)), 1 / len(y))
        return SurvivalLink(self, np.zeros(1), np.zeros(1), event_share=share)

    def training_loss(self, raw: Tensor, scaled_y: Tensor) -> Tensor:
        """Per event, with the batch as the risk set. The level of the outputs is free, so a
        penalty holds it at zero, where it is alike in all folds."""
        latest_first = scaled_y[..., 0].argsort(dim=-1, descending=True, stable=True)
        risk = raw[..., 0].gather(-1, latest_first).clamp(-FARTHEST, FARTHEST)
        events = scaled_y[..., 1].gather(-1, latest_first)
        partial = (events * (risk.exp().cumsum(-1).log() - risk)).mean(-1)
        return (partial + 0.5 * risk.mean(-1).square()).sum()

    def baseline(self, y: Outputs, weights: np.ndarray) -> np.ndarray:
        return np.zeros(1)

    def held_at(self, y: Outputs, predictions: Outputs, weights: Weights) -> Cox:
        return Cox(Hazard.of(y, predictions, weights))

    def loss(self, y: Outputs, predictions: Outputs, weights: Weights = None) -> np.ndarray:
        if self.hazard is None and predictions.ndim > 2:
            return np.array([self.loss(y, one, weights) for one in predictions])
        cumulative, jump = self._hazard_at(y, predictions, weights)
        log_hazard = predictions[..., 0] + np.log(jump)
        return 2 * (cumulative * _ratios(predictions) - y[:, 1] * (log_hazard + 1))

    def gradient(self, y: Outputs, predictions: Outputs, weights: Weights = None) -> Outputs:
        expected = self._hazard_at(y, predictions, weights)[0] * _ratios(predictions)
        return 2 * (expected - y[:, 1])[:, None]

    def derivatives(self, y: Outputs, weights: np.ndarray) -> Callable[..., Any]:
        """The Hessian holds the baseline hazard. The times are sorted once, for all rounds."""
        moment, happened = np.unique(y[:, 0], return_inverse=True)[1], weights * y[:, 1]
        events = np.bincount(moment, happened)

        def of(raw: np.ndarray, _: Any = None) -> tuple[np.ndarray, np.ndarray]:
            risks = weights * np.exp(raw)
            expected = risks * _jumps(moment, events, risks).cumsum()[moment]
            return expected - happened, expected

        return of

    def scores(self, y: Outputs) -> Outputs:
        """Log-rank scores. Their mean is zero whatever the censoring, unlike their ranks'."""
        return -self.gradient(y, np.zeros(1)) / (2 * np.sqrt(12))

    def _hazard_at(
        self, y: Outputs, predictions: Outputs, weights: Weights
    ) -> tuple[np.ndarray, np.ndarray]:
        return (self.hazard or Hazard.of(y, predictions, weights)).up_to(y[:, 0])


@dataclass(frozen=True, eq=False, kw_only=True)
class SurvivalLink(Link):
    event_share: float

    def scaled(self, y: Outputs) -> Outputs:
        """A row that is censored at the time of an event was at risk of it, so it comes later."""
        order = 4 * ranks(y[:, :1])[:, 0] - y[:, 1]
        return np.column_stack([order, y[:, 1] / self.event_share]).astype(np.float32)
