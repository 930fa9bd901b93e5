"""What the methods share when they train the built-in network, and no model is given."""

from featsieve.data.names import listed
from featsieve.data.population import Population
from featsieve.data.study import Study

MOST_CELLS = 200_000_000


def study_of(population: Population) -> Study:
    """Of a long table, as many rows as fit comfortably in memory."""
    if population.y is None:
        raise ValueError(
            "With no model, y is needed to train the built-in network. Give y or model."
        )
    return population.study()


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
