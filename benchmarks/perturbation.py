"""perturbation_importance beside scikit-learn, Captum and SHAP: same model, rows and repeats."""

import argparse
import resource
import sys
import warnings
from functools import partial

import lightgbm
import numpy as np
import pandas as pd
import torch
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.inspection import permutation_importance
from sklearn.metrics import roc_auc_score
from threadpoolctl import threadpool_limits
from torch import nn

import featsieve as fs
from benchmarks.measure import show, timed
from tests.networks import Recurrent, cnn, trained

N_PLANTED = 5
N_ROWS = 1000
N_REPEATS = 5
SHAP_ROWS = 20


def mlp(n_features, first=128, second=32):
    hidden = nn.Linear(n_features, first), nn.ReLU(), nn.Linear(first, second), nn.ReLU()
    return nn.Sequential(*hidden, nn.Linear(second, 1))


def planted(shape, axis, n_rows, seed):
    """The first five features count, each through its mean."""
    X = np.random.default_rng(seed).standard_normal((n_rows, *shape), dtype=np.float32)
    cells = np.moveaxis(X, axis, 1)[:, :N_PLANTED].reshape(n_rows, N_PLANTED, -1)
    return X, (cells.sum(axis=2) / cells.shape[2] ** 0.5) @ np.linspace(1, 2, N_PLANTED, dtype="f")


def case(make, shape, axis=1):
    X, y = planted(shape, axis, 4000, 0)
    if make is None:
        model = lightgbm.LGBMRegressor(verbose=-1, n_jobs=torch.get_num_threads()).fit(X, y)
    else:
        model = trained(lambda: make(shape[axis - 1]), [X], y).eval()
    return model, *planted(shape, axis, N_ROWS, 1), axis


def predictor(model):
    if not isinstance(model, nn.Module):
        return model.predict
    return torch.no_grad()(lambda x: model(torch.as_tensor(x, dtype=torch.float32)).numpy()[:, 0])


def by_row_number(model, X, axis):
    """A function of a table of row numbers, which lets tools for tables shuffle whole channels."""
    predict = predictor(model)
    if X.ndim == 2:
        return predict, X
    channels = np.moveaxis(X, axis, 1)
    every = np.arange(channels.shape[1])

    def gather(rows):
        return predict(
            np.ascontiguousarray(np.moveaxis(channels[rows.astype(int), every], 1, axis))
        )

    return gather, np.tile(np.arange(len(X))[:, None], len(every))


def ours(model, X, y, axis):
    result = fs.perturbation_importance(X, y, model=model, feature_axis=axis, n_repeats=N_REPEATS)
    return result.to_frame().importance


class Wrapped(RegressorMixin, BaseEstimator):
    def fit(self, X, y):
        return self


def scikit_learn(model, X, y, axis):
    predict, table = by_row_number(model, X, axis)

    def score(_, table, y):
        return -np.square(predict(table) - y).mean()

    return permutation_importance(
        Wrapped(), table, y, scoring=score, n_repeats=N_REPEATS
    ).importances_mean


def captum(model, X, y, axis, per_pass):
    from captum.attr import FeaturePermutation

    predict = predictor(model)
    inputs = torch.tensor(X)
    truth = torch.tensor(y)
    forward = model if isinstance(model, nn.Module) else lambda x: torch.tensor(predict(x.numpy()))
    shape = [size if dimension == axis else 1 for dimension, size in enumerate(X.shape)]
    mask = torch.arange(X.shape[axis]).view(shape)
    method = FeaturePermutation(lambda x: -(forward(x).view(-1, len(y)) - truth).square().flatten())
    with torch.no_grad():
        runs = [
            method.attribute(inputs, feature_mask=mask, perturbations_per_eval=per_pass)
            for _ in range(N_REPEATS)
        ]
    return torch.stack(runs).movedim(axis + 1, 0).flatten(1).mean(1).numpy()


