"""FeatureX's five networks for Dry Bean, which read a row as a sequence of its columns."""

from itertools import pairwise

import torch
from torch import Tensor, nn

# Each network's convolutional branch (the size of its per-step dense layer) and recurrent branch.
LAYOUTS: dict[str, tuple[int | None, type[nn.LSTM | nn.GRU] | None]] = {
    "cnn": (512, None),
    "lstm": (None, nn.LSTM),
    "gru": (None, nn.GRU),
    "cnn-lstm": (64, nn.LSTM),
    "cnn-gru": (64, nn.GRU),
}
KERNEL = 6
SLOPE = 0.33


class PaperNetwork(nn.Module):
    """`width` scales every layer, and with it dropout and weight penalties. It returns logits."""

    def __init__(self, layout: str, n_steps: int, n_outputs: int, width: float) -> None:
        super().__init__()
        self._width = width
        per_step, recurrent = LAYOUTS[layout]
        self.convolutional = (
            self._convolutions(per_step, alone=recurrent is None) if per_step else None
        )
        sizes = [1, *map(self._units, (32, 64, 128))] if recurrent else [0]
        self.recurrent = nn.ModuleList(
            recurrent(n_in, n_out, batch_first=True) for n_in, n_out in pairwise(sizes) if recurrent
        )
        for layer in self.recurrent:
            _initialise_like_keras(layer, gain=width**-0.5)
        self.dropout = nn.Dropout(0.5 * width)
        n_flat = n_steps * ((self._units(per_step) if per_step else 0) + sizes[-1])
        self.hidden = nn.Sequential()
        if recurrent:
            first = self._units(128)
            second = self._units(256)
            self.hidden = nn.Sequential(
                nn.Linear(n_flat, first), nn.LeakyReLU(SLOPE), nn.Linear(first, second), nn.Tanh()
            )
        self.output = nn.Linear(self._units(256) if recurrent else n_flat, n_outputs)
        # A step of Adam moves a sum of many inputs far; scaling them keeps narrow networks stable.
        self._flat_scale = 1.0 if width == 1 else min(1.0, 16 / n_flat**0.5)

    def forward(self, rows: Tensor) -> Tensor:
        branches = []
        if self.convolutional:
            branches.append(self._flat_scale * self.convolutional(rows[:, None]).flatten(1))
        steps = rows[..., None]
        for layer in self.recurrent:
            steps = self.dropout(layer(steps)[0])
        if self.recurrent:
            branches.append(steps.flatten(1))
        return self.output(self.hidden(torch.cat(branches, dim=1)))

    def weight_penalty(self) -> Tensor:
        total = 0.01 * self.output.weight.square().sum()
        if self.convolutional:
            total = total + 0.001 * next(self.convolutional[-2].parameters()).square().sum()
        return self._width**2 * total

    def _units(self, published: int) -> int:
        return max(2, round(published * self._width))

    def _convolutions(self, per_step: int, alone: bool) -> nn.Sequential:
        def convolution(n_in: int, n_out: int) -> list[nn.Module]:
            same = nn.ConstantPad1d(((KERNEL - 1) // 2, KERNEL // 2), 0.0)
            return [same, nn.Conv1d(n_in, n_out, KERNEL)]

        size = self._units(32)
        drop = 0.5 * self._width
        layers = [*convolution(1, size), nn.Tanh(), *([nn.Dropout(drop)] if alone else [])]
        for filters in map(self._units, (64, 128, 256)):
            layers += [nn.BatchNorm1d(size), *convolution(size, filters), nn.ReLU()]
            layers += [*convolution(filters, filters), nn.ReLU(), nn.Dropout(drop)]
            size = filters
        layers += [nn.BatchNorm1d(size)] if alone else []
        return nn.Sequential(*layers, nn.Conv1d(size, self._units(per_step), 1), nn.ReLU())


@torch.no_grad()
def _initialise_like_keras(layer: nn.Module, gain: float) -> None:
    """With torch's own start, little of the input survives three recurrent layers."""
    inputs, recurrent, bias, second_bias = layer.parameters()
    nn.init.xavier_uniform_(inputs, gain)
    nn.init.orthogonal_(recurrent)
    bias.zero_()
    second_bias.zero_()
    if isinstance(layer, nn.LSTM):
        bias.chunk(4)[1].fill_(1)  # The forget gate.
