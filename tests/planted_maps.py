"""Weather and traffic on a map, with known causes."""

import numpy as np
import pandas as pd
from scipy import ndimage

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
