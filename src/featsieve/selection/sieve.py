"""`FeatureSieve`, the default selector: fit a path, decide, explain."""

from collections.abc import Sequence
from dataclasses import replace
from math import ceil
from typing import Any, Self

import numpy as np

from featsieve.data.dataset import Dataset
from featsieve.data.names import FeatureGroups
from featsieve.data.rows import RowMetadata
from featsieve.data.source import DataSource
from featsieve.data.target import TargetOptions
from featsieve.learners.estimator_setup import columns_read_by, set_up
from featsieve.nn.hardware import Workers
from featsieve.report.progress import showing_progress
from featsieve.selection.evidence import gather_evidence
from featsieve.selection.path import LearnerConfig
from featsieve.selection.request import Request
from featsieve.selection.sampling import second_sample
from featsieve.selection.selector import Selector
from featsieve.selection.settings import DEFAULTS, Settings
from featsieve.selection.trial import run_trial
from featsieve.selection.verdicts import build_result, without_training
from featsieve.stats.scorers import metrics_for


class FeatureSieve(Selector):
    """Keep the fewest features that predict as well as any set, with a reason for each.

    Parameters
    ----------
    n_features_to_select : int or float, optional
        Keep exactly this many columns, or this share of them. By default the number is found.
    tolerance : float
        How much of the loss that the best set explains may be given up for a smaller set. The
        error may rise by at most ten times this share.
    fdr : float, optional
        Keep every feature that is related to the target, twins included, at this false discovery
        rate.
    costs : dict, optional
        A price for each column or feature group. The cheapest set within `tolerance` is kept.
    budget : float, optional
        With `costs`, keep the best set that this buys.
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
    task : {"auto", "classification", "binary", "multiclass", "regression", "survival"}
        With "auto", text, booleans and consecutive, well-filled integers are classes.
    loss : str
        What the learners train on, and what decides the set: "squared_error", "absolute_error",
        "quantile", "poisson", "gamma" or "tweedie" for amounts, or "log_loss" for classes. "auto"
        is squared error, Poisson with an exposure, and for classes the Brier score (with two
        classes, AUC too).
    power : float
        Of the Tweedie loss, from 1 to 2.
    quantile : float
        Of the quantile loss.
    scoring : str or scorer, or a list or dict of them, optional
        The scikit-learn metrics to report, in place of the usual one. The first leads, and
        `result_.to_frame(by="score")` has all. They do not change what is kept.
    pos_label : optional
        The positive one of two classes: by default the larger number, or the rarer text. For
        survival, the value that marks an event.
    cv : int, splitter or list of splits, optional
        By default 5 folds: stratified, by group, or forward in time.
    gap : number or timedelta
        How much `time` to leave out between training and testing. With dates, a number counts
        distinct times, and text such as "7D" is a length.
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
        fdr: float | None = None,
        costs: Any = None,
        budget: float | None = None,
        always_keep: Sequence[Any] = (),
        feature_groups: FeatureGroups | None = None,
        estimator: Any = None,
        feature_axis: int | None = None,
        task: str = "auto",
        loss: str = "auto",
        power: float = 1.5,
        quantile: float = 0.5,
        scoring: Any = None,
        pos_label: Any = None,
        cv: Any = None,
        gap: Any = 0,
        device: str = "auto",
        n_jobs: int | None = None,
        random_state: Any = 0,
        verbose: bool = False,
        feature_names: Sequence[str] | None = None,
        padding: str | None = "auto",
    ) -> None:
        self.n_features_to_select = n_features_to_select
        self.tolerance = tolerance
        self.fdr = fdr
        self.costs = costs
        self.budget = budget
        self.always_keep = always_keep
        self.feature_groups = feature_groups
        self.estimator = estimator
        self.feature_axis = feature_axis
        self.task = task
        self.loss = loss
        self.power = power
        self.quantile = quantile
        self.scoring = scoring
        self.pos_label = pos_label
        self.cv = cv
        self.gap = gap
        self.device = device
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose
        self.feature_names = feature_names
        self.padding = padding

    def fit(
        self,
        X: Any,
        y: Any = None,
        groups: Any = None,
        time: Any = None,
        sample_weight: Any = None,
        exposure: Any = None,
    ) -> Self:
        """Select features.

        Parameters
        ----------
        X : frame, array, sparse matrix, tensor or DataLoader
        y : one value per row, or several columns
            Rows where any is missing are left out. For survival, a structured array of event and
            time, or the two columns (time, event) with `task="survival"`.
        groups : one label per row, optional
            Rows of one subject, which are never split between training and testing.
        time : one number or date per row, optional
            Models then train on the past and are tested on the future.
        sample_weight : one number per row, optional
        exposure : one number per row, optional
            How long each row was at risk, for counts or costs. Models predict y per unit of it.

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
        source = DataSource.of(
            X,
            y,
            RowMetadata(groups, time, sample_weight, exposure),
            options=TargetOptions(
                self._task(), self.loss, self.power, self.quantile, self.pos_label
            ),
            feature_axis=self.feature_axis,
            feature_names=self.feature_names,
            padding=self.padding,
            feature_groups=self.feature_groups,
            cv=self.cv,
            gap=self.gap,
            may_reweight=self.estimator is None,
            random_state=self.random_state,
            always_keep=self.always_keep,
            not_identifiers=() if self.estimator is None else columns_read_by(self.estimator),
        )
        with showing_progress(self.verbose), Workers(self.n_jobs) as workers:
            is_plain = self.estimator is None and self.fdr is None and self.costs is None
            dataset = _first_sample(source, DEFAULTS, may_repeat=is_plain)
            request = Request.checked(
                dataset, self.tolerance, self.n_features_to_select, self.always_keep
            ).with_goal(dataset, self.fdr, self.costs, self.budget)
            metrics = metrics_for(
                dataset.target, self.scoring, dataset.rows.weights, self.pos_label
            )
            setup = None if self.estimator is None else set_up(self.estimator, source, dataset)
            config = LearnerConfig(workers, setup, self.device, DEFAULTS)
            if not dataset.features:
                result = without_training(dataset, request, metrics)
            else:
                is_sample = dataset.table.is_flat and len(dataset.table) < source.n_usable
                trials = [run_trial(dataset, request, config, None, is_sample)]
                if is_sample and (larger := second_sample(source, trials[0], request)):
                    trials.append(run_trial(larger, request, config, trials[0], is_sample))
                n_checked = source.n_usable if is_sample else 0
                findings = gather_evidence(trials, request)
                result = build_result(trials, findings, request, metrics, n_checked)
        self._store(X, replace(result, feature_axis=self.feature_axis))
        return self


def _first_sample(source: DataSource, settings: Settings, may_repeat: bool) -> Dataset:
    """All rows, unless the table is long. Small tables need more folds for a steady size, and
    are cheap for the built-in learners."""
    wanted = round(settings.rows_to_repeat_up_to / source.n_usable)
    affordable = settings.cells_to_repeat_up_to // max(source.n_usable * source.cells_per_row, 1)
    n_repeats = min(wanted, affordable, settings.most_repeats if may_repeat else 1)
    # Several targets cost more, and their mean loss is steadier than any one's.
    n_repeats = ceil(n_repeats / np.clip(len(source.target.parts), 1, settings.most_pooled))
    n_rows = source.rows_that_fit(settings.first_cells, most=settings.most_first_rows)
    return source.dataset(n_rows, n_repeats=max(n_repeats, 1))
