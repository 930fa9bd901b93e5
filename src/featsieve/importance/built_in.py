"""What the methods share when they train the built-in network, and no model is given."""

from collections.abc import Sequence
from typing import Any

from featsieve.data.names import listed
from featsieve.data.study import Study
from featsieve.data.table import Table, as_table

MOST_CELLS = 200_000_000

FeatureNames = Sequence[str] | None


def named_table(X: Any, y: Any, feature_axis: int | None, names: FeatureNames) -> Table:
    if y is None:
        raise ValueError(
            "With no model, y is needed to train the built-in network. Give y or model."
        )
    if isinstance(X, tuple | dict):
        raise ValueError("The built-in network takes one input. Join them, or give your own model.")
    table = as_table(X, feature_axis)
    return table if names is None else table.renamed(names)


def trained_features(study: Study) -> dict[str, int]:
    if not study.features:
        raise ValueError("Every column is constant or an identifier, so there is nothing to rank.")
    if len(study.table) * len(study.table.names) > MOST_CELLS:
        raise ValueError(
            f"The built-in network takes at most {MOST_CELLS:,} cells, but the table has "
            f"{len(study.table):,} x {len(study.table.names):,}. Use a sample."
        )
    return {name: number for number, name in enumerate(study.features)}


def set_aside_note(study: Study) -> tuple[str, ...]:
    if not study.set_aside:
        return ()
    return (
        f"Set aside as constant or an identifier, with importance 0: {listed(study.set_aside)}.",
    )
