"""Perturbation importance and response curves, against planted truth and scikit-learn."""

import networks
import numpy as np
import pandas as pd
import polars as pl
import pytest
import torch
from lightgbm import LGBMClassifier
from networks import mlp, snapshot, top, trained
from planted import NEEDED, mixed_table, rows_of, simple_table
from scipy import sparse, special
from sklearn import metrics
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.inspection import permutation_importance
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import mean_absolute_error
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from torch import nn

import featsieve as fs
from featsieve.data.objectives import Regression
from featsieve.stats import scoring


def values(*arguments, **keywords):
    return fs.perturbation_importance(*arguments, **keywords).to_frame().importance.to_numpy()


def test_mlp(seed):
    X, y = simple_table(seed, 800, 10)
    network = trained(lambda: mlp(12), [X.to_numpy("float32")], y.to_numpy("float32"))
    X, y = simple_table(seed + 50, 2000, 10)
    for target in (y, None):
        expected = [8 * X.a.var(), 4.5 * X.b.var()] + [0] * 10
        assert values(X, target, model=network) == pytest.approx(expected, rel=0.15, abs=0.1)


def test_lstm_channels_and_steps():
    X, y = networks.sequences(seed=1)
    model = networks.trained_lstm()
    assert top(fs.perturbation_importance(X, y, model=model, feature_axis=-1), 2) == {"x1", "x4"}
    assert top(fs.perturbation_importance(X, y, model=model, feature_axis=1), 1) == {"x9"}


def test_cnn_channels():
    X, y = networks.images(seed=1)
    result = fs.perturbation_importance(
        torch.tensor(X), y, model=networks.trained_cnn(), feature_axis=1, feature_names="abcdefgh"
    )
    assert top(result, 2) == {"a", "f"}


def test_two_inputs_with_an_embedding():
    amounts, store, y = networks.shop_data()
    model = trained(networks.Shop, [amounts, store], y)
    by_keyword = fs.perturbation_importance({"store": store, "amounts": amounts}, y, model=model)
    assert list(by_keyword.to_frame().feature) == ["store", *(f"amounts[{i}]" for i in range(3))]
    assert top(by_keyword, 2) == {"store", "amounts[2]"}
    assert top(fs.perturbation_importance((amounts, store), y, model=model), 2) == {
        "input0[2]",
        "input1",
    }
    points = fs.response_curves((amounts, store), model=model).to_frame(by="point")
    curve = points.query("feature == 'input1'").set_index("value").prediction
    assert (list(curve.index), curve.idxmax()) == ([0, 10, 20, 30, 40], 20)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_keras():
    keras = pytest.importorskip("keras")

    X, y = simple_table()
    layers = [
        keras.layers.Dense(16, "relu"),
        keras.layers.Dropout(0.1),
        keras.layers.Dense(1, "sigmoid"),
    ]
    model = keras.Sequential([keras.Input((5,)), *layers])
    model.compile(keras.optimizers.Adam(0.03), "binary_crossentropy")
    model.fit(X.to_numpy(), (y > 0).to_numpy(), epochs=5, verbose=0)
    result = fs.perturbation_importance(X, y > 0, model=model)
    assert top(result, 2) == {"a", "b"}
    plain = values(X.to_numpy(), y > 0, model=model.predict_on_batch)
    assert result.to_frame().importance.to_numpy() == pytest.approx(plain, abs=0.15)


@pytest.mark.parametrize("library", [pd.DataFrame, pl.from_pandas])
def test_pipeline_agrees_with_scikit_learn(library):
    X, y = mixed_table(0, n_rows=1000, n_noise=3)
    encode = make_column_transformer((OneHotEncoder(), ["colour"]), remainder="passthrough")
    model = make_pipeline(encode, HistGradientBoostingRegressor(max_iter=30)).fit(X, y)
    theirs = permutation_importance(model, X, y, scoring="neg_mean_squared_error", random_state=0)
    result = fs.perturbation_importance(library(X), y, model=model)
    rows, slack = rows_of(result), theirs.importances_std
    assert (rows.low - slack <= theirs.importances_mean).all()
    assert (rows.high + slack >= theirs.importances_mean).all()
    assert (rows.low[NEEDED] > 0).all()
    points = fs.response_curves(library(X), model=model).to_frame(by="point")
    colours = points.query("feature == 'colour'").sort_values("prediction").label
    assert list(colours) == ["green", "grey", "blue", "red"]


