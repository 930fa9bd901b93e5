"""FeatureX against its specification's golden cases, worked values and planted truth."""

import json

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from networks import snapshot, trained
from planted import kept, rows_of, simple_table
from scipy import special
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.linear_model import LinearRegression
from torch import nn

import featsieve as fs
from featsieve.nn.featurex import LAYOUTS, PaperNetwork
from featsieve.selection.featurex.grid import published_grid


def test_golden_cases(real_data):
    lines = (real_data.parent / "methods" / "featurex_rule_cases.jsonl").read_text().splitlines()
    differing = []
    for number, case in enumerate(map(json.loads, lines), start=1):
        expected = case.pop("kept")
        differing += [number] * (fs.featurex_rule(**case) != expected)
    assert (len(lines), differing) == (300, [2, 10, 150, 206, 213, 234, 251])


def test_rule_boundaries():
    unlinked, linked = np.eye(2), np.full((2, 2), 0.7)
    assert fs.featurex_rule([0.1, 0.1], [0, 0], unlinked) == []
    assert fs.featurex_rule([0.5, 0.5], [0, 0], linked) == [0, 1]
    assert fs.featurex_rule([0.2, 0.3], [0.3, np.nan], linked) == [0, 1]
    assert fs.featurex_rule([0.2, 0.3], [0.9, -0.29], -linked) == [1]
    assert fs.featurex_rule([0.0, 0.05], [0, 0], unlinked) == [0, 1]
    assert fs.featurex_rule([0.0, 0.05], [0.69, 0.9], linked) == [1]
    with pytest.raises(ValueError, match="shapes"):
        fs.featurex_rule([0.1], [0, 0], unlinked)


@settings(derandomize=True, deadline=None)
@given(st.integers(0, 10**6), st.integers(2, 12))
def test_rule_ignores_column_order(seed, width):
    rng = np.random.default_rng(seed)
    c, r = rng.random(width) ** rng.integers(1, 9), rng.uniform(-1, 1, width)
    between, order = np.corrcoef(rng.normal(size=(width, 5))), rng.permutation(width)
    shuffled = fs.featurex_rule(c[order], r[order], between[np.ix_(order, order)])
    assert sorted(order[shuffled]) == fs.featurex_rule(c, r, between)


@pytest.mark.parametrize(
    ("column", "expected"),
    [
        ([0, 0.3, 1], [0, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1]),
        ([-0.25, 0, 0.1, 0.25], [-0.25, -0.125, 0, 0.125]),
        (np.linspace(0, 20_000, 401), 20 * np.arange(1000)),
        ([0, 1, 1], [0, 1]),
        ([0.55, 0.87], [0]),
        ([-2.7, np.nan, 3.9], [-2, -1, 0, 1, 2, 3]),
    ],
)
def test_published_grid(column, expected):
    assert published_grid(np.array(column), np.random.default_rng(0)) == pytest.approx(expected)


def test_published_grid_of_sparse_values_adds_thirty_integers():
    grid = published_grid(np.array([0.5, 400, 1000.5]), np.random.default_rng(0))
    assert (len(grid), grid[0], grid[-1], 400 in grid) == (33, 0.5, 1000.5, True)
    assert (np.diff(grid) >= 0).all()
    assert not (grid[1:-1] % 1).any()


class Known(ClassifierMixin, BaseEstimator):
    def fit(self, X, y):
        return self

    def predict_proba(self, X):
        p = special.expit(X[:, 0] - 2)
        return np.column_stack([1 - p, p])


@pytest.mark.parametrize(("anchors", "start"), [("mean", 3), ([[1, 0]], 1)])
def test_contribution_worked_by_hand(anchors, start):
    X = pd.DataFrame({"a": np.arange(210) % 7, "b": np.arange(210) % 2})
    result = fs.FeatureX(Known(), "published", anchors).fit(X, X.a > 2).result_
    change = special.expit(np.arange(7) - 2) - special.expit(start - 2)
    assert list(result.to_frame().contribution) == pytest.approx([np.abs(change).max(), 0])
    curve = result.to_frame(by="point").query("feature == 'a'").prediction
    assert list(curve) == pytest.approx(change if start > 2 else -change)
    assert list(result.to_frame().share) == [1, 0]
    assert result.features[0].label_correlation == pytest.approx(X.a.corr(X.a > 2), abs=0.02)
    assert (
        result.features[1].reason == "Dropped: its contribution of 0.000 is at most 0.1 (case 1)."
    )


@pytest.mark.parametrize(
    "network", [pytest.param(n, marks=[pytest.mark.slow] * (n != "cnn-gru")) for n in LAYOUTS]
)
def test_each_network_finds_planted_features(network, seed):
    X, y = simple_table(seed, 800, 2)
    result = fs.FeatureX(network, random_state=seed).fit(X * [1e6, 1e-3, 1, 1], y > 0).result_
    assert set(result.to_frame().nlargest(2, "contribution").feature) == {"a", "b"}
    assert min(result.score.value, result.score_all.value) > 0.97


