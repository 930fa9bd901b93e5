"""The tree shortcut is taken for each library's models, and gives their own predictions."""

import lightgbm
import numpy as np
import pandas as pd
import pytest
import xgboost
from hypothesis import given, settings
from hypothesis import strategies as st
from planted import rows_of
from sklearn import ensemble

import featsieve as fs
from featsieve.adapters import forests
from featsieve.adapters.model import Model
from featsieve.adapters.tree_shortcut import TreeShortcut
from featsieve.adapters.wrapping import FunctionModel, wrap_model
from featsieve.data.batches import Batch
from featsieve.data.inputs import as_inputs
from featsieve.data.objectives import Multiclass
from featsieve.learners import trees

LIBRARIES = ("lightgbm", "xgboost", "histogram", "forest", "extra", "booster")
SETS = [0, 5], [1, 2, 6], [0, 1], [5, 0, 2], [3, 3], [], range(7)
FEATURES = [*np.arange(7)[:, None], *(np.array(one, int) for one in SETS)]


def random_case(library, number):
    """Ties, zeros, and gaps and levels that training has not seen."""
    rng = np.random.default_rng(number)
    X = pd.DataFrame(rng.normal(size=(800, 7)).round(rng.integers(0, 4))).add_prefix("x")
    level = rng.integers(40, size=800)
    amount = X.x0 * X.x1 + X.x2.abs() + X.x3 + rng.normal(size=40)[level]
    n_classes = rng.choice([0, 2, 4])
    y = (
        pd.qcut(amount + 1e-6 * rng.random(800), n_classes, labels=False)
        if n_classes
        else np.exp(amount / 4)
    )
    if library != "booster":
        X = X.mask(
            (rng.random(X.shape) < 0.1)
            & ((X.index.to_numpy()[:, None] >= 400) | (np.arange(7) < 2))
        )
    X["x5"] = level * 1.0
    if has_levels := library in LIBRARIES[:3] and rng.random() < 0.6:
        X["x5"] = pd.Categorical(
            [f"v{v}" if v % 9 else None for v in level],
            rng.permutation([f"v{v}" for v in range(40)]),
        )
        X.loc[:399, "x5"] = X.x5[:400].mask(X.x5[:400] == "v7")
    kind, arguments = "Classifier" if n_classes else "Regressor", {}
    options = {"n_estimators": int(rng.integers(2, 15)), "max_depth": int(rng.integers(2, 9))}
    held, stops = (X[400:], y[400:]), library in LIBRARIES[:2] and rng.random() < 0.4
    if stops:
        options |= {"n_estimators": 40, "learning_rate": 0.9, "early_stopping_rounds": 3}
        arguments = {"eval_set": [held]} | ({"verbose": False} if library == "xgboost" else {})
    if library == "lightgbm":
        options |= {"zero_as_missing": rng.random() < 0.3, "min_data_per_group": 3, "cat_smooth": 1}
        options |= {
            "boosting_type": rng.choice(["gbdt", "rf"]),
            "subsample": 0.7,
            "subsample_freq": 1,
        }
        options |= {} if n_classes else {"objective": rng.choice(["l2", "poisson"])}
        model = getattr(lightgbm, "LGBM" + kind)(verbose=-1, n_jobs=1, **options)
    elif library == "xgboost":
        options |= {
            "num_parallel_tree": int(rng.integers(1, 3)),
            "missing": rng.choice([np.nan] if X.isna().any(axis=None) else [0]),
        }
        options |= {} if n_classes else {"objective": rng.choice(["reg:squarederror", "reg:gamma"])}
        model = getattr(xgboost, "XGB" + kind)(enable_categorical=True, **options)
    elif library == "histogram":
        model = getattr(ensemble, "HistGradientBoosting" + kind)(max_iter=8, min_samples_leaf=5)
    else:
        name = {"forest": "RandomForest", "extra": "ExtraTrees", "booster": "GradientBoosting"}[
            library
        ]
        model = getattr(ensemble, name + kind)(random_state=0, **options)
    model.fit(X[:400], y[:400], **arguments)
    if has_levels and rng.random() < 0.5:  # Each library goes by a level's name, not its code.
        return (
            model,
            held[0].assign(x5=held[0].x5.cat.reorder_categories(sorted(X.x5.cat.categories))),
            held[1],
        )
    return model, *held


