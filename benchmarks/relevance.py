"""All relevant features: is the false discovery rate held, and with what power beside the peers?

Targets are planted over real columns. The nulls are a copy of the table with its rows shuffled, so
they are as correlated as the real columns. A real column that was not planted is neither found nor
false, since it may be correlated with a planted one. In the setting "uncorrelated", each real
column
is first shuffled on its own, so that no test can find one through another.
"""

import argparse
import time
import warnings
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import signal, special, stats

import featsieve as fs
from benchmarks.measure import show
from benchmarks.protocol import DATA

TABLES = (
    *("ames_housing", "communities_crime", "qsar_biodeg", "spambase", "ozone", "musk1"),
    *("wdbc", "mice_protein", "satimage", "steel_plates", "residential_building", "ionosphere"),
)
SETTINGS = (
    *("plain", "no signal", "groups", "time", "weights", "rare class", "60 rows", "20,000 columns"),
    *("poisson", "quantile", "survival", "several"),
)
N_ROWS, N_COLUMNS, N_PLANTED = 600, 40, 9
LEVELS = (0.05, 0.2)


@dataclass(frozen=True)
class Problem:
    X: pd.DataFrame
    y: object
    planted: list[str]
    options: dict
    arguments: dict


def planted_signal(real, rng):
    """Four slopes, a U, a step, levels in no order, and a product; with a variance of 1."""
    varied = real.columns[
        (real.nunique() >= 6) & (real.apply(lambda c: c.value_counts(normalize=True).max()) < 0.7)
    ]
    planted = rng.choice(
        varied if len(varied) >= N_PLANTED else real.columns, N_PLANTED, replace=False
    )
    z = special.ndtri(real[planted].rank().to_numpy() / (len(real) + 1)).T
    levels = rng.permutation(np.linspace(-1, 1, 6))[(6 * special.ndtr(z[6])).astype(int)]
    effects = [z[0], 0.6 * z[1], 0.4 * z[2], 0.25 * z[3], 0.4 * z[4] ** 2, z[5] > 0.5, 0.7 * levels]
    total = np.sum(effects, axis=0) + 0.6 * z[7] * z[8]
    return (total - total.mean()) / total.std(), list(planted)


