"""The scikit-learn contract."""

import pickle

import pytest
from planted import simple_table
from sklearn.compose import make_column_transformer
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils import estimator_checks as checks

import featsieve as fs

WEIGHTS_ARE_NOT_COPIES = {
    f"check_sample_weight_equivalence_on_{kind}_data": "folds of repeated rows differ"
    for kind in ("dense", "sparse")
}


@pytest.mark.slow
@checks.parametrize_with_checks(
    [fs.FeatureSieve()], expected_failed_checks=lambda _: WEIGHTS_ARE_NOT_COPIES
)
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.filterwarnings("ignore:X .* feature names")
@pytest.mark.parametrize(
    "check",
    [
        checks.check_dataframe_column_names_consistency,
        checks.check_transformer_get_feature_names_out,
        checks.check_transformer_get_feature_names_out_pandas,
        checks.check_set_output_transform,
        checks.check_set_output_transform_pandas,
        checks.check_set_output_transform_polars,
        checks.check_global_output_transform_pandas,
        checks.check_global_set_output_transform_polars,
    ],
)
@pytest.mark.slow
def test_names_and_output_checks(check):
    check("FeatureSieve", fs.FeatureSieve(2, cv=2))


def test_pipeline_column_transformer_and_grid_search():
    X, y = simple_table()
    columns = make_column_transformer((fs.FeatureSieve(), ["noise0", "b", "a"]))
    grid = {"columntransformer__featuresieve__n_features_to_select": [1, None]}
    search = GridSearchCV(make_pipeline(columns, Ridge()), grid, cv=2).fit(X, y)
    best = pickle.loads(pickle.dumps(search.best_estimator_))
    assert list(best[0].get_feature_names_out()) == ["featuresieve__b", "featuresieve__a"]
    assert best.score(X, y) > 0.95
