"""Decoders from a code back to the input, made to fit the shapes of both."""

from math import prod
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

HIDDEN = 64
MOST_SUMMARY = 2048
POOL: dict[int, Any] = {
    1: functional.adaptive_avg_pool1d,
    2: functional.adaptive_avg_pool2d,
    3: functional.adaptive_avg_pool3d,
}
CONVOLUTION = {1: nn.Conv1d, 2: nn.Conv2d, 3: nn.Conv3d}


class Decoder(nn.Module):
    """From a code, (rows, channels, *code cells), to (columns, 1 + bins, rows x cells).

    Each column gets its value and then a logit per bin. Both start at zero, which is the baseline.
    `cells` picks some cells of a sequence or an image, so that a step need not rebuild them all.
    """

    def __init__(self, n_hidden: int, n_columns: int, n_bins: int) -> None:
        super().__init__()
        self._shape = (n_columns, 1 + n_bins, -1)
        self.weight = nn.Parameter(torch.zeros(n_columns * (1 + n_bins), n_hidden))
        self.bias = nn.Parameter(torch.zeros(n_columns * (1 + n_bins), 1))

    def read_out(self, hidden: Tensor) -> Tensor:
        """Rows come last, as a softmax along a short last axis is slow."""
        return torch.addmm(self.bias, self.weight, hidden.flatten(0, -2).T).view(self._shape)


class FittedDecoder(Decoder):
    """Rebuilds each cell from a summary of the whole code and, if it has one, the part nearby."""

    def __init__(self, code: Tensor, cells: tuple[int, ...], n_columns: int, n_bins: int) -> None:
        super().__init__(HIDDEN, n_columns, n_bins)
        axes = (0, *range(2, code.ndim))
        self.register_buffer("centre", code.mean(axes, keepdim=True))
        spread = code.std(axes, keepdim=True)
        self.register_buffer("spread", spread + 0.05 * spread.mean() + 1e-12)
        self._cells, code_cells = cells, code.shape[2:]
        is_local = len(code_cells) == len(cells) > 0
        self.nearby = (
            CONVOLUTION[len(cells)](code.shape[1], HIDDEN, 3, padding=1) if is_local else None
        )
        side = (
            1
            if is_local
            else int(max(MOST_SUMMARY / code.shape[1], 1) ** (1 / max(len(code_cells), 1)))
        )
        self._pooled = [min(size, side) for size in code_cells]
        self.summary = nn.Linear(code.shape[1] * prod(self._pooled), HIDDEN)
        self.place = nn.Parameter(0.1 * torch.randn(2, prod(cells), HIDDEN)) if cells else None
        self.mix = nn.Linear(HIDDEN, HIDDEN)

    def forward(self, code: Tensor, cells: Tensor | None) -> Tensor:
        code = (code - self.get_buffer("centre")) / self.get_buffer("spread")
        pooled = POOL[len(self._pooled)](code, self._pooled) if self._pooled else code
        hidden = self.summary(pooled.flatten(1))[:, None]
        chosen = slice(None) if cells is None else cells
        if self.place is not None:
            hidden = hidden * (1 + self.place[0, chosen]) + self.place[1, chosen]
        if self.nearby is not None:
            nearby = functional.interpolate(self.nearby(code), self._cells)
            hidden = hidden + nearby.flatten(2).mT[:, chosen]
        return self.read_out(hidden + functional.silu(self.mix(functional.silu(hidden))))
