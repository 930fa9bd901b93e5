"""Sequences as people really have them: overlapping, padded, and labelled step by step."""

from functools import partial

import networks
import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from planted import kept, rows_of
from sklearn.metrics import log_loss
from torch import nn
from torch.utils.data import TensorDataset

import featsieve as fs
from featsieve.data.padding import Padding
from featsieve.data.source import DataSource

NAMES = ["cause", "other", "unread"]


def windows(series, length=12, stride=1):
    return np.lib.stride_tricks.sliding_window_view(series, length, axis=0)[::stride].swapaxes(1, 2)


def padded(seed=0, n_rows=500, value=0.0):
    rng = np.random.default_rng(seed)
    X = (rng.normal(size=(n_rows, 10, 3)) + rng.normal(size=(n_rows, 1, 3))).astype("float32")
    lengths = rng.integers(2, 11, n_rows)
    y = X[np.arange(n_rows), lengths - 1, 0].copy()
    X[np.arange(10) >= lengths[:, None]] = value
    return X, lengths, y


class LastStep(nn.Module):
    """Reads the first channel at the last real step, however it is told which that is."""

    def __init__(self):
        super().__init__()
        self.code, self.head = nn.Linear(3, 2, bias=False), nn.Linear(2, 1, bias=False)
        self.code.weight.data, self.head.weight.data = torch.eye(2, 3), torch.eye(1, 2)

    def forward(self, x, lengths=None, mask=None):
        if lengths is None:
            lengths = ((x != 0).any(2) if mask is None else mask).sum(1).long()
        return self.head(self.code(x[torch.arange(len(x)), lengths - 1]))


@pytest.mark.parametrize("run", [fs.perturbation_importance, fs.bottleneck_importance, None])
def test_overlapping_windows_of_unrelated_walks_predict_nothing(run, seed):
    rng = np.random.default_rng(seed)
    X = windows(rng.normal(size=(611, 3)).cumsum(axis=0))
    y = np.convolve(rng.normal(size=619), np.ones(20), "valid")
    order = rng.permutation(600)
    if run is None:
        result = fs.FeatureSieve(feature_axis=2).fit(X[order], y[order]).result_
    else:
        result = run(X[order], y[order], feature_axis=2)
    assert "forward in time" in result.setting.validation
    assert "overlapping windows" in result.notes[0]
    assert result.score.low < 0.1


def test_windows_still_show_a_real_cause_under_its_own_name():
    X = windows(np.random.default_rng(0).normal(size=(1200, 3)), stride=2)
    sieve = fs.FeatureSieve(feature_axis=2, feature_names=NAMES, always_keep=["other"])
    assert kept(sieve.fit(X, X[:, -1, 0])) == {"cause", "other"}
    assert np.array_equal(sieve.transform(X), X[..., :2])
    assert sieve.get_feature_names_out().tolist() == ["cause", "other"]


def test_windows_of_many_series_stay_with_their_series():
    rng = np.random.default_rng(0)
    X = np.concatenate([windows(rng.normal(size=(30, 2)), stride=3) for _ in range(20)])
    dataset = DataSource(X, rng.normal(size=len(X)), feature_axis=2).dataset()
    series = dataset.rows.source_rows // 7
    assert all(not set(series[fold.train]) & set(series[fold.test]) for fold in dataset.folds)


@pytest.mark.parametrize("X", [networks.sequences()[0], padded()[0], padded()[0] > 1.5])
def test_separate_sequences_are_not_taken_for_windows(X):
    rows = DataSource(X, np.arange(len(X)) / 7, feature_axis=2).dataset().rows
    assert (rows.time, rows.groups) == (None, None)


@pytest.mark.parametrize("told", [None, "lengths", "mask"])
@pytest.mark.parametrize(
    "method", [fs.perturbation_importance, fs.response_curves, fs.bottleneck_importance]
)
def test_padding_and_its_description_are_no_features(method, told):
    X, lengths, _ = padded()
    extra = {"lengths": lengths, "mask": (X != 0).any(2).astype("float32")}
    inputs = X if told is None else {"x": X, told: extra[told]}
    found = rows_of(method(inputs, model=LastStep(), feature_axis=2, feature_names=NAMES))
    assert list(found.index) == NAMES
    assert found.importance.unread < 0.02 < 0.1 < found.importance.cause
    if method is fs.perturbation_importance:  # Two independent values of variance 2.
        assert found.importance.cause == pytest.approx(4, rel=0.15)


@settings(derandomize=True, deadline=None, max_examples=30)
@given(st.integers(0, 99), st.sampled_from([0, -1, np.nan]), st.booleans(), st.sampled_from([1, 2]))
def test_a_donor_fills_just_the_real_steps_and_ends_where_they_do(seed, value, at_end, axis):
    X, lengths, last = padded(seed, 40, value)
    if not at_end:
        X = np.array(
            [np.roll(row, -length, axis=0) for row, length in zip(X, lengths, strict=True)]
        )
    X = np.moveaxis(X, 2, axis)
    padding = Padding.find(X, axis)
    fitted = padding.fitted(X[::-1], X)
    assert np.array_equal(padding.lengths(fitted), lengths)
    ends = np.moveaxis(fitted, axis, 2)[np.arange(40), lengths - 1 if at_end else -1, 0]
    assert np.array_equal(ends, last[::-1])


