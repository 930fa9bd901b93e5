"""FeatureSieve beside its peers on the real tables: share kept, change in score, and time."""

import argparse
import json
import sys

import numpy as np
import pandas as pd
from scipy.stats import gmean
from threadpoolctl import threadpool_limits

from benchmarks import protocol
from benchmarks.measure import show, timed
from benchmarks.peers import SELECTORS

JUDGES = ("lightgbm", "mlp")


def select(selector: str, data: protocol.Split, threads: int, patience: float):
    """Kept columns and seconds. A peer's cached answer that took longer than `patience` is
    reused and gets no time, as times are compared only within one run."""
    cached = protocol.CACHE / "peers" / f"{selector}-{data.name}-{data.seed}.json"
    if cached.exists() and (run := json.loads(cached.read_text()))["seconds"] > patience:
        return run["kept"], np.nan
    kept, seconds = timed(SELECTORS[selector], data, threads)
    if selector != "featsieve":
        cached.parent.mkdir(parents=True, exist_ok=True)
        cached.write_text(json.dumps({"kept": kept, "seconds": seconds}))
    return kept, seconds


def measure(options) -> pd.DataFrame:
    names = options.tables or protocol.table_names(reserve=options.reserve)
    SELECTORS["featsieve"](protocol.split("sonar", 0), options.threads)  # Imports are not timed.
    rows = []
    for name in names:
        for seed in protocol.seeds_for(name)[: options.seeds]:
            data = protocol.split(name, seed)
            for selector in ("featsieve", *options.peers):
                kept, seconds = select(selector, data, options.threads, options.patience)
                row = {"table": name, "selector": selector, "kept": len(kept)}
                row |= {"share": len(kept) / data.X.shape[1], "seconds": seconds}
                rows.append(row | {judge: protocol.gain(data, judge, kept) for judge in JUDGES})
            print(name, seed, file=sys.stderr, flush=True)
    return pd.DataFrame(rows).groupby(["table", "selector"], sort=False).mean()


def summarise(by_table: pd.DataFrame) -> pd.DataFrame:
    by_table = by_table.drop(list(protocol.WITHOUT_SIGNAL), level="table", errors="ignore")
    timed_for_all = by_table.seconds.unstack().dropna()
    selectors = by_table.groupby("selector", sort=False)
    columns = {"share": selectors.share.agg(lambda shares: gmean(shares.clip(lower=0.01)))}
    for judge in JUDGES:
        columns |= {
            f"{judge} {how}": selectors[judge].agg(how) for how in ("mean", "median", "min")
        }
    columns[f"seconds ({len(timed_for_all)} tables)"] = timed_for_all.agg(gmean)
    return pd.DataFrame(columns)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="one seed, and cached peers")
    parser.add_argument("--seeds", type=int, help="at most this many seeds per table")
    parser.add_argument("--reserve", action="store_true", help="add the eight reserve tables")
    parser.add_argument("--tables", nargs="+")
    parser.add_argument("--peers", nargs="*", default=["RFECV"], choices=list(SELECTORS)[1:])
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument(
        "--patience", type=float, default=120, help="do not rerun a peer that took longer"
    )
    options = parser.parse_args()
    if options.quick:
        options.seeds, options.patience = 1, 0
    with threadpool_limits(options.threads):
        by_table = measure(options)
    show("Each table", by_table.unstack(sort=False))
    is_reserve = by_table.index.isin(protocol.RESERVE, level="table")
    if is_reserve.any() and not is_reserve.all():
        show("Development tables", summarise(by_table[~is_reserve]))
        show("Reserve tables", summarise(by_table[is_reserve]))
    show("All tables", summarise(by_table))


if __name__ == "__main__":
    main()
