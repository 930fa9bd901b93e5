"""`FeatureSieve`, the default selector: fit a path, decide, explain."""

from collections.abc import Sequence
from dataclasses import replace
from math import ceil
from typing import Any, Self

from featsieve.data.dataset import Dataset
from featsieve.data.names import FeatureGroups, in_order
from featsieve.data.rows import RowMetadata
from featsieve.data.source import DataSource
from featsieve.nn.hardware import Workers
from featsieve.report.progress import showing_progress
from featsieve.selection.decision import decide, size_to_try
from featsieve.selection.evidence import gather_evidence
from featsieve.selection.path import EliminationPath, LearnerConfig, Trial, fit_path, vote
from featsieve.selection.sampling import second_sample
from featsieve.selection.selector import Request, Selector
from featsieve.selection.settings import DEFAULTS
from featsieve.selection.verdicts import build_result, without_training
from featsieve.stats.scoring import HeldOutScorer
from featsieve.stats.uncertainty import SIGNAL_LEVEL


class FeatureSieve(Selector):
    """Keep the fewest features that predict as well as any set, with a reason for each.

    Parameters
    ----------
    n_features_to_select : int or float, optional
        Keep exactly this many columns, or this share of them. By default the number is found.
    tolerance : float
        How much of the loss that the best set explains may be given up for a smaller set. The
        error may rise by at most ten times this share.
    always_keep : names or positions
        Columns that are kept whatever they are worth.
    feature_groups : dict of name to columns, or list of columns
        Columns that are kept or dropped together.
    estimator : estimator or callable, optional
        Select for this model: an unfitted scikit-learn-style estimator, or a function from the
        number of input features to a fresh PyTorch module. By default a small network, a small
        LightGBM and a ridge regression are trained.
    feature_axis : int, optional
        The axis that holds the features, when X has more than two.
    task : {"auto", "classification", "binary", "multiclass", "regression"}
        With "auto", text, booleans and consecutive, well-filled integers are classes.
    scoring : str or scorer, optional
        The scikit-learn metric to report, in place of AUC, accuracy or R². The choice of features
        rests on the Brier score or squared error, which are less noisy; with a rare class, on
        AUC too.
    cv : int, splitter or list of splits, optional
        By default 5 folds: stratified, by group, or forward in time.
    device : str
        Where networks train. "auto" takes a CUDA device if there is one, for sequences,
        images and wide tables.
    n_jobs : int, optional
        Threads to use; by default all. It never changes the answer. Under joblib's Dask
        backend, folds go to the cluster.
    random_state : int or None
    verbose : bool
        Show a progress bar in a terminal or a notebook.
    feature_names : list of str, optional
        Names for the columns or channels of an array, which are otherwise x0, x1 and so on.
    padding : {"auto", None}
        With "auto", the padding of sequences is found, and reaches the models as zeros.

    Attributes
    ----------
    result_ : Selection
        Verdicts, reasons, held-out scores and the report.
    support_ : array of bool
    ranking_ : array of int
        1 for kept features, then 2, 3, ... from the best dropped one down, as in `RFE`.
    n_features_ : int

    Examples
    --------
    >>> import featsieve as fs
    >>> sieve = fs.FeatureSieve().fit(X, y)
    >>> sieve.get_feature_names_out().tolist()
    ['dose', 'age']
    >>> sieve.result_.to_frame().verdict.tolist()
    ['needed', 'needed', 'irrelevant']
    """

    def __init__(
        self,
        n_features_to_select: int | float | None = None,
        *,
        tolerance: float = 0.01,
        always_keep: Sequence[Any] = (),
        feature_groups: FeatureGroups | None = None,
        estimator: Any = None,
        feature_axis: int | None = None,
        task: str = "auto",
        scoring: Any = None,
        cv: Any = None,
        device: str = "auto",
        n_jobs: int | None = None,
        random_state: Any = 0,
        verbose: bool = False,
        feature_names: Sequence[str] | None = None,
        padding: str | None = "auto",
    ) -> None:
        self.n_features_to_select = n_features_to_select
        self.tolerance = tolerance
        self.always_keep = always_keep
        self.feature_groups = feature_groups
        self.estimator = estimator
        self.feature_axis = feature_axis
        self.task = task
        self.scoring = scoring
        self.cv = cv
        self.device = device
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose
        self.feature_names = feature_names
        self.padding = padding

    def fit(
        self, X: Any, y: Any, groups: Any = None, time: Any = None, sample_weight: Any = None
    ) -> Self:
        """Select features.

        Parameters
        ----------
        X : frame, array, sparse matrix or tensor
        y : one value per row
            Rows where it is missing are left out.
        groups : one label per row, optional
            Rows of one subject, which are never split between training and testing.
        time : one number or date per row, optional
            Models then train on the past and are tested on the future.
        sample_weight : one number per row, optional

        Returns
        -------
        self

        Examples
        --------
        >>> import featsieve as fs
        >>> fs.FeatureSieve().fit(X, y, time=range(len(y))).result_.setting.validation
        '5 folds forward in time'
        """
        if self.feature_names is not None and hasattr(X, "columns"):
            raise ValueError("feature_names is for arrays. A frame's columns name themselves.")
        source = DataSource(
            X,
            y,
            RowMetadata(groups, time, sample_weight),
            task=self._task(),
            feature_axis=self.feature_axis,
            feature_names=self.feature_names,
            padding=self.padding,
            feature_groups=self.feature_groups,
            cv=self.cv,
            random_state=self.random_state,
            always_keep=self.always_keep,
        )
        with showing_progress(self.verbose), Workers(self.n_jobs) as workers:
            config = LearnerConfig(
                workers, self.estimator, self.feature_axis, self.device, DEFAULTS
            )
            dataset = _first_sample(source, config)
            request = Request.checked(
                dataset, self.tolerance, self.n_features_to_select, self.always_keep
            )
            scorer = HeldOutScorer.of_dataset(dataset, self.scoring)
            scorer.value(scorer.baseline)  # A bad `scoring` fails now, not after training.
            if not dataset.features:
                result = without_training(dataset, request, scorer)
            else:
                trials, n_checked = [run_trial(dataset, request, config)], 0
                if dataset.table.is_flat and len(dataset.table) < source.n_usable:
                    n_checked = source.n_usable
                    if larger := second_sample(source, trials[0], config.settings):
                        trials.append(run_trial(larger, request, config))
                findings = gather_evidence(trials, request)
                result = build_result(trials, findings, request, self.scoring, n_checked)
        self._store(X, replace(result, feature_axis=self.feature_axis))
        return self


