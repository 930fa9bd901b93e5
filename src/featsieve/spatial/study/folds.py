"""What one fold's network finds, and the mean over the folds."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace

import numpy as np
import torch

from featsieve.data.rows import subsample
from featsieve.results.bottleneck import Bin
from featsieve.results.spatial import Lag, SpatialFeature
from featsieve.spatial.study import calendar
from featsieve.spatial.study.baselines import Scores, own_cell_models
from featsieve.spatial.study.dataset import RasterDataset
from featsieve.spatial.study.model import RasterModel
from featsieve.spatial.study.rebuilding import Rebuilt

MOST_SCORED_CELLS = 200_000
ROWS_PER_DROP = 300


@dataclass(frozen=True, eq=False)
class FoldResult:
    names: tuple[str, ...]  # Of all features. The dicts hold those that vary in training.
    features: dict[str, SpatialFeature]
    lags: dict[str, list[Lag]]
    bins: dict[str, list[Bin]]
    by_cell: dict[str, np.ndarray]
    rows: np.ndarray  # Held out.
    predictions: dict[str, np.ndarray]  # (rows, cells), of the network and of each baseline.


def run_fold(
    dataset: RasterDataset,
    published: bool,
    with_drops: bool,
    rng: np.random.Generator,
    device: torch.device,
) -> FoldResult:
    model = RasterModel(dataset, published, rng, device)
    model.fit()
    held = subsample(dataset.held_out, MOST_SCORED_CELLS // dataset.grid.n_cells)
    own_cell = own_cell_models(dataset, model.usual, held, not published, rng)
    rebuilt = Rebuilt(dataset, model, published, rng, device)
    owners = np.array([channel.feature for channel in dataset.channels])
    names = list(dict.fromkeys(owners.tolist()))
    lost = np.zeros(len(names))
    if with_drops:
        scores = Scores(dataset.target, rows := rng.permutation(held)[:ROWS_PER_DROP])
        whole, *dropped = model.without_each([None, *names], rows)
        lost = np.array([scores.gain(whole, without).value for without in dropped])
    by_calendar = model.usual
    if published:
        by_calendar = calendar.usual_values(dataset.target, dataset.times, dataset.training)
    return FoldResult(
        names=dataset.features,
        features={
            name: SpatialFeature(
                **asdict(rebuilt.of(name).row),
                tree=float(own_cell.tree_importance[owners == name].sum()),
                drop_channel=float(drop),
            )
            for name, drop in zip(names, lost, strict=True)
        },
        lags={n: [_lag(rebuilt, n, lag) for lag in range(dataset.lags.shape[1])] for n in names},
        bins={name: rebuilt.of(name).bins for name in names},
        by_cell={name: rebuilt.by_cell(name) for name in names},
        rows=held,
        predictions={
            "network": model.predict(held),
            "usual": model.usual[held],
            "calendar": by_calendar[held],
            "own cell": own_cell.predictions,
        },
    )


def _lag(rebuilt: Rebuilt, feature: str, lag: int) -> Lag:
    row = rebuilt.of(feature, lag).row
    numbers = (row.importance, row.low, row.high, row.reconstruction_error, row.information)
    return Lag(feature, lag, *numbers)


def mean_row[Row: (SpatialFeature, Lag)](rows: Sequence[Row]) -> Row:
    """Folds are tested on different times, so their errors add as squares. What cannot be
    averaged, such as the buckets, is the first one's."""
    fields = [asdict(row) for row in rows]

    def mean(name: str) -> float:
        return float(np.mean([one[name] for one in fields]))

    found = {
        n: mean(n)
        for n in ("importance", "reconstruction_error", "information", "tree")
        if n in fields[0]
    }
    if all(one.get("information") == max(one["importance"], 0) for one in fields):
        found["information"] = max(found["importance"], 0)  # Raised to 0 only after averaging.
    for centre, prefix in (("importance", ""), ("reconstruction_error", "error_")):
        if (high := f"{prefix}high") in fields[0]:
            margin = float(np.linalg.norm([one[high] - one[centre] for one in fields])) / len(rows)
            found |= {f"{prefix}low": found[centre] - margin, high: found[centre] + margin}
    return replace(rows[0], **found)  # type: ignore[arg-type]
