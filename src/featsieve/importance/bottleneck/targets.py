"""What a decoder must rebuild: each column as a z-score and as a bin."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from featsieve.data.table import Table

N_BINS = 16
MISSING_BIN = N_BINS
Z_LIMIT = 6.0
MOST_CELLS = 100_000
LARGE_PRIME = 1_000_003


@dataclass(frozen=True, eq=False)
class Scales:
    """Learned from training rows. A category's value is its level's rank by frequency."""

    table: Table
    least: np.ndarray
    centre: np.ndarray
    spread: np.ndarray
    edges: np.ndarray  # (columns, N_BINS - 1) upper edges in the column's units, padded with inf.
    middles: np.ndarray  # (N_BINS, columns): a real value from each bin.
    counts: np.ndarray  # (columns, N_BINS + 1) cells in each bin, and missing.
    levels: dict[int, np.ndarray]  # Level codes, commonest first.

    @classmethod
    def learn(cls, training: Table) -> Scales:
        ordered = np.sort(_sample_cells(training), axis=0)
        present = np.ma.masked_invalid(ordered)
        edges = np.full((len(training.names), N_BINS - 1), np.inf)
        middles = np.tile(ordered[0], (N_BINS, 1))
        counts = np.zeros((len(edges), N_BINS + 1))
        counts[:, MISSING_BIN] = np.isnan(ordered).sum(axis=0)
        levels = {}
        for column, name in enumerate(training.names):
            values = present[:, column].compressed()
            if name in training.levels:
                levels[column], sizes = _level_bins(values)
                tops, typical = np.arange(len(sizes)), levels[column][:N_BINS]
            else:
                tops, typical, sizes = _number_bins(values)
            edges[column, : max(len(sizes) - 1, 0)] = tops[:-1]
            middles[: len(sizes), column] = typical
            counts[column, : len(sizes)] = sizes
        centre = present.mean(axis=0).filled(0)
        spread = present.std(axis=0).filled(0)
        centre[list(levels)], spread[list(levels)] = 0, 1
        spread[spread == 0] = 1
        return cls(training, ordered[0], centre, spread, edges, middles, counts, levels)

    def standardise(self, values: np.ndarray) -> np.ndarray:
        """(rows, columns, *cells) of raw values to (rows, cells, columns) of z-scores."""
        cells = values.reshape(*values.shape[:2], -1).swapaxes(1, 2)
        scores = np.empty(cells.shape, dtype=np.float32)
        for start in range(0, len(cells), step := 1 + MOST_CELLS // cells.shape[1]):
            scores[start : start + step] = (cells[start : start + step] - self.centre) / self.spread
        for column, codes in self.levels.items():
            rank = np.full(len(self.table.levels[self.table.names[column]]) + 1, N_BINS * 1.0)
            rank[codes] = np.arange(len(codes))
            rank[-1] = np.nan
            scores[..., column] = rank[np.nan_to_num(cells[..., column], nan=-1).astype(int)]
        return scores


def _sample_cells(table: Table) -> np.ndarray:
    """(cells, columns). Cells of one image are alike, so the sample is spread over all rows."""
    n_cells = int(np.prod(table.values.shape[2:]))
    cells = table.dense().reshape(len(table), -1, n_cells)
    places = np.arange(min(len(table) * n_cells, MOST_CELLS))
    sample = cells[places * len(table) // len(places), :, places * LARGE_PRIME % n_cells]
    is_padding = np.isnan(sample).all(axis=1) & (n_cells > 1)
    return sample[~is_padding].astype(float)


def _level_bins(codes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The levels, commonest first, and the size of each bin. The last bin pools the rare ones."""
    distinct, counts = np.unique(codes, return_counts=True)
    order = np.argsort(-counts, kind="stable")
    sizes = np.bincount(np.arange(len(order)).clip(max=N_BINS - 1), counts[order])
    return distinct[order].astype(int), sizes


def _number_bins(ordered: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each bin's largest value, its middle value, and its size."""
    tops, counts = np.unique(ordered, return_counts=True)
    tops = tops[_bin_ends(counts)] if len(tops) > N_BINS else tops
    ends = np.append(0, np.searchsorted(ordered, tops, side="right"))
    return tops, ordered[(ends[:-1] + ends[1:]) // 2], np.diff(ends)


def _bin_ends(counts: np.ndarray) -> np.ndarray:
    """The last distinct value of each bin. One that is very common, such as no rain, gets a bin of
    its own, and the others share the remaining bins equally."""
    common = np.argsort(-counts, kind="stable")[: N_BINS // 4]
    common = common[counts[common] >= 2 * counts.sum() / N_BINS]
    common_edges = np.unique([*common, *(common[common > 0] - 1)]).astype(int)
    rest = np.where(np.isin(np.arange(len(counts)), common), 0, counts).cumsum()
    shares = np.arange(1, N_BINS - len(common_edges)) / (N_BINS - len(common_edges))
    return np.unique([*common_edges, *np.searchsorted(rest, shares * rest[-1]), len(counts) - 1])


class ReconstructionTargets:
    """`fetch` gives (rows, cells, columns) of z-scores, with NaN for missing."""

    def __init__(
        self, scales: Scales, fetch: Callable[[Tensor], Tensor], device: torch.device
    ) -> None:
        self.scales, self._fetch = scales, fetch
        edges = (scales.edges - scales.centre[:, None]) / scales.spread[:, None]
        self._edges = torch.tensor(edges, dtype=torch.float32, device=device)
        counts = torch.tensor(scales.counts + 0.1, dtype=torch.float32, device=device)
        self.prior = (counts / counts.sum(1, keepdim=True)).log()[..., None]
        self.n_columns = len(edges)
        self.is_category = np.isin(np.arange(self.n_columns), list(scales.levels))

    @classmethod
    def of_table(
        cls, table: Table, training_rows: np.ndarray, device: torch.device
    ) -> ReconstructionTargets:
        scales = Scales.learn(table.take(training_rows))
        scores = torch.from_numpy(scales.standardise(table.dense())).to(device)
        return cls(scales, scores.__getitem__, device)

    def at(self, rows: Tensor, cells: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """Values and bins, each (columns, rows x cells). Outliers are clipped."""
        scores = self._fetch(rows)
        scores = (scores if cells is None else scores[:, cells]).flatten(0, 1).T.contiguous()
        bins = torch.searchsorted(self._edges, scores).masked_fill_(scores.isnan(), MISSING_BIN)
        return scores.clamp(-Z_LIMIT, Z_LIMIT), bins
