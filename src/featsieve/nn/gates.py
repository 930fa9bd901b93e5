"""Noise gates, which put a price on the information that a network takes from each input."""

from collections.abc import Sequence
from math import prod

import torch
from torch import Tensor, nn
from torch.nn import functional

GATE_RATE = 0.05
OPEN = 2.0  # Gates that start half shut close before an interaction is found.
AJAR = -4.0


def default_kl_weight(n_features: int) -> float:
    """Nats of loss per nat let through. It falls with width, or a wide table shuts every gate."""
    return float(min(0.005, 0.4 / n_features**0.75))


class NoiseGates(nn.Module):
    """x enters as sqrt(a) x + sqrt(1 - a) e, with e standard normal and a = sigmoid(openness).

    `variance` is x's, and broadcasts against x, with one gate for each of its entries.
    """

    def __init__(self, variance: Tensor, generator: torch.Generator) -> None:
        super().__init__()
        self.log_variance = variance.clamp(min=1e-12).log()
        self.openness = nn.Parameter(torch.full_like(variance, OPEN))
        self._generator = generator
        self._pool = torch.empty(0)
        self._shared: Tensor | None = None
        self._cell_axes: Sequence[int] = ()

    def follow(self, sample: Tensor, cell_axes: Sequence[int]) -> None:
        """Make noise vary between a row's cells only as much as x does, or a network that pools
        cells would average it away, and read a smooth feature through a shut gate."""
        axes = (0, *cell_axes)
        between_rows = sample.mean(tuple(cell_axes), keepdim=True).var(0, keepdim=True)
        self._shared = (between_rows / sample.var(axes, keepdim=True).clamp(min=1e-6)).clamp(0, 1)
        self._cell_axes = cell_axes

    def forward(self, x: Tensor) -> Tensor:
        if not self.openness.requires_grad:
            return x
        noise = self._noise(x.shape, x)
        if self._shared is not None:
            shape = [1 if axis in self._cell_axes else size for axis, size in enumerate(x.shape)]
            everywhere = self._shared.sqrt() * self._noise(shape, x)
            noise = torch.addcmul(everywhere, (1 - self._shared).sqrt(), noise)
        return torch.addcmul(x * self.signal(), noise, self.openness.neg().sigmoid().sqrt())

    def open_wide(self) -> None:
        """Let everything through, for good."""
        self.openness.requires_grad_(False).fill_(30)

    def signal(self) -> Tensor:
        return self.openness.sigmoid().sqrt()

    def information(self) -> Tensor:
        """Nats through each gate, for Gaussian x: log(1 + variance a / (1 - a)) / 2."""
        return 0.5 * functional.softplus(self.openness + self.log_variance)

    def narrowed(self, positions: Tensor) -> "NoiseGates":
        """These gates of the last axis, left ajar so that they can stand in for the rest."""
        gates = NoiseGates(self.log_variance.gather(-1, positions).exp(), self._generator)
        gates.openness.data = self.openness.detach().gather(-1, positions).clamp(min=AJAR)
        gates._pool = self._pool
        return gates

    def _noise(self, shape: Sequence[int], like: Tensor) -> Tensor:
        # Drawing fresh normals would cost more than the rest of a step, so slide over a pool.
        size = prod(shape)
        if len(self._pool) < 2 * size:
            self._pool = torch.randn(2 * size + 50_000, generator=self._generator).to(like)
        start = int(torch.randint(len(self._pool) - size, (), generator=self._generator))
        return self._pool[start : start + size].view(*shape)
