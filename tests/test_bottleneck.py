"""Bottleneck reconstruction against planted truth."""

import networks
import numpy as np
import pandas as pd
import pytest
import torch
from networks import mlp, snapshot, top, trained
from planted import STEP_AT, bottleneck_table, planted_auc, rows_of, simple_table
from torch import nn

import featsieve as fs

LOSSES = {
    "regression": nn.functional.mse_loss,
    "binary": nn.functional.binary_cross_entropy_with_logits,
}


@pytest.mark.parametrize(
    "width", [8, *(pytest.param(n, marks=pytest.mark.slow) for n in (32, 128))]
)
@pytest.mark.parametrize("task", LOSSES)
@pytest.mark.parametrize("network", ["built in", "frozen"])
def test_planted_table_at_any_width(network, task, width, seed):
    X, y = bottleneck_table(seed, task)
    if network == "frozen":
        model = trained(
            lambda: mlp(24, 1, width), [X.to_numpy("f")], y.to_numpy("f"), 800, LOSSES[task]
        )
        result = fs.bottleneck_importance(X, model=model, layer="3", random_state=seed)
    else:
        result = fs.bottleneck_importance(X, y, code_width=width, random_state=seed)
    rows = rows_of(result)
    assert planted_auc(rows.importance) >= 0.99
    assert abs(rows.reconstruction_error.strong - rows.reconstruction_error.twin) < 0.1
    assert rows.reconstruction_error.filter(like="noise").min() > 0.97
    edges = result.to_frame(by="bin").query("feature == 'step'").up_to.to_numpy()
    above = edges.searchsorted(STEP_AT)
    one_bin = np.diff(edges[above - 2 : above + 2]).max()
    assert np.abs(np.subtract(rows.bucket_edges.step, STEP_AT)).min() <= one_bin


def test_rain_in_steps_a_category_and_gaps(seed):
    rng, n = np.random.default_rng(seed), 4000
    X = pd.DataFrame(
        {
            "rain": (0.5 + rng.exponential(3, n)) * (rng.random(n) < 0.5),
            "road": rng.choice(list("abcd"), n),
            "gappy": np.where(rng.random(n) < 0.2, np.nan, rng.normal(size=n)),
            "idle": rng.choice(list("xyz"), n),
            "noise": rng.normal(size=n),
            "same": 1,
        }
    )
    score = 1.0 * (X.rain > 0) + (X.rain > 2.5) + X.road.isin(["a", "c"]) + X.gappy.fillna(0)
    result = fs.bottleneck_importance(X, pd.qcut(score, 4).astype(str))
    rows = rows_of(result)
    assert top(result, 3) == {"rain", "road", "gappy"}
    assert sorted(rows.buckets.road) == ["a / c", "b / d"]
    assert (rows.buckets.rain[0], len(rows.buckets.rain)) == ("0", 3)
    assert rows.bucket_edges.rain[1] == pytest.approx(2.5, abs=0.9)
    assert rows.information[["idle", "noise", "same"]].max() < 0.02
    bins = result.to_frame(by="bin").query("feature == 'rain'")
    assert bins.bucket.is_monotonic_increasing
    assert bins.rebuilt.iloc[0] < 1 < bins.rebuilt.iloc[-1]


def test_errors_and_bits_match_a_code_that_is_known():
    X = np.random.default_rng(0).normal(size=(8000, 3)) * [1, 1, 50] + [0, 0, 1000]
    model = nn.Sequential(nn.Linear(3, 1, bias=False), nn.Linear(1, 1))
    model[0].weight.data = torch.tensor([[2.0, 1.0, 0.0]])
    rows = fs.bottleneck_importance(X, model=model, published=True).to_frame()
    left = np.array([1 / 5, 4 / 5, 1])
    assert list(rows.reconstruction_error) == pytest.approx(left**0.5, abs=0.025)
    assert list(rows.information) == pytest.approx(-0.5 * np.log2(left), abs=0.1)
    assert list(rows.importance) == pytest.approx(1 - rows.reconstruction_error)


def test_what_the_code_holds_is_told_apart_from_what_is_needed():
    X, y = simple_table(n_rows=2000)
    model = nn.Sequential(nn.Linear(5, 5), nn.Linear(5, 1))
    model[0].weight.data, model[1].weight.data = torch.eye(5), torch.tensor([[2, -1.5, 0, 0, 0]])
    gated = fs.bottleneck_importance(X, y, model=model)
    rows = rows_of(gated)
    assert rows.ungated_error.noise0 < 0.1 < 0.97 < rows.reconstruction_error.noise0
    assert rows.perturbation.a == pytest.approx(8, rel=0.15)
    assert "layer `0`, the narrowest hidden one" in repr(gated)
    assert "kept nearly everything" in repr(
        fs.bottleneck_importance(X, model=model, published=True)
    )
    assert "No ranking" in repr(fs.bottleneck_importance(X, y[::-1], model=model))


