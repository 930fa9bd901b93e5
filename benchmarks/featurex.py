"""The FeatureX paper's experiment, with a test part that nothing else sees. It can be resumed."""

import argparse
import sys
from functools import cache, partial

import numpy as np
import pandas as pd
import torch
from sklearn.model_selection import GroupShuffleSplit, StratifiedShuffleSplit

import featsieve as fs
from benchmarks import protocol
from benchmarks.measure import show
from featsieve.data.rows import RowMetadata
from featsieve.data.source import DataSource
from featsieve.data.target import TargetOptions
from featsieve.nn.featurex import LAYOUTS, PaperNetwork
from featsieve.selection.featurex.contribution import FeatureXModel, NetworkSpec
from featsieve.selection.featurex.procedure import input_order, measure

MAX_ROWS, MAX_COLUMNS, WIDTH = 2000, 128, 0.125
PAPER = {"fewer features %": 47.83, "wins %": 63.33}


@cache
def capped(name):
    """The training part, and a study whose one fold tests on the test part."""
    data = protocol.split(name, 0)
    columns = np.sort(np.random.default_rng(0).permutation(data.X.shape[1])[:MAX_COLUMNS])
    X, y = data.X.iloc[:MAX_ROWS, columns], data.y[:MAX_ROWS]
    both = pd.concat([X, data.X_test.iloc[:MAX_ROWS, columns]])
    groups = None if data.groups is None else data.groups[:MAX_ROWS]
    dataset = DataSource(
        both,
        np.concatenate([y, data.y_test[:MAX_ROWS]]),
        RowMetadata(None if groups is None else [*groups, *["test"] * (len(both) - len(X))]),
        options=TargetOptions("classification"),
        cv=[(np.arange(len(X)), np.arange(len(X), len(both)))],
    ).dataset()
    return X, y, groups, dataset


def accuracy(dataset, predictor):
    test = dataset.folds[0].test
    predictions = predictor.predict(dataset.table.values[test])
    labels = predictions[:, 0] > 0.5 if predictions.shape[1] == 1 else predictions.argmax(axis=1)
    return 100 * np.mean(labels == dataset.target.values[test])


def retrained(dataset, recipe, names):
    columns = [column for column in input_order(dataset) if dataset.table.names[column] in names]
    if not columns:
        values, fold = dataset.target.values, dataset.folds[0]
        return 100 * np.mean(values[fold.test] == np.bincount(values[fold.train]).argmax())
    return accuracy(dataset, FeatureXModel(recipe, dataset, dataset.folds[0], columns))


@protocol.remember
def published(name, network):
    X, _, _, dataset = capped(name)
    recipe = NetworkSpec(network, WIDTH, torch.device("cpu"))
    found = measure(dataset, dataset.folds[0], recipe, "quantile", None)
    names = [
        dataset.table.names[c] for c, r in zip(found.columns, found.rulings, strict=True) if r.kept
    ]
    return (
        accuracy(dataset, found.predictor),
        1 - len(names) / X.shape[1],
        retrained(dataset, recipe, names),
    )


@cache
def sifted(name):
    X, y, groups, _ = capped(name)
    return fs.FeatureSieve(task="classification").fit(X, y, groups=groups).result_.selected


@protocol.remember
def sifted_by(name, network):
    """With the network as the estimator. As in the paper, one split stands in for the folds."""
    X, y, groups, dataset = capped(name)
    make = partial(PaperNetwork, network, n_outputs=dataset.y_encoded.shape[1], width=WIDTH)
    splitter = StratifiedShuffleSplit if groups is None else GroupShuffleSplit
    cv = splitter(1, test_size=0.25, random_state=0)
    sieve = fs.FeatureSieve(task="classification", estimator=make, cv=cv)
    return sieve.fit(X, y, groups=groups).result_.selected


@protocol.remember
def on_selection(name, network, names):
    return retrained(capped(name)[3], NetworkSpec(network, WIDTH, torch.device("cpu")), names)


def outcome(fewer, change):
    signs = {"wins": change > 1e-9, "ties": change.abs() <= 1e-9, "losses": change < -1e-9}
    counts = {name: is_so.sum() for name, is_so in signs.items()}
    return (
        {"fewer features %": 100 * fewer.mean(), "wins %": 100 * signs["wins"].mean()}
        | counts
        | {"accuracy change": change.mean()}
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tables", nargs="+")
    parser.add_argument("--estimator", action="store_true", help="also select with each network")
    options = parser.parse_args()
    torch.set_num_threads(1)
    rows, tasks = {}, protocol.catalogue().task
    for name in options.tables or tasks.index[tasks != "regression"]:
        for network in LAYOUTS:
            columns = ["all", "FeatureX fewer", "FeatureX"]
            row = dict(zip(columns, published(name, network), strict=True))
            selections = {"FeatureSieve": sifted(name)}
            if options.estimator:
                selections["FeatureSieve by the network"] = sifted_by(name, network)
            for method, names in selections.items():
                row[f"{method} fewer"] = 1 - len(names) / capped(name)[0].shape[1]
                row[method] = on_selection(name, network, names)
            rows[name, network] = row
            print(name, network, np.round([*row.values()], 2), file=sys.stderr, flush=True)
    table = pd.DataFrame(rows).T
    show("Mean accuracy of the five networks", table.groupby(level=0, sort=False).mean())
    ours = {
        m: outcome(table[f"{m} fewer"], table[m] - table["all"]) for m in ("FeatureX", *selections)
    }
    show("Against all features", pd.DataFrame({"The paper, on other data": PAPER} | ours).T)


if __name__ == "__main__":
    main()
