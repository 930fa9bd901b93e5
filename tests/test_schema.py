"""What columns are taken for, and which rows are kept together."""

import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from planted import kept, rows_of, simple_table
from planted_maps import planted_map
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline

import featsieve as fs
from featsieve.data.source import DataSource
from featsieve.diagnostics import diagnose

pytestmark = pytest.mark.usefixtures("brief_training")


def select(X, y, **options):
    return fs.FeatureSieve(**options).fit(X, y).result_


def dataset(X, y, **options):
    return DataSource(X, y, **options).dataset()


@pytest.mark.parametrize(
    ("name", "values", "is_id"),
    [
        ("n", 5000 + np.arange(400), True),
        ("n", np.random.default_rng(0).permutation(400), True),
        ("userid", np.arange(400) ** 3, True),
        ("Customer Number", np.arange(400) ** 3, True),
        ("id", np.r_[0, np.arange(399)], False),
        ("vintage", 1620 + np.arange(400), False),
        ("grams", 1000 + 10 * np.arange(400), False),
        ("floor_area", np.sort(np.random.default_rng(0).choice(500, 400, replace=False)), False),
        ("heat_index", np.arange(400) ** 3, False),
        ("amount_paid", np.arange(400) ** 3, False),
        ("rowing_distance", np.arange(400) ** 3, False),
    ],
)
def test_what_counts_as_an_identifier(name, values, is_id):
    assert (
        name in dataset(pd.DataFrame({name: values}), np.arange(400) % 2).schema.set_aside
    ) == is_id


def test_a_count_and_a_constant_are_judged_on_all_rows():
    X, y = simple_table(n_rows=5000)
    X = X.assign(line=range(5000), even=np.arange(5000) * 2, rare=X.index == 7, same=1)
    sample = DataSource(X, y.mask(X.index % 3 == 1)).dataset(500)
    assert set(sample.schema.set_aside) == {"line", "same"}


@pytest.mark.slow
def test_an_identifier_that_predicts_is_named_first_and_can_be_included(command, tmp_path):
    X, y = simple_table()
    X, y = X.assign(week=range(300)), y + np.arange(300) / 20
    assert select(X, y).warnings[0].startswith("`week` was set aside as an identifier, but")
    assert select(X[["week"]], y).warnings[0].startswith("`week` was set aside")
    assert select(X, y, always_keep="week").score.value > 0.95
    assert select(X, y - X.week / 20).warnings == ()
    X.assign(y=y).to_csv(tmp_path / "t.csv", index=False)
    command("select", tmp_path / "t.csv", "--target=y", "--type=week=number", "--out", tmp_path)
    assert fs.load(tmp_path).selected == ("a", "b", "week")


@settings(derandomize=True, deadline=None, max_examples=6)
@given(st.sampled_from([0.001, 2.54, 5, 1000]), st.sampled_from([0, 32, -273.15]))
@pytest.mark.slow
def test_units_never_change_the_answer(scale, offset):
    X, y = simple_table()
    X["dose"] = np.sort(np.random.default_rng(0).choice(450, 300, replace=False))
    y = y + X.dose / 100
    expected, found = (
        rows_of(select(X.assign(dose=d), y)) for d in (X.dose, X.dose * scale + offset)
    )
    assert expected.verdict.dose == "needed"
    assert list(found.verdict) == list(expected.verdict)
    np.testing.assert_allclose(found.contribution, expected.contribution, atol=2e-3)


def test_each_column_has_its_type():
    X, y = simple_table(n_noise=0)
    shop = np.arange(300) % 140
    X = X.assign(
        code=[f"{i:04}" for i in shop],
        shop=pd.Categorical(shop),
        grade=pd.Categorical(shop / 2),
        digits=shop.astype(str),
        day=pd.to_datetime(shop, unit="D"),
        typed_day=pd.to_datetime(shop, unit="D").strftime("%d/%m/%Y"),
    )
    expected = ["number"] * 2 + ["category"] * 3 + ["number", "date", "date"]
    assert list(select(X, y).to_frame().type) == expected


@pytest.mark.parametrize("n_classes", [2, None])
def test_a_joined_lookup_table_is_not_copies(n_classes):
    rng = np.random.default_rng(0)
    towns = pd.DataFrame(rng.normal(size=(300, 4))).assign(noise=0)
    town = rng.integers(300, size=1500)
    y = towns[0].to_numpy()[town] + rng.normal(size=1500)
    for X in (towns.iloc[town], towns.iloc[town].assign(noise=rng.normal(size=1500))):
        assert dataset(X, y > 0 if n_classes else y).rows.units.max() == 1499


