"""FeatureSieve beside its peers on the real tables: share kept, change in score, and time."""

import argparse
import sys
import warnings

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.spatial.distance import squareform
from scipy.stats import gmean
from threadpoolctl import threadpool_limits

from benchmarks import peers, protocol
from benchmarks.measure import show

JUDGES = ("lightgbm", "mlp")
AT_OUR_SIZE = ("LassoNet", "information", "random")
MAY_NOT_FINISH = ("LassoNet", "powershap", "FeatureX")


def measure(options) -> pd.DataFrame:
    names = options.tables or protocol.table_names(reserve=options.reserve)
    peers.sieve(protocol.split("sonar", 0), options.threads, 5)  # Imports are not timed.
    rows = []
    for name in names:
        for seed in protocol.seeds_for(name)[: 1 if name in options.once else options.seeds]:
            data = protocol.split(name, seed)
            for method in ("featsieve", *options.peers):
                limit = options.limit if method in MAY_NOT_FINISH else 0
                kept, seconds = peers.run(method, data, options.threads, options.patience, limit)
                if kept is None:
                    continue
                ours = peers.RESULTS[name, seed]
                kept = kept[: len(ours.selected)] if method in AT_OUR_SIZE else kept
                row = {"table": name, "selector": method, "seed": seed, "columns": kept}
                row |= {"share": len(kept) / data.X.shape[1], "seconds": seconds}
                if method == "featsieve":
                    tested = protocol.judged(name, seed, "lightgbm", tuple(kept))
                    with_all = protocol.judged(name, seed, "lightgbm", tuple(data.X.columns))
                    row["error with all"] = 100 - with_all
                    row["optimism"] = 100 * ours.score.value - tested
                rows.append(row | {judge: protocol.gain(data, judge, kept) for judge in JUDGES})
            print(name, seed, file=sys.stderr, flush=True)
    return pd.DataFrame(rows)


def stability(runs: pd.DataFrame) -> float:
    """Nogueira's index over the seeds. Columns that all correlate at 0.7 or more count as one."""
    X = peers.as_numbers(protocol.split(runs.name[0], 0))
    distance = 1 - X.rank().fillna(len(X) / 2).corr().abs().fillna(0).to_numpy()
    cluster = fcluster(
        linkage(squareform(distance.clip(0), checks=False), "complete"), 0.3, "distance"
    )
    chosen = np.array([np.bincount(cluster, X.columns.isin(c))[1:] > 0 for c in runs["columns"]])
    if len(chosen) < 2 or not 0 < (share := chosen.mean()) < 1:
        return np.nan
    return 1 - chosen.var(axis=0, ddof=1).mean() / (share * (1 - share))


def summarise(by_table: pd.DataFrame) -> pd.DataFrame:
    """Over the tables that every selector finished, and for time and stability has a figure on."""
    wide = by_table.drop(list(protocol.WITHOUT_SIGNAL), level="table", errors="ignore").unstack()
    wide = wide.loc[wide.share.dropna().index]
    columns = {f"share ({len(wide)})": wide.share.clip(lower=0.01).agg(gmean)}
    for judge in JUDGES:
        columns |= {f"{judge} {how}": wide[judge].agg(how) for how in ("mean", "median", "min")}
    if len(timed := wide.seconds.dropna()):
        columns[f"seconds ({len(timed)})"] = timed.agg(gmean)
    if len(stable := wide.stability.dropna()):
        columns[f"stability ({len(stable)})"] = stable.mean()
    return pd.DataFrame(columns)