def shap_values(model, X, y, axis):
    """SHAP's own choice for each kind of model: trees exactly, networks by gradients."""
    import shap

    if not isinstance(model, nn.Module):
        return np.abs(shap.TreeExplainer(model).shap_values(X)).mean(axis=0)
    inputs = torch.tensor(X)
    found = shap.GradientExplainer(model, inputs[:100]).shap_values(inputs[:SHAP_ROWS])
    return np.abs(np.moveaxis(found, axis, 0)).reshape(X.shape[axis], -1).mean(axis=1)


CASES = {
    "MLP, 30": lambda: case(mlp, (30,)),
    "MLP, 500": lambda: case(mlp, (500,)),
    "MLP, 2,000": lambda: case(mlp, (2000,)),
    "LSTM, 30 steps x 16": lambda: case(lambda n: Recurrent(n, 32), (30, 16), 2),
    "CNN, 16 x 12 x 12": lambda: case(cnn, (16, 12, 12)),
    "LightGBM, 50": lambda: case(None, (50,)),
}


def compare(name):
    arguments = CASES[name]()
    n_features = arguments[1].shape[arguments[3]]
    truth = np.arange(n_features) < N_PLANTED
    repeats = 3 if n_features < 100 else 1
    methods = {
        "featsieve": [ours],
        "scikit-learn": [scikit_learn],
        "Captum": [lambda *a, n=n: captum(*a, n) for n in ((1, 8) if repeats > 1 else (1,))],
        "SHAP": [shap_values],
    }
    row = {}
    for method, settings in methods.items():
        runs = [timed(run, *arguments, repeats=repeats) for run in settings]
        found, row[method] = min(runs, key=lambda run: run[1])
        row[f"AUC {method}"] = roc_auc_score(truth, found)
    if isinstance(arguments[0], nn.Module):
        row["SHAP"] *= N_ROWS / SHAP_ROWS  # It explains one row at a time.
    print(name, row, file=sys.stderr, flush=True)
    return row | {"speed-up": min(row["scikit-learn"], row["Captum"]) / row["featsieve"]}


def small_mlp():
    """Where little but overhead is left: layers of 96 and 48, 1,500 rows and one repeat."""
    rows = {}
    for width in (40, 500):
        X, y = planted((width,), 1, 2000, 0)
        model = trained(partial(mlp, width, 96, 48), [X], y).eval()
        X, y = planted((width,), 1, 1500, 1)
        estimator = Wrapped()
        estimator.predict = predictor(model)
        runs = {
            "featsieve": partial(fs.perturbation_importance, X, y, model=model, n_repeats=1),
            "scikit-learn": partial(permutation_importance, estimator, X, y, n_repeats=1),
        }
        rounds = range(20 if width < 100 else 1)  # In turns, so that both meet the same machine.
        seconds = [{name: timed(run, repeats=3)[1] for name, run in runs.items()} for _ in rounds]
        rows[width] = pd.DataFrame(seconds).min()
    show("Seconds, by number of features", pd.DataFrame(rows).T, 4)


def memory():
    model = mlp(500)
    X, y = planted((500,), 1, 100_000, 0)
    ours(model, X[:100], y[:100], 1)
    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    _, seconds = timed(ours, model, X, y, 1)
    extra = (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) / 1024
    print(f"100,000 x 500: {seconds:.1f} s, {extra:.0f} MB beyond the data and the imports")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--memory", action="store_true", help="measure only the large case")
    parser.add_argument("--small", action="store_true", help="measure only the small MLP")
    parser.add_argument("--cases", nargs="+", default=list(CASES), choices=list(CASES))
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    torch.set_num_threads(options.threads)
    with threadpool_limits(options.threads):
        if options.memory or options.small:
            memory() if options.memory else small_mlp()
            return
        table = pd.DataFrame({name: compare(name) for name in options.cases}).T
    show("Seconds", table.drop(columns=table.filter(like="AUC")), 3)
    show("AUC of planted above other features", table.filter(like="AUC"))


if __name__ == "__main__":
    main()
