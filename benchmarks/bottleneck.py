"""Bottleneck importance beside the published method, drop-column, permutation and a tree."""

import argparse
import sys

import numpy as np
import pandas as pd
import torch
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

import featsieve as fs
from benchmarks import protocol
from benchmarks.measure import run_process, show, timed
from benchmarks.peers import as_numbers
from featsieve.adapters.torch_model import TorchModel
from featsieve.data.batches import Batch
from featsieve.data.source import DataSource
from featsieve.importance.bottleneck.built_in_network import train_predictor
from featsieve.learners.base import FoldData
from tests.planted import bottleneck_table, planted_auc, rows_of

CPU = torch.device("cpu")


def drop_column(X, y):
    """The rise in held-out squared error when the same network, ungated, is trained without it."""
    dataset = DataSource(X, y).dataset(len(X))
    fold = dataset.folds[-1]
    everything = np.arange(len(dataset.features))

    def loss(features):
        network, _ = train_predictor(dataset, FoldData(dataset, fold, features), 32, 0, CPU)
        model = TorchModel(network.frozen(0), CPU, link=network.links[0])
        predictions = model.predict_all(Batch((network.inputs(0, fold.test),)))
        return np.square(predictions - dataset.y_encoded[fold.test]).mean()

    losses = [loss(np.delete(everything, feature)) for feature in everything]
    return pd.Series(losses, dataset.features)[X.columns] - loss(everything)


def tree(X, y):
    kind = DecisionTreeRegressor if np.asarray(y).dtype.kind == "f" else DecisionTreeClassifier
    return pd.Series(
        kind(min_samples_leaf=10, random_state=0).fit(X, y).feature_importances_, X.columns
    )


METHODS = {
    "gated": lambda X, y: rows_of(fs.bottleneck_importance(X, y)).importance,
    "published": lambda X, y: rows_of(fs.bottleneck_importance(X, y, published=True)).importance,
    "drop-column": drop_column,
    "permutation": lambda X, y: rows_of(fs.perturbation_importance(X, y)).importance,
    "decision tree": tree,
}


def planted():
    rows = []
    for task, seed in [(task, seed) for task in ("regression", "binary") for seed in range(2)]:
        X, y = bottleneck_table(seed, task)
        X["twin"] = X.strong + (X.twin - X.strong) * (seed == 0 or 0.1)  # 0.98, and then 0.9998.
        for method, run in METHODS.items():
            found = run(X, y)
            twins = (found[["strong", "twin"]] / found.medium).to_numpy()
            rows.append((method, X.strong.corr(X.twin).round(3), planted_auc(found), *twins))
    columns = ["method", "twins' correlation", "AUC", "strong / medium", "twin / medium"]
    show("Planted tables", pd.DataFrame(rows, columns=columns).groupby(columns[1::-1]).mean())


def agreement():
    found = {}
    for name in protocol.table_names(reserve=True):
        data = protocol.split(name, 0)
        task = "auto" if data.task != "regression" else data.task
        theirs = tree(as_numbers(data), data.y)
        found[name] = {
            label: rows_of(
                fs.bottleneck_importance(data.X, data.y, task=task, published=p)
            ).importance.corr(theirs, "spearman")
            for label, p in (("gated", False), ("published", True))
        }
    table = pd.DataFrame(found).T
    show(
        "Spearman correlation with a decision tree's ranking",
        pd.concat([table, table.agg(["median"])]),
    )


def speed():
    X, y = bottleneck_table(0, n_noise=34)
    ours, theirs = timed(fs.bottleneck_importance, X, y, repeats=3)[1], timed(drop_column, X, y)[1]
    print(
        f"50 features: {ours:.2f} s, drop-column {theirs:.1f} s: {theirs / ours:.1f} times as fast"
    )
    rows = {}
    for n_rows, n_features in [(6000, 50), (60_000, 50), (6000, 500)]:
        code = (
            "import featsieve as fs; from tests.planted import bottleneck_table as table; "
            f"fs.bottleneck_importance(*table(0, n_rows={n_rows}, n_noise={n_features - 16}))"
        )
        seconds = timed(
            fs.bottleneck_importance, *bottleneck_table(0, n_rows=n_rows, n_noise=n_features - 16)
        )[1]
        rows[n_rows, n_features] = {
            "seconds": seconds,
            "peak MB": run_process([sys.executable, "-c", code])[1],
        }
    show("Growth with rows and features", pd.DataFrame(rows).T)


def main():
    # Speed comes first, since a child process starts with its parent's peak of memory.
    parts = {part.__name__: part for part in (speed, planted, agreement)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", default=list(parts), choices=list(parts))
    torch.set_num_threads(1)
    for part in parser.parse_args().parts:
        parts[part]()


if __name__ == "__main__":
    main()