@pytest.mark.filterwarnings("ignore:.*eval_set")
@pytest.mark.parametrize("library", LIBRARIES)
def test_it_equals_the_plain_path(library, full, monkeypatch):
    monkeypatch.setattr("featsieve.adapters.tree_shortcut.count_workers", lambda _: 3)
    monkeypatch.setattr("featsieve.adapters.tree_shortcut.FEWEST_ROWS_PER_THREAD", 100)

    @settings(max_examples=60 if full else 10, deadline=None, derandomize=True)
    @given(st.integers(0, 10**6))
    def check(number):
        model, X, _ = random_case(library, number)
        inputs = as_inputs(X)
        base, donor = inputs.batch, inputs.batch.take(np.random.default_rng(0).permutation(len(X)))
        predict = getattr(model, "predict_proba", model.predict)
        with wrap_model(model, inputs) as quick, wrap_model(lambda x: predict(x), inputs) as plain:
            assert isinstance(quick.model.inner, TreeShortcut) and isinstance(
                plain.model.inner, FunctionModel
            )
            found, expected = (
                one.model.predict_swapped(base, donor, FEATURES) for one in (quick, plain)
            )
        np.testing.assert_allclose(
            found, expected, rtol=1e-4 if library == "xgboost" else 1e-9, atol=1e-6
        )

    check()


def test_results_with_groups_curves_and_threads(monkeypatch):
    monkeypatch.setattr("featsieve.adapters.tree_shortcut.count_workers", lambda _: 3)
    model, X, y = random_case("forest", 1)
    predict, groups = getattr(model, "predict_proba", model.predict), {"both": ["x0", "x1"]}
    quick, plain = (
        [
            fs.perturbation_importance(X, y, model=one, feature_groups=groups),
            fs.response_curves(X, model=one),
        ]
        for one in (model, lambda x: predict(x))
    )
    for ours, theirs in zip(quick, plain, strict=True):
        assert rows_of(ours).importance.tolist() == pytest.approx(
            rows_of(theirs).importance.tolist()
        )


@pytest.mark.parametrize("doubt", ["linear leaves", "misread", "subclass"])
def test_on_any_doubt_the_plain_path_is_taken(doubt, monkeypatch):
    class Rounded(lightgbm.LGBMRegressor):
        __module__ = "lightgbm.sklearn"

        def predict(self, X):
            return super().predict(X).round(1)

    X = np.random.default_rng(0).normal(size=(500, 5))
    kind = Rounded if doubt == "subclass" else lightgbm.LGBMRegressor
    model = kind(n_estimators=5, linear_tree=doubt == "linear leaves", verbose=-1).fit(X, X.sum(1))
    if doubt == "misread":
        monkeypatch.setattr(forests, "_numbers", lambda X, **_: X + 0.05)
    with wrap_model(model, as_inputs(X)) as wrapped:
        assert isinstance(wrapped.model.inner, FunctionModel)


def test_our_own_trees_take_it(monkeypatch):
    monkeypatch.setattr(trees, "SWAPS_WORTH_A_SHORTCUT", 0)
    rng = np.random.default_rng(0)
    X = np.c_[rng.normal(size=(600, 6)), rng.integers(9, size=600)].astype(np.float32)
    y = np.eye(3)[((X[:, 0] > 0) + X[:, 6] % 2).astype(int)]
    X[::7, 0] = np.nan
    model = trees.Trees(X, np.arange(7) == 6, y, Multiclass(), np.ones(600), 0)
    swaps = Batch((X,)), Batch((X[::-1],)), FEATURES
    np.testing.assert_allclose(model.predict_swapped(*swaps), Model.predict_swapped(model, *swaps))
    assert "_shortcuts" in vars(model)
