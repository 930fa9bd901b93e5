"""The bottleneck paper's network: inception blocks down to a code, transposed convolutions up."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from featsieve.nn.decoders import Decoder

FIRST_FILTERS, SECOND_FILTERS = 8, 16
CODE_CHANNELS = 2 * SECOND_FILTERS
RECURRENT_UNITS = 12
PREDICTION_WIDTH, REBUILDING_WIDTH = 16, 48


class RasterEncoder(nn.Module):
    """From (rows, lags, channels, height, width) to a code with about half as many cells a side.

    With several lags, a recurrent layer first reads each cell's past.
    """

    def __init__(self, n_channels: int, n_lags: int) -> None:
        super().__init__()
        self.recurrent = nn.LSTM(n_channels, RECURRENT_UNITS) if n_lags > 1 else None
        if self.recurrent:
            self.gather = nn.Linear(n_lags * RECURRENT_UNITS, n_channels := 2 * FIRST_FILTERS)
        self.first = nn.ModuleList(
            nn.Conv2d(n_channels, FIRST_FILTERS, k, padding=k // 2) for k in (1, 3, 5)
        )
        self.second = nn.ModuleList(
            nn.Conv2d(3 * FIRST_FILTERS, SECOND_FILTERS, k, stride=2, padding=k // 2 - 1)
            for k in (3, 7)
        )

    def forward(self, images: Tensor) -> Tensor:
        n_rows, n_lags, n_channels, height, width = images.shape
        maps = images[:, 0]
        if self.recurrent:
            oldest_first = images.flip(1).permute(1, 0, 3, 4, 2).reshape(n_lags, -1, n_channels)
            states = self.recurrent(oldest_first)[0].transpose(0, 1)
            maps = self.gather(states.reshape(n_rows, height, width, -1)).permute(0, 3, 1, 2)
        maps = functional.pad(maps, (0, max(3 - width, 0), 0, max(3 - height, 0)))
        maps = maps.contiguous(memory_format=torch.channels_last)
        for block in (self.first, self.second):
            maps = functional.silu(torch.cat([branch(maps) for branch in block], dim=1))
        return maps


class Upsampler(nn.Module):
    """2 x 2 with stride 2, then whatever kernel reaches `shape`: 2 x 3 for 17 x 18."""

    def __init__(self, shape: tuple[int, int], width: int, n_outputs: int) -> None:
        super().__init__()
        self._shape = shape
        kernel = [max(side, 3) - 2 * ((max(side, 3) - 1) // 2) + 1 for side in shape]
        self.double_up = nn.ConvTranspose2d(CODE_CHANNELS, width, 2, stride=2)
        self.fill_out = nn.ConvTranspose2d(width, n_outputs, (kernel[0], kernel[1]))

    def forward(self, code: Tensor, context: Tensor | float = 0.0) -> Tensor:
        """`context` joins after the bottleneck."""
        maps = self.fill_out(functional.silu(self.double_up(code) + context))
        return maps[..., : self._shape[0], : self._shape[1]]


class RasterNetwork(nn.Module):
    def __init__(
        self, shape: tuple[int, int], n_channels: int, n_lags: int, n_calendar: int
    ) -> None:
        super().__init__()
        self.encoder = RasterEncoder(n_channels, n_lags)
        self.decoder = Upsampler(shape, PREDICTION_WIDTH, 1)
        self.calendar = nn.Linear(n_calendar, PREDICTION_WIDTH, bias=False) if n_calendar else None

    def forward(self, images: Tensor, calendar: Tensor) -> Tensor:
        """(rows, cells)."""
        context = self.calendar(calendar)[..., None, None] if self.calendar else 0.0
        return self.decoder(self.encoder(images), context).flatten(1)


class RasterDecoder(Decoder):
    """The read-out is linear, so with the second transposed convolution it makes just one."""

    def __init__(self, code: Tensor, shape: tuple[int, int], n_columns: int, n_bins: int) -> None:
        super().__init__(REBUILDING_WIDTH, n_columns, n_bins)
        self._centre = code.mean((0, 2, 3), keepdim=True)
        self._spread = code.std() + 1e-12
        self.upsampler = Upsampler(shape, REBUILDING_WIDTH, REBUILDING_WIDTH)

    def forward(self, code: Tensor, cells: Tensor | None) -> Tensor:
        hidden = self.upsampler((code - self._centre) / self._spread).flatten(2).mT
        return self.read_out(hidden if cells is None else hidden[:, cells])
