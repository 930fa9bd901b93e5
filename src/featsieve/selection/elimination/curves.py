"""Response curves of a selection's features, from the models that the path has trained."""

from collections.abc import Sequence

from featsieve.data.dataset import Dataset
from featsieve.importance.fold_curves import CURVE_ROWS, MOST_CURVES, fold_curves
from featsieve.results.parts import CurvePoint
from featsieve.results.selection import SelectedFeature
from featsieve.selection.elimination.procedure import Outcome

ROWS_IF_DROPPED = 12


def selection_curves(
    dataset: Dataset, outcome: Outcome, rows: Sequence[SelectedFeature]
) -> tuple[CurvePoint, ...]:
    """A kept column's is from the chosen models; a dropped one's, from those with all features."""
    with_signal = [row for row in rows if row.kept or row.verdict in ("redundant", "weak")]
    wanted = sorted(with_signal, key=lambda row: row.rank)[:MOST_CURVES]
    curves: dict[str, list[CurvePoint]] = {}
    for is_kept, step, n_rows in (
        (True, outcome.chosen, CURVE_ROWS),
        (False, 0, ROWS_IF_DROPPED),
    ):
        names = {row.feature for row in wanted if row.kept == is_kept}
        for k, data in enumerate(outcome.folds):
            fitted = [outcome.steps[step].fitted[learner][k] for learner in outcome.learners]
            curves |= fold_curves(dataset, k, data, fitted, names - curves.keys(), n_rows)
    return tuple(point for row in wanted for point in curves.get(row.feature, ()))
