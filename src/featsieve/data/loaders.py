"""A PyTorch DataLoader, gathered into a bounded sample of its rows."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from featsieve.data.conversion import as_array, as_series
from featsieve.data.names import counted, listed
from featsieve.data.rows import RowMetadata

MOST_CELLS = 25_000_000
FEWEST_ROWS, MOST_ROWS = 200, 50_000
MOST_STREAMED = 1_000_000  # Rows of a loader with no length, which may never end.
TARGET_KEYS = ("y", "label", "labels", "target", "targets", "future_values")


def is_loader(X: Any) -> bool:
    return any(kind.__name__ == "DataLoader" for kind in type(X).__mro__)


@dataclass(frozen=True, eq=False)
class Gathered:
    fields: dict[Any, Any]  # Of a batch: tensors, or constants such as None.
    y: Any
    metadata: RowMetadata
    others: list[Any]  # The keys of the fields that are no inputs, such as the target.

    @property
    def whole(self) -> Any:
        """As the loader gives them."""
        return (
            self.fields if isinstance(next(iter(self.fields)), str) else tuple(self.fields.values())
        )

    @property
    def inputs(self) -> Any:
        found = [x for key, x in self.fields.items() if key not in self.others and x is not None]
        return found[0] if len(found) == 1 else tuple(found)


def gather(loader: Any, y: Any, metadata: RowMetadata, seed: int, n_needed: int = 1) -> Gathered:
    """`y` and each of `metadata` may name a field, or hold a value for each row.

    The target is otherwise a dict's usual key, or the last of a tuple that has more fields than the
    `n_needed` inputs. With y=False there is none.
    """
    fields, rows, n_rows = _sample(loader, seed)
    notes, others = [], []

    def of_rows(given: Any, role: str) -> Any:
        if given is None or given is False:
            return None
        if isinstance(given, str | int):
            key = (
                list(fields)[given]
                if isinstance(given, int) and -len(fields) <= given < len(fields)
                else given
            )
            if key not in fields:
                raise ValueError(f"{role} is {given!r}, but a batch has {listed(fields, 12)}.")
            others.append(key)
            return fields[key]
        if type(getattr(loader.batch_sampler, "sampler", loader.sampler)).__name__ not in (
            "SequentialSampler",
            "_InfiniteConstantSampler",
        ):
            raise ValueError(
                f"The loader shuffles its rows, so {role} cannot be matched to them. Use "
                f"shuffle=False, or put {role} in the batches and give its key or place."
            )
        if len(given) != n_rows:
            raise ValueError(
                f"{role} has {len(given):,} values, but the loader has {n_rows:,} rows."
            )
        return (
            as_series(given, role, n_rows).iloc[rows]
            if np.ndim(given) == 1
            else as_array(given)[rows]
        )

    roles = {
        role: of_rows(given, role) for role, given in vars(metadata).items() if role != "notes"
    }
    left = [key for key in fields if key not in others]
    found = (
        [key for key in left if key in TARGET_KEYS]
        if isinstance(left[0], str)
        else left[n_needed:][-1:]
    )
    if y is None and len(found) > 1:
        raise ValueError(f"A batch has {listed(found)}. Name the target, as in y={found[0]!r}.")
    if y is None and found:
        y, which = found[0], f"`{found[0]}`" if isinstance(found[0], str) else "the last item"
        notes.append(f"Took {which} of each batch as the target; y= names another, or False none.")
    elif not isinstance(y, str | int):
        others += found
    y = of_rows(y, "y")
    if len(rows) < n_rows:
        notes.append(f"Used a sample of {len(rows):,} of the loader's {counted(n_rows, 'row')}.")
    others += [key for key, x in fields.items() if isinstance(x, np.ndarray)]  # Text, such as ids.
    return Gathered(fields, y, replace(metadata, **roles, notes=tuple(notes)), others)


def _fields(batch: Any) -> dict[Any, Any]:
    """Inputs that are nested beside a target come up a level."""
    if isinstance(batch, tuple | list) and len(batch) == 2 and isinstance(batch[0], Mapping):
        batch = {**batch[0], "y": batch[1]}
    if (
        isinstance(batch, tuple | list)
        and isinstance(batch[0], tuple | list)
        and hasattr(batch[0][0], "detach")
    ):
        batch = [*batch[0], *batch[1:]]
    if hasattr(batch, "_asdict"):
        batch = tuple(batch)
    return (
        dict(batch)
        if isinstance(batch, Mapping)
        else dict(enumerate(batch if isinstance(batch, tuple | list) else [batch]))
    )


def _sample(loader: Any, seed: int) -> tuple[dict[Any, Any], np.ndarray, int]:
    """The rows with the lowest random priorities, in order; their places; and how many there
    are."""
    import torch

    rng, n_rows, most = np.random.default_rng(seed), 0, 0
    constants: dict[Any, Any] = {}
    held: list[dict[Any, np.ndarray]] = []
    try:
        limit = np.inf if len(loader) else 0
    except TypeError:
        limit = MOST_STREAMED
    with torch.random.fork_rng(devices=[]):  # A loader draws from torch's generator.
        torch.default_generator.manual_seed(seed)
        for batch in loader:
            fields = _fields(batch)
            constants = {
                key: x
                for key, x in fields.items()
                if not getattr(x, "shape", isinstance(x, list | tuple))
            }
            arrays = {key: _copied(key, x) for key, x in fields.items() if key not in constants}
            size = len(next(iter(arrays.values())))
            n_cells = sum(x[:1].size for x in arrays.values())
            most = most or int(np.clip(MOST_CELLS // n_cells, FEWEST_ROWS, MOST_ROWS))
            held.append(arrays | {_PLACE: n_rows + np.arange(size), _PRIORITY: rng.random(size)})
            n_rows += size
            if len(held) * size > most // 2 and n_rows > most:
                held = [_lowest(held, most)]
            if n_rows >= limit:
                break
    if not held:
        raise ValueError("The loader gives no batches.")
    sample = _lowest(held, most)
    tensors = {
        key: torch.from_numpy(x) if x.dtype.kind in "biuf" else x for key, x in sample.items()
    }
    return {key: (tensors | constants)[key] for key in fields}, sample[_PLACE], n_rows


_PLACE, _PRIORITY = object(), object()


def _copied(key: Any, field: Any) -> np.ndarray:
    if isinstance(field, list | tuple) and not isinstance(field[0], str):
        raise ValueError(
            f"Field {key!r} of a batch is a list. Give each tensor its own place or key."
        )
    return as_array(field).copy()


def _lowest(parts: list[dict[Any, np.ndarray]], most: int) -> dict[Any, np.ndarray]:
    for key, first in parts[0].items():
        if len(shapes := {part[key].shape[1:] for part in parts}) > 1:
            raise ValueError(
                f"Field {key!r} has the shape {first.shape[1:]} a row in one batch, and "
                f"{max(shapes - {first.shape[1:]})} in another. Pad all batches to one length."
            )
    rows = np.sort(np.argsort(np.concatenate([part[_PRIORITY] for part in parts]))[:most])
    return {key: np.concatenate([part[key] for part in parts])[rows] for key in parts[0]}
