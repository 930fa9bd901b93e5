"""Answers that must not be fooled."""

import numpy as np
import pandas as pd
import pytest
from planted import kept, rows_of, simple_table

import featsieve as fs
from featsieve.data.rows import RowMetadata
from featsieve.data.source import DataSource


def test_ids_in_a_file_sorted_by_label_but_not_a_price():
    rng = np.random.default_rng(0)
    price = np.sort(rng.choice(np.arange(50_000, 90_000), 400, replace=False))
    X = pd.DataFrame(
        {
            "Unnamed: 0": np.arange(400),
            "line": np.arange(400) + 1000.0,
            "customerID": np.cumsum(rng.integers(1, 10**6, 400)),
            "email": [f"user{i}@example.org" for i in range(400)],
            "price": price,
        }
    )
    y = price + rng.normal(0, 4000, 400) > 70_000
    assert list(fs.FeatureSieve().fit(X, y).result_.to_frame().verdict) == ["identifier"] * 4 + [
        "needed"
    ]
    for rank in (fs.perturbation_importance, fs.bottleneck_importance):
        assert list(rank(X, y).to_frame().importance > 0) == [False] * 4 + [True]


@pytest.mark.parametrize("width", [2, 10])
def test_repeated_rows_with_a_random_label(width, seed):
    rng = np.random.default_rng(seed)
    X, y = np.tile(rng.normal(size=(120, width)), (6, 1)), np.tile(rng.integers(2, size=120), 6)
    assert kept(fs.FeatureSieve().fit(X, y)) == set()
    assert not fs.perturbation_importance(X, y).believable


def test_a_category_of_noise_with_many_levels(seed):
    X, y = simple_table(seed, 1500)
    X["code"] = [f"c{i}" for i in np.random.default_rng(seed).integers(200, size=1500)]
    assert kept(fs.FeatureSieve().fit(X, y > 0)) == {"a", "b"}
    assert kept(fs.FeatureSieve().fit(X[["code"]], y > 0)) == set()


def test_few_rows_and_many_noise_columns(seed):
    X = np.random.default_rng(seed).normal(size=(60, 5000))
    result = fs.FeatureSieve().fit(X, np.arange(60) % 2).result_
    assert (result.selected, result.score.value) == ((), 0.5)
    # Three standard errors of a cross-validated AUC on 60 rows. Screening on all rows gives 1.
    assert abs(result.score_all.value - 0.5) < 0.32


def subjects_table(seed):
    rng, who = np.random.default_rng(seed), np.repeat(np.arange(80), 15)
    dose, height, birthday, own_level = rng.normal(size=(4, 80))[:, who]
    X = pd.DataFrame(
        {"dose": dose, "height": height, "birthday": birthday, "hours": rng.normal(size=1200)}
    )
    return X, 1.5 * dose + X.hours + own_level + 0.2 * rng.normal(size=1200), who


def test_with_groups_only_real_subject_effects_are_needed(seed):
    """Among 80 subjects, a noise column can seem to help by a point or two."""
    X, y, who = subjects_table(seed)
    sieve = fs.FeatureSieve().fit(X.assign(name=[f"n{i}" for i in who]), y, groups=who)
    assert {row.feature for row in sieve.result_.features if row.verdict == "needed"} == {
        "dose",
        "hours",
    }
    assert "name" not in kept(sieve)


@pytest.mark.parametrize("name", ["patient", "thing"])
def test_without_groups_a_subject_id_is_named_first(name):
    X, y, who = subjects_table(0)
    X[name] = who if name == "patient" else [f"n{i}" for i in who]
    for result in (
        fs.FeatureSieve().fit(X, y - X.dose).result_,
        fs.perturbation_importance(X, y - X.dose),
    ):
        assert repr(result).startswith(f"`{name}` looks like a subject id")
        assert f"--group {name}" in result.warnings[0]


def test_a_real_category_is_not_taken_for_a_subject():
    X, y = simple_table(n_rows=1000)
    town = np.arange(1000) % 20
    result = fs.FeatureSieve().fit(X.assign(town=[f"t{i}" for i in town]), y + town % 7).result_
    assert (result.selected, result.warnings) == (("a", "b", "town"), ())


@pytest.mark.parametrize("name", ["parkinsons_updrs", "mice_protein"])
@pytest.mark.slow
def test_real_subjects(real_data, name):
    X = pd.read_parquet(real_data / "tables" / f"{name}.parquet")
    y = X.pop("target")
    mixed, apart = (
        fs.FeatureSieve().fit(X, y),
        fs.FeatureSieve().fit(X.drop(columns="group"), y, groups=X.group),
    )
    assert mixed.result_.warnings[0].startswith("`group` looks like a subject id")
    assert apart.result_.score.high < 0.8 < mixed.result_.score.low
    assert not kept(apart) & {"age", "sex"}