def test_no_ranking_when_nothing_is_learned():
    X, y = simple_table()
    result = fs.bottleneck_importance(X, y.to_numpy()[::-1])
    assert not result.believable
    assert "No ranking is claimed" in result.to_html()


@pytest.mark.parametrize("layer", [None, "lstm"])
def test_channels_through_an_lstm(layer):
    model = networks.trained_lstm()
    before = snapshot(model)
    result = fs.bottleneck_importance(
        networks.sequences(1)[0], model=model, layer=layer and model.lstm, feature_axis=2
    )
    assert (top(result, 2), result.layer) == ({"x1", "x4"}, "lstm")
    assert snapshot(model) == before


@pytest.mark.parametrize("layer", [None, "1"])
@pytest.mark.slow
def test_channels_through_a_cnn(layer):
    X, _ = networks.images(1)
    result = fs.bottleneck_importance(X, model=networks.trained_cnn(), layer=layer, feature_axis=1)
    assert (top(result, 2), result.layer) == ({"x0", "x5"}, layer or "5")


def test_channels_through_the_built_in_network():
    assert top(fs.bottleneck_importance(*networks.images(), feature_axis=1), 2) == {"x0", "x5"}


def test_two_inputs_with_an_embedding():
    amounts, store, y = networks.shop_data()
    result = fs.bottleneck_importance(
        (amounts, store), model=trained(networks.Shop, [amounts, store], y)
    )
    assert top(result, 2) == {"input0[2]", "input1"}


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_keras():
    keras = pytest.importorskip("keras")

    keras.utils.set_random_seed(0)
    X, y = simple_table(n_rows=600)
    layers = [keras.layers.Dense(size, "tanh", name=f"d{size}") for size in (16, 4)]
    model = keras.Sequential([keras.Input((5,)), *layers, keras.layers.Dense(1)])
    model.compile(keras.optimizers.Adam(0.03), "mse")
    model.fit(X.to_numpy(), y.to_numpy(), epochs=5, verbose=0)
    result = fs.bottleneck_importance(X, model=model)
    assert (top(result, 2), result.layer) == ({"a", "b"}, "d4")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"model": mlp(5), "layer": "code"}, r"no layer 'code'.*`0` \(64,\).*`3` \(32,\)"),
        ({"model": nn.Sequential(nn.Linear(5, 1))}, "no hidden layer"),
        ({"model": lambda x: x}, "PyTorch module"),
        ({"layer": "0"}, "Give that as model"),
        ({}, "y is needed"),
    ],
)
def test_bad_input(arguments, message):
    with pytest.raises(ValueError, match=message):
        fs.bottleneck_importance(simple_table()[0], **arguments)


class Wrapped(nn.Module):
    def __init__(self, before, after):
        super().__init__()
        self.before, self.inner, self.after = before, mlp(5), after

    def forward(self, x):
        return self.after(self.inner(self.before(x)))


def test_gates_need_a_gradient_and_find_one_in_inference_mode_and_with_gaps():
    X, _ = simple_table()
    with pytest.raises(ValueError, match="no gradient"):
        fs.bottleneck_importance(X, model=Wrapped(torch.clone, torch.detach))
    model = Wrapped(lambda x: x.nan_to_num() * torch.tensor([1, 0, 0, 0, 0]), torch.clone)
    with torch.inference_mode():
        assert top(fs.bottleneck_importance(X.mask(X > 1.5), model=model), 1) == {"a"}


def test_rare_rain_keeps_its_steps_and_noise_gets_nothing():
    X, _ = simple_table(n_rows=2000, n_noise=0)
    rng = np.random.default_rng(0)
    X["rain"] = rng.exponential(3, 2000) * (rng.random(2000) < 0.1)
    rows = rows_of(
        fs.bottleneck_importance(
            X, (X.rain > 0) * 1.0 + (X.rain > 2.5) + 0.1 * rng.normal(size=2000)
        )
    )
    assert rows.bucket_edges.rain == pytest.approx([0, 2.5], abs=0.8)
    assert list(rows.buckets[["a", "b"]]) == [[], []]


@pytest.mark.parametrize("n_rows", [200, 400])
def test_noise_learned_by_heart_on_a_small_table_gets_nothing(n_rows, seed):
    rows = rows_of(fs.bottleneck_importance(*simple_table(seed, n_rows, 5)))
    assert rows.information.filter(like="noise").max() < 0.1 < rows.information[["a", "b"]].min()
