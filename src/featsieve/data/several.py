"""The objective for several targets, each with its own."""

from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from typing import TYPE_CHECKING, Any

import numpy as np

from featsieve.data.axes import Outputs
from featsieve.data.objectives import Link, Multiclass, Objective, Weights

if TYPE_CHECKING:
    from torch import Tensor


@dataclass(frozen=True)
class SeveralTargets(Objective):
    """The loss is the mean of the targets', each as a share of its baseline's."""

    objectives: tuple[Objective, ...]
    widths: tuple[int, ...]  # Their numbers of outputs.
    baseline_losses: tuple[float, ...] = ()

    task, metric, is_ranked = "several targets", "mean", False

    def in_units_of(self, y: Outputs, weights: np.ndarray) -> SeveralTargets:
        """With the baselines' losses measured on these rows."""
        y = y.clip(*self.limits(y))
        losses = [
            one.mean_loss(y[:, at], one.baseline(y[:, at], weights), weights) or np.inf
            for one, at in self.parts
        ]
        return SeveralTargets(self.objectives, self.widths, tuple(losses))

    @property
    def name(self) -> str:
        return " and ".join(dict.fromkeys(one.name for one in self.objectives))

    @property
    def unit(self) -> str:
        return "mean " + " or ".join(dict.fromkeys(one.unit for one in self.objectives))

    @property
    def is_least_squares(self) -> bool:
        return all(one.is_least_squares for one in self.objectives)

    @cached_property
    def parts(self) -> list[tuple[Objective, slice]]:
        ends = np.cumsum(self.widths).tolist()
        spans = zip(self.objectives, self.widths, ends, strict=True)
        return [(one, slice(end - width, end)) for one, width, end in spans]

    def learn_link(self, y: Outputs, weights: np.ndarray) -> Link:
        # All targets train on the same batches, so no one's classes can be reweighted.
        links = [
            one.learn_link(y[:, at], np.ones(len(y)) if isinstance(one, Multiclass) else weights)
            for one, at in self.parts
        ]
        start = np.concatenate([link.start for link in links])
        return JoinedLink(self, start, np.zeros(1), links=tuple(links))

    def training_loss(self, raw: Tensor, scaled_y: Tensor) -> Tensor:
        """Neighbours of one kind become a leading axis, and so cost one call."""
        total: Any = 0
        start = scaled_start = 0
        for one, width, scaled_width, count in self._runs:
            outputs = raw.narrow(-1, start, count * width)
            wanted = scaled_y.narrow(-1, scaled_start, count * scaled_width)
            start, scaled_start = start + count * width, scaled_start + count * scaled_width
            pair = (side.unflatten(-1, (count, -1)).movedim(-2, 0) for side in (outputs, wanted))
            total = total + one.training_loss(*pair)
        return total

    @cached_property
    def _runs(self) -> list[tuple[Objective, int, int, int]]:
        """Each run's objective, widths of output and of scaled y, and number of targets."""
        runs = []
        for (one, width), run in groupby(zip(self.objectives, self.widths, strict=True)):
            y = np.ones((2, width))
            runs.append((one, width, one.learn_link(y, np.ones(2)).scaled(y).shape[1], len([*run])))
        return runs

    def limits(self, y: Outputs) -> tuple[np.ndarray, np.ndarray]:
        each = np.array([one.limits(y[:, at]) for one, at in self.parts])
        low, high = np.repeat(each, self.widths, axis=0).T
        return low, high

    def baseline(self, y: Outputs, weights: np.ndarray) -> np.ndarray:
        return np.concatenate([one.baseline(y[:, at], weights) for one, at in self.parts])

    def losses(self, y: Outputs, predictions: Outputs) -> np.ndarray:
        """(targets, ..., rows), each as a share of its baseline's."""
        pairs = zip(self.parts, self.baseline_losses, strict=True)
        return np.array([one.loss(y[:, at], predictions[..., at]) / of for (one, at), of in pairs])

    def loss(self, y: Outputs, predictions: Outputs, weights: Weights = None) -> np.ndarray:
        return self.losses(y, predictions).mean(axis=0)

    def gradient(self, y: Outputs, predictions: Outputs, weights: Weights = None) -> Outputs:
        """Each target's own, in its own units."""
        return np.hstack([one.gradient(y[:, at], predictions[..., at]) for one, at in self.parts])

    def scores(self, y: Outputs) -> Outputs:
        return np.hstack([one.scores(y[:, at]) for one, at in self.parts])


@dataclass(frozen=True, eq=False, kw_only=True)
class JoinedLink(Link):
    links: tuple[Link, ...]

    def scaled(self, y: Outputs) -> Outputs:
        pairs = zip(self.links, self.objective.parts, strict=True)
        return np.hstack([link.scaled(y[:, at]) for link, (_, at) in pairs])

    def predictions(self, raw: Outputs) -> Outputs:
        pairs = zip(self.links, self.objective.parts, strict=True)
        return np.concatenate([link.predictions(raw[..., at]) for link, (_, at) in pairs], axis=-1)
