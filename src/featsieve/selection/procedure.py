"""The default selection from start to end: fit the path, decide, explain."""

from typing import Any

from featsieve.data.dataset import Dataset
from featsieve.data.source import DataSource
from featsieve.results.selection import Selection
from featsieve.selection.decision import decide, size_to_try
from featsieve.selection.explanation import Trial, build_result, without_training
from featsieve.selection.path import LearnerConfig, fit_path
from featsieve.selection.ranking import vote
from featsieve.selection.request import Request
from featsieve.selection.sampling import plan_second_trial
from featsieve.stats.scoreboard import HeldOutScorer
from featsieve.stats.significance import SIGNAL_LEVEL


def select_features(
    source: DataSource, tolerance: Any, n_wanted: Any, scoring: Any, config: LearnerConfig
) -> Selection:
    settings = config.settings
    n_rows = source.rows_that_fit(settings.first_cells, most=settings.most_first_rows)
    dataset = source.dataset(n_rows, n_repeats=_count_repeats(source, config))
    request = Request.checked(dataset, tolerance, n_wanted, source.always_keep)
    if not dataset.features:
        return without_training(dataset, request, HeldOutScorer.of_dataset(dataset, scoring))
    trials = [choose(dataset, request, config)]
    is_checked = len(dataset.table) < source.n_usable and dataset.table.is_flat
    if is_checked:
        first = trials[0]
        plan = plan_second_trial(source, dataset, first.kept, first.best_loss, tolerance, settings)
        if plan is not None:
            members = {name: dataset.members[name] for name in plan.features}
            trials.append(choose(source.dataset(plan.n_rows, members), request, config))
    return build_result(trials, request, scoring, config, source.n_usable if is_checked else 0)


def choose(dataset: Dataset, request: Request, config: LearnerConfig) -> Trial:
    path, settings = fit_path(dataset, request, config), config.settings
    p_value = HeldOutScorer.of_dataset(dataset).p_value(path.pooled_predictions())
    if request.n_columns is not None:
        size = min(request.n_columns, int(path.sizes[-1]))
    elif p_value < SIGNAL_LEVEL:
        size = decide(path.losses(), request.tolerance, settings)
        for _ in range(settings.refinements):
            if finer := size_to_try(path.sizes, size):
                path.train(finer)
                size = decide(path.losses(), request.tolerance, settings)
    else:
        size = int(path.forced.sum())
    order = vote(path.dataset, path.places, max(size, 1), path.forced, settings)
    ranked = [path.dataset.features[feature] for feature in order]
    ranked = list(dict.fromkeys([*ranked, *sorted(dataset.members)]))
    if request.n_columns is None:
        kept = list(dict.fromkeys([*ranked[:size], *sorted(request.forced)]))
    else:
        kept = request.fill(dataset, ranked)
    return Trial(dataset, path, p_value, kept, list(dict.fromkeys([*kept, *ranked])))


def _count_repeats(source: DataSource, config: LearnerConfig) -> int:
    """Small tables need more folds for a steady answer, and are cheap for our own learners."""
    settings, n_rows = config.settings, source.n_usable
    wanted = round(settings.rows_to_repeat_up_to / n_rows)
    affordable = settings.cells_to_repeat_up_to // max(n_rows * source.cells_per_row, 1)
    most = settings.most_repeats if config.estimator is None else 1
    return max(min(wanted, affordable, most), 1)
