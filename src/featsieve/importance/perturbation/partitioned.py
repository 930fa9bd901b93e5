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

from featsieve.data.batches import Features
from featsieve.data.folds import N_BLOCKS, N_TIME_BLOCKS
from featsieve.data.inputs import as_inputs
from featsieve.data.names import find_column
from featsieve.data.order import scramble
from featsieve.data.partitions import map_parts
from featsieve.data.rows import usable_rows
from featsieve.data.table import type_column
from featsieve.data.target import is_known
from featsieve.importance.engine import LossRise
from featsieve.importance.perturbation.own_model import (
    Measure,
    Measured,
    backwards_warning,
    with_correlated_sets,
    written_up,
)
from featsieve.importance.subject import Subject, examine
from featsieve.models.borrowing.adapters import is_network
from featsieve.results.importance import Importance

N_DONORS = 20_000
ROLE = "featsieve: "
HASH = ROLE + "hash"
BORROWING = threading.Lock()  # Dask's threads would otherwise share one module's mode.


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


def split_roles(frame: pd.DataFrame) -> tuple[pd.DataFrame, dict[str, pd.Series]]:
    reserved = [name for name in frame if str(name).startswith(ROLE)]
    roles = {name.removeprefix(ROLE): frame[name].rename(None) for name in reserved if name != HASH}
    return frame.drop(columns=reserved), roles


@dataclass(frozen=True, eq=False)
class Job:
    model: Any
    measure: Measure
    naming: dict[str, Any]
    seed: int

    @contextmanager
    def examining(self, frame: pd.DataFrame) -> Iterator[Subject]:
        X, roles = split_roles(frame)
        inputs = as_inputs(X, numeric=is_network(self.model), **self.naming)
        with BORROWING, examine(self.model, inputs, **roles) as subject:
            yield subject


def of_partitions(table: Any, job: Job) -> Importance:
    if job.measure.loss is not None:
        raise ValueError(
            "With a Dask dataframe only the usual losses can be summed. Leave loss out."
        )
    donors = sample_of(table, N_DONORS, job.seed)
    with job.examining(donors) as subject:
        features, sets = with_correlated_sets(subject)
        loss = job.measure.row_loss(subject, subject.predictions())
    total = LossRise(len(features), N_BLOCKS)
    sums = np.zeros(3)
    for tally, own in map_parts(partial(_tally, job, donors, features), table):
        total.absorb(tally)
        sums += own
    found = Measured(
        loss.name, total.estimate(), sums[0] / sums[1], backwards_warning(loss, subject.weights)
    )
    return written_up(subject, sets, found, int(sums[2]))


def _usable(part: pd.DataFrame, seed: int) -> pd.DataFrame:
    _, roles = split_roles(part)
    known = is_known(roles["y"]) if "y" in roles else np.ones(len(part), dtype=bool)
    known &= roles["sample_weight"].to_numpy() != 0 if "sample_weight" in roles else True
    rows = usable_rows(known, *(roles.get(role) for role in ("groups", "time", "sample_weight")))
    part = part.iloc[rows.positions]
    hashes = pd.util.hash_pandas_object(part, index=False).to_numpy()
    return part.assign(**{HASH: scramble(hashes + np.uint64(seed))}).sort_values(
        HASH, kind="stable"
    )


def _tally(
    job: Job, donors: pd.DataFrame, features: Features, part: pd.DataFrame
) -> tuple[LossRise, np.ndarray]:
    """Also the weighted loss, the weight and the number of the part's rows."""
    frame = pd.concat([donors, _usable(part, job.seed)])
    tally = LossRise(len(features), N_BLOCKS)
    if len(frame) == len(donors):
        return tally, np.zeros(3)
    roles = split_roles(frame)[1]
    hashes = frame[HASH].to_numpy()
    own = np.arange(len(donors), len(frame))
    weights = (
        roles["sample_weight"].to_numpy(float) if "sample_weight" in roles else np.ones(len(frame))
    )
    draws = np.concatenate(
        [scramble(hashes[own] + np.uint64(r)) / 2.0**64 for r in range(job.measure.n_repeats)]
    )
    chances = weights[: len(donors)].cumsum()
    with job.examining(frame) as subject:
        baseline = subject.predictions()
        loss = job.measure.row_loss(subject, baseline).of
        tally.add(
            subject.borrowed.model,
            subject.inputs.batch,
            features,
            loss,
            baseline=baseline,
            pairs=(np.tile(own, job.measure.n_repeats), chances.searchsorted(draws * chances[-1])),
            weights=weights,
            blocks=_blocks(roles, hashes, len(donors)),
        )
    return tally, np.array([weights[own] @ loss(baseline[own], own), weights[own].sum(), len(own)])


def _blocks(roles: dict[str, pd.Series], hashes: np.ndarray, n_donors: int) -> np.ndarray:
    if "time" in roles:
        time = type_column(roles["time"], "time").values
        edges = np.quantile(time[:n_donors], np.arange(1, N_TIME_BLOCKS) / N_TIME_BLOCKS)
        return edges.searchsorted(time)
    if "groups" in roles:
        hashes = pd.util.hash_pandas_object(roles["groups"].astype(str), index=False).to_numpy()
    return (hashes % np.uint64(N_BLOCKS)).astype(int)
