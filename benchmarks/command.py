"""`featsieve select` on every real table: wall time, start-up included, and peak memory."""

import json
import sys
import tempfile
from pathlib import Path

import pandas as pd

from benchmarks import protocol
from benchmarks.measure import run_process, show


def main() -> None:
    rows = {}
    with tempfile.TemporaryDirectory() as folder:
        for name, table in protocol.catalogue().iterrows():
            file = protocol.DATA / "tables" / f"{name}.parquet"
            group = [] if pd.isna(table.group_column) else ["--group", table.group_column]
            command = ["select", file, "--target", "target", *group, "--out", folder]
            seconds, megabytes = run_process([sys.executable, "-m", "featsieve", *command])
            kept = json.loads((Path(folder) / "result.json").read_text())["selected"]
            rows[name] = (table.rows, table.features, len(kept), seconds, megabytes)
    columns = ["rows", "features", "kept", "seconds", "peak MB"]
    show("featsieve select", pd.DataFrame.from_dict(rows, "index", columns=columns), 1)


if __name__ == "__main__":
    main()
