"""How much the number of kept features moves with the seed, on the tables under 1,000 rows."""

import warnings

import pandas as pd

import featsieve as fs
from benchmarks import protocol
from benchmarks.measure import show

N_SEEDS = 5


def main() -> None:
    warnings.simplefilter("ignore")
    sizes = {}
    names = protocol.catalogue().query("rows < 1000").index
    targets = {f"tables/{name}": "target" for name in names} | {"outcomes/alzheimer": "Class"}
    for name, target in targets.items():
        X = pd.read_parquet(protocol.DATA / f"{name}.parquet")
        y, groups = X.pop(target), X.pop("group") if "group" in X else None
        sieves = (fs.FeatureSieve(random_state=seed) for seed in range(N_SEEDS))
        sizes[name] = [sieve.fit(X, y, groups).n_features_ for sieve in sieves]
    table = pd.DataFrame(sizes).T
    ratios = table.max(axis=1) / table.min(axis=1)
    show(f"Sizes; the median ratio is {ratios.median():.2f}", table.assign(ratio=ratios))


if __name__ == "__main__":
    main()
