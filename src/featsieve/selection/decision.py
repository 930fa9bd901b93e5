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
    rank_loss: LossCurves | None = None  # With two classes, 1 - AUC.
    by_target: Sequence[LossCurves] = ()  # Of several targets, whose mean is `loss`.
    has_rare_class: bool = False

    def reweighted(self, by_block: np.ndarray) -> PathLosses:
        return replace(
            self,
            loss=self.loss.reweighted(by_block),
            rank_loss=self.rank_loss and self.rank_loss.reweighted(by_block),
            by_target=[one.reweighted(by_block) for one in self.by_target],
        )

    @property
    def candidates(self) -> np.ndarray:
        """Every count of features in the measured range. Of amounts, only the measured ones."""
        is_count = np.issubdtype(self.sizes.dtype, np.integer)
        return np.arange(self.sizes[0], self.sizes[-1] + 1) if is_count else self.sizes

    def between_sizes(self, values: np.ndarray) -> np.ndarray:
        """For each candidate, on straight lines in log size between the measured sizes."""
        return np.interp(_logs(self.candidates), _logs(self.sizes), values)


def decide(losses: PathLosses, tolerance: float, settings: Settings = DEFAULTS) -> Any:
    """The measured size that is nearest to the `typical_size`, and not clearly too small.

    >>> loss = LossCurves(np.array([[[0.6], [0.402], [0.4]]]), weights=np.ones(1))
    >>> decide(PathLosses(np.array([1, 2, 3]), np.array([True]), loss), tolerance=0.01)
    2
    """
    candidates, wanted = losses.candidates, typical_size(losses, tolerance, settings)
    enough, is_clearly_worse = _judged(losses, tolerance, settings)
    is_too_small = is_clearly_worse & (candidates < candidates[enough])
    is_allowed, logs = np.isin(candidates, losses.sizes) & ~is_too_small, _logs(candidates)
    distance = np.abs(logs - logs[candidates == wanted])
    return candidates[np.where(is_allowed, distance, np.inf).argmin()].item()


