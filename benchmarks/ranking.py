"""Rankings at a fixed size, and planted needles among noise."""

import argparse
import warnings

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from benchmarks import peers, protocol
from benchmarks.measure import show

N_ROWS, N_NOISE = 1000, 512


def fixed_size(options):
    rows = []
    for name in sorted(
        set(protocol.table_names(reserve=options.reserve))
        - {*protocol.WITHOUT_SIGNAL, *options.skip}
    ):
        data = protocol.split(name, 0)
        orders = {
            m: peers.run(m, data, limit=options.limit * (m == "LassoNet"))[0]
            for m in ("RFE", "information", "LassoNet")
        }
        for share in (0.1, 0.25):
            count = max(1, round(share * data.X.shape[1]))
            chosen = {"featsieve": peers.sieve(data, 1, count)} | {
                m: o[:count] for m, o in orders.items() if o
            }
            rows.append(
                {"table": name, "share": share}
                | {m: protocol.gain(data, "lightgbm", c) for m, c in chosen.items()}
            )
    table = pd.DataFrame(rows).set_index(["table", "share"])
    show("Points against all features, LightGBM judge", table.unstack())
    for part in (table.drop(columns="LassoNet", errors="ignore"), table.dropna()):
        show(f"Mean of {len(part) // 2} tables", part.groupby("share").mean())


def needle_table(kind, seed):
    """Uniform columns, after Passemiers and colleagues. The needles are the first."""
    n_needles = 4 if kind == "ring+xor" else 2
    X = np.random.default_rng(seed).random((4 * N_ROWS, n_needles + N_NOISE))
    ring = np.abs(np.hypot(X[:, 0] - 0.5, X[:, 1] - 0.5) - 0.35) <= (
        0.1151 if kind == "ring" else 0.0704
    )
    margin = 0.0337 if kind == "ring+xor" else 0
    xor = (X[:, n_needles - 2] - 0.5) * (0.5 - X[:, n_needles - 1]) >= margin
    y = {"xor": xor, "ring": ring, "ring+xor": ring | xor}[kind]
    order = np.random.default_rng(seed).permutation(X.shape[1])
    frame = pd.DataFrame(X[:N_ROWS]).add_prefix("x").iloc[:, order]
    return protocol.Split(kind, seed, "binary", frame, y[:N_ROWS] * 1, None, frame, y), n_needles


def needles(options):
    rows = {}
    for kind in ("xor", "ring", "ring+xor"):
        for seed in range(options.seeds):
            data, count = needle_table(kind, seed)
            chosen = {m: peers.run(m, data)[0][:count] for m in ("forest", "LassoNet")}
            chosen = {
                "featsieve": peers.sieve(data, 1, count),
                "featsieve, own size": peers.sieve(data, 1),
            } | chosen
            planted = {f"x{i}" for i in range(count)}
            rows[kind, seed] = {"planted": count} | {
                m: len(planted & set(c)) for m, c in chosen.items()
            }
    show("Needles among the top as many", pd.DataFrame(rows).T.groupby(level=0).sum())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["fixed", "needles"])
    parser.add_argument("--reserve", action="store_true", help="add the eight reserve tables")
    parser.add_argument("--skip", nargs="*", default=[], help="tables to leave out")
    parser.add_argument("--limit", type=int, default=20, help="seconds for LassoNet on a table")
    parser.add_argument("--seeds", type=int, default=3, help="for needles")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    with threadpool_limits(1):
        {"fixed": fixed_size, "needles": needles}[options.part](options)


if __name__ == "__main__":
    main()
