"""The user's estimator gets their own columns and labels, and whatever else it needs."""

from typing import ClassVar

import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn
import torch
from lightgbm import LGBMClassifier, LGBMRanker, LGBMRegressor
from planted import kept, outcome_table, simple_table
from scipy import sparse
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.ensemble import RandomForestClassifier, VotingRegressor
from sklearn.linear_model import LogisticRegression, PoissonRegressor, Ridge
from sklearn.model_selection import GridSearchCV, GroupKFold, cross_val_score
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_info

import featsieve as fs

X, Y = simple_table(n_rows=400, n_noise=2)


def select(estimator, X=X, y=Y, options=None, **arguments):
    return (
        fs.FeatureSieve(estimator=estimator, cv=2, **options or {}).fit(X, y, **arguments).result_
    )


class Spy(RegressorMixin, BaseEstimator):
    calls: ClassVar[list] = []

    def fit(self, X, y, sample_weight=None):
        threads = {pool["num_threads"] for pool in threadpool_info()}
        self.is_fitted_ = True
        self.calls.append((X, y, sample_weight, sklearn.get_config()["assume_finite"], threads))
        return self

    def predict(self, X):
        return np.zeros(X.shape[0])


@pytest.fixture
def calls():
    Spy.calls.clear()
    return Spy.calls


def mixed_frame():
    rng = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "y": Y,
            "shop": pd.Categorical(rng.choice([30, 4, 100], 400), [100, 4, 30, 7], ordered=True),
            "word": pd.Series(rng.choice(["u", "v", None], 400), dtype=object),
            "count": pd.array(rng.choice([1, 2, None], 400), "Int16"),
            "day": pd.date_range("2020", periods=400, tz="Europe/Paris"),
            "flag": rng.random(400) > 0.5,
            5: rng.random(400).astype(np.float32),
        }
    )