@pytest.mark.parametrize(
    "model", [LogisticRegression(), LGBMClassifier(n_estimators=20, verbose=-1)]
)
def test_classifiers_agree_with_scikit_learn(model):
    X, y = simple_table(n_rows=1000)
    X, labels = (
        X.assign(same=1.0),
        pd.cut(y, [-99, -1, 1, 99], labels=["low", "mid", "high"]).astype(str),
    )
    model.fit(X, labels)
    theirs = permutation_importance(
        model, X, labels, scoring="neg_log_loss", n_repeats=20, random_state=0
    )
    rows = fs.perturbation_importance(X, labels, model=model).to_frame()
    assert (
        (rows.low - 1e-9 <= theirs.importances_mean) & (theirs.importances_mean <= rows.high + 1e-9)
    ).all()


def test_every_form_of_output_gives_the_same_loss():
    X, y = simple_table()
    X, label = X.to_numpy(), (y > 0).to_numpy()

    def pair(x):
        return np.column_stack([np.zeros(len(x)), x[:, 0] - x[:, 1]])

    expected = values(X, label, model=lambda x: pair(x)[:, 1])
    assert expected[0] > expected[1] > 0.1
    for model, target in [
        (lambda x: special.expit(pair(x)[:, 1:]), label),
        (pair, np.where(label, "yes", "no")),
        (lambda x: special.softmax(pair(x), 1), label.astype(float)),
        (lambda x: special.log_softmax(pair(x), 1), label.astype(int)),
        (lambda x: {"hidden": x, "logits": pair(x)}, label),
    ]:
        assert values(X, target, model=model) == pytest.approx(expected)
    assert values(X, np.eye(2)[label * 1], model=pair) == pytest.approx(expected, abs=0.1)
    words = values(X, np.where(label, "y", "n"), model=lambda x: np.where(x[:, 0] > 0, "y", "n"))
    assert words == pytest.approx(values(X, label, model=lambda x: x[:, 0] > 0))


def test_several_outputs_and_own_losses():
    X = np.random.default_rng(0).normal(size=(3000, 3))
    assert values(X, X[:, :2], model=lambda x: x[:, :2]) == pytest.approx([1, 1, 0], abs=0.06)
    heads = values(X, (X[:, 0], X[:, 1]), model=lambda x: (x[:, 0], x[:, 1]))
    assert heads == pytest.approx([2, 2, 0], abs=0.12)
    for loss in (mean_absolute_error, nn.L1Loss(), lambda y, p: np.abs(y - p)):
        found = values(X, X[:, 0], model=lambda x: x[:, 0], loss=loss)
        assert found == pytest.approx([2 / np.pi**0.5, 0, 0], abs=0.03)


def test_twins_that_hide_each_other_show_as_a_group():
    X, _ = simple_table(n_rows=1000)
    X["twin"] = X.a

    def model(rows):
        return (rows.a + rows.twin) / 2

    result = fs.perturbation_importance(X, X.a, model=model)
    assert rows_of(result).importance.a == pytest.approx(0.5, rel=0.1)
    assert result.groups[0].members == ("a", "twin")
    assert result.groups[0].importance == pytest.approx(4 * rows_of(result).importance.a)
    grouped = fs.perturbation_importance(
        X, X.a, model=model, feature_groups={"both": ["a", "twin"]}
    )
    assert rows_of(grouped).importance.both == pytest.approx(result.groups[0].importance)


def test_intervals_cover_the_truth_and_widen_with_groups():
    covered = 0
    for run in range(60):
        X = np.random.default_rng(run).normal(size=(300, 2))
        row = fs.perturbation_importance(X, X[:, 0], model=lambda x: x[:, 0]).features[0]
        covered += row.low < 2 < row.high
    assert covered >= 52
    X, groups = np.repeat(X[:20], 30, axis=0), np.repeat(np.arange(20), 30)
    plain, grouped = (
        fs.perturbation_importance(X, X[:, 0], model=lambda x: x[:, 0], groups=g).features[0]
        for g in (None, groups)
    )
    assert grouped.high - grouped.low > 2 * (plain.high - plain.low)


