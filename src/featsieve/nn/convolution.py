"""The part of the built-in network that looks along a sequence or across an image."""

import torch
from torch import Tensor, nn
from torch.nn import functional

WIDTH = 16
CONVOLVE = {1: functional.conv1d, 2: functional.conv2d, 3: functional.conv3d}


class Trunk(nn.Module):
    """Two strided convolutions and pooling, for several networks at once."""

    def __init__(self, n_networks: int, cells: tuple[int, ...], generator: torch.Generator) -> None:
        super().__init__()
        if len(cells) not in CONVOLVE:
            raise ValueError(
                "The built-in network takes at most five dimensions. Give an estimator."
            )
        self._size = 5 if len(cells) == 1 else 3
        shape = (n_networks, WIDTH, WIDTH, *[self._size] * len(cells))
        spread = (2 / (WIDTH * self._size ** len(cells))) ** 0.5
        self.kernels = nn.ParameterList(
            spread * torch.randn(shape, generator=generator) for _ in range(2)
        )
        self.n_outputs = 3 * WIDTH

    def forward(self, hidden: Tensor, kernels: list[Tensor] | None = None) -> Tensor:
        """(networks, rows, *cells, WIDTH) to (networks, rows, n_outputs)."""
        n_networks, n_rows = hidden.shape[:2]
        convolve = CONVOLVE[hidden.ndim - 3]
        maps = hidden.movedim(0, -2).flatten(-2).movedim(-1, 1)
        for kernel in self.kernels if kernels is None else kernels:
            maps = convolve(
                functional.silu(maps), kernel.flatten(0, 1), None, 2, self._size // 2, 1, n_networks
            )
        maps = maps.flatten(2)
        # What is common, what stands out, and how a sequence ends.
        pooled = torch.stack([maps.mean(-1), maps.amax(-1), maps[..., -1]], dim=-1)
        return pooled.view(n_rows, n_networks, -1).transpose(0, 1)
