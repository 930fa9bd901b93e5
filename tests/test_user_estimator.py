"""Selecting for the user's own kind of model, and channels of sequences and images."""

import networks
import numpy as np
import pytest
import torch
from planted import kept, mixed_table, simple_table
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC
from torch import nn

import featsieve as fs


def test_a_linear_model_keeps_only_what_it_can_use():
    X, y = mixed_table(0, n_noise=5)
    estimator = Ridge()
    sieve = fs.FeatureSieve(estimator=estimator).fit(X.drop(columns="feet"), y)
    assert kept(sieve) == {"metres", "colour"}
    assert not hasattr(estimator, "coef_")


def test_pipeline_without_probabilities_and_with_weights():
    X, y = simple_table()
    sieve = fs.FeatureSieve(estimator=make_pipeline(StandardScaler(), LinearSVC()))
    assert kept(sieve.fit(X, y > 0, sample_weight=1 + np.arange(300) % 2)) == {"a", "b"}


@pytest.mark.parametrize("ending", [(nn.Linear(8, 2),), (nn.Linear(8, 1), nn.Sigmoid())])
def test_module_from_a_function(ending):
    def make(n_features):
        head = nn.Linear(8, ending[0].out_features)
        return nn.Sequential(nn.Linear(n_features, 8), nn.ReLU(), head, *ending[1:]).to(
            torch.float64 if ending[1:] else torch.float32
        )

    X, y = simple_table(n_noise=1)
    sieve = fs.FeatureSieve(estimator=make, cv=3).fit(X, y > 0)
    assert kept(sieve) == {"a", "b"}
    assert sieve.result_.score.value > 0.98


@pytest.mark.slow
def test_channels_for_a_recurrent_network():
    X, y = networks.sequences(n_rows=400)
    sieve = fs.FeatureSieve(estimator=networks.Recurrent, feature_axis=2, cv=2).fit(X, y)
    assert np.array_equal(sieve.transform(X), X[:, :, [1, 4]])


@pytest.mark.slow
def test_channels_with_the_built_in_network(seed):
    X, y = networks.sequences(seed)
    sieve = fs.FeatureSieve(feature_axis=-1).fit(torch.tensor(X), y)
    assert torch.equal(sieve.transform(torch.tensor(X)), torch.tensor(X[:, :, [1, 4]]))
    X, y = networks.images(seed)
    sieve = fs.FeatureSieve(feature_axis=1).fit(X, y > 0)
    assert np.array_equal(sieve.transform(X), X[:, sieve.support_])
    needed = [row.feature for row in sieve.result_.features if row.verdict == "needed"]
    assert needed == ["x0", "x5"] and sieve.n_features_ <= 3  # Training alone can add one.


@pytest.mark.slow
def test_order_within_a_channel_is_seen():
    rng = np.random.default_rng(0)
    y, X = rng.integers(2, size=500), rng.normal(size=(500, 4, 32))
    X[:, 2] = np.sin(np.arange(32) * (0.8 + y[:, None]) + 7 * rng.random((500, 1))) + X[:, 2] / 2
    sieve = fs.FeatureSieve(feature_axis=1).fit(X, y)
    assert kept(sieve) == {"x2"}
    assert sieve.result_.score.value > 0.95


@pytest.mark.parametrize(
    ("estimator", "message"),
    [
        (nn.Linear(5, 1), "Pass a function"),
        (Ridge, "unfitted estimator"),
        (lambda n: nn.Linear(n, 3), "needs 1 outputs per row, but the module gives 3"),
        (lambda n: nn.Linear(99, 1), r"built for 5 features"),
    ],
)
def test_bad_estimator(estimator, message):
    with pytest.raises(ValueError, match=message):
        fs.FeatureSieve(estimator=estimator).fit(*simple_table())
