"""What each correction in the selection's settings is worth: switch it off, and score again."""

import warnings
from dataclasses import replace
from unittest.mock import patch

import pandas as pd
from scipy.stats import gmean
from threadpoolctl import threadpool_limits

from benchmarks import peers, protocol
from benchmarks.measure import show
from benchmarks.ranking import needle_table
from featsieve.selection import sieve
from featsieve.selection.settings import DEFAULTS

SWITCHED_OFF = {
    "nothing": {},
    "score memory": {"memory": 0.0},
    "twin discount": {"twin_discount": 0.0},
    "tie vote": {"tie_vote": 0.0},
    "competence": {"competence": 0.0},
    "smoothing": {"smoothing": 1e-3},
    "window": {"window": 0.0},
    "vote's shape": {"vote_shape": 50.0},  # A plain count of the folds.
}
LEFT_OUT = ("isolet", *protocol.WITHOUT_SIGNAL)
N_SEEDS = 2


def main() -> None:
    warnings.simplefilter("ignore")
    names = [name for name in protocol.table_names(reserve=False) if name not in LEFT_OUT]
    splits = [protocol.split(name, seed) for name in names for seed in range(N_SEEDS)]
    rows, on_needles = [], {}
    for correction, changes in SWITCHED_OFF.items():
        with patch.object(sieve, "DEFAULTS", replace(DEFAULTS, **changes)), threadpool_limits(1):
            for data in splits:
                kept = peers.sieve(data, 1)
                share, gain = len(kept) / data.X.shape[1], protocol.gain(data, "lightgbm", kept)
                rows.append((correction, data.name, share, gain))
            # Here only the network sees the two planted columns, and the trees learn nothing.
            kept_sets = [peers.sieve(needle_table("xor", seed)[0], 1) for seed in range(N_SEEDS)]
            on_needles[correction] = sum(map(len, kept_sets)) / N_SEEDS
    runs = pd.DataFrame(rows, columns=["without", "table", "share", "gain"])
    by_table = runs.groupby(["without", "table"], sort=False).mean()
    show("Each table", by_table.unstack(0))
    summary = by_table.groupby("without", sort=False).agg(
        share=("share", gmean), mean=("gain", "mean"), worst=("gain", "min")
    )
    change = (by_table.gain.unstack(0).sub(by_table.gain["nothing"], axis=0)).sem()
    show(
        "LightGBM judge",
        summary.assign(**{"error of the change": change, "kept for XOR": on_needles}),
        3,
    )


if __name__ == "__main__":
    main()
