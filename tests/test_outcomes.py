"""Counts, costs, quantiles, survival and several targets: planted truth and outside oracles."""

import json
from unittest.mock import ANY

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from planted import OUTCOMES, kept, outcome_table, rows_of, simple_table
from sklearn import metrics
from sklearn.linear_model import PoissonRegressor

import featsieve as fs
from featsieve.data.amounts import AbsoluteError, Quantile, Tweedie
from featsieve.data.objectives import Binary, Multiclass
from featsieve.data.rows import RowMetadata
from featsieve.data.source import DataSource
from featsieve.data.survival import Cox
from featsieve.data.target import TargetOptions
from featsieve.learners.base import FoldData
from featsieve.nn.hardware import Workers
from featsieve.selection.path import LearnerConfig
from featsieve.selection.step import Step
from featsieve.stats.concordance import concordance
from featsieve.stats.scoring import usual_metric
from featsieve.stats.uncertainty import jackknife

UNITS = {"poisson": "Poisson D²", "survival": "Cox deviance", "several": "mean R² or Brier skill"}


@pytest.mark.parametrize("outcome", OUTCOMES)
def test_planted_features_are_found_and_decoys_are_not(outcome, seed, tmp_path):
    X, y, options, arguments = outcome_table(outcome, seed)
    result = fs.FeatureSieve(cv=4, **options).fit(X, y, **arguments).result_
    rows = rows_of(result)
    # Noise may pass at the stated rate, which the next test checks.
    assert rows.index[rows.verdict == "needed"].tolist() in (["a", "b"], ["a", "b", ANY])
    assert UNITS.get(outcome, "points") in rows.reason["a"]
    assert result.score.low > result.setting.guessing
    result.save(tmp_path / "result.json")
    assert fs.load(tmp_path) == result


@pytest.mark.slow
@pytest.mark.parametrize("outcome", OUTCOMES)
def test_noise_is_seldom_kept(outcome):
    n_extra = 0
    for seed in range(5, 9):
        X, y, options, arguments = outcome_table(outcome, seed)
        n_extra += len(kept(fs.FeatureSieve(**options).fit(X, y, **arguments)) - {"a", "b"})
    assert n_extra <= 2


def test_events_are_found_in_any_letter_case_and_swapped_columns_are_refused():
    X, y, options, _ = outcome_table("survival", n_noise=0)
    time, event = y.iloc[:, 0], y.iloc[:, 1].astype(bool)
    words = event.map({True: "dead", False: "alive"})
    words[:40] = words[:40].str.title()
    source = DataSource(
        X, pd.concat([time, words], axis=1), options=TargetOptions("survival", pos_label="dead")
    )
    assert source.target.encoded()[:, 1].sum() == event.sum()
    with pytest.raises(ValueError, match="in that order"):
        fs.FeatureSieve(pos_label=1, **options).fit(X, y.iloc[:, ::-1].astype(float))


def test_a_series_in_another_order_is_pointed_out():
    X, y = simple_table(n_noise=0)
    source = DataSource(X, pd.Series(y).sort_values())
    assert "y.loc[X.index]" in source.dataset().rows.warnings[0]
    assert not DataSource(X, pd.Series(y)).dataset().rows.warnings


@pytest.mark.parametrize("outcome", ["poisson", "survival", "quantile"])
def test_exposure_or_censoring_alone_is_no_signal(outcome, seed):
    X, y, options, arguments = outcome_table(outcome, seed, n_noise=0, strength=0)
    result = fs.FeatureSieve(cv=3, **options).fit(X, y, **arguments).result_
    assert result.selected == () and rows_of(result).verdict["decoy"] == "irrelevant"


