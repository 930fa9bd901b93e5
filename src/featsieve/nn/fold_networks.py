"""One small gated network per fold, trained together as a batch."""

from collections.abc import Callable, Sequence
from copy import copy, deepcopy
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from featsieve.data.folds import Fold
from featsieve.data.target import Objective
from featsieve.nn import convolution
from featsieve.nn.gates import GATE_RATE, NoiseGates
from featsieve.nn.training import ParameterGroup, draw_batches, train

HIDDEN = (48, 32)
BATCH = 128
CELLS_PER_BATCH = 4096
RATE = 0.015
DECAY = 0.1
CLOSING_RATE = 0.2
GAIN = 2.5  # Large first weights start SiLU in its curved range, where interactions show.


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
        shapes = list(pairwise([width, *hidden, y_encoded.shape[1]]))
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
            scaled_y = self._scaled_y.index_select(0, rows).view(hidden.shape)
            fit = self._objective.training_loss(hidden, scaled_y)
            return torch.add(fit, self._gates.information().sum(), alpha=kl_weight)

        kernels = self._trunk.parameters() if self._trunk else ()
        weights = [
            ParameterGroup([*self._matrices, *self._biases, *kernels], RATE, DECAY),
            ParameterGroup(self._gates.parameters(), CLOSING_RATE if gates_only else GATE_RATE),
        ]
        train(loss_on, torch.cat(per_fold, dim=1).to(flat.device), weights[gates_only:])

    def narrowed(self, positions: Sequence[np.ndarray]) -> "FoldNetworks":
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
