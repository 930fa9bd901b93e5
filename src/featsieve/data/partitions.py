"""Tables that are worked on a part at a time: Dask dataframes and large files."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice
from typing import Any

import joblib
import narwhals as nw
import pandas as pd

PARTS_AT_ONCE = 4  # Their results wait in memory together.


def _is_in_parts(table: Any) -> bool:
    """Whether it yields frames from `parts()`. A frame may have a column of that name."""
    return hasattr(type(table), "parts")


def is_partitioned(table: Any) -> bool:
    return _is_in_parts(table) or nw.dependencies.is_dask_dataframe(table)


def map_parts[T](function: Callable[[pd.DataFrame], T], table: Any) -> Iterator[T]:
    """`function` of each part that has rows, in order; on the cluster, if there is one."""
    if _is_in_parts(table):
        jobs = (partial(function, part) for part in table.parts())
        while wave := list(islice(jobs, PARTS_AT_ONCE)):
            yield from joblib.Parallel()(joblib.delayed(job)() for job in wave)
    elif is_partitioned(table):
        import dask

        tasks = [
            dask.delayed(partial(_unless_empty, function))(part) for part in table.to_delayed()
        ]
        step = max(PARTS_AT_ONCE, joblib.effective_n_jobs(None))
        for start in range(0, len(tasks), step):
            for results in dask.compute(*tasks[start : start + step]):
                yield from results
    else:
        yield function(table)


def _unless_empty[T](function: Callable[[pd.DataFrame], T], part: pd.DataFrame) -> list[T]:
    return [function(part)] if len(part) else []