def test_it_gets_the_users_own_rows_types_and_weights(calls):
    frame, weights = mixed_frame(), 5.0 + np.arange(400) % 3
    result = select(Spy(), frame, sample_weight=weights, groups=np.arange(400) // 2)
    assert "your own columns" in result.notes[-1] and len(calls) > 6
    for given, y, given_weights, _, _ in calls:
        rows = pd.Index(Y).get_indexer(y)
        expected = frame.iloc[rows][[c for c in frame if c in given]].reset_index(drop=True)
        pd.testing.assert_frame_equal(given, expected, check_column_type=False)
        assert given_weights == pytest.approx(weights[rows])


@pytest.mark.parametrize(
    "data",
    [
        pl.from_pandas(X.assign(kind=pd.Categorical(np.resize(["u", "v"], 400)))),
        X.to_numpy(np.float32),
        sparse.csr_array(X.to_numpy()),
        np.tile(X.to_numpy(np.float32)[:, None], (1, 2, 1)),
    ],
    ids=["polars", "array", "sparse", "sequences"],
)
def test_it_gets_the_users_container(data, calls):
    select(Spy(), data, options={"feature_axis": -1})
    given, y = max(calls, key=lambda call: call[0].shape[-1])[:2]
    expected = data[pd.Index(Y).get_indexer(y)]
    assert type(given) is type(data)
    assert (
        given.equals(expected) if isinstance(data, pl.DataFrame) else (given != expected).sum() == 0
    )


def test_configuration_and_thread_limits_reach_the_workers(calls):
    with sklearn.config_context(assume_finite=True):
        select(Spy(), options={"n_jobs": 2})
    assert all(call[2:] == (None, True, {1}) for call in calls)


def test_native_categories_and_the_fallback():
    rng = np.random.default_rng(0)
    shop = rng.integers(60, size=1200)
    frame = pd.DataFrame(
        {"shop": pd.Categorical([f"s{code}" for code in shop]), "a": rng.normal(size=1200)}
    )
    y = 2 * rng.normal(size=60)[shop] + frame.a
    assert (
        select(LGBMRegressor(min_data_per_group=5, cat_smooth=1, verbose=-1), frame, y).score.value
        > 0.75
    )
    assert "columns as numbers" in select(Ridge(), frame, y).notes[-1]


def test_class_weights_are_keyed_by_the_users_labels():
    y, model = np.where(Y > 2, 1, 2), LogisticRegression(class_weight={1: 20})
    found = select(model, y=y, options={"scoring": "precision"}).score.value
    assert found == pytest.approx(cross_val_score(model, X, y, scoring="precision").mean(), abs=0.1)


@pytest.mark.parametrize(
    "estimator",
    [
        make_pipeline(
            make_column_transformer((StandardScaler(), ["id", "a", "b", "noise0"])), Ridge()
        ),
        make_pipeline(make_column_transformer(("drop", [0]), remainder="passthrough"), Ridge()),
        make_pipeline(StandardScaler(), PCA(4), Ridge()),
        LGBMRegressor(n_estimators=30, monotone_constraints=[0, 1, -1, 0], verbose=-1),
    ],
    ids=["names", "positions", "pca", "monotone"],
)
def test_a_column_that_cannot_be_lost_is_held_constant(estimator):
    result = select(estimator, X.reset_index(names="id").drop(columns="noise1"))
    assert result.selected == ("a", "b") and "held constant" in result.notes[-1]
    assert result.score.value > 0.8


def booster(library):
    module, stopping = (
        pytest.importorskip(library),
        {"n_estimators": 25, "early_stopping_rounds": 3},
    )
    if library == "lightgbm":
        return make_pipeline(StandardScaler(), LGBMClassifier(verbose=-1, **stopping))
    if library == "xgboost":
        return module.XGBClassifier(**stopping)
    return module.CatBoostClassifier(cat_features=["kind"], depth=3, learning_rate=0.3, **stopping)


@pytest.mark.parametrize("library", ["lightgbm", "xgboost", "catboost"])
def test_boosters_stop_early_on_text_labels_with_weights(library, tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    frame = X.assign(kind=np.resize(["u", "v"], 400)) if library == "catboost" else X
    y = np.where(Y > 1, "sick", "well")
    result = select(booster(library), frame, y, sample_weight=1 + np.arange(400) % 2)
    assert {"a", "b"} <= set(result.selected) and result.score.value > 0.93
    assert "your own columns" in result.notes[-1]
    assert not any(tmp_path.iterdir()) and capfd.readouterr().out == ""


def test_a_fold_that_lacks_a_class():
    from xgboost import XGBClassifier

    y = np.where(Y > 0, 2, 0)
    y[-3:] = 1
    assert select(XGBClassifier(n_estimators=10), y=y, time=X.index).score.value > 0.8


@pytest.mark.parametrize("library", ["lightgbm", "xgboost", "catboost"])
def test_rankers_get_groups(library):
    CatBoostRanker = pytest.importorskip("catboost").CatBoostRanker
    from xgboost import XGBRanker

    kind = {"lightgbm": LGBMRanker, "xgboost": XGBRanker, "catboost": CatBoostRanker}[library]
    ranker = kind(
        n_estimators=15,
        early_stopping_rounds=5,
        learning_rate=0.3,
        **({"verbose": -1} if library == "lightgbm" else {}),
    )
    grade = np.clip(np.rint(X.a + 2), 0, 4).astype(int)
    result = select(ranker, y=grade, groups=np.arange(400) % 40)
    assert result.top(1) == ["a"] and result.score.value > 0.6


@pytest.mark.parametrize(
    "estimator",
    [
        GridSearchCV(
            make_pipeline(StandardScaler(), Spy()), {}, cv=GroupKFold(2), scoring=lambda *_: 0
        ),
        VotingRegressor([("spy", Spy())]),
    ],
    ids=["search", "ensemble"],
)
def test_weights_reach_searches_and_ensembles(estimator, calls):
    select(estimator, sample_weight=1 + np.arange(400) % 2, groups=np.arange(400) // 4)
    assert calls and all(set(call[2]) == {1, 2} for call in calls)


def test_no_weights_are_invented():
    frame, y = simple_table(n_rows=70_000, n_noise=0)
    assert kept(
        fs.FeatureSieve(estimator=LinearDiscriminantAnalysis(), cv=2).fit(frame, y > 7)
    ) == {"a", "b"}


@pytest.mark.parametrize("kind", ["cox", "forest", "xgboost"])
def test_survival_estimators(kind):
    pytest.importorskip("sksurv")
    from sksurv.ensemble import RandomSurvivalForest
    from sksurv.linear_model import CoxPHSurvivalAnalysis
    from xgboost import XGBRegressor

    estimator = {
        "cox": CoxPHSurvivalAnalysis(alpha=0.1),
        "forest": RandomSurvivalForest(10, min_samples_leaf=15, low_memory=True),
        "xgboost": XGBRegressor(objective="survival:cox", n_estimators=20, max_depth=2),
    }[kind]
    frame, y, options, _ = outcome_table("survival", n_noise=0, strength=1.5)
    result = select(estimator, frame, y, options)
    needed = {row.feature for row in result.features if row.verdict == "needed"}
    planted = {"a"} if kind == "cox" else {"a", "b"}  # A straight line cannot use `b`.
    assert needed <= planted <= set(result.selected) and result.score.value > 0.68


def test_free_text_that_a_pipeline_reads_is_no_identifier():
    from sklearn.compose import make_column_transformer
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.linear_model import Ridge
    from sklearn.pipeline import make_pipeline

    frame, y = simple_table(n_noise=0)
    notes = [
        f"feels {'bad' if a > 0 else 'fine'} at visit {i}" for i, a in enumerate(frame.pop("a"))
    ]
    reader = make_column_transformer((TfidfVectorizer(min_df=3), "note"), remainder="passthrough")
    sieve = fs.FeatureSieve(estimator=make_pipeline(reader, Ridge()), cv=2)
    assert kept(sieve.fit(frame.assign(note=notes), y)) == {"note", "b"}


def test_rates_and_several_targets():
    frame, y, options, arguments = outcome_table("poisson", n_noise=0)
    result = select(
        PoissonRegressor(alpha=0.01), frame.assign(b=frame.b.abs()), y, options, **arguments
    )
    assert result.selected == ("a", "b")
    for estimator in (RandomForestClassifier(10, min_samples_leaf=5), LogisticRegression()):
        assert select(estimator, y=X[["a", "b"]] > 0).score.value > 0.98
    assert select(
        LGBMRegressor(n_estimators=30, verbose=-1), y=X[["a", "b"]] * [1, 1e6]
    ).selected == ("a", "b")


@pytest.mark.parametrize("task", ["regression", "classes", "binary"])
def test_skorch_gets_its_types(task):
    import skorch

    options = {"max_epochs": 4, "lr": 0.2, "verbose": 0, "train_split": None, "batch_size": 32}
    if task == "regression":
        net, y = skorch.NeuralNetRegressor(torch.nn.Linear(4, 1), **options), Y
    elif task == "binary":
        net, y = skorch.NeuralNetBinaryClassifier(torch.nn.Linear(4, 1), **options), Y > 0
    else:
        net = skorch.NeuralNetClassifier(
            torch.nn.Linear(4, 2), criterion=torch.nn.CrossEntropyLoss, **options
        )
        y = np.where(Y > 0, "up", "down")
    state = torch.get_rng_state()
    result = select(net, y=y)
    assert {"a", "b"} <= set(result.selected) and result.score.value > 0.9
    assert torch.equal(state, torch.get_rng_state())


@pytest.mark.parametrize(
    ("estimator", "options", "arguments", "message"),
    [
        (Ridge(), {"task": "classification"}, {}, "Ridge is for regression"),
        (LogisticRegression(), {"loss": "poisson"}, {}, "does not suit classification"),
        (PoissonRegressor(), {}, {}, "could not be trained .* target `y`"),
        (KNeighborsRegressor(), {}, {"sample_weight": X.a.abs()}, "fit takes none"),
        (LGBMRanker(), {}, {}, "needs each row's query"),
    ],
)
def test_an_estimator_that_does_not_suit(estimator, options, arguments, message):
    with pytest.raises(ValueError, match=message):
        select(estimator, options=options, **arguments)
