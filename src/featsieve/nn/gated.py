"""Noise gates, and one small gated network per fold, all trained together as a batch."""

from collections.abc import Callable, Sequence
from copy import copy, deepcopy
from itertools import pairwise
from math import prod

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from featsieve.data.objectives import Objective
from featsieve.data.rows import Fold
from featsieve.nn import convolution
from featsieve.nn.training import ParameterGroup, draw_batches, train

GATE_RATE = 0.05
OPEN = 2.0  # Gates that start half shut close before an interaction is found.
AJAR = -4.0

HIDDEN = (48, 32)
BATCH = 128
CELLS_PER_BATCH = 4096
RATE = 0.015
DECAY = 0.1
CLOSING_RATE = 0.2
GAIN = 2.5  # Large first weights start SiLU in its curved range, where interactions show.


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

    def narrowed(self, positions: Tensor) -> NoiseGates:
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


class FoldNetworks:
    """`inputs[k]` is every row as fold k encodes it, (rows, positions, *cells).

    Narrower folds are padded with zeros. Sequences and images pass through convolutions between
    the first layer, which mixes channels, and the second.
    """

    def __init__(
        self,
        inputs: Sequence[np.ndarray],
        y_encoded: np.ndarray,
        objective: Objective,
        folds: Sequence[Fold],
        row_weights: np.ndarray,
        rng: np.random.Generator,
        device: torch.device,
        hidden: Sequence[int] = HIDDEN,
        gated: bool = True,
    ) -> None:
        self._objective = objective
        self._folds = folds
        self._rng = rng
        generator = torch.Generator().manual_seed(int(rng.integers(2**31)))
        self._widths = [values.shape[1] for values in inputs]
        self._cells = inputs[0].shape[2:]
        n_cells = int(np.prod(self._cells))
        width = max(self._widths)
        x = torch.zeros(len(folds), len(y_encoded), n_cells, width)
        for padded, values in zip(x.numpy(), inputs, strict=True):
            padded[..., : values.shape[1]] = values.reshape(*values.shape[:2], -1).swapaxes(1, 2)
        variance = [x[k, fold.train].numpy().var(axis=(0, 1)) for k, fold in enumerate(folds)]
        self._x = x.to(device)
        self._batch = min(BATCH, 32 + len(y_encoded) // 8, max(24, CELLS_PER_BATCH // n_cells))
        self._gates = NoiseGates(torch.tensor(np.array(variance))[:, None].to(device), generator)
        if not gated:
            self._gates.open_wide()
        self.links = [objective.learn_link(y_encoded[f.train], row_weights[f.train]) for f in folds]
        self._row_weights = [link.training_weights(y_encoded, row_weights) for link in self.links]
        scaled = np.vstack([link.scaled(y_encoded) for link in self.links])
        self._scaled_y = torch.from_numpy(scaled).to(device)
        shapes = list(pairwise([width, *hidden, len(self.links[0].start)]))
        self._trunk = None
        if self._cells:
            self._trunk = convolution.Trunk(len(folds), self._cells, generator).to(device)
            shapes[:2] = (width, convolution.WIDTH), (self._trunk.n_outputs, hidden[1])
        self._matrices, self._biases = [], []
        for n_in, n_out in shapes:
            uniform = 2 * torch.rand(len(folds), n_in, n_out, generator=generator) - 1
            self._matrices.append(nn.Parameter((GAIN * uniform / n_in**0.5).to(device)))
            self._biases.append(nn.Parameter(torch.zeros(len(folds), 1, n_out, device=device)))
        self._biases[-1].data[:, 0] = torch.tensor(np.array([link.start for link in self.links]))

    def train(self, steps: int, kl_weight: float, gates_only: bool = False) -> None:
        """With `gates_only`, on the test rows, where what was learned by heart is no use."""
        n_folds, n_rows, _, width = self._x.shape
        per_fold = [
            draw_batches(
                fold.test if gates_only else fold.train,
                self._row_weights[k],
                steps,
                self._batch,
                self._rng,
            )
            + k * n_rows
            for k, fold in enumerate(self._folds)
        ]
        flat = self._x.flatten(0, 1)

        def loss_on(rows: Tensor) -> Tensor:
            gated = self._gates(flat.index_select(0, rows).view(n_folds, -1, width))
            hidden = torch.baddbmm(self._biases[0], gated, self._matrices[0])
            if self._trunk:
                hidden = self._trunk(hidden.view(n_folds, self._batch, *self._cells, -1))
            for matrix, bias in zip(self._matrices[1:], self._biases[1:], strict=True):
                hidden = torch.baddbmm(bias, functional.silu(hidden), matrix)
            scaled_y = self._scaled_y.index_select(0, rows).view(*hidden.shape[:2], -1)
            fit = self._objective.training_loss(hidden, scaled_y)
            return torch.add(fit, self._gates.information().sum(), alpha=kl_weight)

        kernels = self._trunk.parameters() if self._trunk else ()
        weights = ParameterGroup([*self._matrices, *self._biases, *kernels], RATE, DECAY)
        gates = ParameterGroup(self._gates.parameters(), CLOSING_RATE if gates_only else GATE_RATE)
        batches = torch.cat(per_fold, dim=1).to(flat.device)
        train(loss_on, batches, [gates] if gates_only else [weights, gates])

    def narrowed(self, positions: Sequence[np.ndarray]) -> FoldNetworks:
        """A copy that reads only these positions in each fold, and keeps what it has learned."""
        new = copy(self)
        new._widths = [len(kept) for kept in positions]
        padded = [np.pad(kept, (0, max(new._widths) - len(kept))) for kept in positions]
        index = torch.from_numpy(np.array(padded)).to(self._x.device)[:, None]
        if new._widths != self._widths:
            new._x = self._x.gather(3, index[:, None].expand(*self._x.shape[:3], -1))
            for k, width in enumerate(new._widths):
                new._x[k, ..., width:] = 0
        first = self._matrices[0].take_along_dim(index.mT, dim=1)
        new._matrices = [nn.Parameter(m.detach().clone()) for m in (first, *self._matrices[1:])]
        new._biases = [nn.Parameter(bias.detach().clone()) for bias in self._biases]
        new._gates, new._trunk = self._gates.narrowed(index), deepcopy(self._trunk)
        return new

    def information(self, k: int) -> np.ndarray:
        """Nats that fold k lets through at each position."""
        return self._gates.information().detach()[k, 0, : self._widths[k]].cpu().numpy()

    def inputs(self, k: int, rows: np.ndarray) -> np.ndarray:
        values = self._x[k, rows, :, : self._widths[k]].mT.cpu().numpy()
        return values.reshape(len(rows), -1, *self._cells)

    def noisy_inputs(self, rows: Tensor) -> Tensor:
        """These rows as they leave the gates of a lone network."""
        return self._gates(self._x[0, rows]).mT.reshape(len(rows), -1, *self._cells)

    @torch.no_grad()
    def frozen(self, k: int, n_layers: int | None = None) -> Callable[[Tensor], Tensor]:
        """Fold k's network as it is now, without noise, from encoded rows to raw outputs.

        With `n_layers`, from rows that have passed the gates to that layer's output.
        """
        matrices = [matrix[k].T.clone() for matrix in self._matrices[:n_layers]]
        biases = [bias[k, 0].clone() for bias in self._biases[:n_layers]]
        signal = 1 if n_layers else self._gates.signal()[k]
        matrices[0] = (matrices[0] * signal)[:, : self._widths[k]]
        trunk = self._trunk
        kernels = [kernel[k : k + 1].clone() for kernel in trunk.kernels] if trunk else []

        def predict(x: Tensor) -> Tensor:
            x = functional.linear(x.movedim(1, -1) if trunk else x, matrices[0], biases[0])
            if trunk:
                x = trunk(x[None], kernels)[0]
            for matrix, bias in zip(matrices[1:], biases[1:], strict=True):
                x = functional.linear(functional.silu(x), matrix, bias)
            return functional.silu(x) if n_layers else x

        return predict