def _first_sample(source: DataSource, config: LearnerConfig) -> Dataset:
    """All rows, unless the table is long. Small tables need more folds for a steady answer, and
    are cheap for the built-in learners."""
    settings = config.settings
    wanted = round(settings.rows_to_repeat_up_to / source.n_usable)
    affordable = settings.cells_to_repeat_up_to // max(source.n_usable * source.cells_per_row, 1)
    n_repeats = min(wanted, affordable, settings.most_repeats if config.estimator is None else 1)
    n_rows = source.rows_that_fit(settings.first_cells, most=settings.most_first_rows)
    return source.dataset(n_rows, n_repeats=max(n_repeats, 1))


def run_trial(dataset: Dataset, request: Request, config: LearnerConfig) -> Trial:
    """Fit the elimination path, choose a size, and let the folds vote on a set of that size."""
    path = fit_path(dataset, request, config)
    p_value = HeldOutScorer.of_dataset(dataset).p_value(path.pooled_predictions())
    size = _choose_size(path, request, has_signal=p_value < SIGNAL_LEVEL)
    order = vote(path.dataset, path.places, max(size, 1), path.forced, config.settings)
    voted = [path.dataset.features[feature] for feature in order]
    ranked = in_order(voted, sorted(dataset.members))  # Those never trained on come last.
    if request.n_columns is None:
        kept = in_order(voted[:size], sorted(request.forced))
    else:
        kept = request.fill(dataset, ranked)
    trial = Trial(dataset, path, request.tolerance, p_value, kept, in_order(kept, ranked))
    if trial.size:
        path.train(trial.size)  # For its score, if a size was asked for.
    return trial


def _choose_size(path: EliminationPath, request: Request, has_signal: bool) -> int:
    """In features, each of which may have several columns."""
    settings = path.config.settings
    if request.n_columns is not None:
        mean_width = len(path.dataset.table.names) / len(path.dataset.features)
        return min(ceil(request.n_columns / mean_width), int(path.sizes[-1]))
    if not has_signal:
        return int(path.forced.sum())
    size = decide(path.losses(), request.tolerance, settings)
    for _ in range(settings.refinements):
        if finer := size_to_try(path.sizes, size):
            path.train(finer)
            size = decide(path.losses(), request.tolerance, settings)
    return size