def test_sparse_weights_and_missing_targets():
    X = sparse.random(400, 30, density=0.2, random_state=0, format="csr")
    y = X[:, 3].toarray().ravel()
    model = Ridge(1e-6).fit(X, y)
    assert values(X, y, model=model) == pytest.approx(values(X.toarray(), y, model=model), abs=1e-9)
    spoiled = np.where(np.arange(400) < 100, np.nan, y)
    expected = values(X[100:], y[100:], model=model)
    assert values(X, spoiled, model=model) == pytest.approx(expected)
    assert values(X, y, model=model, sample_weight=spoiled >= 0) == pytest.approx(expected)


@pytest.mark.parametrize("fails", [False, True])
def test_model_and_data_are_left_as_found(fails):
    network = nn.Sequential(
        nn.ReLU(inplace=True), nn.Linear(5, 4), nn.BatchNorm1d(4), nn.Dropout(), nn.Linear(4, 1)
    )
    network(torch.ones(3, 5)).sum().backward()
    network[3].eval()
    if fails:
        network.register_forward_hook(
            lambda module, inputs, output: output if len(output) < 400 else 1 / 0
        )
    X = torch.tensor(simple_table()[0].to_numpy("float32"))
    before, data = snapshot(network), X.clone()
    if fails:
        with pytest.raises(ValueError, match="raised ZeroDivisionError"):
            fs.perturbation_importance(X, model=network)
    else:
        fs.perturbation_importance(X, model=network)
        fs.response_curves(X, model=network)
    assert snapshot(network) == before
    assert torch.equal(X, data)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"model": lambda x: x[:, 9]}, "raised IndexError on ndarray of shape"),
        ({"model": lambda x: x[:, 0] * np.nan}, "NaN or infinity for 50 of 50 rows"),
        ({"model": lambda x: x[1:, 0]}, r"given 5 rows .* shape \(4,\)"),
        ({"model": lambda x: None}, "returned None"),
        ({"model": "forest"}, "but is str"),
        ({"model": Ridge()}, "NotFittedError"),
        ({"X": np.ones((50, 3, 2))}, "feature_axis"),
        ({"y": np.ones(49)}, "y has 49 values, but X has 50 rows"),
        ({"y": np.arange(50), "model": lambda x: x}, "scores 3 classes"),
        ({"model": None}, "y is needed"),
        ({"n_repeats": 0}, "n_repeats"),
    ],
)
def test_bad_input(arguments, message):
    fine = {"X": np.random.default_rng(0).normal(size=(50, 3)), "model": lambda x: x[:, 0]}
    with pytest.raises(ValueError, match=message):
        fs.perturbation_importance(**fine | arguments)


def test_built_in_network(seed):
    X, y = mixed_table(seed, n_noise=12)
    result = fs.perturbation_importance(X.assign(row=X.index), y, random_state=seed)
    assert set(NEEDED) < top(result, 6)
    assert rows_of(result).importance.row == 0
    twins = result.groups[0]
    assert (twins.members, twins.importance) == (("metres", "feet"), pytest.approx(2, rel=0.25))
    assert "No ranking" in repr(fs.perturbation_importance(X[:300], y[300:600]))


def test_curves_follow_the_model_and_show_the_band():
    X, _ = simple_table(n_rows=2000)
    curves = fs.response_curves(X, model=lambda rows: rows.a**2 + rows.b, n_rows=2000)
    points = curves.to_frame(by="point").query("feature == 'a'")
    assert (points.value.min(), points.value.max()) == (X.a.min(), X.a.max())
    assert points.prediction.to_numpy() == pytest.approx(points.value**2 + X.b.mean())
    assert (points.high - points.low).to_numpy() == pytest.approx(np.ptp(X.b.quantile([0.1, 0.9])))
    assert rows_of(curves).importance.noise0 == 0
    channels = fs.response_curves(
        networks.sequences()[0], model=networks.trained_lstm(), feature_axis=2
    )
    assert top(channels, 2) == {"x1", "x4"}


