"""FeatureSieve against planted truth."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from planted import NEEDED, TWINS, kept, mixed_table, rows_of, simple_table
from sklearn.model_selection import GroupKFold, KFold, PredefinedSplit, TimeSeriesSplit

import featsieve as fs
from featsieve.data.source import DataSource


@pytest.mark.parametrize("task", ["regression", "binary", "multiclass"])
def test_finds_planted_features_and_names_the_twin(task, seed):
    result = fs.FeatureSieve(random_state=seed).fit(*mixed_table(seed, task, n_noise=50)).result_
    rows = rows_of(result)
    assert result.setting.task == task
    assert set(rows.verdict[NEEDED]) == {"needed"}
    assert sorted(rows.verdict[TWINS]) == ["needed", "redundant"]
    spare, twin = sorted(TWINS, key=rows.kept.get)
    assert rows.stand_ins[spare] == [twin]
    assert rows.reason[spare] == f"Dropped: 100% predictable from `{twin}`, which is kept."
    assert rows.kept.filter(like="noise").mean() <= 0.02
    groups = [set(group.members) for group in result.groups]
    assert groups == [set(TWINS), {f"noise{i}" for i in range(10)}]


def test_three_yes_no_columns(seed):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.random((600, 3)) < 0.5, columns=["a", "b", "c"])
    y = X.a ^ X.b ^ (rng.random(600) < 0.05)
    result = fs.FeatureSieve(random_state=seed).fit(X, y).result_
    assert list(result.to_frame().verdict) == ["needed", "needed", "irrelevant"]
    assert "copies" not in result.setting.validation


def test_shuffled_target_keeps_nothing_and_says_why(full):
    results = []
    for run in range(20 if full else 2):
        X, y = mixed_table(run, "binary" if run % 2 else "regression", n_rows=500, n_noise=15)
        results.append(fs.FeatureSieve().fit(X, np.random.default_rng(run).permutation(y)).result_)
    empty = [result for result in results if not result.selected]
    assert len(empty) >= 0.95 * len(results)
    assert "No model beat guessing" in repr(empty[0])
    assert empty[0].score.value == empty[0].setting.guessing
    assert empty[0].transform(X).shape == (500, 0)


def test_numbers_match_the_planted_model():
    X, y = simple_table(n_rows=3000)
    result = fs.FeatureSieve().fit(X, y).result_
    rows, variance = rows_of(result), 4 + 2.25 + 0.09
    assert rows.contribution.a == pytest.approx(2 * 4 / variance, rel=0.1)
    assert rows.contribution.b == pytest.approx(2 * 2.25 / variance, rel=0.1)
    assert rows.label_correlation.b == pytest.approx(X.b.corr(y, method="spearman"))
    assert rows.loss_without.a == pytest.approx(4 / variance, rel=0.1)
    assert f"loses {100 * rows.loss_without.a:.1f} points" in rows.reason.a
    assert result.score.value == pytest.approx(1 - 0.09 / variance, abs=0.01)
    sizes = result.to_frame(by="size").set_index("size").score
    assert sizes[1] == pytest.approx(4 / variance, abs=0.03)
    assert sizes[5] == result.score_all.value
    assert result.top(1) == ["a"]
    curve = result.to_frame(by="point").query("feature == 'a'")[2:-2]
    assert np.polyfit(curve.value, curve.prediction, 1)[0] == pytest.approx(2, rel=0.1)


def test_tolerance_decides_about_a_weak_feature():
    X, y = simple_table(n_rows=3000)
    y += 0.3 * X.noise0
    assert kept(fs.FeatureSieve(tolerance=0.002).fit(X, y)) == {"a", "b", "noise0"}
    rows = rows_of(fs.FeatureSieve(tolerance=0.2).fit(X, y).result_)
    assert rows.verdict.noise0 == "weak"
    assert 0.02 < rows.contribution.noise0 < 0.03 and rows.q_value.noise0 < 0.001


@pytest.mark.parametrize("count", [1, 3, 6])
def test_gives_exactly_the_number_asked_for(count):
    X, y = simple_table()
    sieve = fs.FeatureSieve(count).fit(X.assign(same=1), y)
    assert sieve.get_support().sum() == count
    assert set(["a", "b"][:count]) <= kept(sieve)
    assert sorted(sieve.ranking_) == [1] * count + list(range(2, 8 - count))


def test_forced_columns_and_groups():
    X, y = simple_table(n_noise=5)
    groups = {"pair": ["a", "noise1"], "idle": ["noise2", "noise3"]}
    sieve = fs.FeatureSieve(always_keep=["noise0", "same"], feature_groups=groups)
    rows = rows_of(sieve.fit(X.assign(same=1), y).result_)
    assert kept(sieve) == {"a", "noise1", "b", "noise0", "same"}
    assert rows.verdict.noise0 == rows.verdict.same == "forced"
    assert kept(fs.FeatureSieve(3, feature_groups=groups).fit(X, y)) == {"a", "noise1", "b"}
    assert kept(fs.FeatureSieve(1, feature_groups=groups).fit(X, y)) == {"b"}


@pytest.mark.parametrize("library", [pd.DataFrame, pl.from_pandas])
def test_raw_columns_work_and_keep_their_types(library):
    rng, n = np.random.default_rng(0), 1200
    X = pd.DataFrame(
        {
            "tiny": 1e-9 * rng.normal(size=n) + 5,
            "gaps": np.where(rng.random(n) < 0.3, np.inf, rng.normal(size=n)),
            "flag": rng.random(n) < 0.5,
            "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(700, size=n), "D"),
            "word": rng.choice(["x", "y", None], n),
            "idle": pd.Categorical(rng.choice(["p", "q"], n)),
        }
    )
    y = 1e9 * (X.tiny - 5) + 2 * np.isinf(X.gaps) + 2 * X.flag + 2 * (X.day.dt.day_of_week > 4)
    y = (y + 2 * X.word.isna()).mask(np.arange(n) < 7)
    frame = library(X)
    sieve = fs.FeatureSieve().fit(frame, y)
    assert kept(sieve) == set(X) - {"idle"}
    assert list(sieve.transform(frame).dtypes) == list(frame.dtypes)[:5]
    assert "Left out 7 rows with no target." in sieve.result_.notes


def test_weights_decide_what_is_kept():
    X, _ = simple_table(n_rows=1000)
    heavy = np.arange(1000) % 2 == 0
    y = np.where(heavy, X.a, X.b)
    assert kept(fs.FeatureSieve().fit(X, y)) == {"a", "b"}
    sieve = fs.FeatureSieve().fit(X, y, sample_weight=np.where(heavy, 1000, 1))
    assert kept(sieve) == {"a"}
    assert sieve.result_.score.value > 0.95


def test_scoring_and_cv_options():
    X, y = simple_table()
    result = fs.FeatureSieve(scoring="neg_mean_absolute_error", cv=KFold(3)).fit(X, y).result_
    assert result.setting.guessing == pytest.approx(-(y - y.mean()).abs().mean())
    assert result.setting.validation == "3 folds from the given splitter"
    sieve = fs.FeatureSieve(scoring="f1", cv=GroupKFold(4))
    assert 0.85 < sieve.fit(X, y > 0, groups=np.arange(300) // 10).result_.score.value < 1


@pytest.mark.parametrize(
    ("settings", "change", "message"),
    [
        ({}, lambda X, y: (X, y * 0), "constant"),
        ({}, lambda X, y: (X[:6], y[:6]), "Too few rows"),
        ({}, lambda X, y: (X, y[:50]), "y has 50 values, but X has 300 rows"),
        ({}, lambda X, y: (X.rename(columns={"b": "a"}), y), "duplicate column names: `a`"),
        ({}, lambda X, y: (X, y.astype(str) + "kg"), "300 classes"),
        ({}, lambda X, y: (np.zeros((300, 2, 2)), y), "feature_axis"),
        ({"always_keep": ["noise9"]}, None, "Did you mean `noise"),
        ({"n_features_to_select": 9}, None, "from 1 to 5"),
        ({"n_features_to_select": 1, "always_keep": ["a", "b"]}, None, "must always be kept"),
        ({"n_features_to_select": 1, "feature_groups": [[0, 1], [2, 3, 4]]}, None, "exactly 1"),
        ({"tolerance": -1}, None, "tolerance"),
        ({"task": "ranking"}, None, "must be one of"),
        ({"device": "cuda:7"}, None, "not available"),
    ],
)
def test_bad_input_names_the_cause(settings, change, message):
    data = change(*simple_table()) if change else simple_table()
    with pytest.raises(ValueError, match=message):
        fs.FeatureSieve(**settings).fit(*data)


def test_only_unusable_columns():
    X = pd.DataFrame({"same": 1, "empty": np.nan, "row": range(40)})
    result = fs.FeatureSieve().fit(X, np.arange(40) % 2).result_
    assert list(result.to_frame().verdict) == ["constant", "constant", "identifier"]
    assert "nothing to learn from" in result.to_html()


@pytest.mark.slow
def test_madelon(real_data):
    X = pd.read_parquet(real_data / "tables" / "madelon.parquet")
    result = fs.FeatureSieve().fit(X.drop(columns="target"), X.target).result_
    assert 5 <= len(result.selected) <= 20
    assert result.score_change.low > 0


def test_a_dropped_twin_has_a_curve_and_an_irrelevant_feature_has_none():
    X, y = simple_table()
    result = fs.FeatureSieve().fit(X.assign(twin=2 * X.a), y).result_
    drawn, verdict = set(result.to_frame(by="point").feature), rows_of(result).verdict
    assert {"a", "b", "twin"} <= drawn
    assert set(verdict.drop(list(drawn))) == {"irrelevant"}
    assert "irrelevant" not in set(verdict[list(drawn)])


def test_a_date_is_kept_for_its_weekday_and_a_random_one_is_not(seed):
    X, y = simple_table(seed, 1000)
    days = np.random.default_rng(seed).integers(3000, size=(2, 1000))
    sold, born = (pd.to_datetime(day, unit="D") for day in days)
    y = y + 2 * (sold.day_of_week > 4)
    assert kept(fs.FeatureSieve().fit(X.assign(sold=sold, born=born), y)) == {"a", "b", "sold"}


def test_a_splitter_counts_the_users_rows():
    X, y = simple_table(n_rows=400)
    cv = PredefinedSplit(np.arange(400) % 4)
    result = fs.FeatureSieve(cv=cv).fit(X, pd.Series(y).mask(np.arange(400) == 3)).result_
    assert result.setting.validation == "4 folds from the given splitter"
    sample = DataSource(X, y, cv=TimeSeriesSplit(2, test_size=50, gap=100)).dataset(200)
    for fold in sample.folds:
        train, test = (sample.rows.source_rows[rows] for rows in (fold.train, fold.test))
        assert test.min() - train.max() > 100 and np.ptp(test) < 50


def test_a_bad_scoring_fails_before_training(monkeypatch):
    monkeypatch.setattr("featsieve.selection.trial.fit_path", None)
    with pytest.raises(ValueError, match="rsquared"):
        fs.FeatureSieve(scoring="rsquared").fit(*simple_table())


@pytest.mark.parametrize(("share", "count"), [(1.0, 5), (np.float32(0.4), 2)])
def test_a_share_of_the_features(share, count):
    assert fs.FeatureSieve(share).fit(*simple_table()).n_features_ == count
