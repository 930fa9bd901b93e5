"""How many features to keep: a pure function of the losses that were measured along the path."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import ceil
from typing import Any

import numpy as np

from featsieve.selection.settings import DEFAULTS, Settings
from featsieve.stats.uncertainty import block_mean


@dataclass(frozen=True, eq=False)
class LossCurves:
    """Held-out losses as shares of the baseline's, summed in blocks of independent rows."""

    sums: np.ndarray  # (learners, sizes, blocks)
    weights: np.ndarray  # (blocks,)

    @property
    def means(self) -> np.ndarray:
        return self.sums.sum(axis=-1) / self.weights.sum()

    def reweighted(self, by_block: np.ndarray) -> LossCurves:
        """With the means that these weights give, but the same standard errors."""
        shift = self.sums @ by_block / (self.weights @ by_block) - self.means
        return LossCurves(self.sums + shift[..., None] * self.weights, self.weights)


@dataclass(frozen=True, eq=False)
class PathLosses:
    sizes: np.ndarray  # Ascending. With prices, the amounts that were spent.
    is_flexible: np.ndarray  # For each learner.
    loss: LossCurves
    rank_loss: LossCurves | None = None  # With a rare class, 1 - AUC.
    by_target: Sequence[LossCurves] = ()  # Of several targets, whose mean is `loss`.

    def reweighted(self, by_block: np.ndarray) -> PathLosses:
        return replace(
            self,
            loss=self.loss.reweighted(by_block),
            rank_loss=self.rank_loss and self.rank_loss.reweighted(by_block),
            by_target=[one.reweighted(by_block) for one in self.by_target],
        )


def decide(losses: PathLosses, tolerance: float, settings: Settings = DEFAULTS) -> Any:
    """The measured size that is nearest to the `typical_size`, and not clearly too small.

    >>> loss = LossCurves(np.array([[[0.6], [0.402], [0.4]]]), weights=np.ones(1))
    >>> decide(PathLosses(np.array([1, 2, 3]), np.array([True]), loss), tolerance=0.01)
    2
    """
    sizes, wanted = losses.sizes, typical_size(losses, tolerance, settings)
    nearest = np.abs(_logs(sizes) - _logs(sizes, wanted)).argmin()
    enough, is_clearly_worse = _judged(losses, tolerance, settings)
    while nearest < enough and is_clearly_worse[nearest]:
        nearest += 1
    return sizes[nearest].item()