def problem(setting, seed):
    rng = np.random.default_rng(seed)
    table = pd.read_parquet(DATA / "tables" / f"{TABLES[seed % len(TABLES)]}.parquet")
    table = table.drop(columns=["target", "group"], errors="ignore").select_dtypes("number")
    n_rows = {"60 rows": 60, "20,000 columns": 150}.get(setting, N_ROWS)
    real = table.sample(min(n_rows, len(table)), random_state=seed).reset_index(drop=True)
    real = real.fillna(real.median()).loc[:, real.nunique() > 1].astype(float)
    real = real.sample(min(N_COLUMNS, real.shape[1]), axis=1, random_state=seed)
    real.columns, n_rows = [f"real{i}" for i in range(real.shape[1])], len(real)
    if setting == "uncorrelated":
        real[:] = rng.permuted(real.to_numpy(), axis=0)
    n_copies = -(-20_000 // real.shape[1]) - 1 if setting == "20,000 columns" else 1
    nulls = np.hstack([real.to_numpy()[rng.permutation(n_rows)] for _ in range(n_copies)])
    effect, planted = planted_signal(real, rng)
    noise, options, arguments = rng.normal(size=n_rows), {}, {}
    decoy = stats.rankdata(nulls[:, 0]) / n_rows  # It sets weights, exposure or censoring.
    if setting == "groups":  # Half the nulls never change within a subject.
        arguments["groups"] = groups = np.arange(n_rows) // 20
        nulls[:, ::2], noise = nulls[groups, ::2], 0.7 * (noise + rng.normal(size=n_rows)[groups])
    if setting == "time":
        arguments["time"] = np.arange(n_rows)
        nulls, noise = (
            signal.lfilter([0.3], [1, -0.95], a - a.mean(0), axis=0) for a in (nulls, noise)
        )
    y = effect + noise
    if setting == "no signal":
        y = np.exp(noise)
    elif setting == "weights":
        arguments["sample_weight"] = np.exp(3 * decoy + rng.normal(size=n_rows))
    elif setting == "rare class":
        y = y > np.quantile(y, 0.96)
    elif setting == "poisson":
        arguments["exposure"] = 0.1 + 2 * decoy
        y = rng.poisson(arguments["exposure"] * np.exp(0.7 * effect.clip(-3, 3)))
    elif setting == "quantile":
        options = {"loss": "quantile", "quantile": 0.9}
    elif setting == "survival":
        death, end = rng.exponential(np.exp(-effect)), rng.exponential(0.2 + 3 * decoy)
        y, options = np.c_[np.minimum(death, end), death < end], {"task": "survival"}
    elif setting == "several":
        y = np.c_[y, effect + rng.normal(size=n_rows) > 0, rng.normal(size=n_rows)]
    elif setting in ("plain", "uncorrelated") and seed % 2:
        y = 1 * (y > 0)
    return Problem(
        real.join(pd.DataFrame(nulls).add_prefix("null")), y, planted, options, arguments
    )


def rates(case, is_kept):
    kept = case.X.columns[is_kept]
    false = kept.str.startswith("null").sum() / max(len(kept), 1)
    return {"power": np.isin(case.planted, kept).mean(), "false share": false}


def featsieve(case, seed):
    sieve = fs.FeatureSieve(fdr=0.1, random_state=seed, **case.options)
    return sieve.fit(case.X, case.y, **case.arguments).result_.to_frame().q_value.to_numpy()


def boruta(case, seed):
    """It states no rate, so what it confirms counts at any."""
    from boruta import BorutaPy
    from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor

    forest = RandomForestRegressor(max_depth=5)
    if len(np.unique(case.y)) == 2:
        forest = RandomForestClassifier(max_depth=5, class_weight="balanced")
    return (
        1.0
        - BorutaPy(forest, n_estimators="auto", random_state=seed)
        .fit(case.X.to_numpy(), case.y)
        .support_
    )


def ipss(case, seed):
    from ipss import ipss as select

    found = select(case.X.to_numpy(), case.y)["q_values"]
    return np.array([found.get(column, 1) for column in range(case.X.shape[1])])


def univariate(case, seed):
    return stats.false_discovery_control(
        [stats.spearmanr(case.X[c], case.y).pvalue for c in case.X]
    )


def summary(rows, by):
    grouped = pd.DataFrame(rows).groupby(by, sort=False)
    return grouped.mean().assign(**{"error of the false share": grouped["false share"].sem()})


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["level", "peers"])
    parser.add_argument("--only", nargs="*", help="settings, or methods")
    parser.add_argument("--setting", choices=["plain", "uncorrelated"], default="plain")
    parser.add_argument("--runs", type=int, default=len(TABLES))
    arguments, rows = parser.parse_args(), []
    warnings.simplefilter("ignore")
    if arguments.part == "level":
        for setting in arguments.only or SETTINGS:
            for seed in range(arguments.runs):
                q_values = featsieve(case := problem(setting, 100 + seed), seed)
                rows += [
                    {"setting": setting, "level": at, **rates(case, q_values <= at)}
                    for at in LEVELS
                ]
        show("By setting", summary(rows, ["setting", "level"]).unstack(), 3)
        return
    for method in arguments.only or ("featsieve", "boruta", "ipss", "univariate"):
        for seed in range(arguments.runs):
            case, start = problem(arguments.setting, seed), time.perf_counter()
            is_kept = globals()[method](case, seed) <= 0.1
            rows.append(
                {"method": method, **rates(case, is_kept), "seconds": time.perf_counter() - start}
            )
    show("At a rate of 0.1", summary(rows, "method"), 3)


if __name__ == "__main__":
    main()
