"""Weather and traffic on a map, with known causes."""

from functools import cache

import numpy as np
import pandas as pd
from scipy import ndimage

import featsieve as fs

CELL = 180 / 2**12  # At 25 bits.
CAUSES = ["local", "twin", "distant", "rain"]


def planted_map(seed=0, n_times=1200, shape=(7, 8), n_noise=1, lag=0):
    """Traffic follows `local`, `distant` two cells to the west, `rain`, and the hour."""
    rng = np.random.default_rng(seed)

    def field():
        values = ndimage.gaussian_filter(rng.normal(size=(n_times, *shape)), (0, 0.6, 0.6))
        return values / values.std()

    time = pd.date_range("2024-01-01", periods=n_times, freq="h")
    day = np.sin(2 * np.pi * time.hour.to_numpy() / 24)[:, None, None]
    local, block = field(), field()
    weather = {
        "local": local + 0.7 * day,
        "twin": 0.98 * local + 0.2 * field() + 0.7 * day,
        "distant": field(),
        "rain": np.maximum(field() - 1, 0),
        "daily_decoy": 2 * day + 0.3 * field(),
        **{f"decoy{i}": block + 0.3 * field() for i in range(3)},
        **{f"noise{i}": field() for i in range(n_noise)},
    }
    speed = np.roll(weather["local"], lag, axis=0) + 3 * day - 1.5 * (weather["rain"] > 0)
    speed[:, :, 2:] += weather["distant"][:, :, :-2]
    speed += 0.3 * rng.normal(size=speed.shape)
    latitude, longitude = (
        first + (np.arange(n) + 0.5) * CELL
        for first, n in zip((950 * CELL, -2000 * CELL), shape, strict=True)
    )
    index = pd.MultiIndex.from_product(
        [time, latitude, longitude], names=["time", "latitude", "longitude"]
    )
    features = pd.DataFrame({name: values.ravel() for name, values in weather.items()}, index)
    return features.reset_index(), pd.DataFrame({"speed": speed.ravel()}, index).reset_index()


def half_map(seed=0, step="5h"):
    """A year at four counters, with one weather station.

    Rain takes 30% in the west and nothing in the east; a 1% storm takes 60%; wind takes 20%, on
    weekends only. `daylight` only follows the season, as the counts do.
    """
    rng = np.random.default_rng(seed)
    time = pd.date_range("2023-01-01", "2023-12-31", freq=step)
    n, season = len(time), np.cos(2 * np.pi * (time.day_of_year.to_numpy() - 190) / 365)
    rain = (rng.random(n) < 0.2) * rng.exponential(2, n)
    weather = pd.DataFrame(
        {
            "time": time,
            "rain": rain,
            "rain_gauge": rain * rng.uniform(0.8, 1.2, n),
            "storm": 1.0 * (rng.random(n) < 0.01),
            "windy": 1.0 * (rng.random(n) < 0.4),
            "daylight": 12 + 4 * season + 0.1 * rng.normal(size=n),
            "noise": ndimage.gaussian_filter1d(rng.normal(size=n), 4),
        }
    )
    level = 200 * np.exp(0.5 * season + 0.5 * np.sin(2 * np.pi * time.hour.to_numpy() / 24))
    level *= (1 - 0.6 * weather.storm) * (1 - 0.2 * weather.windy * (time.day_of_week > 4))
    level *= np.exp(0.2 * ndimage.gaussian_filter1d(rng.normal(size=n), 4))
    counts = [
        pd.DataFrame(
            {
                "time": time,
                "site": f"site {i}",
                "latitude": 950.5 * CELL,
                "longitude": (i + 0.5) * CELL,
                "bikes": rng.poisson(level * (1 - 0.3 * (rain > 0) * (i < 2))),
            }
        )
        for i in range(4)
    ]
    return weather, pd.concat(counts, ignore_index=True)


@cache
def half_map_result(seed):
    return fs.spatial.importance(*half_map(seed), bits=25, random_state=seed)
