"""Perturbation over the partitions of a Dask dataframe.

All choices come from hashes of the rows, so the answer does not depend on how they are divided.
"""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from featsieve.data.axes import FeaturePositions
from featsieve.data.conversion import type_column
from featsieve.data.names import find_column
from featsieve.data.order import hash64
from featsieve.data.partitions import map_parts
from featsieve.data.rows import N_BLOCKS, N_TIME_BLOCKS, RowMetadata
from featsieve.data.target import is_known
from featsieve.importance.context import ModelCall, ModelContext, model_context
from featsieve.importance.engine import LossIncrease, PermutationPlan
from featsieve.importance.perturbation.user_model import (
    PermutationOptions,
    PermutationResult,
    build_result,
    with_correlated_sets,
)
from featsieve.results.importance import Importance

N_DONORS = 20_000
ROLE = "featsieve: "
HASH = ROLE + "hash"
MODEL_LOCK = threading.Lock()  # Dask's threads would otherwise share one module's mode.


def with_roles(X: Any, roles: dict[str, Any]) -> Any:
    """Each role is a column's name or a Dask series, and becomes a reserved column."""
    named = []
    for role, given in roles.items():
        if isinstance(given, str):
            named.append(X.columns[find_column(given, list(map(str, X.columns)), role)])
            given = X[named[-1]]
        elif given is not None and not hasattr(given, "to_delayed"):
            raise ValueError(
                f"With a Dask dataframe, {role} must be a column's name or a Dask series."
            )
        X = X if given is None else X.assign(**{ROLE + role: given})
    return X.drop(columns=named)


def sample_of(table: Any, n_rows: int, seed: int) -> pd.DataFrame:
    """The usable rows with the smallest hashes."""
    sample = None
    for part in map_parts(lambda rows: _usable(rows, seed)[:n_rows], table):
        sample = pd.concat([sample, part]).sort_values(HASH, kind="stable")[:n_rows]
    if sample is None or len(sample) < 2:
        raise ValueError("Too few rows: the Dask dataframe has fewer than 2 that are usable.")
    return sample


def split_roles(frame: pd.DataFrame) -> tuple[pd.DataFrame, pd.Series | None, RowMetadata]:
    """X, y and the facts about rows."""
    reserved = [name for name in frame if str(name).startswith(ROLE)]
    roles = {name.removeprefix(ROLE): frame[name].rename(None) for name in reserved if name != HASH}
    y = roles.pop("y", None)
    return frame.drop(columns=reserved), y, RowMetadata(**roles)


@dataclass(frozen=True, eq=False)
class PartitionJob:
    model: Any
    options: PermutationOptions
    naming: dict[str, Any]
    seed: int
    output: Any

    @contextmanager
    def context_for(self, frame: pd.DataFrame) -> Iterator[ModelContext]:
        X, y, metadata = split_roles(frame)
        call = ModelCall(self.model, X, y, metadata, self.seed, self.naming, self.output)
        with MODEL_LOCK, model_context(call, finds_windows=False) as context:
            yield context


def of_partitions(table: Any, job: PartitionJob) -> Importance:
    options = job.options
    if (
        options.has_objective
        or options.conditional
        or (options.loss, options.scoring) != (None, None)
    ):
        raise ValueError(
            "With a Dask dataframe only the usual losses can be summed. Leave loss, scoring and "
            "conditional out, or take a sample with X.sample(frac=...).compute()."
        )
    donors = sample_of(table, N_DONORS, job.seed)
    with job.context_for(donors) as context:
        features, sets = with_correlated_sets(context)
        loss = job.options.row_loss(context, context.predictions())
    total = _Tally(LossIncrease(len(features), N_BLOCKS))
    for part in map_parts(partial(_tally, job, donors, features), table):
        total.absorb(part)
    found = PermutationResult(
        loss.name, total.rise.estimate(), total.loss / total.weight, context.model_score(loss)
    )
    return build_result(context, sets, found, total.n_rows)


def _usable(part: pd.DataFrame, seed: int) -> pd.DataFrame:
    """In the order of their hashes."""
    _, y, metadata = split_roles(part)
    known = np.ones(len(part), dtype=bool) if y is None else is_known(y)
    if metadata.sample_weight is not None:  # One part may well have no weight at all.
        known &= metadata.sample_weight.to_numpy() != 0
    part = part.iloc[metadata.usable(known).source_rows]
    hashes = pd.util.hash_pandas_object(part, index=False).to_numpy()
    hashed = part.assign(**{HASH: hash64(hashes + np.uint64(seed))})
    return hashed.sort_values(HASH, kind="stable")


@dataclass(eq=False)
class _Tally:
    rise: LossIncrease
    loss: float = 0.0  # Weighted, and before any shuffling.
    weight: float = 0.0
    n_rows: int = 0

    def absorb(self, other: _Tally) -> None:
        self.rise.absorb(other.rise)
        self.loss += other.loss
        self.weight += other.weight
        self.n_rows += other.n_rows


def _tally(
    job: PartitionJob, donors: pd.DataFrame, features: FeaturePositions, part: pd.DataFrame
) -> _Tally:
    frame = pd.concat([donors, _usable(part, job.seed)])
    rise = LossIncrease(len(features), N_BLOCKS)
    if len(frame) == len(donors):
        return _Tally(rise)
    plan = _plan(frame, len(donors), job.options.n_repeats)
    with job.context_for(frame) as context:
        baseline = context.predictions()
        loss = job.options.row_loss(context, baseline).of
        rise.add(context.wrapped.model, context.inputs.batch, features, loss, baseline, plan)
    rows = np.arange(len(donors), len(frame))
    weights = plan.weights[rows]
    return _Tally(
        rise, float(weights @ loss(baseline[rows], rows)), float(weights.sum()), len(rows)
    )


def _plan(frame: pd.DataFrame, n_donors: int, n_repeats: int) -> PermutationPlan:
    """Each row below the donors picks among them by its hash."""
    metadata = split_roles(frame)[2]
    hashes = frame[HASH].to_numpy()
    weights = np.ones(len(frame))
    if metadata.sample_weight is not None:
        weights = metadata.sample_weight.to_numpy(float)
    draws = [hash64(hashes[n_donors:] + np.uint64(r)) / 2.0**64 for r in range(n_repeats)]
    chances = weights[:n_donors].cumsum()
    return PermutationPlan(
        rows=np.tile(np.arange(n_donors, len(frame)), n_repeats),
        donors=chances.searchsorted(np.concatenate(draws) * chances[-1]),
        weights=weights,
        blocks=_blocks(metadata, hashes, n_donors),
    )


def _blocks(metadata: RowMetadata, hashes: np.ndarray, n_donors: int) -> np.ndarray:
    if metadata.time is not None:
        time = type_column(metadata.time, "time").values
        edges = np.quantile(time[:n_donors], np.arange(1, N_TIME_BLOCKS) / N_TIME_BLOCKS)
        return edges.searchsorted(time)
    if metadata.groups is not None:
        hashes = pd.util.hash_pandas_object(metadata.groups.astype(str), index=False).to_numpy()
    return (hashes % np.uint64(N_BLOCKS)).astype(int)