@pytest.mark.parametrize("groups", [None, np.arange(300) % 10, np.arange(300) // 7])
def test_with_time_folds_only_look_back(groups):
    X, y = simple_table()
    time = np.random.default_rng(0).permutation(300) // 4
    dataset = DataSource(pd.concat([X[:150]] * 2), y, RowMetadata(groups, time)).dataset()
    assert len(dataset.folds) == 5
    for fold in dataset.folds:
        assert dataset.rows.time[fold.train].max() < dataset.rows.time[fold.test].min()
        assert (
            groups is None
            or not np.isin(dataset.rows.groups[fold.test], dataset.rows.groups[fold.train]).any()
        )


def test_with_time_a_drifting_column_cannot_read_off_a_drifting_target():
    rng, days = np.random.default_rng(0), pd.date_range("2020-01-01", periods=900)
    X = pd.DataFrame({"clock": np.arange(900) + rng.random(900), "cause": rng.normal(size=900)})
    y = X.cause + np.repeat(rng.normal(size=45), 20)
    assert kept(fs.FeatureSieve().fit(X, y)) == {"clock", "cause"}
    forward = fs.FeatureSieve().fit(X, y, time=days).result_
    assert rows_of(forward).verdict.clock != "needed"
    assert forward.score.value < 0.6


def test_rows_of_weight_zero_have_no_influence():
    X, y = simple_table()
    junk = X[:100] * 1000
    weights = np.r_[np.ones(300), np.zeros(100)]
    for run in (
        fs.perturbation_importance,
        fs.bottleneck_importance,
        lambda *a, **k: fs.FeatureSieve().fit(*a, **k).result_,
    ):
        weighted = run(pd.concat([X, junk]), np.r_[y, junk.noise0], sample_weight=weights)
        assert weighted.features == run(X, y).features


def test_a_class_of_one_percent(seed):
    X, y = simple_table(seed, 1000, 4)
    assert kept(fs.FeatureSieve().fit(X, y > y.quantile(0.99))) >= {"a", "b"}
    assert kept(fs.FeatureSieve().fit(X, X.index == seed)) == set()


@pytest.mark.parametrize("spoil", [np.exp, lambda y: y.mask(y.index == 0, 9999)])
def test_a_skewed_or_mistyped_target(spoil, seed):
    X, y = simple_table(seed, 400)
    assert kept(fs.FeatureSieve().fit(X, spoil(y))) >= {"a", "b"}


def test_uneven_weights_invent_no_stand_ins():
    X, y = simple_table(n_rows=400, n_noise=6)
    weights = np.exp(3 * np.random.default_rng(5).normal(size=400))
    assert "redundant" not in set(
        rows_of(fs.FeatureSieve().fit(X, y, sample_weight=weights).result_).verdict
    )


def test_a_class_with_fewer_rows_than_folds_is_named():
    X, y = simple_table()
    result = fs.FeatureSieve().fit(X, np.where(X.index < 1, "odd", y > 0)).result_
    assert result.selected == ("a", "b")
    assert "Class `odd` has fewer rows" in repr(result)


@pytest.mark.parametrize("kind", ["amount", "label", "gap"])
def test_a_leak_is_named_first_with_the_score_without_it(kind):
    X, y = simple_table(n_rows=600)
    y = y + 2 * np.random.default_rng(9).normal(size=600)
    target = y if kind == "amount" else y > 0
    honest = fs.FeatureSieve().fit(X, target).result_
    X["later"] = {
        "amount": np.exp(y),
        "label": np.where(y > 0, "p", "q"),
        "gap": X.noise0.where(y > 0),
    }[kind]
    text = repr(fs.FeatureSieve().fit(X, target).result_)
    assert text.startswith("Likely leak: `later`")
    without = float(text.split(" is ")[1].split()[0])
    assert (without, honest.warnings) == (pytest.approx(honest.score.value, abs=0.1), ())


def test_numbers_with_stray_text_are_never_silently_a_category():
    X, y = simple_table()
    cells = X.a.round(1).astype(object)
    assert kept(fs.FeatureSieve().fit(X.assign(a=cells.mask(X.index < 3, "?")), y)) == {"a", "b"}
    result = fs.FeatureSieve().fit(X.assign(a=cells.mask(X.index < 3, "tiny")), y).result_
    assert "text such as 'tiny' makes it a category" in repr(result)


@pytest.mark.parametrize(
    ("values", "task"),
    [
        (np.arange(300) % 2 * 7.5, "binary"),
        (np.arange(300) % 9 + 1, "multiclass"),
        (np.r_[np.arange(297) % 2, 2, 2, 2], "multiclass"),
        (np.random.default_rng(0).poisson(3, 300), "regression"),
        (np.arange(300) % 9 * 2, "regression"),
        (pd.Categorical(np.arange(300) % 3 * 10), "multiclass"),
    ],
)
def test_the_task_is_inferred(values, task):
    assert DataSource(simple_table()[0], values).dataset().objective.task == task


def test_a_total_among_the_targets_is_named():
    X, y = simple_table()
    result = fs.FeatureSieve().fit(X, y.mask(y.index == 299, 4780)).result_
    assert result.warnings[0].startswith("`y` is extreme in 1 row, as with 4780")
    assert fs.FeatureSieve().fit(X, y).result_.warnings == ()
