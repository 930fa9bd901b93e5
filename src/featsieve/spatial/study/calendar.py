"""What the hour and the weekday alone say, so that features are credited only for the rest."""

import numpy as np
import pandas as pd

N_CODES = 24 + 7
PRIOR_ROWS = 5
HAS_A_CYCLE = 0.03


def hour_and_weekday(times: pd.Index) -> tuple[np.ndarray, np.ndarray]:
    """Both are constant where times are plain numbers."""
    if times.dtype.kind != "M":
        return np.zeros(len(times), dtype=int), np.zeros(len(times), dtype=int)
    return times.hour.to_numpy(int), times.day_of_week.to_numpy(int)


def one_hot(times: pd.Index) -> np.ndarray:
    hour, weekday = hour_and_weekday(times)
    return np.eye(N_CODES, dtype=np.float32)[[hour, 24 + weekday]].sum(axis=0)


def usual_values(values: np.ndarray, times: pd.Index, training: np.ndarray) -> np.ndarray:
    """(rows, cells): each cell's level, a shared weekly cycle at the cell's scale, and its own."""
    hour, weekday = hour_and_weekday(times)
    level = _means(values, np.zeros_like(hour), training, np.nanmean(values[training]), 1e-6)
    scale = (
        np.sqrt(_means(np.square(values - level), np.zeros_like(hour), training, 0, 1e-6)) + 1e-12
    )
    shared = _row_means((values - level) / scale)
    cycle = np.zeros_like(shared)
    for key in (hour, weekday, hour + 24 * (weekday > 4)):
        cycle += _means(shared - cycle, key, training, 0, PRIOR_ROWS)
    usual = level + scale * cycle
    return usual + _means(values - usual, hour + 24 * (weekday > 4), training, 0, 6 * PRIOR_ROWS)


def shared_cycle(scores: np.ndarray, times: pd.Index, training: np.ndarray) -> np.ndarray:
    """(rows,) of a z-scored feature's daily and weekly cycle, or zeros if it is slight."""
    hour, weekday = hour_and_weekday(times)
    level = _row_means(scores)
    cycle = _means(level, hour, training, 0, 1e-6)
    cycle += _means(level - cycle, weekday > 4, training, 0, 1e-6)
    return cycle[:, 0] * (cycle[training].var() > HAS_A_CYCLE)


def _row_means(values: np.ndarray) -> np.ndarray:
    counts = (~np.isnan(values)).sum(axis=1, keepdims=True)
    return np.nansum(values, axis=1, keepdims=True) / np.maximum(counts, 1)


def _means(
    values: np.ndarray, key: np.ndarray, training: np.ndarray, prior: float, strength: float
) -> np.ndarray:
    """For each row, the training mean of its key, pulled towards `prior` by `strength` rows."""
    membership = np.eye(key.max() + 1)[key[training].astype(int)].T
    sums = membership @ np.nan_to_num(values[training])
    counts = membership @ ~np.isnan(values[training])
    return ((sums + strength * prior) / (counts + strength))[key.astype(int)]