@pytest.mark.parametrize("kind", ["rare events", "switches", "running counts"])
def test_real_zeros_are_not_padding(kind):
    events = 1.0 * (np.random.default_rng(0).random((300, 10, 3)) < 0.1)
    counts = events.cumsum(axis=1)
    X = {"rare events": events, "switches": np.sign(counts[..., :1]), "running counts": counts}[
        kind
    ]
    assert Padding.find(X, 2) is None


def test_padding_is_named_and_can_be_turned_off():
    X, lengths, _ = padded()
    run = partial(
        fs.perturbation_importance, {"x": X, "n": lengths}, model=lambda x, n: n, feature_axis=2
    )
    assert "Passed `n` through" in run().notes[1]
    assert networks.top(run(padding=None), 1) == {"n"}


def test_each_class_may_be_one_long_recording():
    rng = np.random.default_rng(0)
    X = np.concatenate([windows(rng.normal((k, 0), 0.3, (300, 2)), stride=6) for k in range(10)])
    result = fs.FeatureSieve(feature_axis=2).fit(X, np.arange(len(X)) // 49).result_
    assert (result.selected, result.score.low > 0.8) == (("x0",), True)


def test_repeated_windows_keep_their_place():
    X = windows(np.random.default_rng(0).normal(size=(311, 2)))
    start = np.r_[0:300, 0:300:3]
    dataset = DataSource(X[start], start / 7, feature_axis=2).dataset()
    for fold in dataset.folds:
        assert (
            start[dataset.rows.source_rows[fold.train]].max()
            < start[dataset.rows.source_rows[fold.test]].min()
        )


def test_a_gap_in_one_hot_labels_costs_only_its_row():
    X = np.random.default_rng(0).normal(size=(200, 3))
    y = np.eye(3)[X.argmax(axis=1)]
    whole = fs.perturbation_importance(X[1:], y[1:], model=lambda x: 2 * x).loss
    y[0, 0] = np.nan
    assert fs.perturbation_importance(X, y, model=lambda x: 2 * x).loss == pytest.approx(whole)


def test_your_module_still_finds_the_padding_after_scaling():
    class Reader(nn.Linear):
        def __init__(self, n_channels):
            super().__init__(n_channels, 1)

        def forward(self, x):
            return super().forward(x[torch.arange(len(x)), (x != 0).any(2).sum(1) - 1])

    X, _, y = padded()
    X = np.where(X == 0, 0, 20 + 3 * X)
    sieve = fs.FeatureSieve(estimator=Reader, feature_axis=2, cv=2).fit(X, y)
    assert (kept(sieve), sieve.result_.score.low > 0.9) == ({"x0"}, True)


def test_a_network_that_takes_steps_first_is_refused():
    class StepsFirst(networks.Recurrent):
        def __init__(self, n_channels):
            super().__init__(n_channels)
            self.lstm.batch_first = False

    X, y = networks.sequences(n_rows=100)
    with pytest.raises(ValueError, match="batch_first=True"):
        fs.perturbation_importance(X, y, model=StepsFirst(6), feature_axis=2)
    with pytest.raises(ValueError, match="batch_first=True"):
        fs.FeatureSieve(estimator=StepsFirst, feature_axis=2).fit(X, y)


@pytest.mark.parametrize("loss", [None, nn.CrossEntropyLoss()])
@pytest.mark.parametrize("classes_last", [True, False])
def test_a_class_at_each_step(loss, classes_last):
    X = torch.tensor(networks.sequences(n_rows=200)[0])
    y = X[..., :3].argmax(2)
    y[::2, 7:] = -100

    def model(x):
        return 2 * (x[..., :3] if classes_last else x[..., :3].mT)

    found = fs.perturbation_importance(X, y, model=model, feature_axis=2, loss=loss)
    expected = log_loss(y[y >= 0], (2 * X[..., :3]).double().softmax(2)[y >= 0])
    assert found.loss == pytest.approx(expected, rel=1e-4)
    assert list(rows_of(found).importance > 0.1) == [True] * 3 + [False] * 3


def test_gaps_among_the_targets_of_a_row_cost_only_those_steps():
    X = networks.sequences(n_rows=200)[0]
    y = X[..., 0] + 0.5
    y[:190, 6:] = np.nan
    found = fs.perturbation_importance(X, y, model=lambda x: x[..., 0], feature_axis=2)
    assert (found.loss, found.notes) == (pytest.approx(0.25), ())


@pytest.mark.parametrize(
    ("X", "message"),
    [
        (TensorDataset(torch.zeros(20, 4, 2)), "X is a TensorDataset"),
        (TensorDataset(torch.zeros(20, 4, 2)), "X is a TensorDataset"),
        ([torch.zeros(n, 2) for n in range(1, 21)], "unequal length"),
    ],
)
def test_other_containers_say_what_to_pass(X, message):
    with pytest.raises(ValueError, match=message):
        fs.perturbation_importance(X, model=networks.Recurrent(2), feature_axis=2)
    with pytest.raises(ValueError, match=message):
        fs.FeatureSieve(feature_axis=2).fit(X, np.arange(20))


def test_a_number_of_folds_keeps_the_guard_for_windows():
    X = windows(np.random.default_rng(0).normal(size=(111, 2)))
    dataset = DataSource(X, X[:, 0, 0], feature_axis=2, cv=2).dataset()
    assert dataset.splits.description == "2 folds forward in time"


def test_lengths_that_tell_the_target_are_named_first():
    X, lengths, y = padded()
    assert (
        "lengths go with"
        in fs.perturbation_importance(X, lengths + y / 9, feature_axis=2).warnings[0]
    )
    assert fs.perturbation_importance(X, y, feature_axis=2).warnings == ()
