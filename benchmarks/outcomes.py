"""Counts, survival and several targets, beside the peer that can do each job.

Outside models are trained on the kept columns, and scored on 35% of the rows that no selector saw.
"""

import argparse
import time
import warnings
from dataclasses import dataclass

import lightgbm
import numpy as np
import pandas as pd
import sklearn
from sklearn import metrics
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.feature_selection import RFECV
from sklearn.linear_model import MultiTaskLassoCV
from sklearn.model_selection import GridSearchCV, GroupKFold, GroupShuffleSplit
from sklearn.preprocessing import StandardScaler
from sksurv.ensemble import RandomSurvivalForest
from sksurv.linear_model import CoxnetSurvivalAnalysis, CoxPHSurvivalAnalysis
from sksurv.metrics import concordance_index_censored
from sksurv.util import Surv

import featsieve as fs
from benchmarks.protocol import DATA, remember

TABLES = ("rand_health", "rand_health_cost", "flchain", "pbc", "emotions", "ticket_prices")
SURVIVAL = {"flchain": ("death", "futime", "chapter"), "pbc": ("died", "time", "id")}


@dataclass(frozen=True)
class Part:
    X: pd.DataFrame
    y: object
    groups: np.ndarray
    exposure: np.ndarray | None


def split(name, seed):
    table = pd.read_parquet(DATA / "outcomes" / f"{name.removesuffix('_cost')}.parquet")
    groups, exposure = np.arange(len(table)), None
    if name.startswith("rand_health"):
        groups, exposure = table.pop("person").to_numpy(), table.pop("years_covered").to_numpy()
        visits, cost = table.pop("mdvis"), table.pop("inpdol")
        y = (cost if name.endswith("cost") else visits).to_numpy(float)
    elif name in SURVIVAL:
        event, duration, other = SURVIVAL[name]
        y = Surv.from_arrays(table.pop(event).astype(bool), table.pop(duration))
        table = table.drop(columns=other).assign(sex=1 * (table.sex.str.lower() == "f"))
    else:
        table, y = table.iloc[:, :-6], table.iloc[:, -6:].to_numpy()
    X = table.astype(float).set_axis([f"c{i}" for i in range(table.shape[1])], axis=1)
    parts = next(GroupShuffleSplit(1, test_size=0.35, random_state=seed).split(X, groups=groups))
    return [
        Part(X.iloc[r], y[r], groups[r], None if exposure is None else exposure[r]) for r in parts
    ]


def power(name):
    return 1.5 if name.endswith("cost") else 1


def booster(name):
    objective = {"objective": "tweedie" if power(name) > 1 else "poisson"}
    return lightgbm.LGBMRegressor(**objective, importance_type="gain", n_jobs=1, verbose=-1)


def standardised(train, *others):
    median = train.median()
    scaler = StandardScaler().fit(train.fillna(median))
    return [scaler.transform(X.fillna(median)) for X in (train, *others)]


