"""One small gated network per fold, trained together as a batch."""

from collections.abc import Callable, Sequence
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from featsieve.data.folds import Fold
from featsieve.data.target import Task
from featsieve.models.gates import GATE_RATE, NoiseGates
from featsieve.models.training import Head, Weights, draw_batches, nats, train

HIDDEN = (48, 32)
BATCH = 128
RATE = 0.015
DECAY = 0.1
GAIN = 2.5  # Large first weights start SiLU in its curved range, where interactions show.


class FoldNetworks:
    """`inputs[k]` is every row as fold k encodes it. Narrower folds are padded with zeros."""

    def __init__(
        self,
        inputs: Sequence[np.ndarray],
        truth: np.ndarray,
        task: Task,
        folds: Sequence[Fold],
        row_weights: np.ndarray,
        rng: np.random.Generator,
        device: torch.device,
    ) -> None:
        self._task, self._folds, self._row_weights, self._rng = task, folds, row_weights, rng
        generator = torch.Generator().manual_seed(int(rng.integers(2**31)))
        self._widths = [values.shape[1] for values in inputs]
        x = torch.zeros(len(folds), len(truth), max(self._widths))
        for padded, values in zip(x.numpy(), inputs, strict=True):
            padded[:, : values.shape[1]] = values
        variance = [x[k, fold.train].numpy().var(axis=0) for k, fold in enumerate(folds)]
        self._x = x.to(device)
        self._gates = NoiseGates(torch.tensor(np.array(variance))[:, None].to(device), generator)
        self._heads = [Head.learn(task, truth[f.train], row_weights[f.train]) for f in folds]
        self._wanted = torch.cat([head.encode(truth) for head in self._heads]).to(device)
        sizes = [x.shape[2], *HIDDEN, truth.shape[1]]
        self._matrices, self._biases = [], []
        for n_in, n_out in pairwise(sizes):
            uniform = 2 * torch.rand(len(folds), n_in, n_out, generator=generator) - 1
            self._matrices.append(nn.Parameter((GAIN * uniform / n_in**0.5).to(device)))
            self._biases.append(nn.Parameter(torch.zeros(len(folds), 1, n_out, device=device)))
        self._biases[-1].data[:, 0] = torch.stack([head.guess() for head in self._heads])

    def train(self, steps: int, price: float) -> None:
        n_rows = self._x.shape[1]
        size = min(BATCH, 32 + n_rows // 8)
        per_fold = [
            draw_batches(fold.train, self._row_weights, steps, size, self._rng) + k * n_rows
            for k, fold in enumerate(self._folds)
        ]
        flat, shape = self._x.flatten(0, 1), (len(self._folds), size, -1)

        def loss_on(rows: Tensor) -> Tensor:
            hidden = self._gates(flat.index_select(0, rows).view(shape))
            for layer, (matrix, bias) in enumerate(zip(self._matrices, self._biases, strict=True)):
                hidden = torch.baddbmm(bias, functional.silu(hidden) if layer else hidden, matrix)
            fit = nats(self._task, hidden, self._wanted.index_select(0, rows).view(shape))
            return torch.add(fit, self._gates.information().sum(), alpha=price)

        weights = [
            Weights([*self._matrices, *self._biases], RATE, DECAY),
            Weights(self._gates.parameters(), GATE_RATE),
        ]
        train(loss_on, torch.cat(per_fold, dim=1).to(flat.device), weights)

    def keep(self, positions: Sequence[np.ndarray]) -> None:
        """Cut every other position out of each fold's first layer, keeping what it has learned."""
        self._widths = [len(kept) for kept in positions]
        padded = [np.pad(kept, (0, max(self._widths) - len(kept))) for kept in positions]
        index = torch.from_numpy(np.array(padded)).to(self._x.device)[:, None]
        self._x = self._x.take_along_dim(index, dim=2)
        self._matrices[0] = nn.Parameter(self._matrices[0].detach().take_along_dim(index.mT, dim=1))
        self._gates.keep(index)
        for k, width in enumerate(self._widths):
            self._x[k, :, width:] = 0

    def information(self, k: int) -> np.ndarray:
        """Nats that fold k lets through at each position."""
        return self._gates.information().detach()[k, 0, : self._widths[k]].cpu().numpy()

    def inputs(self, k: int, rows: np.ndarray) -> np.ndarray:
        return self._x[k, rows, : self._widths[k]].cpu().numpy()

    @torch.no_grad()
    def frozen(self, k: int) -> Callable[[Tensor], Tensor]:
        """Fold k's network as it is now, without noise, from encoded rows to predictions."""
        matrices = [matrix[k].T.clone() for matrix in self._matrices]
        biases = [bias[k, 0].clone() for bias in self._biases]
        matrices[0] = (matrices[0] * self._gates.signal()[k])[:, : self._widths[k]]
        head = self._heads[k]

        def predict(x: Tensor) -> Tensor:
            for layer, (matrix, bias) in enumerate(zip(matrices, biases, strict=True)):
                x = functional.linear(functional.silu(x) if layer else x, matrix, bias)
            return head.decode(x)

        return predict
