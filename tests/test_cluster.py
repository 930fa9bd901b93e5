"""A real Dask cluster of two processes on loopback gives the single machine's answers."""

import json
import os
import signal

import dask.dataframe as dd
import joblib
import numpy as np
import pandas as pd
import pytest
import xarray
from distributed import Client, LocalCluster
from planted import rows_of, simple_table
from planted_maps import planted_map
from sklearn.linear_model import Ridge

import featsieve as fs

pytestmark = pytest.mark.xdist_group("cluster")
X, Y = simple_table(n_rows=2000)


@pytest.fixture(scope="module")
def cluster():
    options = {"host": "127.0.0.1", "dashboard_address": None, "memory_limit": 0}
    with LocalCluster(n_workers=2, threads_per_worker=1, **options) as started:
        yield started


@pytest.fixture
def client(cluster):
    with Client(cluster) as connected:
        yield connected


def fatal_once(marker):
    """A function that kills the first worker to call it, and then does nothing."""
    driver = os.getpid()

    def maybe_die():
        if os.getpid() != driver and not marker.exists():
            marker.touch()
            os.kill(os.getpid(), signal.SIGKILL)

    return maybe_die


@pytest.mark.slow
def test_folds_survive_a_killed_worker(client, tmp_path):
    die = fatal_once(tmp_path / "died")

    class Fatal(Ridge):
        def fit(self, *arguments):
            die()
            return super().fit(*arguments)

    expected = fs.FeatureSieve(estimator=Ridge()).fit(X, Y).result_
    with joblib.parallel_config("dask"):
        assert fs.FeatureSieve(estimator=Fatal()).fit(X, Y).result_ == expected
    assert (tmp_path / "died").exists()


@pytest.mark.slow
def test_the_command_takes_a_scheduler(command, cluster, tmp_path):
    X.assign(y=Y > 0).to_parquet(tmp_path / "t.parquet")
    arguments = ["select", tmp_path / "t.parquet", "--target=y", "--json", "--out", tmp_path]
    done_before = cluster.scheduler.n_tasks
    assert json.loads(
        command(*arguments, "--scheduler", cluster.scheduler_address)[1]
    ) == json.loads(command(*arguments)[1])
    assert cluster.scheduler.n_tasks > done_before


def test_blocks_of_features(client):
    model = Ridge().fit(X, Y)
    expected = rows_of(fs.perturbation_importance(X, Y, model=model))
    with joblib.parallel_config("dask"):
        pd.testing.assert_frame_equal(
            rows_of(fs.perturbation_importance(X, Y, model=model)), expected
        )


def test_perturbation_over_partitions_survives_a_killed_worker(client, tmp_path):
    table, die = (
        X.assign(y=Y.mask(X.index < 5), mass=X.index % 3).sort_values("a"),
        fatal_once(tmp_path / "died"),
    )

    def model(rows):
        die()
        return 2 * rows.a - 1.5 * rows.b

    def run(n_parts):
        return rows_of(
            fs.perturbation_importance(
                dd.from_pandas(table, n_parts, sort=False), "y", model=model, sample_weight="mass"
            )
        )

    in_memory = rows_of(
        fs.perturbation_importance(table[X.columns], table.y, model=model, sample_weight=table.mass)
    )
    spread = run(5)
    assert (tmp_path / "died").exists()
    pd.testing.assert_frame_equal(spread, run(1))
    assert ((in_memory.low <= spread.importance) & (spread.importance <= in_memory.high)).all()


@pytest.mark.slow
def test_embedding_partitions_into_memory_and_into_zarr(client, tmp_path):
    features, target = planted_map(n_times=200, shape=(2, 3))
    rng = np.random.default_rng(0)
    records = pd.concat([features, features.assign(local=np.nan, rain=1)]).sample(
        frac=0.7, random_state=0
    )
    records = records.assign(
        weight=rng.random(len(records)), wind_direction=rng.uniform(0, 360, len(records))
    )
    parts, expected = dd.from_pandas(records, 4, sort=False), fs.spatial.embed(records)
    xarray.testing.assert_allclose(fs.spatial.embed(parts), expected)
    stored = fs.spatial.embed(parts, store=tmp_path / "images.zarr")
    assert stored.chunks
    xarray.testing.assert_allclose(stored.compute(), expected)
    from_disk, direct = (
        rows_of(fs.spatial.importance(f, target)).importance for f in (stored, expected)
    )
    assert list(from_disk) == pytest.approx(list(direct), abs=0.05)
    assert from_disk.idxmax() in ("local", "twin", "rain")
    with pytest.raises(ValueError, match="exists already"):
        fs.spatial.embed(parts, store=tmp_path / "images.zarr")


@pytest.mark.slow
def test_large_spatial_files_are_read_by_batch(command, tmp_path, monkeypatch):
    tables = planted_map(n_times=200, shape=(2, 3))
    files = [tmp_path / f"{name}.parquet" for name in ("features", "target")]
    for table, file in zip(tables, files, strict=True):
        table.to_parquet(file, row_group_size=500)
    monkeypatch.setattr("featsieve.io.table_file.BYTES_READ_AT_ONCE", 0)
    found = json.loads(command("spatial", *files, "--json", "--out", tmp_path)[1])["features"]
    assert found == json.loads(fs.spatial.importance(*tables).to_json())["features"]


def test_a_result_from_partitions_can_be_saved(tmp_path):
    table = dd.from_pandas(X.assign(y=Y), 2)
    result = fs.perturbation_importance(table, "y", model=lambda rows: 2 * rows.a)
    result.save(tmp_path / "r.json")
    assert fs.load(tmp_path / "r.json") == result