@remember
def predictions(name, seed, columns):
    """Of each outside model."""
    train, test = split(name, seed)
    X, X_test = standardised(train.X[list(columns)], test.X[list(columns)])
    if train.exposure is not None:
        # Strong smoothing, since a person's rows repeat. The defaults fall below guessing on cost.
        model = booster(name).set_params(num_leaves=4, min_child_samples=200, learning_rate=0.05)
        return [
            model.fit(X, train.y / train.exposure, sample_weight=train.exposure).predict(X_test)
        ]
    if name in SURVIVAL:
        forest = RandomSurvivalForest(
            50,
            min_samples_leaf=max(5, len(X) // 150),
            low_memory=True,
            random_state=0,
            max_samples=min(len(X), 1000),
        )
        return [m.fit(X, train.y).predict(X_test) for m in (CoxPHSurvivalAnalysis(alpha=1), forest)]
    if name == "emotions":
        shares = RandomForestClassifier(300, random_state=0).fit(X, train.y).predict_proba(X_test)
        return [np.transpose([one[:, 1] for one in shares])]
    scaler = StandardScaler().fit(train.y)
    forest = RandomForestRegressor(200, max_features=1 / 3, random_state=0)
    return [scaler.inverse_transform(forest.fit(X, scaler.transform(train.y)).predict(X_test))]


def score(name, test, predicted, rows):
    y, predicted = test.y[rows], predicted[rows]
    if test.exposure is not None:
        exposure = test.exposure[rows]
        return metrics.d2_tweedie_score(
            y / exposure, predicted, sample_weight=exposure, power=power(name)
        )
    if name in SURVIVAL:
        return concordance_index_censored(y["event"], y["time"], predicted)[0]
    return (metrics.roc_auc_score if name == "emotions" else metrics.r2_score)(y, predicted)


@remember
def gain(name, seed, kept):
    """Points beside all columns, averaged over the outside models, and its paired error."""
    test = split(name, seed)[1]
    everything = predictions(name, seed, tuple(test.X))
    if not kept:
        return -100 * np.mean([score(name, test, p, slice(None)) for p in everything]), 0.0
    pairs = list(zip(predictions(name, seed, kept), everything, strict=True))

    def change(rows):
        return 100 * np.mean(
            [score(name, test, a, rows) - score(name, test, b, rows) for a, b in pairs]
        )

    # Twenty blocks of whole groups, left out in turn.
    block = pd.factorize(test.groups)[0] % 20
    return change(slice(None)), np.std([change(block != b) for b in range(20)]) * np.sqrt(19)


def ours(name, train, seed):
    if train.exposure is None:
        return fs.FeatureSieve(random_state=seed).fit(train.X, train.y).support_
    sieve = fs.FeatureSieve(loss="tweedie", power=power(name), random_state=seed)
    return sieve.fit(train.X, train.y, groups=train.groups, exposure=train.exposure).support_


def plain(name, train, seed):
    """For its time: the same table with one target, under squared error."""
    y = train.y["time"] if name in SURVIVAL else train.y[:, 0] if train.y.ndim == 2 else train.y
    groups = None if train.exposure is None else train.groups
    return fs.FeatureSieve(random_state=seed).fit(train.X, y, groups=groups).support_


def peer(name, train, seed):
    """RFECV with the objective, Coxnet, or the multi-task lasso."""
    (X,) = standardised(train.X)
    if train.exposure is not None:
        with sklearn.config_context(enable_metadata_routing=True):
            scorer = metrics.make_scorer(metrics.d2_tweedie_score, power=power(name))
            selector = RFECV(
                booster(name).set_fit_request(sample_weight=True),
                step=0.1,
                cv=GroupKFold(5),
                scoring=scorer.set_score_request(sample_weight=True),
            )
            rates = train.y / train.exposure
            return selector.fit(
                X, rates, groups=train.groups, sample_weight=train.exposure
            ).support_
    if name in SURVIVAL:
        model = CoxnetSurvivalAnalysis(l1_ratio=0.9, alpha_min_ratio=0.01, n_alphas=30)
        grid = {"alphas": [[alpha] for alpha in model.fit(X, train.y).alphas_]}
        return GridSearchCV(model, grid, cv=5).fit(X, train.y).best_estimator_.coef_[:, 0] != 0
    return (
        MultiTaskLassoCV(cv=5, alphas=30, eps=0.01)
        .fit(X, StandardScaler().fit_transform(train.y))
        .coef_.any(axis=0)
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", default=TABLES)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--methods", nargs="*", default=["ours", "plain", "peer"])
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    rows = []
    for name in arguments.tables:
        for seed in range(arguments.seeds):
            train = split(name, seed)[0]
            for method in arguments.methods:
                start = time.perf_counter()
                is_kept = globals()[method](name, train, seed)
                row = {"table": name, "method": method, "seconds": time.perf_counter() - start}
                if method != "plain":
                    points, error = gain(name, seed, tuple(train.X.columns[is_kept]))
                    row |= {
                        "kept": is_kept.sum(),
                        "share": is_kept.mean(),
                        "points": points,
                        "error": error,
                    }
                rows.append(row)
    print(pd.DataFrame(rows).groupby(["table", "method"], sort=False).mean().round(2).to_string())


if __name__ == "__main__":
    main()
