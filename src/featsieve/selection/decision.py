"""How many features to keep: a pure function of the losses that were measured along the path."""

from dataclasses import dataclass

import numpy as np

from featsieve.selection.settings import DEFAULTS, Settings
from featsieve.stats.uncertainty import block_mean


@dataclass(frozen=True, eq=False)
class Curves:
    """Held-out losses as shares of the baseline's, summed in blocks of independent rows."""

    sums: np.ndarray  # (learners, sizes, blocks)
    weights: np.ndarray  # (blocks,)

    @property
    def means(self) -> np.ndarray:
        return self.sums.sum(axis=-1) / self.weights.sum()


@dataclass(frozen=True, eq=False)
class PathLosses:
    sizes: np.ndarray  # Ascending.
    is_flexible: np.ndarray  # For each learner.
    loss: Curves
    rank_loss: Curves | None = None  # With a rare class, 1 - AUC.


def decide(losses: PathLosses, tolerance: float, settings: Settings = DEFAULTS) -> int:
    """The smallest size that is enough for every competent learner.

    Enough is within `tolerance` of the loss that the learner explains at its best, and with at
    most `error_cap` tolerances more error than there. As the lowest loss is partly luck, the best
    is a mean over neighbouring sizes; but a size must not be clearly worse than the lowest.

    A learner that is not flexible needs more
    features to say the same, so it counts only where it is the best.

    >>> loss = Curves(np.array([[[0.6], [0.402], [0.4]]]), weights=np.ones(1))
    >>> decide(PathLosses(np.array([1, 2, 3]), np.array([True]), loss), tolerance=0.01)
    2
    """
    needs = []
    for curves, window in (
        (losses.loss, settings.window),
        (losses.rank_loss, settings.rank_window),
    ):
        if curves is None:
            continue
        explained = 1 - curves.means.min(axis=1)
        is_good = losses.is_flexible & (explained >= settings.competence * explained.max())
        for learner in np.flatnonzero(is_good | (explained == explained.max())):
            sums, means = curves.sums[learner], curves.means[learner]
            best = _plateau(means, window)
            allowed = allowance(best, tolerance, settings)
            gap = block_mean(sums - sums[means.argmin()], curves.weights)
            is_clearly_worse = gap.value > np.maximum(allowed, settings.clearly * gap.error)
            needs.append(np.argmax((means <= best + allowed) & ~is_clearly_worse))
    return int(losses.sizes[max(needs)])


def allowance(best: float, tolerance: float, settings: Settings = DEFAULTS) -> float:
    """How much loss may be given up. Both are shares of the baseline's."""
    cap = max(settings.error_cap * best, settings.error_floor)
    return tolerance * max(min(1 - best, cap), 0) + 1e-12


def _plateau(curve: np.ndarray, window: int) -> float:
    """The lowest mean over neighbouring sizes. A short path has too few to average."""
    width = min(window, (len(curve) + 2) // 3)
    return float(np.convolve(curve, np.ones(width) / width, "valid").min())


def size_to_try(sizes: np.ndarray, chosen: int) -> int | None:
    """Halfway down to the next size that was tried, if there is room."""
    below = int(sizes[sizes < chosen].max(initial=chosen if chosen == sizes.min() else 0))
    return (below + chosen + 1) // 2 if chosen - below > 1 else None
