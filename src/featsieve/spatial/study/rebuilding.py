"""Rebuilding each channel, at each lag, from the raster network's code."""

from functools import partial

import numpy as np
import torch
from torch import Tensor

from featsieve.data.rows import Fold
from featsieve.data.table import Table
from featsieve.importance.bottleneck.feature_results import FeatureResult, feature_results
from featsieve.importance.bottleneck.reconstruction import N_SLOTS, DecoderSplit, reconstruct
from featsieve.importance.bottleneck.targets import ReconstructionTargets, Scales
from featsieve.nn.raster import RasterDecoder
from featsieve.spatial.study import calendar
from featsieve.spatial.study.dataset import RasterDataset
from featsieve.spatial.study.model import RasterModel

SAMPLED_CELLS = 20_000
DECODER_STEPS = 300


class Rebuilt:
    """Unless `published`, a channel's daily cycle is taken out, since any code that tells the
    time could rebuild that."""

    def __init__(
        self,
        dataset: RasterDataset,
        predictor: RasterModel,
        published: bool,
        rng: np.random.Generator,
        device: torch.device,
    ) -> None:
        self._dataset = dataset
        self._numbers = [
            i for i, channel in enumerate(dataset.channels) if not channel.is_indicator
        ]
        lags = range(dataset.lags.shape[1])
        self._columns = [(dataset.channels[i], lag) for lag in lags for i in self._numbers]
        self._cycles = np.zeros((len(dataset.times), len(self._columns)), dtype=np.float32)
        if not published:
            levels = dataset.images.mean(axis=2)[dataset.lags][..., self._numbers]
            for column, level in enumerate(levels.reshape(len(levels), -1).T):
                self._cycles[:, column] = calendar.shared_cycle(
                    level[:, None], dataset.times, dataset.training
                )
        sample = self._in_units(
            np.resize(rng.permutation(dataset.training), SAMPLED_CELLS),
            rng.integers(dataset.grid.n_cells, size=SAMPLED_CELLS),
        )
        scales = Scales.learn(Table(tuple(channel.feature for channel, _ in self._columns), sample))

        def fetch(rows: Tensor) -> Tensor:
            return torch.from_numpy(scales.standardise(self._in_units(rows.numpy()))).to(device)

        self._tally = reconstruct(
            lambda rows: predictor.network.encoder(predictor.noisy(rows)),
            partial(
                RasterDecoder,
                shape=dataset.grid.shape,
                n_columns=len(self._columns),
                n_bins=N_SLOTS,
            ),
            ReconstructionTargets(scales, fetch, device),
            DecoderSplit(
                Fold(dataset.training, dataset.held_out),
                np.ones(len(dataset.times)),
                dataset.blocks,
            ),
            rng,
            DECODER_STEPS,
        )
        self._findings = feature_results(self._tally, scales, published)

    def of(self, feature: str, lag: int | None = None) -> FeatureResult:
        """For the feature's best channel, at this lag or its best."""
        return self._findings[self._best(feature, lag)]

    def by_cell(self, feature: str) -> np.ndarray:
        """1 - reconstruction error."""
        error, guessing = self._tally.by_cell[:, self._best(feature, None)]
        return 1 - np.sqrt(error / np.maximum(guessing, 1e-9)).clip(0, 1)

    def _best(self, feature: str, lag: int | None) -> int:
        columns = [
            column
            for column, (channel, at) in enumerate(self._columns)
            if channel.feature == feature and lag in (None, at)
        ]
        return max(columns, key=lambda column: self._findings[column].row.importance)

    def _in_units(self, rows: np.ndarray, cells: np.ndarray | None = None) -> np.ndarray:
        """(rows, columns, cells): all cells, or one given cell of each row."""
        at = (self._dataset.lags[rows, :, None], self._numbers)
        scores = self._dataset.images[at if cells is None else (*at, cells[:, None, None])]
        scores = scores.reshape(len(rows), len(self._columns), -1) - self._cycles[rows, :, None]
        each = [channel.in_units(scores[:, i]) for i, (channel, _) in enumerate(self._columns)]
        return np.stack(each, axis=1)
