"""One trial: fit the path, test each feature, and decide on a set for the user's goal."""

from dataclasses import dataclass
from functools import cached_property
from math import ceil

import numpy as np

from featsieve.data.axes import PerFeature
from featsieve.data.dataset import Dataset
from featsieve.data.names import in_order
from featsieve.selection.budget import Market, Purchase
from featsieve.selection.decision import allowance, decide, size_to_try, typical_size
from featsieve.selection.path import EliminationPath, LearnerConfig, fit_path, vote
from featsieve.selection.relevance import relevance
from featsieve.selection.request import Request
from featsieve.selection.step import Step
from featsieve.stats.scoring import HeldOutScorer
from featsieve.stats.uncertainty import SIGNAL_LEVEL, q_values


@dataclass(frozen=True, eq=False)
class Trial:
    """One path, and the set that was chosen from it. Lists hold features' names."""

    dataset: Dataset
    path: EliminationPath
    tolerance: float
    p_value: float  # Against the baseline.
    kept: list[str]
    ranked: list[str]  # All, beginning with the kept ones.
    p_values: dict[str, float]  # Of being unrelated, in this or any earlier trial.
    indirect: set[str]  # Those whose p-value comes from their tie to other features.
    correlations: np.ndarray  # Of the dataset's columns with the target.
    purchase: Purchase | None = None

    @property
    def has_signal(self) -> bool:
        return self.p_value < SIGNAL_LEVEL

    @property
    def best_loss(self) -> float:
        return float(self.path.losses().loss.means.min()) if self.has_signal else 1.0

    @cached_property
    def allowance(self) -> float:
        return allowance(self.best_loss, self.tolerance, self.path.config.settings)

    @cached_property
    def is_kept(self) -> PerFeature:
        """For each of the path's features."""
        return np.isin(self.path.dataset.features, self.kept)

    @property
    def size(self) -> int:
        return min(int(self.is_kept.sum()), int(self.path.sizes[-1]))

    @cached_property
    def step(self) -> Step | None:
        """The one whose folds each chose as the kept set was chosen."""
        if not self.size:
            return None
        return (
            self.purchase.steps[self.purchase.amount]
            if self.purchase
            else self.path.steps[self.size]
        )

    @cached_property
    def q_values(self) -> dict[str, float]:
        return _q_by_name(self.p_values)


def run_trial(
    dataset: Dataset,
    request: Request,
    config: LearnerConfig,
    earlier: Trial | None = None,
    is_sample: bool = False,
) -> Trial:
    """`is_sample` says that the table has more rows, and so may get two trials."""
    path = fit_path(dataset, request, config)
    p_value = HeldOutScorer.of_dataset(dataset).p_value(path.pooled_predictions())
    has_signal, purchase = p_value < SIGNAL_LEVEL, None
    own, is_indirect, correlations = relevance(dataset, path)
    p_values = dict(earlier.p_values) if earlier else {}
    indirect = set(earlier.indirect) if earlier else set()
    for feature, name in enumerate(dataset.features):
        one = min(float(own[feature]) * (2 if is_sample else 1), 1.0)
        if one <= p_values.get(name, 1.0):
            p_values[name] = one
            (indirect.add if is_indirect[feature] else indirect.discard)(name)

    forced = sorted(request.forced)
    if request.fdr is not None:
        passed = [name for name, q in _q_by_name(p_values).items() if q <= request.fdr]
        voted = _voted(path, len(passed))
        ranked = sorted(in_order(voted, p_values), key=p_values.__getitem__)
        kept = in_order(forced, ranked[: len(passed)])
    elif request.prices:
        purchase = Market(path, request).buy() if has_signal else None
        bought = {path.dataset.features[f] for f in purchase.kept} if purchase else set()
        ranked = _voted(path, len(bought))
        kept = in_order([name for name in ranked if name in bought], forced)
    else:
        size = _choose_size(path, request, has_signal)
        ranked = _voted(path, size)
        kept = in_order(ranked[:size], forced)
    ranked = in_order(ranked, sorted(dataset.members))  # Those never trained on come last.
    if request.n_columns is not None:
        kept = request.fill(dataset, ranked)
    trial = Trial(
        dataset,
        path,
        request.tolerance,
        p_value,
        kept,
        in_order(kept, ranked),
        p_values,
        indirect,
        correlations,
        purchase,
    )
    if trial.size and not purchase:
        path.train(trial.size)  # For its score, if the path has not had that size.
    return trial


def _q_by_name(p_values: dict[str, float]) -> dict[str, float]:
    return dict(zip(p_values, q_values(np.array([*p_values.values()])).tolist(), strict=True))


def _voted(path: EliminationPath, size: int) -> list[str]:
    order = vote(path.dataset, path.places, max(size, 1), path.forced, path.config.settings)
    return [path.dataset.features[feature] for feature in order]


def _choose_size(path: EliminationPath, request: Request, has_signal: bool) -> int:
    """In features, each of which may have several columns."""
    settings = path.config.settings
    if request.n_columns is not None:
        mean_width = len(path.dataset.table.names) / len(path.dataset.features)
        return min(ceil(request.n_columns / mean_width), int(path.sizes[-1]))
    if not has_signal:
        return int(path.forced.sum())
    for _ in range(settings.refinements):
        wanted = typical_size(path.losses(), request.tolerance, settings)
        if not (finer := size_to_try(path.sizes, wanted)):
            break
        path.train(finer)
    return int(decide(path.losses(), request.tolerance, settings))
