"""Prices: the best set for a budget, and the cheapest that is good enough."""

import json
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from planted import kept, outcome_table, rows_of, simple_table
from sklearn.linear_model import Ridge

import featsieve as fs
from featsieve.data.source import DataSource
from featsieve.learners.base import FoldData
from featsieve.selection.subsets import SubsetSearch

CHEAP = [f"cheap{i}" for i in range(4)]
COSTS = {"dear": 20, "other": 3, "noise": 1, **dict.fromkeys(CHEAP, 1)}


def measures(seed=0, error=0.12):
    """`dear` measures the cause exactly, and each cheap one with its own error."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(800, 3)), columns=["dear", "other", "noise"])
    X[CHEAP] = X[["dear"]].to_numpy() + error * rng.normal(size=(800, 4))
    return X, X.dear + 0.5 * X.other + 0.7 * rng.normal(size=800)


def test_cheap_measures_replace_a_dear_one(seed, tmp_path):
    result = fs.FeatureSieve(costs=COSTS, tolerance=0.03, cv=3).fit(*measures(seed)).result_
    assert "other" in result.selected and "dear" not in result.selected and result.cost <= 8
    result.save(tmp_path / "result.json")
    assert fs.load(tmp_path) == result and "Score against cost" in result.to_html()
    assert result.to_frame(by="cost").cost.iloc[[0, -1]].tolist() == [1, 28]


def test_a_dear_one_is_bought_where_nothing_replaces_it(seed):
    assert kept(fs.FeatureSieve(costs=COSTS, cv=3).fit(*measures(seed, 1.5))) >= {"dear", "other"}


def test_the_budget_buys_several_noisy_measures(seed):
    result = fs.FeatureSieve(costs=COSTS, budget=7, cv=3).fit(*measures(seed, 1.2)).result_
    assert result.selected == ("other", *CHEAP) and result.cost == 7
    dear = rows_of(result).loc["dear"]
    assert dear.verdict == "costly" and "costs 20, and that is over the budget" in dear.reason


def test_a_large_budget_is_not_spent_on_noise():
    X, y = simple_table()
    assert kept(fs.FeatureSieve(costs=np.ones(5), budget=100, cv=3).fit(X, y)) == {"a", "b"}
    assert kept(fs.FeatureSieve(costs=np.ones(5), budget=2, cv=3).fit(X, y[::-1])) == set()


def test_a_pair_beats_the_best_bargain():
    X, _ = simple_table(n_rows=800, n_noise=2)
    costs = {"a": 0.1, "b": 0.2, "noise0": 0.05, "noise1": 0}
    sieve = fs.FeatureSieve(costs=costs, budget=0.3, cv=3).fit(X, X.a * X.b + 0.5 * X.noise0)
    assert kept(sieve) == {"a", "b"}


def test_a_panel_is_paid_for_once_and_forced_features_count():
    costs = {"dear": 20, "other": 3, "noise": 1, "panel": 2}
    options = {"feature_groups": {"panel": CHEAP}, "always_keep": ["noise"], "estimator": Ridge()}
    result = fs.FeatureSieve(costs=costs, budget=5, **options).fit(*measures(0, 1)).result_
    assert result.selected == ("noise", *CHEAP) and result.cost == 3


def test_survival_on_a_budget():
    X, y, options, _ = outcome_table("survival", n_noise=1)
    assert kept(fs.FeatureSieve(costs=[1, 1, 1, 1], budget=2, cv=2, **options).fit(X, y)) == {
        "a",
        "b",
    }


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.integers(0, 10**6))
def test_the_search_is_as_good_as_trying_every_set(number):
    rng = np.random.default_rng(number)
    X = rng.normal(size=(300, 7)) @ (np.eye(7) + 0.4 * rng.normal(size=(7, 7)))
    dataset = DataSource(X, X @ rng.normal(size=7) + rng.normal(size=300)).dataset()
    prices, features = rng.integers(0, 9, 7).astype(float), np.arange(7)
    search = SubsetSearch(
        dataset, FoldData(dataset, dataset.folds[0], features), features, prices, features < 0
    )
    budget = rng.uniform(0.2, 0.7) * prices.sum()
    every = (frozenset(one) for size in range(8) for one in combinations(range(7), size))
    found = search.best(budget)
    assert search.cost(found) <= budget
    assert (
        search.loss(found) <= min(search.loss(s) for s in every if search.cost(s) <= budget) + 0.02
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"costs": {"dear": 1}}, "no price for `other`, `noise`"),
        ({"costs": COSTS | {"dear": -1}}, "price of `dear` is -1"),
        ({"costs": COSTS | {"deer": 1}}, "Did you mean `dear`"),
        ({"costs": [1, 2]}, "each of the 7 columns"),
        ({"budget": 3}, "needs prices"),
        ({"costs": COSTS, "budget": 0.5}, "buys nothing"),
        ({"costs": COSTS, "budget": 5, "always_keep": ["dear"]}, "`dear`, which must be kept"),
        ({"costs": COSTS, "n_features_to_select": 2}, "Give only one"),
    ],
)
def test_bad_input(options, message):
    with pytest.raises(ValueError, match=message):
        fs.FeatureSieve(**options).fit(*measures())


@pytest.mark.parametrize(
    "prices",
    [
        "name,price\na,2.5\nb,9\nnoise0,1\n",
        "a,2.5\nb,9\nnoise0,1\ny,0\n",
        "A;2,5\n\nB;9\nnoise0;1\n",
        "Test,Price\na,$2.50\nb,$9\nnoise0,$1\n",
        "a,$2.50\nb,$9\nnoise0,$1\n",
    ],
)
def test_command(prices, command, tmp_path):
    X, y = simple_table(n_noise=1)
    X.assign(y=y).to_csv(file := tmp_path / "t.csv", index=False)
    (costs := tmp_path / "costs.csv").write_text(prices)
    code, out, error = command(
        "select",
        file,
        "--target",
        "y",
        "--costs",
        costs,
        "--budget",
        3,
        "--cv",
        2,
        "--out",
        tmp_path,
        "--json",
    )
    assert code == 0, error
    assert json.loads(out)["selected"] == ["a"] and json.loads(out)["cost"] == 2.5


def test_amounts_are_told_apart_beside_a_dear_forced_feature():
    X, y = simple_table(n_noise=10)
    costs = dict.fromkeys(X, 4) | {"a": 1000}
    result = fs.FeatureSieve(costs=costs, always_keep=["a"], cv=3).fit(X, y).result_
    assert result.selected == ("a", "b") and len(result.costs) >= 8
