"""`FeatureX`, the published method as a scikit-learn selector."""

from collections.abc import Sequence
from typing import Any, Self

from featsieve.data.rows import RowMetadata
from featsieve.data.source import DataSource
from featsieve.data.target import TargetOptions
from featsieve.nn.hardware import choose_device, count_workers, repeatable
from featsieve.report.progress import showing_progress
from featsieve.selection.featurex.contribution import NetworkSpec
from featsieve.selection.featurex.grid import check_grid
from featsieve.selection.featurex.procedure import select
from featsieve.selection.request import Request
from featsieve.selection.selector import Selector
from featsieve.selection.verdicts import without_training
from featsieve.stats.scoring import usual_metric

NARROW_WIDTH = 0.125


class FeatureX(Selector):
    """Select features by the rule of Liang, Zhang, Zheng and Bai (2025).

    A network is trained on four fifths of the rows, which also give the anchors, grids and
    correlations. The other fifth scores it, before and after retraining on the kept features.

    Parameters
    ----------
    estimator : {"cnn", "lstm", "gru", "cnn-lstm", "cnn-gru"}, estimator or callable
        One of the paper's networks, or your own as in `FeatureSieve`.
    grid : {"quantile", "published"}
        The values that each feature is swept over. The published grid depends on units, and can
        miss the data entirely.
    anchors : rows like X's, or "mean", optional
        The rows in which features are swept; "mean" is the column means, rounded. By default one
        real, central row per class, or per fifth of a numeric target.
    width : float
        The layers' size as a share of the paper's. At 1, training also follows the paper: 40
        epochs with no early stopping, which takes minutes to hours.
    always_keep, task, device, random_state, verbose
        As in `FeatureSieve`.
    n_jobs : int, optional
        Threads for training; one by default. More can change the last digits of the weights.

    Attributes
    ----------
    result_, support_, ranking_, n_features_
        As in `FeatureSieve`.

    Examples
    --------
    >>> import featsieve as fs
    >>> fs.FeatureX().fit(X, y).get_feature_names_out().tolist()
    ['dose', 'age']
    """

    def __init__(
        self,
        estimator: Any = "cnn",
        grid: str = "quantile",
        anchors: Any = None,
        *,
        width: float = NARROW_WIDTH,
        always_keep: Sequence[Any] = (),
        task: str = "auto",
        device: str = "auto",
        n_jobs: int | None = 1,
        random_state: Any = 0,
        verbose: bool = False,
    ) -> None:
        self.estimator = estimator
        self.grid = grid
        self.anchors = anchors
        self.width = width
        self.always_keep = always_keep
        self.task = task
        self.device = device
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def fit(
        self, X: Any, y: Any, groups: Any = None, time: Any = None, sample_weight: Any = None
    ) -> Self:
        """Select features.

        Parameters
        ----------
        X, y, groups, time, sample_weight
            As in `FeatureSieve.fit`.

        Returns
        -------
        self

        Examples
        --------
        >>> import featsieve as fs
        >>> from sklearn.linear_model import Ridge
        >>> fs.FeatureX(Ridge()).fit(X, y).support_.tolist()
        [True, True, False]
        """
        check_grid(self.grid)
        spec = NetworkSpec(self.estimator, self.width, choose_device(self.device))
        metadata = RowMetadata(groups, time, sample_weight)
        source = DataSource.of(
            X,
            y,
            metadata,
            options=TargetOptions(self._task()),
            random_state=self.random_state,
            always_keep=self.always_keep,
            may_reweight=isinstance(self.estimator, str),
        )
        with showing_progress(self.verbose), repeatable(count_workers(self.n_jobs or 1)):
            if source.target.parts or source.target.is_survival:
                raise ValueError(
                    "FeatureX is for one class or one amount. For survival or several targets, "
                    "use FeatureSieve (--method sieve)."
                )
            dataset = source.dataset()
            request = Request.checked(dataset, 0, None, self.always_keep)
            if dataset.features:
                self._store(X, select(dataset, request, spec, self.grid, self.anchors))
            else:
                self._store(
                    X, without_training(dataset, request, [usual_metric(dataset.objective)])
                )
        return self