def worst_tables(runs: pd.DataFrame) -> pd.DataFrame:
    """Those that lose 2 points or have 15% more error, and the three that lose most.

    Test parts overlap, so all the seeds together count as at most three.
    """
    ours = runs.query("selector == 'featsieve' and table not in @protocol.WITHOUT_SIGNAL")
    means = ours.groupby("table")[["lightgbm", "error with all"]].mean()
    gains, extra = means.lightgbm, -means.lightgbm / means["error with all"]
    rows = {}
    for name in means.index[(gains < -2) | (extra > 0.15) | (gains.rank() <= 3)]:
        own = ours[ours.table == name][:3]
        errors = [
            protocol.paired_error(protocol.split(name, s), c)
            for s, c in zip(own.seed, own["columns"], strict=True)
            if c
        ]
        error = np.sqrt(np.mean(np.square(errors)) / len(own))
        rows[name] = {"gain": gains[name], "paired error": error, "extra error": extra[name]}
        rows[name]["less 1 error"] = extra[name] - error / means["error with all"][name]
    return pd.DataFrame(rows).T


def plot(by_table: pd.DataFrame, path: str) -> None:
    """Each peer, joined to featsieve on the tables that the peer finished."""
    figure = Figure(figsize=(9, 3.8), layout="constrained")
    others = by_table.index.unique("selector").drop("featsieve")
    for axes, judge in zip(figure.subplots(1, 2), JUDGES, strict=True):
        for peer in others:
            pair = summarise(by_table.query("selector in ('featsieve', @peer)")).loc[
                ["featsieve", peer]
            ]
            share, score = pair.iloc[:, 0], pair[f"{judge} mean"]
            axes.plot(share, score, color="#bbbbbb", linewidth=1, zorder=0)
            axes.scatter(share, score, c=["#0072b2", "#e69f00"])
            axes.annotate(
                f"{peer} {pair.columns[0][6:]}",
                (share[peer], score[peer]),
                (5, 4),
                textcoords="offset points",
                fontsize=8,
            )
        axes.set(xlabel="share of features kept (blue: featsieve)", xlim=(0, 0.8))
        axes.margins(y=0.12)
        axes.set_ylabel(f"points against all features, {judge} judge")
    figure.savefig(path, dpi=100)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="one seed, and cached peers")
    parser.add_argument("--seeds", type=int, help="at most this many seeds per table")
    parser.add_argument("--once", nargs="*", default=[], help="tables that get only one seed")
    parser.add_argument("--reserve", action="store_true", help="add the eight reserve tables")
    parser.add_argument("--tables", nargs="+")
    parser.add_argument(
        "--peers", nargs="*", default=["RFECV"], choices=[*list(peers.SELECTORS)[1:], *AT_OUR_SIZE]
    )
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument(
        "--patience", type=float, default=120, help="reuse answers that took longer"
    )
    parser.add_argument("--limit", type=int, default=20, help=f"seconds for {MAY_NOT_FINISH}")
    parser.add_argument("--plot", help="where to save score against share kept")
    options = parser.parse_args()
    if options.quick:
        options.seeds, options.patience = 1, 0
    warnings.simplefilter("ignore")
    with threadpool_limits(options.threads):
        runs = measure(options)
        grouped = runs.groupby(["table", "selector"])
        by_table = grouped.mean(numeric_only=True).assign(stability=grouped.apply(stability))
        show("Each table", by_table[["share", *JUDGES, "seconds"]].unstack())
        is_reserve = by_table.index.isin(protocol.RESERVE, level="table")
        parts = {"All tables": by_table}
        if is_reserve.any() and not is_reserve.all():
            parts |= {
                "Development tables": by_table[~is_reserve],
                "Reserve tables": by_table[is_reserve],
            }
        for title, part in parts.items():
            pairs = [
                summarise(part.query("selector in ('featsieve', @p)"))
                for p in options.peers
                if p in MAY_NOT_FINISH
            ]
            for summary in (summarise(part.query("selector not in @MAY_NOT_FINISH")), *pairs):
                show(title, summary, 3)
        show("featsieve's worst tables, LightGBM judge", worst_tables(runs))
    optimism = by_table.optimism.dropna().drop(
        list(protocol.WITHOUT_SIGNAL), level="table", errors="ignore"
    )
    show(
        "Reported score less LightGBM's on the test part",
        optimism.agg(["mean", "sem", "median", "min", "max"]),
    )
    if options.plot:
        plot(by_table, options.plot)


if __name__ == "__main__":
    main()
