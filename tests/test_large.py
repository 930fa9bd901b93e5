"""Long and wide tables."""

import json

import numpy as np
import pandas as pd
import pytest
from planted import kept, rows_of, simple_table
from scipy import sparse

import featsieve as fs
from featsieve.data.rows import RowMetadata
from featsieve.data.source import DataSource


@pytest.mark.slow
def test_a_sample_is_enough_for_clear_effects_in_any_order_of_rows():
    X, y = simple_table(n_rows=200_000, n_noise=2)
    order = np.argsort(y.to_numpy())
    X, y = X.iloc[order].assign(line=np.arange(len(X))), y.iloc[order] > 0
    result = fs.FeatureSieve().fit(X, y).result_
    assert (result.selected, rows_of(result).verdict.line) == (("a", "b"), "identifier")
    assert result.setting.n_rows <= 50_000
    assert "of the 200,000 rows" in repr(result)
    first, second = (
        DataSource(X[rows], y[rows]).dataset(1000) for rows in (slice(None), slice(None, None, -1))
    )
    np.testing.assert_array_equal(first.table.values, second.table.values)


@pytest.mark.slow
def test_a_faint_effect_is_found_when_the_tolerance_asks_for_it(full):
    n_rows, effect = (1_000_000, 0.012) if full else (300_000, 0.025)
    rng = np.random.default_rng(0)
    X = rng.standard_normal((n_rows, 60), dtype=np.float32)
    y = np.sign(X[:, 0]) + effect * X[:, 7] + rng.normal(size=n_rows)
    assert kept(fs.FeatureSieve().fit(X, y)) == {"x0"}
    result = fs.FeatureSieve(tolerance=effect**2 / 5).fit(X, y).result_
    assert (result.selected, result.setting.n_rows) == (("x0", "x7"), n_rows)
    assert sorted(result.to_frame()["rank"]) == list(range(1, 61))


def test_a_sample_keeps_rare_classes_all_groups_and_all_times():
    n = 100_000
    y, X = np.arange(n) % 1000 == 0, np.random.default_rng(0).normal(size=(n, 2))
    dataset = DataSource(X, y, RowMetadata(np.arange(n) // 500, np.arange(n))).dataset(5000)
    assert dataset.target.values.sum() == 100
    assert np.average(dataset.target.values, weights=dataset.rows.weights) == pytest.approx(0.001)
    assert (dataset.rows.groups.max(), np.ptp(dataset.rows.time) > 0.99 * n) == (199, True)


@pytest.mark.parametrize("name", ["t.csv", "folder"])
def test_files_read_by_batch_give_the_same_answer(command, tmp_path, monkeypatch, name):
    X, y = simple_table(n_rows=3000)
    table = X.assign(word=np.where(X.a > 1, "u", "v"), y=y > 0)
    table.to_csv(tmp_path / "t.csv", index=False)
    (tmp_path / "folder").mkdir()
    for part in range(3):
        table[1000 * part : 1000 * (part + 1)].to_parquet(tmp_path / "folder" / f"{part}.parquet")
    monkeypatch.setattr("featsieve.data.source.DataSource.rows_that_fit", lambda *_, **__: 1000)
    monkeypatch.setattr("featsieve.io.table_file.BYTES_READ_AT_ONCE", 0)
    monkeypatch.setattr("featsieve.io.text.BLOCK_BYTES", 50_000)
    expected = fs.FeatureSieve().fit(table.drop(columns="y"), table.y).result_
    content = json.loads(
        command("select", tmp_path / name, "--target=y", "--json", "--out", tmp_path / "o")[1]
    )
    assert content["features"] == json.loads(expected.to_json())["features"]
    assert content["setting"]["n_rows"] < 3000
    command("apply", tmp_path / "o", tmp_path / name, "--out", tmp_path / "slim.parquet")
    pd.testing.assert_frame_equal(
        pd.read_parquet(tmp_path / "slim.parquet"), table[content["selected"]]
    )


@pytest.mark.slow
def test_a_very_wide_table_is_screened_inside_the_folds(seed):
    X, y = simple_table(seed, 200, 8000)
    result = fs.FeatureSieve().fit(X, y).result_
    assert (result.selected, len(result.features)) == (("a", "b"), 8002)
    assert len(result.to_html()) < 2_700_000


@pytest.mark.slow
def test_a_rare_word_in_a_long_sparse_table_is_found_on_more_rows():
    rng, n_rows = np.random.default_rng(0), 60_000
    X = sparse.random(n_rows, 3000, density=0.001, random_state=rng, format="csr", data_rvs=np.ones)
    y = 2 * X[:, 5].toarray().ravel() + rng.normal(size=n_rows)
    result = fs.FeatureSieve(always_keep=[9], feature_groups={"ninth": [9]}).fit(X, y).result_
    assert {"x5", "x9"} <= set(result.selected)
    assert result.setting.n_rows == n_rows