@pytest.mark.parametrize("stamp", ["none", "date", "batch", "both"])
def test_copies_share_a_fold_whatever_their_stamp(stamp):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(np.tile(rng.normal(size=(100, 4)), (3, 1))).add_prefix("x")
    if stamp in ("date", "both"):
        X["loaded"] = pd.to_datetime(rng.integers(10**9, size=300), unit="s")
    if stamp in ("batch", "both"):
        X["batch"] = np.arange(300) // 100
    found = dataset(X, np.tile(rng.integers(2, size=100), 3))
    assert pd.Series(found.rows.units).groupby(found.rows.source_rows % 100).nunique().max() == 1


def lags(kind):
    rng = np.random.default_rng(0)
    series = pd.DataFrame(rng.normal(size=(500, 2)).cumsum(axis=0), columns=["heat", "load"])
    if kind == "counts":
        series = pd.DataFrame({"sales": rng.poisson(20, 500)})
    steps = {"three": [1, 2, 3], "uneven": [1, 2, 3, 7, 14]}.get(kind, range(1, 13))
    X = pd.concat([series.shift(k).add_suffix(f"_lag{k}") for k in steps], axis=1)
    X.insert(0, "other", rng.normal(size=500))
    return X.to_numpy() if kind == "array" else X


@pytest.mark.parametrize("kind", ["frame", "array", "counts", "three", "uneven"])
def test_lag_columns_are_tested_forward(kind):
    found = dataset(lags(kind), np.random.default_rng(1).normal(size=500))
    place = found.rows.source_rows
    for fold in found.folds:
        assert np.quantile(place[fold.train], 0.8) < np.quantile(place[fold.test], 0.2)


def test_lags_that_many_rows_share_are_a_joined_table():
    X = (
        lags("frame")[20:70]
        .sample(400, replace=True, random_state=0)
        .assign(other=np.arange(400) / 7)
    )
    assert dataset(X, np.sin(X.other)).splits.description == "5 stratified folds"


def test_shuffled_lag_rows_are_still_found():
    X = lags("frame").sample(frac=0.8, random_state=0)
    assert "overlapping windows" in dataset(X, X.other).notes[0]


