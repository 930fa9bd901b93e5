"""The paper's second pass: features that act in steps are replaced by their buckets."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from featsieve.results.bottleneck import RebuiltFeature

NOTHING_TO_BUCKET = "No feature acts in steps, so there was no second pass."


def bucket_numbers(values: np.ndarray, edges: Sequence[float]) -> np.ndarray:
    """An edge belongs to the bucket below it, also if it was rounded to single precision."""
    above = np.asarray(edges) + 1e-6 * np.abs(edges)
    return np.where(np.isnan(values), np.nan, np.searchsorted(above, values))


def compared[Row: RebuiltFeature](first: Row, second: RebuiltFeature) -> Row:
    return replace(
        first,
        rebucketed_importance=second.importance,
        rebucketed_error=second.reconstruction_error,
    )
