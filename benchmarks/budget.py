"""The best set for a budget, beside exhaustive search and importance per cost.

Each table's columns are dealt into ten groups with random prices. Exhaustive search cross-validates
default LightGBM on every set that leaves too little to buy another group. All three are scored by
that model on untouched rows.
"""

import argparse
import time
import warnings
from itertools import chain, combinations

import numpy as np
import pandas as pd
from sklearn.model_selection import cross_val_score

import featsieve as fs
from benchmarks import protocol
from benchmarks.measure import show

TABLES = (
    *("bank_marketing", "credit_g", "ionosphere", "phishing", "qsar_biodeg"),
    *("spambase", "thyroid_sick", "wdbc", "ames_housing", "residential_building"),
)
N_GROUPS = 10
SHARES = (0.1, 0.2, 0.35)  # Of the price of everything.


def priced_groups(data):
    rng = np.random.default_rng(data.seed)
    dealt = np.array_split(rng.permutation(data.X.columns), N_GROUPS)
    groups = {f"group {number}": list(columns) for number, columns in enumerate(dealt)}
    return groups, dict(
        zip(groups, rng.permutation([1, 1, 2, 2, 3, 4, 5, 8, 10, 14]).tolist(), strict=True)
    )


def columns_of(data, groups, chosen):
    wanted = set(chain(*map(groups.get, chosen)))
    return tuple(column for column in data.X if column in wanted)


@protocol.remember
def exhaustive(name, seed, budget):
    data = protocol.split(name, seed)
    (groups, prices), scores = priced_groups(data), {}
    for chosen in chain(*(combinations(groups, size) for size in range(1, N_GROUPS + 1))):
        left = budget - sum(map(prices.get, chosen))
        if left >= 0 and all(prices[group] > left for group in groups if group not in chosen):
            model, X = (
                protocol.default_lightgbm(data.task),
                data.X[list(columns_of(data, groups, chosen))],
            )
            scores[tuple(X)] = cross_val_score(
                model, X, data.y, cv=3, scoring=protocol.METRIC[data.task]
            ).mean()
    return max(scores, key=scores.get)


def per_cost(data, groups, prices, budget):
    model = protocol.default_lightgbm(data.task, importance_type="gain").fit(data.X, data.y)
    gain, chosen = pd.Series(model.feature_importances_, data.X.columns), []
    for group in sorted(groups, key=lambda group: -gain[groups[group]].sum() / prices[group]):
        if prices[group] <= budget:
            chosen.append(group)
            budget -= prices[group]
    return columns_of(data, groups, chosen)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", default=TABLES)
    parser.add_argument("--seeds", type=int, default=1)
    arguments, rows = parser.parse_args(), []
    warnings.simplefilter("ignore")
    for data in (protocol.split(n, s) for n in arguments.tables for s in range(arguments.seeds)):
        groups, prices = priced_groups(data)
        for share in SHARES:
            budget, start = share * sum(prices.values()), time.perf_counter()
            sieve = fs.FeatureSieve(costs=prices, budget=budget, feature_groups=groups)
            found = {"featsieve": sieve.fit(data.X, data.y, groups=data.groups).result_.selected}
            row = {"table": data.name, "budget": share, "seconds": time.perf_counter() - start}
            found["exhaustive"] = exhaustive(data.name, data.seed, budget)
            found["per cost"] = per_cost(data, groups, prices, budget)
            rows.append(
                row
                | {
                    m: protocol.judged(data.name, data.seed, "lightgbm", c)
                    for m, c in found.items()
                }
            )
    runs = pd.DataFrame(rows).set_index(["table", "budget"])
    show("By table", runs.groupby("table", sort=False).mean())
    show("By budget", pd.concat([runs.groupby("budget").mean(), runs.mean().to_frame("all").T]))


if __name__ == "__main__":
    main()
