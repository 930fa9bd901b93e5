"""Which way, and how far, the target moves with each feature: plain averages, with no model."""

import numpy as np

from featsieve.data.rows import N_TIME_BLOCKS, periods
from featsieve.results.spatial import Effect
from featsieve.spatial.study.channels import CLIP
from featsieve.spatial.study.dataset import RasterDataset
from featsieve.stats.uncertainty import block_mean

MOST_CELLS = 200_000
N_RANGES = 6


def effects(
    dataset: RasterDataset, usual: np.ndarray, as_shares: bool, rng: np.random.Generator
) -> tuple[Effect, ...]:
    """The target less what is usual for the cell, hour and weekday, in each range of a feature."""
    # At random, since evenly spaced times could be the same few hours of each day.
    rows = np.sort(rng.permutation(len(usual))[: MOST_CELLS // _n_filled(dataset)])
    row, cell = np.nonzero(~np.isnan(dataset.target[rows]))
    block = periods(rows, N_TIME_BLOCKS)[row]
    row = rows[row]
    excess = dataset.target[row, cell] - usual[row, cell]
    base = np.maximum(usual[row, cell], 0) if as_shares else np.ones(len(row))
    found = []
    for number, channel in enumerate(dataset.channels):
        if channel.is_indicator or channel.is_angle:
            continue
        scores = dataset.images[dataset.lags[row, 0], number, cell]
        is_clipped = [scores == -CLIP, scores == CLIP]
        values = np.select(is_clipped, channel.extremes, channel.in_units(scores))
        ranges = _ranges(values)
        # Of a level's share, only the range where it is present.
        wanted = [ranges.max()] if channel.level else np.unique(ranges)
        for own in (ranges == one for one in wanted):
            change = block_mean(*(np.bincount(block[own], x[own]) for x in (excess, base)))
            numbers = (np.median(values[own]), own.mean(), change.value, change.low, change.high)
            found.append(Effect(channel.feature, channel.level, *map(float, numbers)))
    return tuple(found)


def _n_filled(dataset: RasterDataset) -> int:
    return max(int((~np.isnan(dataset.target)).sum(axis=1).mean()), 1)


def _ranges(values: np.ndarray) -> np.ndarray:
    """About equally filled. A very common least value, such as no rain, is a range of its own."""
    above = values[values > values.min()]
    if not 0 < len(above) < (1 - 1 / N_RANGES) * len(values):
        return np.quantile(values, np.arange(1, N_RANGES) / N_RANGES).searchsorted(values)
    n_above = max(1, round(N_RANGES * len(above) / len(values)))
    edges = np.quantile(above, np.arange(1, n_above) / n_above)
    return np.append(values.min(), edges).searchsorted(values)
