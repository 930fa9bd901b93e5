"""What the hour, the weekday and the season say, so that features are credited only for the
rest."""

import numpy as np
import pandas as pd

from featsieve.spatial.times import wall_clock

N_HARMONICS = 2
N_CODES = 24 + 7 + 2 * N_HARMONICS
DAYS_FOR_A_SEASON = 180
LEAST_PULL = 1  # In rows.
HAS_A_CYCLE = 0.03


def hour_and_weekday(times: pd.Index) -> tuple[np.ndarray, np.ndarray]:
    """Both are constant where times are plain numbers."""
    if times.dtype.kind != "M":
        return np.zeros(len(times), dtype=int), np.zeros(len(times), dtype=int)
    hour = times.hour.to_numpy(int)
    is_daily = hour.max() <= 1 and n_days(times) == len(times)  # A day may begin at 01:00.
    return hour * (not is_daily), times.day_of_week.to_numpy(int)


def days_elapsed(times: pd.Index) -> np.ndarray | None:
    if times.dtype.kind != "M":
        return None
    return ((wall_clock(times) - wall_clock(times).min()) / pd.Timedelta(days=1)).to_numpy()


def n_days(times: pd.Index) -> int | None:
    return wall_clock(times).normalize().nunique() if times.dtype.kind == "M" else None


def season(times: pd.Index) -> np.ndarray:
    """(rows, waves): yearly and half-yearly sines and cosines; zeros for too little of a year."""
    days = days_elapsed(times)
    if days is None or days[-1] < DAYS_FOR_A_SEASON:
        return np.zeros((len(times), 2 * N_HARMONICS))
    angle = 2 * np.pi / 365.25 * np.outer(days, 1 + np.arange(N_HARMONICS))
    return np.hstack([np.sin(angle), np.cos(angle)])


def codes(times: pd.Index) -> np.ndarray:
    hour, weekday = hour_and_weekday(times)
    one_hot = np.eye(24 + 7)[[hour, 24 + weekday]].sum(axis=0)
    return np.hstack([one_hot, season(times)]).astype(np.float32)


def usual_values(values: np.ndarray, times: pd.Index, training: np.ndarray) -> np.ndarray:
    """(rows, cells): each cell's level, a shared weekly cycle at the cell's scale, its own,
    and the season."""
    hour, weekday = hour_and_weekday(times)
    level = _means(values, np.zeros_like(hour), training, np.nanmean(values[training]), 1e-6)
    scale = (
        np.sqrt(_means(np.square(values - level), np.zeros_like(hour), training, 0, 1e-6)) + 1e-12
    )
    shared = _row_means((values - level) / scale)
    cycle = np.zeros_like(shared)
    for key in (hour, weekday, hour + 24 * (weekday > 4)):
        cycle += _cycle(shared - cycle, key, training)
    usual = level + scale * cycle
    usual += scale * _cycle((values - usual) / scale, hour + 24 * (weekday > 4), training)
    if not (waves := season(times)).any():
        return usual
    # The season moves a cell's level, and also widens or narrows its daily cycle.
    waves = np.column_stack([np.ones(len(waves)), waves])
    is_known = ~np.isnan(values[training])
    parts = scale, usual - level
    known = [(part / scale)[training] * is_known for part in parts]
    rest, trained = np.nan_to_num(((values - usual) / scale)[training]), waves[training]
    gram = np.block([[trained.T * (a * b).sum(axis=1) @ trained for b in known] for a in known])
    sums = np.concatenate([(a * rest).sum(axis=1) @ trained for a in known])
    found = np.linalg.solve(gram + 1e-3 * is_known.sum() * np.eye(len(gram)), sums).reshape(2, -1)
    return usual + sum(
        part * (waves @ one)[:, None] for part, one in zip(parts, found, strict=True)
    )


def shared_cycle(scores: np.ndarray, times: pd.Index, training: np.ndarray) -> np.ndarray:
    """(rows,) of a z-scored feature's daily, weekly and yearly cycle, or zeros if it is slight."""
    hour, weekday = hour_and_weekday(times)
    level = _row_means(scores)
    cycle = _cycle(level, hour, training)
    cycle += _cycle(level - cycle, weekday > 4, training)
    if (waves := season(times)).any():
        waves = np.column_stack([np.ones(len(waves)), waves])
        cycle += waves @ np.linalg.lstsq(waves[training], (level - cycle)[training], rcond=1e-2)[0]
    return cycle[:, 0] * (cycle[training].var() > HAS_A_CYCLE)


def _cycle(values: np.ndarray, key: np.ndarray, training: np.ndarray) -> np.ndarray:
    """Each key's mean, pulled towards zero as far as chance could explain the means."""
    raw, is_known = _means(values, key, training, 0, 1e-6)[training], ~np.isnan(values[training])
    n_values, n_means = is_known.sum(), len(np.unique(key[training])) * is_known.any(axis=0).sum()
    noise = np.nansum(np.square(values[training] - raw)) / max(n_values - n_means, 1)
    signal = (np.square(raw[is_known]).sum() - noise * n_means) / n_values
    return _means(values, key, training, 0, max(noise / max(signal, 1e-9), LEAST_PULL))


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