def test_published_size_of_the_cnn():
    convolutions = [(1, 32), (32, 64), (64, 64), (64, 128), (128, 128), (128, 256), (256, 256)]
    expected = sum(6 * a * b + b for a, b in convolutions) + 2 * (32 + 64 + 128 + 256)
    expected += 256 * 512 + 512 + 15 * 512 * 7 + 7
    assert sum(p.numel() for p in PaperNetwork("cnn", 15, 7, 1).parameters()) == expected


def test_published_schedule_trains():
    X, y = simple_table(n_rows=300, n_noise=0)
    assert fs.FeatureX("lstm", width=1).fit(X, y > 0).result_.score_all.value > 0.9


def test_regression_with_gaps_categories_constants_and_a_twin():
    X, _ = simple_table(n_rows=600, n_noise=2)
    X = X.assign(kind=np.where(X.noise0 > 0, "u", "v"), same=2.7, twin=X.b + X.noise1 / 4)
    y = 3 * X.a + 3 * (X.kind == "u") + 0.9 * X.b + 0.7 * X.twin
    X = X.drop(columns=["noise0", "noise1"]).assign(
        gaps=X.noise0.where(X.noise1 > 0) * 0 + X.index % 3
    )
    rows = rows_of(fs.FeatureX(LinearRegression()).fit(X, y).result_)
    assert dict(rows.verdict) == {
        "a": "needed",
        "b": "needed",
        "kind": "needed",
        "same": "constant",
        "twin": "needed",
        "gaps": "irrelevant",
    }
    assert rows.contribution.kind == pytest.approx(3 / np.ptp(y.quantile([0.025, 0.975])), rel=0.1)
    given_rows = fs.FeatureX(LinearRegression(), anchors=X[:2]).fit(X, y).result_
    assert rows_of(given_rows).contribution.kind == pytest.approx(rows.contribution.kind)
    assert rows.group.b == rows.group.twin == 1


def test_a_group_of_contenders_keeps_its_best():
    X, _ = simple_table(n_rows=1000, n_noise=1)
    X["twin"] = X.b + X.pop("noise0") / 4
    rows = rows_of(fs.FeatureX(LinearRegression()).fit(X, 5 * X.a - 2 * X.b + 1.5 * X.twin).result_)
    assert (rows.verdict.twin, rows.stand_ins.twin) == ("redundant", ["b"])
    assert "loses to `b`" in rows.reason.twin


def test_one_feature_and_a_rare_class():
    X, _ = simple_table(n_rows=1000)
    sieve = fs.FeatureX().fit(X[["a"]], X.a > 2)
    assert kept(sieve) == {"a"}
    assert sieve.result_.features[0].contribution > 0.8


@pytest.mark.parametrize(
    "options",
    [{"estimator": "rnn"}, {"grid": "fine"}, {"anchors": [[1]]}, {"anchors": "x"}, {"width": 0}],
)
def test_bad_options(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        fs.FeatureX(**options).fit(*simple_table())


@pytest.mark.parametrize("grid", ["quantile", "published"])
def test_map_lands_on_the_planted_patch(grid):
    rng = np.random.default_rng(0)
    X = 0.3 * rng.normal(size=(300, 3, 16, 16)).astype("float32")
    y, corners = rng.integers(2, size=300), rng.integers(12, size=(300, 2))
    for image, label, (top, left) in zip(X, y, corners, strict=True):
        image[label, top : top + 4, left : left + 4] += 2

    def make():
        body = [nn.Conv2d(3, 8, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2)]
        return nn.Sequential(*body, nn.AdaptiveMaxPool2d(1), nn.Flatten(), nn.Linear(8, 2))

    model = trained(make, [X], y, 80, nn.functional.cross_entropy)
    before = snapshot(model)
    for image, label, corner in zip(X[:8], y, corners, strict=False):
        result = fs.featurex_map(image, model=model, layer="2", grid=grid)
        peak = np.unravel_index(result.map.argmax(), (16, 16))
        assert result.top_class == label
        assert (np.abs(peak - (corner + 1.5)) <= 2.5).all()
    assert snapshot(model) == before
    with torch.no_grad():
        channels = model[:3](torch.tensor(image[None]))
        logit, filled = model[3:](channels)[0, label], channels.repeat(2, 1, 1, 1)
        ends = torch.stack([channels.min(), channels.max()])
        filled[:, 5] = (ends.trunc() if grid == "published" else ends)[:, None, None]
        expected = ((model[3:](filled)[:, label] - logit) / logit).abs().max()
    assert result.features[5].importance == pytest.approx(float(expected), rel=1e-3)
