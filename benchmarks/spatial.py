"""Embedding beside pygeohash and GeoPandas, and a study of the paper's size."""

import argparse
import resource
import warnings

import numpy as np
import pandas as pd

import featsieve as fs
from benchmarks import protocol
from benchmarks.measure import show, timed

CELL = 180 / 2**12
PAPER_SHAPE = (8760, 17, 18, 24)


def with_pygeohash(records):
    import pygeohash

    cells = [
        pygeohash.encode(*place, 5)
        for place in zip(records.latitude, records.longitude, strict=True)
    ]
    return (
        records.drop(columns=["latitude", "longitude"])
        .assign(cell=cells)
        .groupby(["time", "cell"])
        .mean()
    )


def with_geopandas(records, images):
    """The overlay is made once per distinct segment, and then joined to the records."""
    import geopandas
    import shapely

    y, x = (a.ravel() for a in np.meshgrid(images.latitude, images.longitude, indexing="ij"))
    up, across = (np.diff(images[axis][:2])[0] / 2 for axis in ("latitude", "longitude"))
    cells = geopandas.GeoDataFrame(
        {"cell": range(len(x))}, geometry=shapely.box(x - across, y - up, x + across, y + up)
    )
    segment, wkt = pd.factorize(records.geometry)
    lines = geopandas.GeoDataFrame(
        {"segment": range(len(wkt))}, geometry=shapely.from_wkt(wkt.to_numpy())
    )
    pieces = geopandas.overlay(lines, cells)
    joined = (
        records[["time", "speed"]]
        .assign(segment=segment)
        .merge(pieces[["segment", "cell"]].assign(length=pieces.set_crs(4326).to_crs(26916).length))
    )
    sums = (
        joined.assign(speed=joined.speed * joined["length"])
        .groupby(["time", "cell"])[["speed", "length"]]
        .sum()
    )
    return sums.speed / sums["length"]


def embedding():
    rng = np.random.default_rng(0)
    hours = pd.date_range("2024-01-01", periods=1000, freq="h")
    n = 2_000_000
    places = (41.6, -87.9) + 0.7 * rng.random((n, 2))
    moving = pd.DataFrame(
        {
            "time": hours[rng.integers(1000, size=n)],
            "latitude": places[:, 0],
            "longitude": places[:, 1],
            "v": rng.random(n),
        }
    )
    stations = pd.read_parquet(protocol.DATA / "spatial/beijing_air/target.parquet")
    wkt = pd.read_parquet(protocol.DATA / "spatial/chicago_segments/target.parquet").geometry
    roads = pd.DataFrame({"time": hours.repeat(len(wkt)), "geometry": np.tile(wkt, len(hours))})
    roads["speed"] = rng.random(len(roads))
    rows = {}
    for name, records, bits in [
        ("moving points", moving, 25),
        ("stations", stations, 25),
        ("segments", roads, 30),
    ]:
        images, ours = timed(fs.spatial.embed, records, bits=bits, repeats=3)
        peer = (
            (with_geopandas, records, images) if name == "segments" else (with_pygeohash, records)
        )
        means, theirs = timed(*peer, repeats=2)
        np.testing.assert_allclose(np.nansum(images), np.nansum(means), rtol=1e-5)
        rows[name] = {
            "records": len(records),
            "featsieve s": ours,
            "peer s": theirs,
            "speed-up": theirs / ours,
        }
    show("Embedding", pd.DataFrame(rows).T, 3)


def study():
    rng = np.random.default_rng(0)
    (n_times, height, width, n_features) = PAPER_SHAPE
    axes = [
        pd.date_range("2024-01-01", periods=n_times, freq="h"),
        (950.5 + np.arange(height)) * CELL,
        (np.arange(width) - 1999.5) * CELL,
    ]
    index = pd.MultiIndex.from_product(axes, names=["time", "latitude", "longitude"])
    values = rng.standard_normal((n_features, len(index))).T
    target = pd.DataFrame(
        {"speed": values[:, 0] - values[:, 1] + rng.normal(size=len(index))}, index
    ).reset_index()
    features = (
        pd.DataFrame(values, copy=False).add_prefix("f").assign(**target.drop(columns="speed"))
    )
    result, seconds = timed(fs.spatial.importance, features, target)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print(f"{PAPER_SHAPE}: {seconds:.0f} s, peak {peak:.0f} MB with the records\n{result!r}")


def poisson_or_linear(features, target, name, contrast):
    """statsmodels on the records: site, hour, weekday and three-week period; errors by week."""
    import statsmodels.formula.api as smf
    from statsmodels.api import families

    place = ["latitude", "longitude"]
    hourly = target.assign(time=target.time.dt.floor("h")).groupby([*place, "time"])[name].mean()
    by = place if features.groupby(place).ngroups > 1 else None
    table = pd.merge_asof(
        hourly.rename("y").dropna().reset_index().sort_values("time"),
        features.sort_values("time"),
        on="time",
        by=by,
        suffixes=("", "_station"),
        tolerance=pd.Timedelta("2h" if by is None else "0h"),
    )
    table["x"] = table[contrast.feature]
    table = table.dropna(subset="x")
    if by is None:  # All sites share the weather, so their mean says as much.
        table = table.groupby("time", as_index=False)[["y", "x"]].mean().assign(latitude=0)
    clock = table.time.dt
    table = table.assign(hour=clock.hour, day=clock.day_of_week, week=clock.day_of_year // 7)
    table["month"] = clock.year * 100 + clock.day_of_year // 21
    calendar = "C(latitude) + C(hour) + C(day) + C(month)"
    if contrast.high_values == "high for the time":
        table["x"] = smf.ols(f"x ~ {calendar}", table).fit().resid
    low, high = table.x.quantile([0.1, 0.9])
    if (table.x == table.x.min()).mean() > 0.4:
        low = high = table.x.min()
    elif (table.x == table.x.max()).mean() > 0.4:
        low = high = table.x[table.x < table.x.max()].max()
    middle = pd.qcut(table.x.rank(method="first"), 10, labels=False).astype(str)
    table["range"] = np.select([table.x <= low, table.x > high], ["low", "high"], middle)
    formula = f"y ~ C(range, Treatment('low')) + {calendar}"
    is_count = table.y.min() >= 0
    fit = smf.glm(formula, table, family=families.Poisson() if is_count else families.Gaussian())
    fit = fit.fit(cov_type="cluster", cov_kwds={"groups": table.week.to_numpy()})
    term = "C(range, Treatment('low'))[T.high]"
    found = np.array([fit.params[term], *fit.conf_int().loc[term]])
    return np.expm1(found) if is_count else found


def effects():
    from featsieve.results.effects import leading

    for city in ("nyc_delays", "paris_bikes"):
        folder = protocol.DATA / "spatial" / city
        features, target = (
            pd.read_parquet(folder / f"{n}.parquet") for n in ("features", "target")
        )
        zone = "Europe/Paris" if city == "paris_bikes" else None
        for seed in range(5):
            result, seconds = timed(
                fs.spatial.importance, features, target, time_zone=zone, random_state=seed
            )
            first = leading(result.contrasts)[:3]
            names = [one.feature for one in first]
            print(
                city, seed, f"{seconds:.0f} s", result.believable, result.score, names, flush=True
            )
        for one in first:
            theirs = poisson_or_linear(features, target, result.setting.target, one)
            print(one.feature, np.round([one.effect, one.low, one.high], 2), theirs.round(2))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["embedding", "study", "effects"])
    warnings.simplefilter("ignore")
    {"embedding": embedding, "study": study, "effects": effects}[parser.parse_args().part]()


if __name__ == "__main__":
    main()
