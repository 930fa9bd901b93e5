"""The tables, their splits, and the two outside judges that score a set of columns."""

import warnings
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import joblib
import lightgbm
import numpy as np
import pandas as pd
from sklearn import metrics
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.impute import SimpleImputer
from sklearn.model_selection import GroupShuffleSplit, train_test_split
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

DATA = Path(__file__).resolve().parents[2] / "shared" / "data"
CACHE = Path(__file__).parent / ".cache"
remember = joblib.Memory(CACHE, verbose=0).cache

RESERVE = (
    "ionosphere",
    "pd_speech",
    "spambase",
    "thyroid_sick",
    "satimage",
    "steel_plates",
    "communities_crime",
    "residential_building",
)
WITHOUT_SIGNAL = ("parkinsons_updrs",)
METRIC = {"binary": "roc_auc", "multiclass": "accuracy", "regression": "r2"}
MAX_TRAINING_ROWS = 4000


@dataclass(frozen=True)
class Split:
    name: str
    seed: int
    task: str
    X: pd.DataFrame
    y: np.ndarray
    groups: np.ndarray | None
    X_test: pd.DataFrame
    y_test: np.ndarray


@cache
def catalogue() -> pd.DataFrame:
    return pd.read_csv(DATA / "tables" / "datasets.csv", index_col="name")


def table_names(*, reserve: bool) -> list[str]:
    return [name for name in catalogue().index if reserve or name not in RESERVE]


def seeds_for(name: str) -> range:
    """Small tables get more seeds, since one test row can move their score by a point."""
    return range(10 if catalogue().rows[name] < 1000 else 3)


def split(name: str, seed: int) -> Split:
    X = pd.read_parquet(DATA / "tables" / f"{name}.parquet")
    task = catalogue().task[name]
    y = X.pop("target")
    y = y.to_numpy(float) if task == "regression" else pd.factorize(y, sort=True)[0]
    groups = X.pop("group").to_numpy() if "group" in X else None
    X.columns = X.columns.str.replace(r"[][{}:,\"]", "_", regex=True)  # LightGBM refuses these.
    X = X.astype(dict.fromkeys(X.select_dtypes(exclude="number"), "category"))
    if groups is None:
        strata = None if task == "regression" else y
        train, test = train_test_split(
            np.arange(len(y)), test_size=0.35, random_state=seed, stratify=strata
        )
    else:
        train, test = next(
            GroupShuffleSplit(1, test_size=0.35, random_state=seed).split(X, y, groups)
        )
    train = np.random.default_rng(seed).permutation(train)[:MAX_TRAINING_ROWS]
    groups = None if groups is None else groups[train]
    return Split(name, seed, task, X.iloc[train], y[train], groups, X.iloc[test], y[test])


def default_lightgbm(task: str, threads: int = 1, **settings):
    kind = lightgbm.LGBMRegressor if task == "regression" else lightgbm.LGBMClassifier
    return kind(n_jobs=threads, verbose=-1, random_state=0, **settings)


def standardiser(X: pd.DataFrame):
    categories = list(X.select_dtypes("category"))
    numbers = make_pipeline(
        SimpleImputer(strategy="median", keep_empty_features=True), StandardScaler()
    )
    one_hot = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
    return make_column_transformer((one_hot, categories), remainder=numbers)


def standardised_mlp(task: str, X: pd.DataFrame):
    if task == "regression":
        mlp = TransformedTargetRegressor(MLPRegressor(random_state=0), transformer=StandardScaler())
    else:
        mlp = MLPClassifier(random_state=0)
    return make_pipeline(standardiser(X), mlp)


@remember
def judged(name: str, seed: int, judge: str, columns: tuple[str, ...]) -> float:
    """100 x the task's metric on the test part, for a judge trained on these columns."""
    data = split(name, seed)
    X, X_test = data.X[list(columns)], data.X_test[list(columns)]
    if not columns:
        model = DummyRegressor() if data.task == "regression" else DummyClassifier()
    elif judge == "lightgbm":
        model = default_lightgbm(data.task)
    else:
        model = standardised_mlp(data.task, X)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        model.fit(X, data.y)
    return 100 * metrics.get_scorer(METRIC[data.task])(model, X_test, data.y_test)


def gain(data: Split, judge: str, kept: list[str]) -> float:
    """Points won or lost by training on the kept columns in place of all."""
    everything = tuple(data.X.columns)
    chosen = tuple(column for column in everything if column in set(kept))
    return judged(data.name, data.seed, judge, chosen) - judged(
        data.name, data.seed, judge, everything
    )


def paired_error(data: Split, kept: list[str]) -> float:
    """The standard error of the LightGBM judge's gain, from resampling the test rows."""
    metric = {
        "binary": metrics.roc_auc_score,
        "multiclass": metrics.accuracy_score,
        "regression": metrics.r2_score,
    }[data.task]
    predictions = []
    for columns in ([c for c in data.X if c in kept], list(data.X)):
        model = default_lightgbm(data.task).fit(data.X[columns], data.y)
        X = data.X_test[columns]
        predictions.append(
            model.predict_proba(X)[:, 1] if data.task == "binary" else model.predict(X)
        )
    samples = np.random.default_rng(0).integers(len(data.y_test), size=(100, len(data.y_test)))
    scores = [[metric(data.y_test[rows], p[rows]) for p in predictions] for rows in samples]
    return 100 * np.diff(scores).std()
