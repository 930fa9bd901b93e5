"""`featsieve select` on every real table: wall time, start-up included, and peak memory."""

import json
import sys
import tempfile
from pathlib import Path

import pandas as pd

from benchmarks import protocol
from benchmarks.measure import run_process, show

# The tables of one target in `outcomes`. Survival times are taken as plain amounts.
OUTCOMES = {
    "rand_health": "--target mdvis --group person --ignore inpdol",
    "flchain": "--target death --ignore futime",
    "pbc": "--target time --ignore died",
    "electricity": "--target Demand --time time",
    "flights": "--target arr_delay",
    "lecturer_ratings": "--target rating --task regression",
    "credit_card": "--target card",
    "alzheimer": "--target Class",
}


def commands():
    for name, table in protocol.catalogue().iterrows():
        group = [] if pd.isna(table.group_column) else ["--group", table.group_column]
        yield protocol.DATA / "tables" / f"{name}.parquet", ["--target", "target", *group]
    for name, options in OUTCOMES.items():
        yield protocol.DATA / "outcomes" / f"{name}.parquet", options.split()


def main() -> None:
    rows = {}
    with tempfile.TemporaryDirectory() as folder:
        for file, options in commands():
            command = ["select", file, *options, "--out", folder]
            seconds, megabytes = run_process([sys.executable, "-m", "featsieve", *command])
            result = json.loads((Path(folder) / "result.json").read_text())
            counts = [len(result[key]) for key in ("features", "selected", "warnings")]
            rows[file.stem] = (*counts, result["score"]["value"], seconds, megabytes)
    columns = ["features", "kept", "warnings", "score", "seconds", "peak MB"]
    show("featsieve select", pd.DataFrame.from_dict(rows, "index", columns=columns))


if __name__ == "__main__":
    main()
