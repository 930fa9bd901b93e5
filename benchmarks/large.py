"""Long, wide and larger-than-memory input, through the command, with planted features."""

import argparse
import json
import resource
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks import peers, protocol
from benchmarks.measure import run_process, show, timed

PLANTED = ["x0", "x1", "x2", "x3"]
CAP = 3 * 2**30
CELL = 180 / 2**12


def table(n_rows, n_columns, seed=0):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.standard_normal((n_columns, n_rows)).T, copy=False).add_prefix("x")
    return X.assign(
        y=X.x0 - X.x1 + np.sin(2 * X.x2) + X.x2 / 2 + 2 * (X.x3 > 0) + rng.normal(0, 0.5, n_rows)
    )


def featsieve(folder, *arguments, capped=False):
    def cap():
        resource.setrlimit(resource.RLIMIT_DATA, (CAP, CAP))

    command = [sys.executable, "-m", "featsieve", *arguments]
    seconds, megabytes = run_process(command, cwd=folder, preexec_fn=cap if capped else None)
    return {"seconds": seconds, "peak MB": megabytes}


def select(folder, name, capped=False):
    cost = featsieve(folder, "select", name, "--target=y", "--out=.", capped=capped)
    result = json.loads((folder / "result.json").read_text())
    found = {
        "planted found": len(set(PLANTED) & set(result["selected"])),
        "kept": len(result["selected"]),
    }
    return (
        cost
        | found
        | {
            "rows used": result["setting"]["n_rows"],
            "report MB": (folder / "report.html").stat().st_size / 1e6,
        }
    )


def write_parts(path, make, count):
    path.mkdir()
    for part in range(count):
        make(part).to_parquet(path / f"{part:03}.parquet", compression=None, use_dictionary=False)
    return sum(file.stat().st_size for file in path.iterdir()) / 1e9


def growth(folder):
    rows = {}
    for n_rows, n_columns in [(100_000, 100), (1_000_000, 100), (300, 2000), (300, 20_000)]:
        name = f"{n_rows:,} x {n_columns:,}"
        write_parts(
            folder / name,
            lambda seed, n=n_rows, p=n_columns: table(min(n, 100_000), p, seed),
            max(1, n_rows // 100_000),
        )
        rows[name] = select(folder, name)
    show("featsieve select", pd.DataFrame(rows).T, 1)


def beside_rfecv(folder):
    X = table(120_000, 444)
    test = table(20_000, 444, 1)
    X.to_parquet(folder / "t.parquet", compression=None, use_dictionary=False)
    ours = select(folder, "t.parquet")["seconds"]
    chosen = json.loads((folder / "result.json").read_text())["selected"]
    data = protocol.Split(
        "", 0, "regression", X.drop(columns="y"), X.y.to_numpy(), None, test, test.y
    )
    rows = {}
    for name, (kept, seconds) in {
        "featsieve": (chosen, ours),
        "RFECV": timed(peers.rfecv, data, 2),
    }.items():
        score = protocol.default_lightgbm("regression").fit(X[kept], X.y).score(test[kept], test.y)
        rows[name] = {
            "seconds": seconds,
            "kept": len(kept),
            "planted found": len(set(PLANTED) & set(kept)),
            "R² x 100": 100 * score,
        }
    show("120,000 x 444, on two threads", pd.DataFrame(rows).T)


def under_a_cap(folder):
    size = write_parts(folder / "parts", lambda seed: table(200_000, 100, seed), 22)
    rows = {"select": select(folder, "parts", capped=True)}
    rows["apply"] = featsieve(
        folder, "apply", "result.json", "parts", "--out=slim.parquet", capped=True
    )
    show(f"A Parquet folder of {size:.1f} GB, under a cap of 3 GB", pd.DataFrame(rows).T, 1)


def spatial(folder):
    rng = np.random.default_rng(0)
    shape = (1000, 8, 8)
    hours = pd.date_range("2024-01-01", periods=shape[0], freq="h")
    rain, noise = rng.normal(size=(2, *shape))

    def records(at, **fields):
        places = {
            "latitude": (950 + at[1] + rng.random(len(at[0]))) * CELL,
            "longitude": (at[2] + rng.random(len(at[0]))) * CELL,
        }
        return pd.DataFrame(
            {
                "time": hours[at[0]],
                **places,
                **{n: f[at] + rng.normal(size=len(at[0])) for n, f in fields.items()},
            }
        )

    def part(number):
        at = (rng.integers(20, size=10**6) + 20 * number, *rng.integers(8, size=(2, 10**6)))
        return records(at, rain=rain, noise=noise)

    size = write_parts(folder / "weather", part, 50)
    records(tuple(np.indices(shape).reshape(3, -1)), speed=-2 * rain).to_parquet(
        folder / "speed.parquet"
    )
    cost = featsieve(
        folder, "spatial", "weather", "speed.parquet", "--bits=25", "--out=.", capped=True
    )
    found = {
        row["feature"]: row["importance"]
        for row in json.loads((folder / "result.json").read_text())["features"]
    }
    show(
        f"50 million spatial records ({size:.1f} GB), under a cap of 3 GB",
        pd.DataFrame([cost | found]),
    )


def main():
    parts = {part.__name__: part for part in (growth, under_a_cap, spatial, beside_rfecv)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", default=list(parts), choices=list(parts))
    for name in parser.parse_args().parts:
        with tempfile.TemporaryDirectory() as folder:
            parts[name](Path(folder))


if __name__ == "__main__":
    main()
