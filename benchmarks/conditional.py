"""Conditional importance beside hidimstat's CFI. The truth is what refitting without a feature
loses."""

import warnings

import numpy as np
import pandas as pd
from hidimstat import CFI
from lightgbm import LGBMRegressor
from scipy.stats import spearmanr
from threadpoolctl import threadpool_limits

import featsieve as fs
from benchmarks.measure import show, timed

N_TRAIN, N_TEST, N_REPEATS, N_SEEDS = 4000, 1000, 5, 3


def planted(seed, width=20):
    """Columns are correlated in a chain, some closely. Every fifth is a curve of the one before."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(N_TRAIN + N_TEST, width))
    for column in range(1, width):
        before = X[:, column - 1]
        curve = (before**2 - (before**2).mean()) / (before**2).std()
        share = rng.uniform(0, 0.95)
        X[:, column] = (
            share * (curve if column % 5 == 4 else before) + np.sqrt(1 - share**2) * X[:, column]
        )
    y = np.tanh(X) @ rng.permutation(np.geomspace(0.3, 3, width)) + 0.3 * rng.normal(size=len(X))
    return X[:N_TRAIN], y[:N_TRAIN], X[N_TRAIN:], y[N_TRAIN:]


def fitted(X, y):
    return LGBMRegressor(n_estimators=300, num_leaves=6, verbose=-1, n_jobs=1).fit(X, y)


def compare(seed):
    X, y, X_test, y_test = planted(seed)
    model = fitted(X, y)
    refits = [
        -fitted(np.delete(X, c, 1), y).score(np.delete(X_test, c, 1), y_test)
        for c in range(X.shape[1])
    ]

    def ours(conditional):
        result = fs.perturbation_importance(
            X_test, y_test, model=model, conditional=conditional, n_repeats=N_REPEATS
        )
        return result.to_frame().importance

    def cfi():
        return (
            CFI(model, n_permutations=N_REPEATS, random_state=seed)
            .fit(X)
            .importance(X_test, y_test)
        )

    methods = {"conditional": lambda: ours(True), "plain": lambda: ours(False), "CFI": cfi}
    runs = {name: timed(run, repeats=2) for name, run in methods.items()}
    return pd.DataFrame(
        {
            name: {"agreement": spearmanr(found, refits)[0], "seconds": s}
            for name, (found, s) in runs.items()
        }
    )


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    with threadpool_limits(1):
        show("Rank correlation with refitting", sum(map(compare, range(N_SEEDS))).T / N_SEEDS, 3)