def typical_size(losses: PathLosses, tolerance: float, settings: Settings = DEFAULTS) -> float:
    """The smallest size that is enough, averaged over resamples of the blocks of rows (bagging).

    On a flat curve a little noise moves that size far. The outer quarters are left out of the
    average, so that a clear knee is not moved at all.
    """
    shape = settings.n_resamples // 2, len(losses.loss.weights)
    signs = np.random.default_rng(0).choice([-1, 1], shape)
    found = np.sort(
        [
            smallest_enough(losses.reweighted(1 + settings.resampling * row), tolerance, settings)
            for row in (*signs, *-signs)
        ]
    )
    middle = found[len(found) // 4 : len(found) - len(found) // 4]
    return float(np.exp(_logs(losses.sizes, middle).mean()) - _log_offset(losses.sizes))


def smallest_enough(losses: PathLosses, tolerance: float, settings: Settings = DEFAULTS) -> Any:
    """The smallest size that is enough for every competent learner."""
    return losses.sizes[_judged(losses, tolerance, settings)[0]].item()


def _judged(losses: PathLosses, tolerance: float, settings: Settings) -> tuple[int, np.ndarray]:
    """The place of that size, and which sizes are clearly worse for any such learner.

    A learner that is not flexible needs more features to say the same, so it counts only where it
    is the best. Once any learner predicts the target all but exactly, more features cannot help.
    """
    lowest = np.max([one.means.min(axis=0) for one in (losses.loss, *losses.by_target)], axis=0)
    is_exact = lowest <= allowance(0, tolerance, settings)
    # Of many noisy curves one is always outside the tolerance by chance, so a target on its own
    # has to be clearly outside it, for its best learner.
    criteria = [
        (losses.loss, settings.window, False),
        (losses.rank_loss, settings.rank_window, False),
        *((one, settings.window, True) for one in losses.by_target),
    ]
    needs, is_refused = [], np.zeros(len(losses.sizes), dtype=bool)
    for measured, window, needs_evidence in criteria:
        if measured is None:
            continue
        curves = _smoothed(measured, losses.sizes, settings)
        plateaus = [_plateau(curve, window, settings) for curve in curves.means]
        explained = 1 - np.array(plateaus)
        is_competent = losses.is_flexible & (explained >= settings.competence * explained.max())
        is_competent &= not needs_evidence
        for learner in np.flatnonzero(is_competent | (explained == explained.max())).tolist():
            is_near, is_worse = _against_best(
                curves, learner, plateaus[learner], tolerance, needs_evidence, settings
            )
            is_refused |= is_worse & ~is_exact
            need = measured.means[learner, np.argmax(is_near & ~is_worse | is_exact)]
            # Smoothing must not add features that changed nothing at all.
            needs.append(np.argmax(measured.means[learner] == need))
    return int(max(needs)), is_refused


def _log_offset(sizes: np.ndarray) -> float:
    """An amount of money may be zero."""
    return float(1e-3 * sizes.max() * (sizes.min() == 0) + 1e-300)


def _logs(sizes: np.ndarray, values: Any = None) -> np.ndarray:
    return np.log(np.maximum(sizes if values is None else values, 0) + _log_offset(sizes))


def _smoothed(curves: LossCurves, sizes: np.ndarray, settings: Settings) -> LossCurves:
    """By a local line in log size. A loss that is clearly off that line, as at a knee, stays."""
    logs = _logs(sizes)
    distance = logs - logs[:, None]  # (sizes, neighbours)
    nearness = np.exp(-0.5 * (distance / settings.smoothing) ** 2)
    first, second = ((nearness * distance**n).sum(axis=1, keepdims=True) for n in (1, 2))
    weights = nearness * (second - distance * first + 1e-12)
    smooth = (weights / weights.sum(axis=1, keepdims=True)) @ curves.sums
    change = block_mean(smooth - curves.sums, curves.weights)
    is_off = np.abs(change.value) > settings.clearly_worse_errors * change.error
    return LossCurves(np.where(is_off[..., None], curves.sums, smooth), curves.weights)


def _against_best(
    curves: LossCurves,
    learner: int,
    best: float,
    tolerance: float,
    needs_evidence: bool,
    settings: Settings,
) -> tuple[np.ndarray, np.ndarray]:
    """For each size: is it within the allowance of the best, and is it clearly above the lowest?

    Where errors are few, one row can break the cap on extra error, so that takes some evidence.
    """
    sums, means = curves.sums[learner], curves.means[learner]
    gap = block_mean(sums - sums[means.argmin()], curves.weights)
    most_by_chance = np.inf if needs_evidence else tolerance * (1 - best)
    by_chance = np.minimum(settings.cap_errors * gap.error, most_by_chance)
    allowed = np.maximum(allowance(best, tolerance, settings), by_chance)
    is_clearly_worse = gap.value > np.maximum(allowed, settings.clearly_worse_errors * gap.error)
    return means <= best + allowed, is_clearly_worse


def allowance(best: float, tolerance: float, settings: Settings = DEFAULTS) -> float:
    """How much loss may be given up. Both are shares of the baseline's.

    It is `tolerance` of what is explained, but at most `error_cap` tolerances of what is not.
    """
    cap = max(settings.error_cap * best, settings.error_floor)
    return tolerance * max(min(1 - best, cap), 0) + 1e-12


def _plateau(curve: np.ndarray, window: float, settings: Settings) -> float:
    """The lowest loss is partly luck, so this is the lowest mean over neighbouring sizes.

    It stays close to the lowest, or a curve that is still falling would be cut short.
    """
    width = max(ceil(window * len(curve)), 1)
    lowest_mean = np.convolve(curve, np.ones(width) / width, "valid").min()
    return float(min(lowest_mean, (1 + settings.most_luck) * curve.min()))


def cheapest_enough(
    losses: Sequence[float], costs: Sequence[Any], tolerance: float, settings: Settings = DEFAULTS
) -> int:
    """The place of the cheapest set whose loss is within the allowance of the lowest.

    >>> cheapest_enough([0.4, 0.402, 0.5], costs=[9, 5, 1], tolerance=0.01)
    1
    """
    limit = min(losses) + allowance(min(losses), tolerance, settings)
    enough = (place for place, loss in enumerate(losses) if loss <= limit)
    return min(enough, key=lambda place: (costs[place], losses[place]))


def size_to_try(sizes: np.ndarray, wanted: float) -> int | None:
    """The wanted size or, if that was tried, halfway down to the next one that was."""
    if (chosen := round(wanted)) not in sizes:
        return chosen
    if chosen == sizes.min():
        return None
    below = int(sizes[sizes < chosen].max())
    return (below + chosen + 1) // 2 if chosen - below > 1 else None
