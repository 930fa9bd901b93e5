"""What our selectors share: scikit-learn's contract."""

from typing import Any

import narwhals as nw
import numpy as np
from sklearn.base import BaseEstimator, is_classifier, is_regressor
from sklearn.feature_selection import SelectorMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from featsieve.data.conversion import as_array, is_uniform_pandas
from featsieve.learners.fit_arguments import final_estimator, is_ranker
from featsieve.results.record import raise_warnings
from featsieve.results.selection import Selection


class Selector(SelectorMixin, BaseEstimator):
    estimator: Any
    task: str

    def _task(self) -> str:
        """A classifier, a regressor or a ranker settles the task."""
        estimator, kind = self.estimator, "auto"
        if hasattr(estimator, "fit") and not isinstance(estimator, type):
            final = final_estimator(estimator)[1]
            is_tagged = hasattr(estimator, "__sklearn_tags__")
            if getattr(final, "objective", None) == "survival:cox":  # XGBoost's.
                kind = "survival"
            elif is_tagged and is_classifier(estimator):
                kind = "classification"
            elif is_ranker(final) or (is_tagged and is_regressor(estimator)):
                kind = "regression"
        asked = "classification" if self.task in ("binary", "multiclass") else self.task
        if "auto" not in (kind, asked) and kind != asked:
            suits = "an estimator that suits the target"
            if asked == "survival":
                suits = "one of scikit-survival's, XGBoost with 'survival:cox', or no estimator"
            raise ValueError(
                f"{type(estimator).__name__} is for {kind}, but task is {self.task!r}. Use {suits}."
            )
        return kind if self.task == "auto" else self.task

    def _store(self, X: Any, result: Selection) -> None:
        self.__dict__.pop("feature_names_in_", None)
        if _has_names(X):
            self.feature_names_in_ = np.array([row.feature for row in result.features], object)
        self.n_features_in_ = len(result.features)
        self.result_ = result
        self.support_ = np.array([row.kept for row in result.features])
        self.n_features_ = len(result.selected)
        ranks = np.array([row.rank for row in result.features])
        self.ranking_ = np.maximum(ranks - self.n_features_, 0) + 1
        raise_warnings(result, stacklevel=4)

    def transform(self, X: Any) -> Any:
        """X with only the kept features, in the same kind of container and column types.

        A pandas frame of one numeric type follows scikit-learn's rule, and gives an array of that
        type unless `set_output(transform="pandas")` was called.

        Parameters
        ----------
        X : frame, array, sparse matrix or tensor
            With the columns that were fitted. `result_.transform` takes others too.

        Returns
        -------
        The kept features.

        Examples
        --------
        >>> import featsieve as fs
        >>> fs.FeatureSieve().fit(X, y).transform(X).shape
        (400, 2)
        """
        check_is_fitted(self)
        if not hasattr(X, "shape") or isinstance(X, np.ndarray):
            X = as_array(X)
        if _has_names(X) or (not hasattr(X, "columns") and X.ndim == 2):
            validate_data(self, X, reset=False, skip_check_array=True)
        kept = self.result_.transform(X)
        return kept.to_numpy(X.dtypes.iloc[0]) if is_uniform_pandas(X) else kept

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """The kept features' names: a frame's, those given as `feature_names`, or x0, x1, ..."""
        check_is_fitted(self)
        if input_features is None and getattr(self, "feature_names", None) is not None:
            return np.array(self.result_.selected, dtype=object)
        return super().get_feature_names_out(input_features)

    def _get_support_mask(self) -> np.ndarray:
        check_is_fitted(self)
        return self.support_

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        tags.input_tags.allow_nan = tags.input_tags.sparse = tags.input_tags.string = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


def _has_names(X: Any) -> bool:
    """scikit-learn knows columns by name only if every name is text."""
    is_table = nw.dependencies.is_pyarrow_table(X)
    names = X.column_names if is_table else getattr(X, "columns", [None])
    return all(isinstance(name, str) for name in names)
