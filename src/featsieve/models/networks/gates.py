"""Noise gates, which put a price on the information that a network takes from each input."""

import torch
from torch import Tensor, nn
from torch.nn import functional

GATE_RATE = 0.05
OPEN = 2.0  # Gates that start half shut close before an interaction is found.
AJAR = -4.0


def gate_price(n_features: int) -> float:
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

    def forward(self, x: Tensor, noise: Tensor | None = None) -> Tensor:
        if not self.openness.requires_grad:
            return x
        noise = self.noise(x) if noise is None else noise
        return torch.addcmul(x * self.signal(), noise, self.openness.neg().sigmoid().sqrt())

    def open_wide(self) -> None:
        """Let everything through, for good."""
        self.openness.requires_grad_(False).fill_(30)

    def signal(self) -> Tensor:
        return self.openness.sigmoid().sqrt()

    def information(self) -> Tensor:
        """Nats through each gate, for Gaussian x: log(1 + variance a / (1 - a)) / 2."""
        return 0.5 * functional.softplus(self.openness + self.log_variance)

    def keep(self, positions: Tensor) -> None:
        """Keep these gates of the last axis, left ajar so that they can stand in for the rest."""
        self.log_variance = self.log_variance.gather(-1, positions)
        self.openness = nn.Parameter(self.openness.detach().gather(-1, positions).clamp(min=AJAR))

    def noise(self, x: Tensor) -> Tensor:
        # Drawing fresh normals would cost more than the rest of a step, so slide over a pool.
        size = x.numel()
        if len(self._pool) < 2 * size:
            self._pool = torch.randn(2 * size + 50_000, generator=self._generator).to(x)
        start = int(torch.randint(len(self._pool) - size, (), generator=self._generator))
        return self._pool[start : start + size].view(x.shape)