@pytest.mark.parametrize("kind", ["ranks", "scale", "pixels"])
def test_columns_that_only_share_values_are_no_lags(kind):
    values = np.random.default_rng(0).random((500, 20))
    X = {"ranks": values.argsort(0) / 2, "scale": values // 0.2, "pixels": values // 0.004}[kind]
    assert dataset(X, values[:, 0]).splits.description == "5 stratified folds"


@pytest.mark.parametrize("n_rounds", [1, 3])
def test_each_activity_is_trained_on(n_rounds):
    label = np.tile(np.repeat(np.arange(5), 400), n_rounds)
    series = np.random.default_rng(0).normal(size=(len(label), 2))
    X = np.lib.stride_tricks.sliding_window_view(series, 10, axis=0)[::5]
    found = dataset(X, label[5::5][: len(X)], feature_axis=1)
    assert "overlapping windows" in found.notes[0]
    assert all(len(set(found.target.values[fold.train])) == 5 for fold in found.folds)


@pytest.mark.parametrize("where", ["column", "index", "count", "year"])
def test_an_order_along_which_the_score_collapses_is_named(where):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(800, 4)).cumsum(axis=0)).add_prefix("walk")
    y = np.convolve(rng.normal(size=829), np.ones(30), "valid") + 2 * rng.normal(size=800)
    days = pd.date_range("2021", periods=800)
    X = {"column": X.assign(day=days), "index": X.set_axis(days), "count": X.assign(n=range(800))}
    X["year"] = X["count"].rename(columns={"n": "Year"}).assign(Year=1950 + np.arange(800) // 12)
    assert any("follow each other" in text for text in diagnose(dataset(X[where], y)))
    season = np.sin(np.arange(800) / 9)
    honest = X[where].assign(heat=season)
    assert not diagnose(dataset(honest, season + rng.normal(size=800) / 2))


@pytest.mark.parametrize("library", [pd.DataFrame, pl.from_pandas])
def test_a_kept_date_names_its_parts_and_hands_them_over(library, command, tmp_path):
    X, y = simple_table(n_rows=1500, n_noise=1)
    seconds = np.random.default_rng(0).integers(10**8, size=1500)
    sold = pd.Series(pd.to_datetime(seconds, unit="s"))
    X, y = X.assign(sold=sold), y + 3 * (sold.dt.day_of_week > 4) + 2 * (sold.dt.hour > 17)
    result = select(library(X), y)
    row = rows_of(result).loc["sold"]
    assert row.date_parts == ["time of day", "weekday"]
    assert "time of day and weekday" in row.reason
    found = result.transform(library(X), date_parts=True)
    assert list(found.columns) == ["a", "b", "sold", "sold_time_of_day", "sold_weekday"]
    assert list(found["sold_weekday"]) == list(sold.dt.day_of_week)
    result.save(tmp_path / "result.json")
    X.to_csv(tmp_path / "t.csv", index=False)
    command("apply", tmp_path, tmp_path / "t.csv", "--date-parts", "--out", tmp_path / "o.csv")
    assert list(pd.read_csv(tmp_path / "o.csv").sold_time_of_day // 1) == list(sold.dt.hour)


def test_warnings_show_inside_a_pipeline_and_in_each_method():
    X, y = simple_table()
    leaky = X.assign(later=y)
    pipeline = make_pipeline(fs.FeatureSieve(), Ridge())
    for run in (
        pipeline.fit,
        fs.FeatureX(Ridge()).fit,
        fs.perturbation_importance,
        fs.bottleneck_importance,
    ):
        with pytest.warns(fs.DataWarning, match="Likely leak: `later`"):
            run(leaky, y)
    with warnings.catch_warnings(action="error", category=fs.DataWarning):
        assert kept(pipeline.fit(X, y)[0]) == {"a", "b"}


def test_a_column_that_follows_from_the_class_is_a_leak_but_a_strong_cause_is_not():
    X, y = simple_table(n_rows=1500)
    rng, accepted = np.random.default_rng(0), y > -1
    spent = accepted * (rng.random(1500) > 0.04) * rng.exponential(size=1500)
    assert diagnose(dataset(X.assign(spent=spent), accepted))[0].startswith("Likely leak: `spent`")
    assert not diagnose(dataset(X.assign(test=y + rng.normal(size=1500) / 2.5), accepted))


@pytest.mark.parametrize(
    ("name", "target", "leaks"),
    [("flchain", "death", ["chapter"]), ("credit_card", "card", ["expenditure", "share"])],
)
def test_real_leaks(real_data, name, target, leaks):
    table = pd.read_parquet(real_data / "outcomes" / f"{name}.parquet")
    found = diagnose(dataset(table.drop(columns=target), table[target]))
    assert sorted(text.split("`")[1] for text in found) == leaks
    assert all(text.startswith("Likely leak") for text in found)


@pytest.mark.parametrize(
    ("marks", "share", "are_gaps"),
    [([-9999, -999], 0.1, True), ([9999], 0.1, True), ([9999], 0.7, False)],
)
@pytest.mark.slow
def test_nines_on_a_map_are_gaps_only_as_exceptions(marks, share, are_gaps):
    features, target = planted_map(n_times=200, shape=(1, 2))
    rng, name = np.random.default_rng(0), features.columns[3]
    is_marked = rng.random(len(features)) < share
    features[name] = features[name].mask(is_marked, rng.choice(marks, len(features)))
    notes = fs.spatial.importance(features, target).notes
    assert sum("for a missing value" in note for note in notes) == are_gaps * len(marks)


def test_a_date_that_fills_in_a_smooth_target_is_drift_and_no_leak():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"day": pd.date_range("2021", periods=600), "stock": np.arange(600.0) ** 1.1})
    y = np.sin(np.arange(600) / 100) + rng.normal(size=600) / 50
    X["price"] = y + rng.normal(size=600) / 4
    assert not any("leak" in text for text in diagnose(dataset(X, y)))
    found = diagnose(dataset(X.assign(tax=y * 0.2), y))
    assert found[0].startswith("Likely leak: `tax`")


@pytest.mark.parametrize("library", [pd.DataFrame, pl.from_pandas])
def test_the_column_given_as_groups_is_no_feature(library):
    rng = np.random.default_rng(0)
    chick = np.repeat(np.arange(48), 8)
    X = library(pd.DataFrame({"chick": chick, "diet": chick // 12, "day": np.tile(range(8), 48)}))
    y = 2 * (chick // 12) + np.asarray(X["day"]) + rng.normal(size=384)
    result = fs.FeatureSieve().fit(X, y, groups=X["chick"]).result_
    assert result.selected == ("diet", "day") and not result.warnings
    assert rows_of(result).verdict.chick == "identifier"
    forced = fs.FeatureSieve(always_keep=["chick"]).fit(X, y, groups=X["chick"]).result_
    assert rows_of(forced).contribution.notna().chick
