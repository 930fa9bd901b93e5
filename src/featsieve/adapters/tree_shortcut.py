"""Predictions of tree models with each feature swapped in turn, from one walk of each path."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import narwhals as nw
import numpy as np
from scipy import special

from featsieve.adapters.forests import TreeModel
from featsieve.adapters.model import Model
from featsieve.data.axes import FeaturePositions, Outputs, PerFeature, SwappedOutputs
from featsieve.data.batches import Batch
from featsieve.nn.hardware import count_workers

OUTPUTS_PER_PASS = 2_000_000
FEWEST_ROWS_PER_THREAD = 250
CHECKED_ROWS = 200

Finish = Callable[[np.ndarray], np.ndarray]


class TreeShortcut(Model):
    """`finish` turns the trees' sums, (..., outputs), into predictions."""

    def __init__(self, trees: TreeModel, finish: Finish, restore: Callable = lambda x: x) -> None:
        self._trees, self.finish, self._restore = trees, finish, restore
        self._n_outputs = int(trees.forest.first_outputs.max()) + trees.forest.values.shape[1]

    def predict(self, batch: Batch) -> Outputs:
        values = self._encoded(batch)
        return self.finish(self._walk(values, values, [])[0])

    def predict_swapped(
        self, base: Batch, donor: Batch, features: FeaturePositions
    ) -> SwappedOutputs:
        sums, changes = self._walk(self._encoded(base), self._encoded(donor), features)
        return self.finish(np.add(changes, sums, out=changes))

    def rows_per_pass(self, batch: Batch) -> int:
        """Rows are only read, never copied for each feature."""
        return OUTPUTS_PER_PASS // (self._n_outputs + 1)

    def ignores(self, features: FeaturePositions) -> PerFeature:
        columns, positions = np.unique(self._trees.forest.column), self._trees.positions
        used = set((columns if positions is None else positions[columns[columns >= 0]]).tolist())
        return np.array([used.isdisjoint(feature.tolist()) for feature in features])

    def _encoded(self, batch: Batch) -> np.ndarray:
        (part,) = batch.parts
        values = np.ascontiguousarray(
            self._trees.encode(nw.to_native(self._restore(part), pass_through=True)), dtype=float
        )
        if values.shape != part.shape or self._trees.forest.column.max() >= values.shape[1]:
            # The compiled loops check no bounds.
            raise ValueError("The trees read other columns than X has.")
        return values

    def _walk(
        self, base: np.ndarray, donor: np.ndarray, features: FeaturePositions
    ) -> tuple[Outputs, SwappedOutputs]:
        from featsieve.adapters.tree_walks import walk

        owners = _owners(features, base.shape[1])
        if self._trees.positions is not None:
            owners = owners.take(self._trees.positions, axis=1)
        sums = np.zeros((len(base), self._n_outputs))
        changes = np.zeros((len(features), *sums.shape))
        between = partial(walk, self._trees.forest, base, donor, owners, sums, changes)
        n_threads = min(count_workers(None), len(base) // FEWEST_ROWS_PER_THREAD)
        if n_threads < 2:
            between(0, len(base))
            return sums, changes
        ends = np.linspace(0, len(base), n_threads + 1).astype(int).tolist()
        with ThreadPoolExecutor(n_threads) as pool:
            list(pool.map(between, ends, ends[1:]))
        return sums, changes


def _owners(features: FeaturePositions, width: int) -> np.ndarray:
    """(layers, positions): the number of each one's feature, or -1. A feature goes in the first
    layer where its positions are free."""
    layers: list[list[int]] = []
    for number, positions in enumerate(feature.tolist() for feature in features):
        free = (one for one in layers if all(one[position] < 0 for position in positions))
        if (layer := next(free, None)) is None:
            layers.append(layer := [-1] * width)
        for position in positions:
            layer[position] = number
    return np.array(layers, np.int32).reshape(len(layers), width)


def matching_shortcut(
    trees: TreeModel, plain: Model, data: Batch, restore: Callable
) -> TreeShortcut | None:
    """With the offset and link that give the model's own predictions, if any do.

    They are compared on real rows, and on rows that are mixed from two, as swapped ones will be.
    """
    rng = np.random.default_rng(0)
    base, donor = (data.take(rng.integers(len(data), size=CHECKED_ROWS // 2)) for _ in range(2))
    halves = [np.arange(0), np.flatnonzero(rng.random(sum(data.widths)) < 0.5)]
    expected = plain.predict_swapped(base, donor, halves).astype(float)
    shortcut = TreeShortcut(trees, lambda sums: sums, restore)
    sums = shortcut.predict_swapped(base, donor, halves)
    # XGBoost adds in single precision.
    tolerance = 1e-4 * expected.std(axis=(0, 1)).max() + 1e-5 * np.abs(expected)
    with np.errstate(all="ignore"):
        for finish in _links(sums[0], expected[0]):
            found = finish(sums)
            if found.shape == expected.shape and (np.abs(found - expected) <= tolerance).all():
                shortcut.finish = finish
                return shortcut
    return None


def _links(sums: Outputs, predictions: Outputs) -> Iterator[Finish]:
    """Each that a library might use, with the offset that fits the row furthest from certainty."""
    row = np.abs(predictions * (1 - predictions)).min(axis=1).argmax()
    raw, wanted = sums[row], predictions[row]
    if len(raw) == 1 and len(wanted) == 2:
        for slope in (1, 2):
            start = special.logit(wanted[1]) - slope * raw
            yield lambda new, a=slope, b=start: _two_classes(a * new + b)  # type: ignore[misc]
    elif len(raw) == len(wanted):
        yield lambda new: new
        yield lambda new: new + (wanted - raw)
        yield lambda new: special.expit(new + (special.logit(wanted) - raw))
        yield lambda new: special.softmax(new + (np.log(wanted) - raw), axis=-1)
        yield lambda new: wanted * np.exp(new - raw)


def _two_classes(logits: np.ndarray) -> np.ndarray:
    both = np.empty((*logits.shape[:-1], 2))
    np.subtract(1, special.expit(logits[..., 0], out=both[..., 1]), out=both[..., 0])
    return both