@pytest.mark.parametrize("outcome", OUTCOMES)
def test_every_learner_trains_on_the_loss_and_the_weights(outcome):
    """In the light rows, `a` is noise."""
    X, y, options, arguments = outcome_table(outcome, n_rows=1500, n_noise=0)
    is_light = np.arange(len(X)) % 3 > 0
    X.loc[is_light, "a"] *= -1
    metadata = RowMetadata(sample_weight=np.where(is_light, 1e-3, 1), **arguments)
    dataset = DataSource(X[["a"]], y, metadata, options=TargetOptions(**options), cv=2).dataset()
    folds = [FoldData(dataset, fold, np.arange(1)) for fold in dataset.folds]
    with Workers(1) as workers:
        learners = LearnerConfig(workers).learners(dataset, folds)
        step = Step.train(dataset, learners, [np.arange(1)] * 2, workers)
    assert (step.loss.sum(axis=1) / dataset.rows.weights.sum() < 0.98).all()
    if outcome == "quantile":
        covered = np.average(
            step.each[..., 0] > dataset.held_out_y[:, 0], 1, dataset.held_out_weights
        )
        assert covered == pytest.approx(0.9, abs=0.06)


@pytest.mark.parametrize("outcome", ["tweedie", "survival", "several"])
def test_with_groups_and_time(outcome):
    X, y, options, arguments = outcome_table(outcome, n_rows=1500, n_noise=0)
    rows = {"groups": np.arange(1500) // 5, "time": np.arange(1500), **arguments}
    assert kept(fs.FeatureSieve(cv=3, **options).fit(X, y, **rows)) >= {"a", "b"}


@pytest.mark.parametrize("outcome", ["poisson", "survival", "several"])
@pytest.mark.slow
def test_long_table_sorted_by_its_target(outcome, monkeypatch):
    """The sample is too small to show `b`; the pass over all rows must."""
    X, y, options, arguments = outcome_table(outcome, n_rows=20_000, n_noise=0)
    first = DataSource.dataset

    def without_b(source, n_rows, features=None, **others):
        dataset = first(source, n_rows if features else 2000, features, **others)
        if not features:
            dataset.table.values[:, dataset.table.names.index("b")] = X.b.to_numpy()[
                : len(dataset.table)
            ]
        return dataset

    order = np.argsort(np.asarray(y).reshape(len(X), -1)[:, 0])
    y = y[order] if outcome == "poisson" else y.iloc[order]
    arguments = {name: values[order] for name, values in arguments.items()}
    monkeypatch.setattr(DataSource, "dataset", without_b)
    monkeypatch.setattr("featsieve.data.source.BLOCK_CELLS", 1)
    assert kept(fs.FeatureSieve(cv=2, **options).fit(X.iloc[order], y, **arguments)) >= {"a", "b"}


def test_each_target_counts_alike_and_is_named():
    X, y, _, _ = outcome_table("several")
    result = fs.FeatureSieve(cv=3).fit(X, y).result_
    assert rows_of(result).serves[["a", "b"]].tolist() == [["price"], ["label"]]
    assert "It serves `label`." in rows_of(result).reason["b"]
    scores = result.to_frame(by="score")
    assert scores.metric.tolist() == ["mean R² and AUC", "R²", "AUC"]
    assert scores.score[0] == pytest.approx(scores.score[1:].mean())
    small = fs.FeatureSieve(cv=3).fit(X, y.assign(price=y.price / 2**40)).result_
    assert small.score.value == pytest.approx(result.score.value, abs=1e-3)


def test_the_tolerance_holds_for_each_target():
    """`b` is 4% of one step's variance, and so under 1% of the mean over eight."""
    X, _ = simple_table(n_rows=1500, n_noise=1)
    steps = X.a.to_numpy()[:, None] + np.random.default_rng(1).normal(size=(1500, 8))
    steps[:, 7] += 0.3 * X.b
    sieve = fs.FeatureSieve(cv=3, tolerance=0.03).fit(X, steps[..., None])
    assert kept(sieve) == {"a", "b"} and rows_of(sieve.result_).serves["b"] == ["y7"]


def test_a_scikit_survival_target_and_event_labels():
    Surv = pytest.importorskip("sksurv.util").Surv

    X, y, options, _ = outcome_table("survival", n_rows=300, n_noise=0)
    plain = fs.FeatureSieve(cv=2, **options).fit(X, y).result_
    assert fs.FeatureSieve(cv=2).fit(X, Surv.from_dataframe("died", "time", y)).result_ == plain
    words = y.assign(died=np.where(y.died, "dead", "alive"))
    assert fs.FeatureSieve(cv=2, pos_label="dead", **options).fit(X, words).result_ == plain


def test_a_cause_of_death_is_a_leak():
    X, y, options, _ = outcome_table("survival", n_rows=300, n_noise=0)
    X["cause"] = pd.Series(np.resize(["heart", "lung"], 300)).where(y.died)
    assert "Likely leak: `cause`" in fs.FeatureSieve(cv=2, **options).fit(X, y).result_.warnings[0]


def survival_sample(seed, n_rows=60):
    """With ties in time and in risk."""
    rng = np.random.default_rng(seed)
    risk = rng.normal(size=(n_rows, 1)).round(1)
    time = np.ceil(5 * rng.exponential(np.exp(-risk[:, 0])))
    return np.column_stack([time, rng.random(n_rows) < 0.7]), risk, rng.integers(1, 4, n_rows)


@settings(max_examples=20, deadline=None, derandomize=True)
@given(st.integers(0, 10**6))
def test_concordance_is_that_of_lifelines(number):
    from lifelines.utils import concordance_index

    y, risk, weights = survival_sample(number)
    time, event = np.repeat(y, weights, axis=0).T
    expected = concordance_index(time, -np.repeat(risk, weights), event)
    assert concordance(y, risk, weights)(weights) == pytest.approx(expected)


def test_concordance_has_the_error_of_an_exact_jackknife():
    y, risk, weights = survival_sample(0, 400)
    blocks = np.arange(400) % 40
    exact = jackknife(lambda w: concordance(y, risk, w)(w), weights, blocks)
    quick = jackknife(concordance(y, risk, weights), weights, blocks)
    assert quick.error == pytest.approx(exact.error, rel=0.05)


def test_cox_deviance_is_that_of_lifelines():
    from lifelines import CoxPHFitter

    y, risk, _ = survival_sample(0, 200)
    y[:, 0] += np.arange(200) / 1000  # It has another rule for ties.
    fitted = CoxPHFitter().fit(pd.DataFrame(np.c_[y, risk], columns=list("tex")), "t", "e")
    predictions = fitted.params_["x"] * risk
    assert Cox().loss(y, predictions).sum() == pytest.approx(-2 * fitted.log_likelihood_)
    assert risk[:, 0] @ Cox().gradient(y, predictions)[:, 0] == pytest.approx(0, abs=0.01)


@pytest.mark.parametrize(
    ("objective", "loss", "d2", "options"),
    [
        *(
            (Tweedie(p), metrics.mean_tweedie_deviance, metrics.d2_tweedie_score, {"power": p})
            for p in (1.0, 1.3, 2.0)
        ),
        (Quantile(0.8), metrics.mean_pinball_loss, metrics.d2_pinball_score, {"alpha": 0.8}),
        (AbsoluteError(), metrics.mean_absolute_error, metrics.d2_absolute_error_score, {}),
    ],
)
def test_losses_are_those_of_scikit_learn(objective, loss, d2, options):
    y, predictions, weights = np.random.default_rng(0).gamma(2, size=(3, 501, 1))
    y[::4] *= options.get("power") == 2
    weights = weights[:, 0]
    assert objective.mean_loss(y, predictions, weights) == pytest.approx(
        loss(y, predictions, sample_weight=weights, **options)
    )
    score = usual_metric(objective).prepare(y, predictions, weights)(weights)
    assert score == pytest.approx(d2(y, predictions, sample_weight=weights, **options), abs=1e-4)


@pytest.mark.parametrize(
    "objective",
    [
        Tweedie(1.0),
        Tweedie(1.4),
        Tweedie(2.0),
        Quantile(0.2),
        AbsoluteError(),
        Binary(True),
        Multiclass(True),
        Cox(),
    ],
    ids=lambda one: one.name,
)
def test_gradients_and_training_losses_follow_the_loss(objective):
    rng = np.random.default_rng(0)
    y, weights = rng.gamma(2, size=(50, 1)), np.ones(50)
    if isinstance(objective, Multiclass):
        labels = rng.integers(n_classes := 2 if isinstance(objective, Binary) else 3, size=50)
        y = objective.encode(labels, n_classes)
    elif isinstance(objective, Cox):
        y = np.c_[y, rng.random(50) < 0.7]
    link = objective.learn_link(y, weights)
    raw, step = 0.3 * rng.normal(size=(2, 50, len(link.start)))
    raw -= raw.mean()
    predictions = link.predictions(raw)
    if isinstance(objective, Multiclass):
        assert objective.mean_loss(y, predictions, weights) == pytest.approx(
            metrics.log_loss(labels, predictions)
        )
    gradient = link.scale * objective.gradient(y, predictions)
    rise = objective.loss(y, link.predictions(raw + 1e-6 * step)) - objective.loss(y, predictions)
    assert rise.sum() / 1e-6 == pytest.approx((gradient * step).sum(), rel=1e-3)
    tensor = torch.tensor(raw, requires_grad=True)
    objective.training_loss(tensor, torch.tensor(link.scaled(y)).double()).backward()
    assert np.corrcoef(tensor.grad.ravel(), gradient.ravel())[0, 1] > 0.9999


@pytest.mark.parametrize("outcome", ["poisson", "quantile", "survival", "several"])
def test_perturbation_of_the_built_in_network(outcome):
    X, y, options, arguments = outcome_table(outcome)
    rows = rows_of(fs.perturbation_importance(X, y, **options, **arguments))
    assert rows.low[["a", "b"]].min() > max(rows.importance.drop(["a", "b"]).max(), 0)


def test_perturbation_of_a_model_of_rates():
    X, y, _, arguments = outcome_table("poisson")
    exposure = arguments["exposure"]
    model = PoissonRegressor(alpha=0).fit(X, y / exposure, sample_weight=exposure)
    result = fs.perturbation_importance(X, y, model=model, exposure=exposure)
    rates = {"y_true": y / exposure, "y_pred": model.predict(X), "sample_weight": exposure}
    assert result.loss == pytest.approx(metrics.mean_poisson_deviance(**rates))
    assert result.measure == "rise in mean Poisson deviance"
    assert rows_of(result).importance.idxmax() == "a"


def test_perturbation_of_risk_scores_on_any_scale():
    X, y, options, _ = outcome_table("survival")
    linear, steep = (
        fs.perturbation_importance(X, y, model=lambda X, f=f: f(0.7 * X.a + X.b.abs()), **options)
        for f in (np.positive, np.exp)
    )
    assert linear.score.value == pytest.approx(steep.score.value) and linear.score.value > 0.65
    assert rows_of(linear).importance.tolist() == pytest.approx(
        rows_of(steep).importance.tolist(), rel=0.1
    )
    assert rows_of(linear).low["b"] > 0 == rows_of(linear).importance["decoy"]


@pytest.mark.parametrize(
    ("time", "gap", "words"),
    [
        (np.arange(300) * 2.0, 40, "40"),
        (pd.date_range("2020", periods=300, freq="12h"), "10D", "10 days"),
        (pd.date_range("2020", periods=300), 20, "20 time steps"),
    ],
)
def test_gap(time, gap, words):
    dataset = DataSource(*simple_table(), RowMetadata(time=time), gap=gap).dataset()
    rows = dataset.rows.source_rows
    assert {rows[fold.test].min() - rows[fold.train].max() for fold in dataset.folds} == {21}
    assert dataset.splits.description.endswith(f"a gap of {words}")


def test_several_scorers_and_the_positive_class():
    X, amount = simple_table(n_noise=1)
    y = np.where(amount + X.noise0 > 2.5, "bad", "good")
    own = metrics.make_scorer(metrics.recall_score, pos_label="good")
    scoring = {"recall": "recall", "of good": own, "AUC": "roc_auc"}
    result = fs.FeatureSieve(scoring=scoring, cv=2).fit(X[["a", "b"]], y).result_
    scores = result.to_frame(by="score").set_index("metric").score
    assert result.score.value == scores["recall"] < scores["of good"] and scores["AUC"] > 0.9
    other = fs.FeatureSieve(scoring="recall", pos_label="good", cv=2).fit(X[["a", "b"]], y).result_
    assert other.score.value == pytest.approx(scores["of good"], abs=0.03)


@pytest.mark.parametrize("scoring", ["roc_auc_ovr", "neg_log_loss"])
def test_a_class_that_is_never_tested(scoring):
    X, amount = simple_table(n_noise=0)
    y = np.where(X.index < 5, 3, pd.qcut(amount, 3, labels=False))
    result = fs.FeatureSieve(scoring=scoring, cv=2).fit(X, y, time=X.index).result_
    assert result.score.low > result.setting.guessing


def test_an_undefined_score_is_said_so(tmp_path):
    result = fs.FeatureSieve(scoring=lambda *_: np.nan, cv=2).fit(*simple_table()).result_
    assert result.selected == ("a", "b") and "undefined" in result.to_html()
    result.save(tmp_path / "result.json")
    assert fs.load(tmp_path).to_json() == result.to_json()


X_BAD, AMOUNT = simple_table()
COUNT, ONES = AMOUNT.abs().round().rename("claims"), pd.Series(np.ones(300), name="years")


@pytest.mark.parametrize(
    ("options", "y", "arguments", "message"),
    [
        (
            {"loss": "poisson"},
            COUNT.mask(COUNT.index == 7, -1),
            {},
            "`claims` is negative in 1 row, first in row 8",
        ),
        ({"loss": "gamma"}, COUNT, {}, "`claims` is zero .* tweedie"),
        ({}, COUNT, {"exposure": ONES.mask(ONES.index == 2, 0)}, "`years` is zero.* row 3"),
        ({"loss": "quantile"}, COUNT, {"exposure": ONES}, "exposure needs"),
        ({"task": "survival"}, pd.DataFrame({"t": COUNT, "died": 0}), {}, "`died` has no events"),
        ({"task": "survival"}, pd.DataFrame({"died": ONES, "t": COUNT}), {}, "`t` must be 1 for"),
        ({"task": "survival"}, COUNT, {}, "needs two columns"),
        ({"scoring": "roc_auk"}, AMOUNT > 0, {}, "Did you mean 'roc_auc'"),
        ({"scoring": "r2"}, AMOUNT > 0, {}, "it is for amounts"),
        ({"pos_label": "maybe"}, AMOUNT > 0, {}, "must be one of"),
        ({"quantile": 0.9}, AMOUNT, {}, "only applies with loss='quantile'"),
        ({"loss": "huber"}, AMOUNT, {}, "must be one of"),
        ({"gap": 3}, AMOUNT, {}, "gap needs the rows' time"),
        ({"gap": 290}, AMOUNT, {"time": AMOUNT.index}, "leaves too few rows"),
    ],
)
def test_bad_input_is_refused_before_training(options, y, arguments, message, monkeypatch):
    monkeypatch.delattr(Step, "train")
    with pytest.raises(ValueError, match=message):
        fs.FeatureSieve(**options).fit(X_BAD, y, **arguments)


@pytest.mark.parametrize(
    ("outcome", "flags", "metric"),
    [
        ("tweedie", "--target y --exposure years --loss tweedie --power 1.3", "Tweedie D²"),
        ("survival", "--target time --event died --feature-group pair=a,b", "concordance"),
        ("several", "--target price --target label --time row --gap 5", "mean R² and AUC"),
        (
            "log_loss",
            "--target y --loss log_loss --scoring f1 --scoring recall --pos-label no",
            "f1",
        ),
    ],
)
def test_command(outcome, flags, metric, command, tmp_path):
    X, y, _, arguments = outcome_table(outcome, n_noise=0)
    table = X.join(y) if isinstance(y, pd.DataFrame) else X.assign(y=y)
    table.assign(years=arguments.get("exposure", 1), row=X.index).to_csv(
        file := tmp_path / "t.csv", index=False
    )
    code, out, error = command(
        "select", file, *flags.split(), "--cv", 3, "--out", tmp_path / "o", "--json"
    )
    assert code == 0, error
    result = json.loads(out)
    assert set(result["selected"]) >= {"a", "b"} and result["setting"]["metric"] == metric
