"""All relevant features, at a false discovery rate."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from planted import NEEDED, TWINS, kept, mixed_table, outcome_table, rows_of, simple_table
from scipy import signal, sparse, stats

import featsieve as fs
from featsieve.data.objectives import Binary, Regression
from featsieve.data.source import DataSource
from featsieve.data.table import as_table
from featsieve.data.target import Target
from featsieve.selection.settings import DEFAULTS
from featsieve.stats.association import label_association, pair_p_values


@pytest.mark.parametrize("task", ["regression", "multiclass"])
def test_every_shape_and_both_twins_are_kept(task, seed, tmp_path):
    X, y = mixed_table(seed, task, n_rows=700, n_noise=20)
    result = fs.FeatureSieve(fdr=0.05).fit(X, y).result_
    rows = rows_of(result)
    assert set(rows.verdict[NEEDED + TWINS]) == {"relevant"} and len(result.selected) <= 8
    assert rows.q_value.tolist() == pytest.approx(stats.false_discovery_control(rows.p_value))
    assert "On average, at most 0." in result.summary().trust
    result.save(tmp_path / "result.json")
    assert fs.load(tmp_path) == result


@pytest.mark.parametrize("outcome", ["poisson", "quantile", "survival", "several"])
def test_other_outcomes_and_their_interactions(outcome, seed):
    X, y, options, arguments = outcome_table(outcome, seed, n_rows=1500)
    X["partner"] = np.random.default_rng(9).choice([-1, 1], len(X))
    X["a"] *= X.partner
    rows = rows_of(fs.FeatureSieve(fdr=0.01, cv=2, **options).fit(X, y, **arguments).result_)
    assert rows.kept[["a", "b", "partner"]].all() and rows.p_value["decoy"] > 0.001


def test_a_faint_effect_shows_beside_a_strong_one():
    X, y = simple_table(n_noise=10)
    y += 0.12 * X.noise0
    assert stats.spearmanr(X.noise0, y).pvalue > 0.01
    assert rows_of(fs.FeatureSieve(cv=2).fit(X, y).result_).q_value["noise0"] < 0.005


def test_three_features_that_only_work_together():
    X, _ = simple_table(n_rows=2000, n_noise=2)
    assert kept(fs.FeatureSieve(fdr=0.01).fit(X, X.a * X.b * X.noise0 > 0)) == {"a", "b", "noise0"}


def test_twins_that_a_model_sets_against_each_other_are_noise():
    X, _ = simple_table(n_noise=1)
    rng = np.random.default_rng(1)
    X = X.join(
        pd.DataFrame(X[["noise0"]].to_numpy() + 1e-2 * rng.normal(size=(300, 20))).add_prefix(
            "twin"
        )
    )
    assert kept(fs.FeatureSieve(fdr=0.1).fit(X, X.a + X.b + 1e-2 * rng.normal(size=300))) == {
        "a",
        "b",
    }


def test_the_correction_counts_columns_that_were_screened_out():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(80, 1500))
    rows = (
        fs.FeatureSieve(fdr=0.1, cv=2).fit(X, X[:, 0] + rng.normal(size=80) / 2).result_.to_frame()
    )
    assert rows.q_value[0] == pytest.approx(1500 * rows.p_value[0]) and rows.kept.sum() <= 2


@pytest.mark.parametrize("setting", ["plain", "rare flags", "weights", "groups", "time"])
def test_p_values_of_unrelated_columns_are_not_too_small(setting):
    """8,000 columns, so about 8 belong below 0.001."""
    p_values = []
    for rng in map(np.random.default_rng, range(20)):
        X, y, weights, rows = rng.normal(size=(400, 400)), rng.normal(size=400), np.ones(400), {}
        if setting == "rare flags":
            X, y = 1.0 * (X > 2), 1 * (y > 1.8)
        elif setting == "weights":
            weights = np.exp(1.5 * rng.normal(size=400))
        elif setting == "groups":
            rows["groups"] = groups = np.arange(400) // 20
            X, y = X[groups] + X * (np.arange(400) % 2), y[groups] + y / 2
        elif setting == "time":
            rows["time"] = np.arange(400)
            X, y = (signal.lfilter([1], [1, -0.9], one, axis=0) for one in (X, y))
        target = (
            Target("y", Binary(), y, (0, 1)) if y.dtype == int else Target("y", Regression(), y)
        )
        alone = label_association(table := as_table(X), target, weights, **rows)
        p_values.append(
            [
                alone.p_value,
                pair_p_values(table, target.objective.scores(target.encoded()), weights, alone),
            ]
        )
    for found in np.hstack(p_values):
        assert (found < 0.001).sum() <= 18 and (found < 0.01).sum() <= 110
    assert (np.hstack(p_values)[0] < 0.05).sum() > 20  # Nor is the test dead.


def test_sparse_and_dense_flags_get_the_same_correlation():
    rng = np.random.default_rng(0)
    X = 1.0 * (rng.random((300, 5)) < 0.1)
    target, weights = Target("y", Regression(), X[:, 0] + rng.normal(size=300)), 1 + rng.random(300)
    dense, stored = (
        label_association(as_table(one), target, weights) for one in (X, sparse.csr_array(X))
    )
    assert dense.correlation == pytest.approx(stored.correlation)
    assert dense.p_value == pytest.approx(stored.p_value, rel=1e-5)


def test_a_long_table_is_tested_on_all_its_rows(monkeypatch):
    monkeypatch.setattr(
        "featsieve.selection.sieve.DEFAULTS", replace(DEFAULTS, most_first_rows=2000)
    )
    X, y = simple_table(n_rows=60_000, n_noise=2)
    assert kept(fs.FeatureSieve(fdr=0.01, cv=2).fit(X, y + 0.01 * X.noise0)) == {
        "a",
        "b",
        "noise0",
    }


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"fdr": 0}, "between 0 and 1"),
        ({"fdr": 10}, "between 0 and 1"),
        ({"fdr": 0.1, "n_features_to_select": 2}, "Give only one"),
        ({"fdr": 0.1, "costs": [1] * 5, "budget": 2}, "fdr and a budget"),
    ],
)
def test_bad_input(options, message):
    with pytest.raises(ValueError, match=message):
        fs.FeatureSieve(**options).fit(*simple_table())


def test_command(command, tmp_path):
    X, y = simple_table()
    X.assign(y=y, twin=-X.a).to_csv(file := tmp_path / "t.csv", index=False)
    code, out, _ = command(
        "select", file, "--target", "y", "--fdr", 0.01, "--out", tmp_path, "--json"
    )
    assert code == 0 and json.loads(out)["selected"] == ["a", "b", "twin"]


def test_a_table_beside_its_shuffled_copy_is_no_series():
    rng = np.random.default_rng(0)
    real = pd.DataFrame(rng.integers(30, size=(400, 6)))
    X = real.add_prefix("real").join(
        real.sample(frac=1, random_state=0, ignore_index=True).add_prefix("null")
    )
    assert DataSource(X, rng.normal(size=400)).dataset().splits.description == "5 stratified folds"


def test_a_faint_echo_of_a_cause_is_found_and_called_indirect():
    X, _ = simple_table(n_rows=600, n_noise=6)
    rng = np.random.default_rng(2)
    y = X.a + 3 * rng.normal(size=600)
    X["echo"] = 0.25 * X.a + rng.normal(size=600)
    assert stats.spearmanr(X.echo, y).pvalue > 0.05
    echo = rows_of(fs.FeatureSieve(fdr=0.05, cv=2).fit(X, y).result_).loc["echo"]
    assert echo.kept and echo.p_value >= 0.001 and "through other features" in echo.reason