def typical_size(losses: PathLosses, tolerance: float, settings: Settings = DEFAULTS) -> Any:
    """The smallest size that is enough, averaged over resamples of the blocks of rows (bagging).

    On a flat curve a little noise moves that size far. The outer quarters are left out of the
    average, so that a clear knee is not moved at all.
    """
    shape = settings.n_resamples // 2, len(losses.loss.weights)
    signs = np.random.default_rng(0).choice([-1, 1], shape)
    resamples = (losses.reweighted(1 + settings.resampling * row) for row in (*signs, *-signs))
    found = np.sort([_judged(one, tolerance, settings)[0] for one in resamples])
    middle, logs = found[len(found) // 4 : len(found) - len(found) // 4], _logs(losses.candidates)
    return losses.candidates[np.abs(logs - logs[middle].mean()).argmin()].item()


def is_far_too_few(losses: PathLosses, tolerance: float, settings: Settings) -> bool:
    """Whether the smallest size so far is clearly worse than the best, and far below enough."""
    enough, is_clearly_worse = _judged(losses, tolerance, settings)
    return bool(
        is_clearly_worse[0] and losses.sizes[0] < settings.far_too_few * losses.candidates[enough]
    )


def _judged(losses: PathLosses, tolerance: float, settings: Settings) -> tuple[int, np.ndarray]:
    """The place of the smallest candidate that is enough for every competent learner, and which
    candidates are clearly worse for any of them.

    A learner that is not flexible needs more features to say the same, so it counts only where it
    is the best. Once any learner predicts the target all but exactly, more features cannot help.
    """
    lowest = np.max([one.means.min(axis=0) for one in (losses.loss, *losses.by_target)], axis=0)
    is_exact = losses.between_sizes(lowest) <= allowance(0, tolerance, settings)
    # Of many noisy curves one is always outside the tolerance by chance, so AUC or a target on its
    # own has to be clearly outside it, for its best learner. With a rare class AUC counts in full,
    # and without a window, which would hide its slow rise with size.
    is_rare = losses.has_rare_class
    criteria = [
        (losses.loss, settings.window, False),
        (losses.rank_loss, 0 if is_rare else settings.window, not is_rare),
        *((one, settings.window, True) for one in losses.by_target),
    ]
    needs, is_refused = [], np.zeros(len(is_exact), dtype=bool)
    for measured, window, needs_evidence in criteria:
        if measured is None:
            continue
        curves = _smoothed(measured, losses.sizes, settings)
        plateaus = [_plateau(curve, losses.sizes, window, settings) for curve in curves.means]
        explained = 1 - np.array(plateaus)
        is_competent = losses.is_flexible & (explained >= settings.competence * explained.max())
        is_competent &= not needs_evidence
        for learner in np.flatnonzero(is_competent | (explained == explained.max())).tolist():
            excess, clear_excess = _excess_loss(
                curves, learner, plateaus[learner], tolerance, needs_evidence, settings
            )
            is_near = (losses.between_sizes(excess) <= 0) | is_exact
            is_worse = (losses.between_sizes(clear_excess) > 0) & ~is_exact
            is_refused |= is_worse
            # A size holds all the smaller ones' features, so it passes any test that they pass.
            need = max(is_near.argmax(), is_worse.argmin())
            # Smoothing must not add features that changed nothing at all.
            unsmoothed = losses.between_sizes(measured.means[learner])
            needs.append(np.argmax(unsmoothed == unsmoothed[need]))
    return int(max(needs)), is_refused


def _logs(sizes: np.ndarray) -> np.ndarray:
    """An amount of money may be zero."""
    return np.log(sizes + 1e-3 * sizes.max() * (sizes.min() == 0) + 1e-300)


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


def _excess_loss(
    curves: LossCurves,
    learner: int,
    best: float,
    tolerance: float,
    needs_evidence: bool,
    settings: Settings,
) -> tuple[np.ndarray, np.ndarray]:
    """For each size, its loss beyond the allowance, and beyond what chance explains as well.

    Where errors are few, one row can break the cap on extra error, so that takes some evidence.
    """
    sums, means = curves.sums[learner], curves.means[learner]
    gap = block_mean(sums - sums[means.argmin()], curves.weights)
    most_by_chance = np.inf if needs_evidence else tolerance * (1 - best)
    by_chance = np.minimum(settings.cap_errors * gap.error, most_by_chance)
    allowed = np.maximum(allowance(best, tolerance, settings), by_chance)
    from_lowest = allowance(means.min(), tolerance, settings)
    clear = np.maximum(from_lowest, settings.clearly_worse_errors * gap.error)
    return means - best - allowed, gap.value - clear


def allowance(best: float, tolerance: float, settings: Settings = DEFAULTS) -> float:
    """How much loss may be given up. Both are shares of the baseline's.

    It is `tolerance` of what is explained, but at most `error_cap` tolerances of what is not.
    """
    cap = max(settings.error_cap * best, settings.error_floor)
    return tolerance * max(min(1 - best, cap), 0) + 1e-12


def _plateau(curve: np.ndarray, sizes: np.ndarray, window: float, settings: Settings) -> float:
    """The lowest loss is partly luck, so this is the lowest mean over a `window` of the log sizes.

    It stays close to the lowest, or a curve that is still falling would be cut short.
    """
    logs = _logs(sizes)
    evenly_spaced = np.interp(np.linspace(logs[0], logs[-1], 200), logs, curve)
    width = max(ceil(window * len(evenly_spaced)), 1)
    lowest_mean = np.convolve(evenly_spaced, np.ones(width) / width, "valid").min()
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


def size_to_try(sizes: np.ndarray, wanted: int) -> int | None:
    """The wanted size or, if that was tried, halfway down to the next one that was."""
    if wanted not in sizes:
        return wanted
    below = int(sizes[sizes < wanted].max(initial=sizes[0] - 1))
    return (below + wanted + 1) // 2 if wanted - below > 1 else None
