"""Each feature through Python and through the command, on a small and a large table."""

import subprocess
import sys
import tempfile
from pathlib import Path

import pandas as pd

import featsieve as fs
from benchmarks.large import featsieve, table
from benchmarks.measure import show, timed


def measure(folder, frame):
    frame.round(5).to_csv(folder / "t.csv", index=False)
    X = frame.drop(columns="y")
    y = frame.y
    sieve, seconds = timed(fs.FeatureSieve().fit, X, y)
    rows = {
        "read_table (CSV)": timed(fs.read_table, folder / "t.csv")[1],
        "FeatureSieve.fit": seconds,
        "to_html": timed(sieve.result_.to_html)[1],
        "perturbation_importance": timed(fs.perturbation_importance, X, y)[1],
        "bottleneck_importance": timed(fs.bottleneck_importance, X, y)[1],
    }
    for line in (
        "select t.csv --target=y --out=.",
        "apply result.json t.csv --out=o.csv",
        "rank t.csv --target=y",
    ):
        rows[f"featsieve {line.split()[0]}"] = featsieve(folder, *line.split())["seconds"]
    return rows


def main():
    fs.FeatureSieve().fit(*(lambda t: (t.drop(columns="y"), t.y))(table(50, 4))).result_.to_html()
    with tempfile.TemporaryDirectory() as folder:
        sizes = {
            f"{n:,} x {p}": measure(Path(folder), table(n, p))
            for n, p in [(500, 20), (50_000, 100)]
        }
        show("Seconds", pd.DataFrame(sizes))
        print(f"featsieve --help: {featsieve(folder, '--help')['seconds']:.2f} s")
    code = [sys.executable, "-c", "from featsieve import FeatureSieve"]
    print(f"Importing FeatureSieve: {timed(subprocess.run, code, check=True)[1]:.2f} s")


if __name__ == "__main__":
    main()
