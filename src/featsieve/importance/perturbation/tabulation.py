"""Estimates for features and their correlated sets, as a result."""

from collections.abc import Sequence

import numpy as np

from featsieve.results.importance import FeatureImportance, Importance, OutputImportance
from featsieve.results.parts import CorrelationGroup
from featsieve.stats.uncertainty import Estimate


def tabulate(
    names: list[str],
    places: Sequence[int | None],
    sets: list[np.ndarray],
    rise: Estimate,
    measure: str,
) -> Importance:
    """`rise` has each feature at its place, and then the sets, which list places."""
    numbers = np.column_stack([rise.value, rise.low, rise.high]).tolist()
    position = {place: position for position, place in enumerate(places)}
    found = sorted(
        (sorted(position[place] for place in members), values)
        for members, values in zip(sets, numbers[len(numbers) - len(sets) :], strict=True)
    )
    groups = [
        CorrelationGroup(group, tuple(names[member] for member in members), *values)
        for group, (members, values) in enumerate(found, start=1)
    ]
    group_of = {name: group.group for group in groups for name in group.members}
    features = []
    for name, place in zip(names, places, strict=True):
        value, low, high = (0.0, 0.0, 0.0) if place is None else numbers[place]
        features.append(FeatureImportance(name, value, low, high, group_of.get(name)))
    return Importance(measure=measure, features=tuple(features), groups=tuple(groups))


def output_rows(
    names: Sequence[str], places: Sequence[int | None], outputs: Sequence[str], rise: Estimate
) -> tuple[OutputImportance, ...]:
    """`rise` is (places, outputs). With no `outputs` named, it has one column for all together."""
    numbers = np.stack([rise.value, rise.low, rise.high], axis=-1).tolist()
    return tuple(
        OutputImportance(name, output, *((0.0, 0.0, 0.0) if place is None else numbers[place][at]))
        for name, place in zip(names, places, strict=True)
        for at, output in enumerate(outputs or ["all"])
    )
