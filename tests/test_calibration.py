"""How often noise keeps something, and how often an interval covers the truth."""

import numpy as np
import pytest
from scipy import stats
from scipy.signal import lfilter
from sklearn.linear_model import LogisticRegression

import featsieve as fs

SETTINGS = ["rows", "few groups", "time"]


def table(setting, run, n_rows, effect):
    """Three columns, of which the first has `effect`. Noise is shared within groups or in time.

    Every part has variance 1.
    """
    rng = np.random.default_rng([run, n_rows])
    values, facts = rng.normal(size=(n_rows, 4)), {}
    if setting == "few groups":
        facts["groups"] = np.arange(n_rows) % rng.integers(3, 9)
        values = 0.8 * values + 0.6 * rng.normal(size=(8, 4))[facts["groups"]]
    if setting == "time":
        facts["time"] = np.arange(n_rows)
        values = lfilter([0.6], [1, -0.8], rng.normal(size=(n_rows + 50, 4)), axis=0)[50:]
    return values[:, :3], effect * values[:, 0] + values[:, 3], facts


def fit(X, y, facts, run):
    return fs.FeatureSieve(random_state=run, n_jobs=1).fit(X, y, **facts).result_


@pytest.mark.parametrize("setting", SETTINGS)
@pytest.mark.slow
def test_noise_rarely_keeps_anything(setting):
    n_runs, n_keeping = 200, 0
    for run in range(n_runs):
        X, y, facts = table(setting, run, 120, 0)
        n_keeping += bool(fit(X, y > 0.3 if run % 2 else y, facts, run).selected)
    print(f"{setting}: {n_keeping} of {n_runs} runs kept noise")
    assert n_keeping <= 0.03 * n_runs


@pytest.mark.parametrize("setting", SETTINGS)
@pytest.mark.slow
def test_the_interval_covers_the_truth(setting):
    """The truth is the score of the best possible prediction from the kept columns."""
    n_runs, n_covered = 200, 0
    for run in range(n_runs):
        n_rows, effect = [(40, 2.0), (300, 0.3), (150, 1.0), (300, 0.5)][run % 4]
        X, y, facts = table(setting, run, n_rows, effect)
        is_class = run % 8 >= 4
        result = fit(X, y > 0 if is_class else y, facts, run)
        r2 = effect**2 / (1 + effect**2) * ("x0" in result.selected)
        truth = 0.5 + 2 / np.pi * np.arcsin(np.sqrt(r2 / 2)) if is_class else r2
        n_covered += result.score.low <= truth <= result.score.high
    print(f"{setting}: {n_covered} of {n_runs} intervals covered the truth")
    assert n_covered >= 0.93 * n_runs


@pytest.mark.parametrize("scoring", [None, "accuracy", "neg_brier_score"])
def test_a_perfect_score_on_few_rows_has_an_interval_within_its_range(scoring):
    y = np.arange(30) % 2
    X = np.column_stack([9 * y + stats.norm.rvs(size=30, random_state=0), np.sin(np.arange(30))])
    sieve = fs.FeatureSieve(estimator=LogisticRegression(), scoring=scoring)
    score = sieve.fit(X, y).result_.score
    assert score.low < score.value <= score.high <= (0 if scoring == "neg_brier_score" else 1)
    assert scoring == "neg_brier_score" or 0.7 < score.low < 0.95


@pytest.mark.parametrize("scoring", [None, "roc_auc", "average_precision", "recall"])
def test_a_perfect_score_on_ten_positives_is_far_from_certain(scoring):
    y = np.arange(1000) < 10
    X = np.column_stack([9 * y + np.sin(np.arange(1000)), np.cos(np.arange(1000))])
    sieve = fs.FeatureSieve(estimator=LogisticRegression(), scoring=scoring)
    score = sieve.fit(X, y).result_.score
    assert score.value == 1 and score.low < 0.9
