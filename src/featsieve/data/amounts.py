"""Objectives for amounts beside squared error: quantiles, and counts and costs."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import special

from featsieve.data.axes import Outputs
from featsieve.data.objectives import Link, Regression, Weights
from featsieve.data.order import centred_ranks

if TYPE_CHECKING:
    from torch import Tensor

LOWEST_LOG_RATIO = -9.0  # Of a prediction to the mean.
EXPECTED_LEFT = 0.25  # Of the baseline's deviance: what a network's loss is measured against.


@dataclass(frozen=True)
class Quantile(Regression):
    level: float = 0.5

    metric, is_ranked = "D²", False
    _factor = 1

    @property
    def name(self) -> str:
        return f"pinball loss at {self.level:g}"

    @property
    def unit(self) -> str:
        return "pinball D²"

    @property
    def lightgbm(self) -> dict[str, Any]:
        return {"objective": "quantile", "alpha": self.level}

    def learn_link(self, y: Outputs, weights: np.ndarray) -> Link:
        link = super().learn_link(y, weights)
        spread = self.level * (1 - self.level)
        # The mean loss shrinks towards the tails, where the target's spread does not.
        scale = link.scale / (self._factor * np.sqrt(spread))
        return Link(self, link.start, link.offset, scale, link.limits, spread)

    def training_loss(self, raw: Tensor, scaled_y: Tensor) -> Tensor:
        error = scaled_y - raw
        pinball = (self.level * error).maximum((self.level - 1) * error)
        return (pinball.mean((-2, -1)) + 0.01).log().sum()

    def baseline(self, y: Outputs, weights: np.ndarray) -> np.ndarray:
        return np.quantile(y, self.level, axis=0, weights=weights, method="inverted_cdf")

    def loss(self, y: Outputs, predictions: Outputs, weights: Weights = None) -> np.ndarray:
        error = y - predictions
        return self._factor * np.maximum(self.level * error, (self.level - 1) * error).sum(axis=-1)

    def gradient(self, y: Outputs, predictions: Outputs, weights: Weights = None) -> Outputs:
        return self._factor * ((predictions >= y) - self.level)

    def scores(self, y: Outputs) -> Outputs:
        """Ranks around the quantile, so that a feature which widens the spread shows."""
        reach = min(self.level, 1 - self.level)
        near = centred_ranks(y).clip(self.level - 0.5 - reach, self.level - 0.5 + reach)
        return (near - near.mean(axis=0)) / (2 * reach)


class AbsoluteError(Quantile):
    _factor = 2

    @property
    def name(self) -> str:
        return "absolute error"

    @property
    def unit(self) -> str:
        return "absolute-error D²"


@dataclass(frozen=True)
class Tweedie(Regression):
    """Deviance with a log link. A power of 1 is Poisson, and one of 2 is gamma."""

    power: float = 1.5

    metric, is_ranked = "D²", False

    @property
    def family(self) -> str:
        return {1.0: "Poisson", 2.0: "gamma"}.get(self.power, "Tweedie")

    @property
    def name(self) -> str:
        return f"{self.family} deviance" + (f" of power {self.power:g}" if self.power % 1 else "")

    @property
    def unit(self) -> str:
        return f"{self.family} D²"

    @property
    def lightgbm(self) -> dict[str, Any]:
        settings = {"objective": self.family.lower(), "max_delta_step": 3.0}
        if self.power % 1:
            return settings | {"tweedie_variance_power": self.power}
        return settings | {"poisson_max_delta_step": 0.1}

    def learn_link(self, y: Outputs, weights: np.ndarray) -> Link:
        limits = self.limits(y)
        mean = self.baseline(y.clip(*limits), weights)
        ratios = y.clip(*limits) / mean
        return LogLink(
            self,
            start=np.zeros(1),
            offset=np.log(mean),
            limits=limits,
            dispersion=max(float(np.average(np.square(ratios - 1)[:, 0], weights=weights)), 1e-6),
            power=self.power,
            deviance=max(self.mean_loss(ratios, np.ones(1), weights), 1e-6),
            highest=float(np.log(max(ratios.max(), 1))),
        )

    def training_loss(self, raw: Tensor, scaled_y: Tensor) -> Tensor:
        """`scaled_y` holds y over its mean, the deviance's part that is free of the prediction,
        and the unit of the loss."""
        y, constant, unit = scaled_y.unbind(-1)
        raw = raw[..., 0].clamp(max=15)

        def integral(exponent: float) -> Tensor:
            return ((exponent * raw).clamp(max=15).exp() - 1) / exponent if exponent else raw

        half_deviance = integral(2 - self.power) - y * integral(1 - self.power) + constant
        return (half_deviance / unit).mean(-1).sum()

    def inverse_link(self, raw: Outputs) -> Outputs:
        return np.exp(raw)

    def baseline(self, y: Outputs, weights: np.ndarray) -> np.ndarray:
        """Rows that are all zero still need a positive prediction."""
        mean = super().baseline(y, weights)
        return np.where(mean > 0, mean, 1 / len(y))

    def loss(self, y: Outputs, predictions: Outputs, weights: Weights = None) -> np.ndarray:
        p, mean = self.power, np.maximum(predictions, 1e-300, dtype=float)
        if p == 1:
            half = special.xlogy(y, y / mean) - y + mean
        elif p == 2:
            half = np.log(mean / y) + y / mean - 1
        else:
            own = y ** (2 - p) / ((1 - p) * (2 - p))
            half = own + mean ** (1 - p) * (mean / (2 - p) - y / (1 - p))
        return 2 * half.sum(axis=-1)

    def gradient(self, y: Outputs, predictions: Outputs, weights: Weights = None) -> Outputs:
        return 2 * (predictions - y) * predictions ** (1 - self.power)

    def scores(self, y: Outputs) -> Outputs:
        """No ranks: those of a rate depend on its exposure, where its mean does not."""
        clipped = y.clip(*self.limits(y))
        return (clipped - clipped.mean(axis=0)) / (np.sqrt(12) * clipped.std(axis=0) + 1e-300)


@dataclass(frozen=True, eq=False, kw_only=True)
class LogLink(Link):
    """Raw outputs are logarithms of the prediction over the mean."""

    power: float
    deviance: float  # The baseline's, for y over its mean.
    highest: float  # No prediction exceeds the largest y in training.

    def scaled(self, y: Outputs) -> Outputs:
        ratios = y.clip(*self.limits) / np.exp(self.offset)
        constant = self.objective.loss(ratios, np.ones(1)) / 2
        unit = np.full(len(y), EXPECTED_LEFT * self.deviance)
        return np.column_stack([ratios, constant, unit]).astype(np.float32)

    def noise(self, label: np.ndarray, raw: np.ndarray) -> float:
        return float(np.mean(np.square(label - np.exp(raw)) / np.exp(self.power * raw)))

    def predictions(self, raw: Outputs) -> Outputs:
        return super().predictions(raw.clip(LOWEST_LOG_RATIO, self.highest))
