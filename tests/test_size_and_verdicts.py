"""`decide` on losses that are written down, and the promises of the selection that rest on it."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from lightgbm import LGBMClassifier, LGBMRegressor
from planted import kept, rows_of, simple_table
from scipy.signal import lfilter
from sklearn.linear_model import LinearRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import KFold, LeaveOneOut, cross_val_score

import featsieve as fs
from featsieve.data.order import centred_ranks
from featsieve.data.rows import RowMetadata
from featsieve.data.source import DataSource
from featsieve.learners.base import FoldData
from featsieve.learners.ridge import RidgeLearner
from featsieve.nn.hardware import Workers
from featsieve.selection.decision import (
    LossCurves,
    PathLosses,
    decide,
    size_to_try,
    typical_size,
)
from featsieve.selection.path import LearnerConfig
from featsieve.selection.settings import DEFAULTS, Settings
from featsieve.selection.step import Step
from featsieve.stats.uncertainty import baseline_p_value, block_mean


def size(*curves, tolerance=0.01, flexible=(True, True), rank_loss=None, error=0.0, rare=True):
    """Each loss is measured in two blocks, so that its gap to the lowest has this error."""

    def measured(means):
        means = np.array(means, dtype=float)
        spread = error * (means > means.min(axis=1, keepdims=True))
        return LossCurves(np.stack([means + spread, means - spread], axis=-1), np.ones(2))

    sizes, is_flexible = np.arange(1, len(curves[0]) + 1), np.array(flexible[: len(curves)])
    ranks = rank_loss and measured([rank_loss])
    return decide(PathLosses(sizes, is_flexible, measured(curves), ranks, (), rare), tolerance)


def test_the_tolerance_is_a_share_of_what_is_explained():
    assert size([0.8, 0.504, 0.5]) == 2
    assert size([0.8, 0.506, 0.5]) == 3
    assert size([0.8, 0.506, 0.5], tolerance=0.02) == 2


def test_the_error_may_rise_by_a_tenth_but_a_noise_free_target_has_a_floor():
    assert size([0.5, 0.0219, 0.02]) == 2
    assert size([0.5, 0.0225, 0.02]) == 3
    assert size([0.5, 0.0009, 0.0]) == 2


def test_a_cap_that_one_row_could_break_is_not_broken():
    assert size([0.5, 0.024, 0.02], error=0.003) == 2
    assert size([0.5, 0.024, 0.02], error=0.001) == 3


def test_nothing_is_added_to_an_exact_fit():
    assert size([0.0005, 0.0005, 0.0005], [0.02, 0.019, 0.015]) == 1


def test_each_competent_learner_gets_what_it_needs():
    early, late, poor = [0.5, 0.5, 0.5], [0.7, 0.6, 0.55], [0.9, 0.8, 0.7]
    assert (size(early, late), size(early, poor)) == (3, 1)
    assert size(early, late, flexible=(True, False)) == 1
    assert size(early, [0.7, 0.5, 0.4], flexible=(True, False)) == 3


def test_with_a_rare_class_auc_has_a_say():
    assert size([0.7, 0.7, 0.7], rank_loss=[0.6, 0.2, 0.2]) == 2


def test_with_even_classes_auc_has_a_say_only_where_it_is_clearly_lower():
    flat, rank_loss = [0.7, 0.7, 0.7], [0.6, 0.22, 0.2]
    assert size(flat, rank_loss=rank_loss, error=0.002, rare=False) == 3
    assert size(flat, rank_loss=rank_loss, error=0.015, rare=False) == 2
    assert size(flat, rank_loss=rank_loss, error=0.015, rare=True) == 3


def test_a_noisy_curve_that_still_falls_is_not_cut_short():
    assert size([0.4, 0.24, 0.17, 0.14, 0.12, 0.107, 0.095, 0.083, 0.07], error=0.02) == 8


def test_a_lucky_best_does_not_count_but_a_clear_one_does():
    curve = [0.9, 0.6, 0.5, 0.5, 0.5, 0.5, 0.5, 0.5, 0.5, 0.5, 0.5, 0.5, 0.48]
    assert size(curve, error=0.02) == 3
    assert size(curve, error=0.002) == 13


@pytest.mark.parametrize(("error", "expected"), [(0.0, 11), (0.02, 17)])
def test_a_dip_at_one_size_counts_only_if_it_is_clear(error, expected):
    sizes = np.array([6, 8, 11, 15, 20, 26, 34, 45])
    means = np.array([0.56, 0.54, 0.499, 0.515, 0.5, 0.5, 0.5, 0.5])
    luck = error * (sizes == 11)
    curves = LossCurves(np.stack([means + luck, means - luck], axis=-1)[None], np.ones(2))
    assert typical_size(PathLosses(sizes, np.array([True]), curves), 0.01) == expected


def exact_losses(sizes, means):
    sums = np.repeat(np.reshape(means, (1, -1, 1)), 2, axis=2)
    return PathLosses(np.array(sizes), np.array([True]), LossCurves(sums, np.ones(2)))


def test_the_size_is_read_off_between_the_measured_ones():
    losses = exact_losses([4, 16, 64, 256], [0.9, 0.51, 0.5, 0.5])
    assert typical_size(losses, 0.0101) == 32  # Halfway in loss, and so in log size.
    assert decide(losses, 0.0101) == 64  # Until 32 has been measured.


def test_an_amount_of_money_is_one_that_was_measured():
    assert typical_size(exact_losses([0.0, 16.0, 64.0], [0.9, 0.51, 0.5]), 0.01) == 64


def test_measuring_more_sizes_on_the_same_curve_barely_moves_the_choice():
    def choice(sizes):
        means = 0.4 + 0.6 / sizes
        noise = 0.05 * np.log(sizes)[:, None] * [1, -1] * (sizes < 100)[:, None]
        curves = LossCurves((means[:, None] + noise)[None], np.ones(2))
        return typical_size(PathLosses(sizes, np.array([True]), curves), 0.01)

    coarse = np.unique(np.geomspace(1, 100, 14).round().astype(int))
    assert choice(np.union1d(coarse, range(26, 34))) == pytest.approx(choice(coarse), abs=1)


@settings(derandomize=True, deadline=None)
@example([1, 1, 0.0778, 0.0753], 0.0031)
@given(st.lists(st.floats(0.01, 1), min_size=2, max_size=12), st.floats(0.001, 0.1))
def test_without_noise_the_promise_holds_for_the_returned_size(curve, tolerance):
    curve, sizes = np.sort(curve)[::-1], 2 ** np.arange(len(curve))
    best, loss = curve[-1], curve[sizes == decide(exact_losses(sizes, curve), tolerance)]
    assert loss - best <= tolerance * (1 - best) + 1e-9
    assert loss - best <= max(10 * tolerance * best, tolerance / 10) + 1e-9


@settings(derandomize=True, deadline=None)
@given(st.lists(st.floats(0, 1), min_size=1, max_size=20), st.floats(0, 0.5))
def test_on_a_falling_curve_more_tolerance_never_keeps_more(losses, tolerance):
    curve = sorted(losses, reverse=True)
    assert size(curve, tolerance=tolerance + 0.1) <= size(curve, tolerance=tolerance)


def test_finer_steps_lie_between_the_choice_and_the_size_below():
    sizes = np.array([1, 2, 12, 16])
    assert [size_to_try(sizes, chosen) for chosen in sizes] == [None, None, 7, 14]


def test_a_size_between_the_coarse_steps_is_found():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2000, 40))  # The coarse steps go from 16 to 12.
    assert len(kept(fs.FeatureSieve().fit(X, X[:, :13].sum(axis=1) + rng.normal(size=2000)))) == 13


def test_far_below_the_choice_sizes_are_halved_unless_a_number_was_asked_for():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2000, 24))
    y = X[:, :20].sum(axis=1) + rng.normal(size=2000)
    chosen, asked = (fs.FeatureSieve(n).fit(X, y).result_ for n in (None, 2))
    assert len(chosen.selected) == 20
    assert [one.size for one in chosen.sizes if one.size < 10] == [1, 3, 6]
    assert [one.size for one in asked.sizes if one.size < 10] == [1, 2, 3, 4, 6, 8]


@pytest.mark.parametrize("n_groups", [3, 6, 13])
def test_few_groups_with_their_own_levels_hide_no_signal(n_groups, seed):
    X, y = simple_table(seed, 390)
    group = np.arange(390) % n_groups
    y = y + np.random.default_rng(seed).normal(size=n_groups)[group]
    assert kept(fs.FeatureSieve().fit(X, y, groups=group)) >= {"a", "b"}
    assert fs.perturbation_importance(X, y, groups=group).believable


def test_a_weekly_cycle_is_signal_in_time():
    date = pd.date_range("2020", periods=900)
    noise = np.random.default_rng(0).normal(size=(2, 900))
    X, y = pd.DataFrame({"date": date, "noise": noise[0]}), 8 * (date.day_of_week > 4) + noise[1]
    assert kept(fs.FeatureSieve().fit(X, y, time=date)) == {"date"}


def test_leave_one_out_keeps_signal_and_not_noise():
    X, y = simple_table(n_rows=30)
    sieve = fs.FeatureSieve(cv=LeaveOneOut(), estimator=LinearRegression())
    assert kept(sieve.fit(X, y)) >= {"a", "b"}
    assert kept(sieve.fit(X.drop(columns=["a", "b"]), y)) == set()


def test_weights_reach_every_learner():
    X, _ = simple_table(n_rows=1000)
    heavy = np.arange(1000) % 2 == 0
    facts = RowMetadata(sample_weight=np.where(heavy, 1000, 1))
    dataset = DataSource(X, np.where(heavy, X.a, X.b), facts).dataset()
    everything = np.arange(5)
    folds = [FoldData(dataset, fold, everything) for fold in dataset.folds]
    with Workers(1) as workers:
        learners = LearnerConfig(workers).learners(dataset, folds)
        step = Step.train(dataset, learners, [everything] * 5, workers)
    assert len(step.loss) == 3
    losses = step.loss.sum(axis=1) / dataset.rows.weights.sum()
    assert (losses < 0.1).all()  # Without weights, about 0.5.


def ridge_step(dataset):
    features = np.arange(len(dataset.features))
    ridge = RidgeLearner(dataset, [FoldData(dataset, fold, features) for fold in dataset.folds])
    with Workers(1) as workers:
        return Step.train(dataset, [ridge], [features] * len(dataset.folds), workers)


def test_the_rank_loss_has_the_auc_and_its_bootstrap_error():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1500, 2))
    y = X[:, 0] + rng.normal(size=1500) > 0
    dataset = DataSource(X, y, RowMetadata()).dataset()
    step = ridge_step(dataset)
    rows = dataset.splits.held_out
    found = block_mean(step.rank_loss[0], dataset.rows.block_sums(dataset.rows.weights[rows], rows))
    truth, scores = dataset.target.values[rows], step.each[0, :, 0]
    samples = [roc_auc_score(truth[at], scores[at]) for at in rng.integers(1500, size=(200, 1500))]
    assert found.value == pytest.approx(2 * (1 - roc_auc_score(truth, scores)))
    assert found.error == pytest.approx(2 * np.std(samples), rel=0.2)


def test_thousands_of_levels_help_and_as_many_of_noise_do_not():
    rng = np.random.default_rng(0)
    shop, other, x = *rng.integers(1500, size=(2, 12_000)), rng.normal(size=12_000)
    y = rng.normal(size=1500)[shop] + np.sin(2 * x) * 3 + 0.3 * rng.normal(size=12_000)
    X = pd.DataFrame({"shop": pd.Categorical(shop), "other": pd.Categorical(other), "x": x})
    result = fs.FeatureSieve().fit(X, y).result_
    assert (result.selected, result.score.value > 0.94) == (("shop", "x"), True)


def test_a_heavy_tail_is_followed_as_well_as_by_a_straight_line():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"delay": rng.lognormal(0, 1.3, 5000), "noise": rng.normal(size=5000)})
    y = X.delay + rng.normal(size=5000)
    line = cross_val_score(LinearRegression(), X, y).mean()
    assert fs.FeatureSieve().fit(X, y).result_.score.value > line - 0.03


def test_the_ridge_follows_a_drift_past_the_training_rows_but_not_a_wild_value():
    rng, time = np.random.default_rng(0), np.arange(900)
    price = time / 300 + rng.normal(size=900)
    X = pd.DataFrame({"price": price, "cost": price + 0.1 * rng.normal(size=900)})
    y = 10 * (X.price - X.cost) + 0.2 * rng.normal(size=900)  # At best, 4% is left unexplained.
    X.loc[899] = 1e9, 2e9
    assert ridge_step(DataSource(X, y, RowMetadata(time=time)).dataset()).mixed_loss < 0.06


def test_among_near_twins_the_ridge_ranks_those_that_serve_it_but_among_noise_barely_votes():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 1)) + 0.05 * rng.normal(size=(300, 60))

    def importances(y):
        dataset = DataSource(X, y, RowMetadata()).dataset()
        (fits,) = ridge_step(dataset).fits
        return pd.Series(np.mean([fit.importances for fit in fits], axis=0), dataset.features)

    found = importances(
        X[:, 2:].mean(axis=1) + 2 * (X[:, 0] - X[:, 1]) + 0.1 * rng.normal(size=300)
    )
    assert found[["x0", "x1"]].min() > 3 * found.drop(["x0", "x1"]).max() > 0
    assert importances(rng.normal(size=300)).sum() < 0.02


@pytest.mark.parametrize("kind", ["amount", "class"])
@pytest.mark.slow
def test_a_rare_flag_that_the_sample_barely_holds(kind):
    rng, n = np.random.default_rng(0), 300_000
    X = pd.DataFrame({"a": rng.normal(size=n), "noise": rng.normal(size=n)})
    X["flag"] = rng.permutation(n) < 45
    y = X.a + 40 * X.flag + rng.normal(size=n)
    y = y if kind == "amount" else (rng.random(n) < 2e-4 * np.exp(1.5 * X.a)) | X.flag
    assert kept(fs.FeatureSieve().fit(X, y)) == {"a", "flag"}


@pytest.mark.slow
def test_screening_sees_a_u_shape_and_a_band():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(600, 5000))
    y = X[:, 7] ** 2 + 3 * (np.abs(X[:, 9]) < 0.6) + 0.3 * rng.normal(size=600)
    assert kept(fs.FeatureSieve(cv=3).fit(X, y)) >= {"x7", "x9"}


def test_needed_agrees_with_a_refit():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(3000, 4)), columns=["alone", "area", "cars", "shared"])
    X["cars"] = X.area + 0.03 * X.cars
    X["shared"] = 0.7 * X.shared + 0.7 * X.alone
    y = X.alone + X.area + X.cars + X.shared + rng.normal(size=3000)
    rows = rows_of(fs.FeatureSieve(4).fit(X, y).result_)

    def score(columns):
        return cross_val_score(LinearRegression(), columns, y).mean()

    refit = [score(X) - score(X.drop(columns=name)) for name in X]
    assert list(rows.loss_without) == pytest.approx(refit, abs=0.01)
    assert list(rows.verdict) == ["needed", "uncertain", "uncertain", "needed"]


def test_what_the_others_make_up_for_in_a_curved_way_is_not_needed():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.uniform(0.2, 2, size=(3000, 3)), columns=["weight", "height", "age"])
    X["ratio"] = X.weight / X.height
    y = np.log(X.ratio) + X.age + 0.4 * rng.normal(size=3000)
    rows = rows_of(fs.FeatureSieve(4).fit(X, y).result_)
    assert list(rows.verdict) == ["uncertain", "uncertain", "needed", "uncertain"]


@pytest.mark.parametrize("name", ["ames_housing", "segment"])
@pytest.mark.slow
def test_on_real_data_other_trees_miss_what_is_needed(real_data, name):
    X = pd.read_parquet(real_data / "tables" / f"{name}.parquet")
    y = X.pop("target")
    y = np.log(y) if name == "ames_housing" else y
    X = X.select_dtypes("number")
    rows = rows_of(fs.FeatureSieve().fit(X, y).result_).query("kept")
    trees = (LGBMRegressor if name == "ames_housing" else LGBMClassifier)(n_estimators=50)
    scoring = "r2" if name == "ames_housing" else "neg_brier_score"

    def score(columns):
        folds = KFold(5, shuffle=True, random_state=0)
        model = trees.set_params(verbose=-1, n_jobs=1)
        return cross_val_score(model, X[columns], y, cv=folds, scoring=scoring).mean()

    whole, needed = score(rows.index), rows.index[rows.verdict == "needed"]
    losses = [whole - score(rows.index.drop(feature)) for feature in needed]
    assert len(needed) >= 2 and np.mean(np.greater(losses, 0)) > 0.8


def test_stand_ins_carry_half_and_may_be_curved():
    X, y = simple_table(n_rows=1500)
    X = X.assign(square=X.a**2, loose=X.b + 1.5 * X.noise0, copy=X.b + 0.2 * X.noise1)
    rows = rows_of(fs.FeatureSieve().fit(X.drop(columns=["noise0", "noise1"]), y).result_)
    assert list(rows.verdict[["square", "loose", "copy"]]) == ["redundant", "weak", "redundant"]
    assert (rows.stand_ins.square, rows.stand_ins.b) == (["a"], ["copy"])
    assert "`copy` could replace it" in rows.reason.b


@pytest.mark.parametrize("kind", ["time", "groups"])
def test_noise_that_is_shared_between_rows_is_not_said_to_correlate(kind):
    rng = np.random.default_rng(0)
    shared = lfilter([1], [1, -0.97], rng.normal(size=(900, 16)), axis=0) / 4
    facts = {"time": np.arange(900)}
    if kind == "groups":
        facts = {"groups": np.arange(900) // 30}
        shared = rng.normal(size=(30, 16))[facts["groups"]]
    X = pd.DataFrame(shared[:, 1:]).add_prefix("noise").assign(real=rng.normal(size=900))
    rows = rows_of(fs.FeatureSieve().fit(X, 2 * X.real + shared[:, 0], **facts).result_)
    assert (rows.verdict.drop("real") != "irrelevant").sum() <= 1


def test_sizes_and_top_both_count_columns():
    X, y = simple_table(n_noise=4)
    result = fs.FeatureSieve(feature_groups={"pair": ["a", "noise0", "noise1"]}).fit(X, y).result_
    assert [one.size for one in result.sizes] == [3, 4, 5, 6]
    assert result.top(3) == ["a", "noise0", "noise1"]


def test_features_whose_place_is_in_doubt_are_named():
    X, y = simple_table()
    result = (
        fs.FeatureSieve(4).fit(X.assign(**simple_table(1, n_noise=15)[0].iloc[:, 5:]), y).result_
    )
    assert "repeated 5 times" in result.setting.validation
    assert result.in_doubt and all(name.startswith("noise") for name in result.in_doubt)
    assert f"`{result.in_doubt[-1]}`" in result.summary().trust.split("In doubt")[1]


def test_what_grows_with_time_cannot_replace_a_weekday():
    rng, days = np.random.default_rng(0), pd.date_range("2021", periods=500)
    X = pd.DataFrame({"day": days, "odometer": rng.random(500).cumsum()})
    rows = rows_of(
        fs.FeatureSieve().fit(X, 5 * (days.day_of_week > 4) + rng.normal(size=500)).result_
    )
    assert rows.kept.day and not rows.stand_ins.day


def test_groups_of_very_different_scales_hide_no_signal():
    rng, firm = np.random.default_rng(0), np.repeat(np.arange(10), 20)
    x = rng.normal(size=200)
    y = (x + rng.normal(size=200) + 2 * rng.normal(size=10)[firm]) * np.geomspace(1, 300, 10)[firm]
    predictions = x * np.geomspace(1, 300, 10)[firm]
    p_value = baseline_p_value(
        predictions[:, None],
        centred_ranks(y[:, None]),
        np.ones(200),
        groups=firm,
        cross_validated=True,
    )
    assert p_value < 0.01


def test_resampling_steadies_the_size_where_a_flat_stretch_is_nearly_enough():
    sizes, found = np.unique(np.geomspace(1, 60, 16).round().astype(int)), []
    means = np.select([sizes < 3, sizes < 30], [0.6, 0.412], 0.4)
    for rng in map(np.random.default_rng, range(60)):
        sums = means[:, None] + 0.025 * rng.normal(size=(len(sizes), 50)).cumsum(axis=0)
        losses = PathLosses(sizes, np.array([True]), LossCurves(sums[None], np.ones(50)))
        found.append(
            [typical_size(losses, 0.01, one) for one in (DEFAULTS, Settings(resampling=0))]
        )
    averaged, single = np.log(found).std(axis=0)
    assert averaged < 0.9 * single


def test_the_average_never_lands_on_a_size_that_is_clearly_worse(monkeypatch):
    monkeypatch.setattr("featsieve.selection.decision.typical_size", lambda *_: 2)
    sums = np.repeat([[[0.9], [0.6], [0.4], [0.4]]], 5, axis=2)
    losses = PathLosses(np.array([1, 2, 3, 4]), np.array([True]), LossCurves(sums, np.ones(5)))
    assert decide(losses, 0.01) == 3
