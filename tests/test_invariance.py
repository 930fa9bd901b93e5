"""Answers that must not change."""

import os
import random
import subprocess
import sys
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import threadpoolctl
import torch
from networks import mlp
from planted import kept, mixed_table, rows_of, simple_table
from scipy import sparse
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import featsieve as fs

X, Y = mixed_table(0, "binary", n_rows=400, n_noise=4)
X = X.assign(count=(3 * X.noise0).round().astype(int), gaps=X.noise1.where(X.noise2 > 0))
SHUFFLED = np.random.default_rng(0).permutation(len(X))

METHODS = {
    "sieve": lambda X, y: fs.FeatureSieve().fit(X, y).result_,
    "featurex": lambda X, y: (
        fs.FeatureX(make_pipeline(StandardScaler(), LogisticRegression())).fit(X, y).result_
    ),
    "perturbation": fs.perturbation_importance,
    "bottleneck": fs.bottleneck_importance,
}
CHANGES = {
    "rows": lambda: (X.iloc[SHUFFLED], Y.iloc[SHUFFLED]),
    "columns": lambda: (X.iloc[:, ::-1], Y),
    "units": lambda: (X.assign(left=X.left * 1e9 + 1e12, count=X["count"] / 1000 - 273), Y),
    "polars": lambda: (pl.from_pandas(X), pl.from_pandas(Y)),
    "arrow": lambda: (pa.Table.from_pandas(X), Y.tolist()),
    "nullable": lambda: (X.convert_dtypes(), Y.astype("string")),
    "arrow-backed": lambda: (X.convert_dtypes(dtype_backend="pyarrow"), Y),
    "category": lambda: (
        X.astype({"colour": pd.CategoricalDtype(["red", "unused", "grey", "green", "blue"])}),
        Y.astype("category"),
    ),
    "text": lambda: (X.astype({"count": str, "colour": object}), Y.to_numpy()),
    "index": lambda: (X.set_axis(SHUFFLED // 3), Y),
}


@pytest.fixture(scope="module", params=METHODS)
def method(request):
    return METHODS[request.param], rows_of(METHODS[request.param](X, Y))


@pytest.mark.parametrize(
    "change", [pytest.param(c, marks=[pytest.mark.slow] * (i > 3)) for i, c in enumerate(CHANGES)]
)
def test_same_answer(method, change):
    run, expected = method
    found = rows_of(run(*CHANGES[change]())).loc[expected.index]
    numbers = expected.select_dtypes(float).columns.drop(["stability"], errors="ignore")
    if "kept" in expected:
        assert list(found.verdict) == list(expected.verdict)
    pd.testing.assert_frame_equal(found[numbers], expected[numbers], atol=2e-3, rtol=0)


@pytest.mark.slow
def test_unnamed_columns_in_any_order_sparse_or_dense():
    rng = np.random.default_rng(0)
    values = (rng.random((300, 12)) < [0.2] * 11 + [0.9]) * rng.integers(-2, 3, (300, 12)) * 1.0
    y, order = values[:, 0] + values[:, 11] + rng.normal(size=300), rng.permutation(12)
    expected = fs.FeatureSieve().fit(values, y).result_.to_frame().contribution.to_numpy()
    for other in (
        values[:, order],
        sparse.csr_matrix(values[:, order]),
        pd.DataFrame(values[:, order], columns=order),
    ):
        sieve = fs.FeatureSieve().fit(other, y)
        assert list(sieve.result_.to_frame().contribution) == pytest.approx(expected[order])
        assert sieve.transform(other).shape == (300, sieve.n_features_)


def test_own_model_in_any_order_of_rows():
    table, y = simple_table()
    model, order = mlp(5), SHUFFLED[SHUFFLED < 300]
    for run in (fs.perturbation_importance, fs.bottleneck_importance):
        assert run(table, y, model=model) == run(table.iloc[order], y.iloc[order], model=model)
    assert fs.response_curves(table, model=model) == fs.response_curves(
        table.iloc[order], model=model
    )


@pytest.mark.slow
def test_threads_change_nothing_and_global_state_is_left_as_found():
    def state():
        threads = sorted(pool["num_threads"] for pool in threadpoolctl.threadpool_info())
        numpy_state = np.random.get_state()[1].tolist()  # noqa: NPY002
        return (
            random.getstate(),
            numpy_state,
            torch.get_rng_state().tolist(),
            torch.get_num_threads(),
            threads,
        )

    expected, data, found = METHODS["sieve"](X, Y), X.copy(), torch.get_num_threads()
    torch.set_num_threads(3)
    try:
        before = state()
        assert fs.FeatureSieve(n_jobs=1).fit(X, Y).result_ == expected
        assert fs.FeatureSieve(n_jobs=4).fit(X, Y).result_ == expected
        fs.FeatureX("lstm").fit(X[["left"]], Y)
        fs.bottleneck_importance(X, Y)
        assert state() == before
    finally:
        torch.set_num_threads(found)
    pd.testing.assert_frame_equal(X, data)


@pytest.mark.slow
def test_hash_seed(tmp_path):
    X.assign(y=Y, city=X.colour + Y.str[:0]).to_csv(tmp_path / "t.csv", index=False)
    line = [
        sys.executable,
        "-m",
        "featsieve",
        "select",
        "t.csv",
        "--target=y",
        "--json",
        "--keep=count",
        "--keep=gaps",
    ]
    first, second = (
        subprocess.run(
            line,
            cwd=tmp_path,
            env=os.environ | {"PYTHONHASHSEED": seed},
            capture_output=True,
            check=True,
        ).stdout
        for seed in ("1", "2")
    )
    assert first == second


@pytest.mark.slow
def test_wide_sparse_input_is_not_made_dense():
    rng = np.random.default_rng(0)
    causes = 1.0 * (rng.random((600, 2)) < 0.3)
    X = sparse.hstack([causes, sparse.random(600, 60_000, density=0.003, random_state=rng)], "csr")
    tracemalloc.start()
    sieve = fs.FeatureSieve(n_jobs=1).fit(X, causes.sum(axis=1) + 0.2 * rng.normal(size=600))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert kept(sieve) == {"x0", "x1"}
    assert peak < 8 * 600 * 60_000
    assert sparse.issparse(sieve.transform(X))