def test_a_module_inside_a_function_is_borrowed_too():
    network = nn.Sequential(nn.Linear(2, 8), nn.BatchNorm1d(8), nn.Dropout(), nn.Linear(8, 1))
    before = snapshot(network)
    found = values(torch.tensor(simple_table()[0].to_numpy("f")), model=lambda x: network(x[:, :2]))
    assert found[2:] == pytest.approx(0, abs=1e-9)
    assert snapshot(network) == before


def test_y_is_matched_to_the_outputs_as_the_user_means_it():
    X = np.random.default_rng(0).normal(size=(500, 2))

    def loss(y, model, **options):
        return fs.perturbation_importance(X, y, model=model, **options).loss

    assert (
        loss(pd.DataFrame({"q": X[:, 1], "p": X[:, 0]}), lambda x: {"p": x[:, 0], "q": x[:, 1]})
        == 0
    )
    high, logit = X[:, 0] > 0, lambda x: 9 * x[:, 0]
    assert loss(pd.Categorical.from_codes(high * 1, ["low", "high"]), logit) == loss(high, logit)
    assert "worse than guessing" in repr(fs.perturbation_importance(X, ~high, model=logit))
    soft = special.expit(9 * X[:, 0])
    assert loss(soft, logit, outputs="logits") == pytest.approx(
        (special.entr(soft) + special.entr(1 - soft)).mean()
    )
    assert loss(5 + 10 * high, lambda x: 6 + 8.0 * (x[:, 0] > 0)) == pytest.approx(1)


def test_counts_reach_a_float_network_and_inputs_may_be_a_list():
    counts, network = np.random.default_rng(0).poisson(3, (50, 4)), mlp(4)
    assert values(counts, model=network) == pytest.approx(values(counts * 1.0, model=network))
    assert len(values([counts, counts[:, 0]], model=lambda a, b: a[:, 0] + b)) == 5


def test_the_built_in_network_shows_which_way_each_clear_feature_acts():
    points = fs.perturbation_importance(*simple_table(n_rows=1000)).to_frame(by="point")
    slopes = {n: np.polyfit(p.value, p.prediction, 1)[0] for n, p in points.groupby("feature")}
    assert slopes == pytest.approx({"a": 2, "b": -1.5}, abs=0.2)


def test_probabilities_that_are_far_off_are_named_though_the_order_is_right():
    X, y = simple_table()
    model = LogisticRegression().fit(X, y > 0)
    assert not fs.perturbation_importance(X, y > 0, model=model).warnings
    (warning,) = fs.perturbation_importance(X + 5, y > 0, model=model).warnings
    assert "where guessing has 0.69" in warning


def test_curves_say_which_way_the_later_class_goes():
    X, y = simple_table()
    curves = fs.response_curves(X, y > 0, model=LogisticRegression().fit(X, X.a > X.b))
    assert {row[0]: row[-1] for row in curves.summary().top.rows[:2]} == {
        "a": "P(True) rises",
        "b": "P(True) falls",
    }


def test_the_answer_names_features_that_tie_with_the_third():
    X, _ = simple_table(n_rows=3000, n_noise=3)
    found = fs.perturbation_importance(X, model=lambda rows: rows.to_numpy() @ [1, 1, 1, 1, 0.5])
    assert [f"`{name}`" in found.summary().answer for name in X] == [True] * 4 + [False]


@pytest.mark.parametrize("n_classes", [2, 5])
def test_log_loss_of_stacked_predictions_is_scikit_learns(n_classes):
    rng = np.random.default_rng(0)
    labels, chances = rng.integers(n_classes, size=50), rng.dirichlet(np.ones(n_classes), (3, 40))
    rows = rng.permutation(50)[:40]
    found = scoring.log_loss(np.eye(n_classes)[labels])(chances, rows).mean(axis=1)
    assert found == pytest.approx([metrics.log_loss(labels[rows], one) for one in chances])


def test_r2_keeps_its_digits_far_from_zero():
    rng = np.random.default_rng(0)
    y, weights = 1e9 + rng.normal(size=(200, 1)), np.append(0, rng.random(199))
    y[0], predictions = 1e18, y + rng.normal(size=y.shape) / 2
    found = scoring.usual_metric(Regression()).prepare(y, predictions, weights)(weights)
    assert found == pytest.approx(metrics.r2_score(y, predictions, sample_weight=weights))
