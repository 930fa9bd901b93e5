"""Permutation importance of tree models on real tables: 1,000 rows and 5 repeats, on one thread."""

import argparse
import os
import subprocess
import sys
import tempfile
import warnings

import lightgbm
import pandas as pd
import shap
import xgboost
from scipy.stats import gmean
from sklearn import ensemble
from sklearn.inspection import permutation_importance
from threadpoolctl import threadpool_limits

import featsieve as fs
from benchmarks import peers, protocol
from benchmarks.measure import show, timed

TABLES = ("phishing", "spambase", "communities_crime", "madelon")
MODELS = {
    "LightGBM": (lightgbm, "LGBM", {"verbose": -1, "n_jobs": 1}),
    "XGBoost": (xgboost, "XGB", {"n_jobs": 1}),
    "random forest": (ensemble, "RandomForest", {"max_features": "sqrt"}),
    "histogram booster": (ensemble, "HistGradientBoosting", {}),
}
N_ROWS, SHAP_ROWS = 1000, 50
FIRST_CALL = """
import time, lightgbm, numpy as np, featsieve as fs
X = np.random.default_rng(0).normal(size=(1000, 50))
model = lightgbm.LGBMRegressor(verbose=-1).fit(X, X[:, 0])
call, start = fs.perturbation_importance, time.perf_counter()
call(X, X[:, 0], model=model)
print(time.perf_counter() - start)
"""


def compare(table, library):
    data, (module, prefix, options) = protocol.split(table, 0), MODELS[library]
    kind = getattr(module, prefix + ("Regressor" if data.task == "regression" else "Classifier"))
    X = peers.filled(data)
    model, X, y = kind(random_state=0, **options).fit(X, data.y), X[:N_ROWS], data.y[:N_ROWS]
    predict = getattr(model, "predict_proba", model.predict)
    explainer, set_up = timed(shap.TreeExplainer, model)
    return {
        "features": X.shape[1],
        "featsieve": timed(fs.perturbation_importance, X, y, model=model, repeats=3)[1],
        "plain path": timed(fs.perturbation_importance, X, y, model=lambda x: predict(x))[1],
        "scikit-learn": timed(permutation_importance, model, X, y)[1],
        # Its time grows with the rows, so it is timed on some and scaled up.
        "SHAP": set_up
        + timed(explainer.shap_values, X[:SHAP_ROWS], check_additivity=False)[1]
        * N_ROWS
        / SHAP_ROWS,
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", default=TABLES)
    tables = parser.parse_args().tables
    warnings.simplefilter("ignore")
    with threadpool_limits(1):
        runs = pd.DataFrame({(t, m): compare(t, m) for t in tables for m in MODELS}).T
    show("Seconds", runs, 3)
    ratios = runs.iloc[:, 2:].div(runs.featsieve, axis=0)
    show("Times as long as featsieve, by model", ratios.groupby(level=1).agg(gmean), 1)
    show("And in all", ratios.agg([gmean, "min"]), 1)
    with tempfile.TemporaryDirectory() as cache:
        for label in ("compiling", "from the cache"):
            seconds = subprocess.check_output(
                [sys.executable, "-c", FIRST_CALL], env=os.environ | {"NUMBA_CACHE_DIR": cache}
            )
            print(f"A process's first call, {label}: {float(seconds):.2f} s")


if __name__ == "__main__":
    main()
