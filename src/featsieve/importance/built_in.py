"""What the methods share when they train the built-in network, and no model is given."""

from featsieve.data.dataset import Dataset
from featsieve.data.names import listed
from featsieve.data.source import DataSource

MOST_CELLS = 200_000_000


def dataset_of(source: DataSource) -> Dataset:
    """Of a long table, as many rows as fit comfortably in memory."""
    if source.y is None:
        raise ValueError(
            "With no model, y is needed to train the built-in network. Give y or model."
        )
    return source.dataset()


def trained_features(dataset: Dataset) -> dict[str, int]:
    if not dataset.features:
        raise ValueError("Every column is constant or an identifier, so there is nothing to rank.")
    if len(dataset.table) * len(dataset.table.names) > MOST_CELLS:
        raise ValueError(
            f"The built-in network takes at most {MOST_CELLS:,} cells, but the table has "
            f"{len(dataset.table):,} x {len(dataset.table.names):,}. Use a sample."
        )
    return {name: number for number, name in enumerate(dataset.features)}


def set_aside_note(dataset: Dataset) -> tuple[str, ...]:
    if not dataset.schema.set_aside:
        return ()
    names = listed(dataset.schema.set_aside)
    return (f"Set aside as constant or an identifier, with importance 0: {names}.",)
