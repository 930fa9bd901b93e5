"""Training a decoder on a frozen code, and measuring what it rebuilds on held-out rows."""

from collections.abc import Callable
from dataclasses import dataclass
from math import ceil

import numpy as np
import torch
from torch import Tensor

from featsieve.data.rows import Fold, periods, subsample
from featsieve.importance.bottleneck.targets import MISSING_BIN, ReconstructionTargets
from featsieve.nn.decoders import Decoder
from featsieve.nn.hardware import seeded
from featsieve.nn.training import ParameterGroup, draw_batches, train
from featsieve.stats.uncertainty import block_sums

N_SLOTS = MISSING_BIN + 1
N_MOMENTS = 5
STEPS, RATE, DECAY = 400, 0.01, 0.05
CELLS_PER_STEP = 512
OUTPUTS_PER_PASS = 2_000_000
MOST_OUTPUTS = 50_000_000
MOST_SPARE_ROWS = 1000
FEWEST_CHECKED = 2000
SHRINKAGES = (0.0, 0.25, 0.5, 0.75, 1.0)

Code = Callable[[Tensor], Tensor]
"""From row numbers to their codes, with fresh noise at each call where there are gates."""


@dataclass(frozen=True, eq=False)
class DecoderSplit:
    split: Fold
    weights: np.ndarray
    blocks: np.ndarray


@dataclass(frozen=True, eq=False)
class ReconstructionSums:
    """Weighted sums over held-out cells."""

    weight: np.ndarray  # (blocks,)
    error: np.ndarray  # (columns, blocks): squared error or, for a category, the Brier score.
    baseline_error: np.ndarray
    nats: np.ndarray  # (columns, blocks): log-likelihood of the right bin, beyond guessing.
    moments: np.ndarray  # (columns, bins, 5): weight, real, rebuilt, rebuilt², squared error.
    confusion: np.ndarray  # (columns, real bin, rebuilt bin)
    by_cell: np.ndarray  # (2, columns, cells): error, and the baseline's.

    def error_ratio(self) -> np.ndarray:
        baseline = self.baseline_error.sum(axis=1)
        return np.sqrt(
            np.where(baseline > 1e-12, self.error.sum(axis=1) / np.maximum(baseline, 1e-12), 1)
        )


def reconstruct(
    code_of: Code,
    make_decoder: Callable[[Tensor], Decoder],
    targets: ReconstructionTargets,
    rows: DecoderSplit,
    rng: np.random.Generator,
    steps: int = STEPS,
) -> ReconstructionSums:
    """`make_decoder` gets a sample of codes."""
    training, spare = _with_spare_rows(rows)
    n_cells = targets.at(torch.tensor([0]))[0].shape[1]
    batch = int(np.clip(CELLS_PER_STEP // n_cells, 24, 128))
    with torch.no_grad():
        codes = code_of(draw_batches(training, rows.weights, 1, 256, rng)[0])
        prior = targets.prior
    with seeded(int(rng.integers(2**31))):
        decoder = make_decoder(codes).to(prior.device)
    is_number = torch.tensor(~targets.is_category, device=prior.device)[:, None]

    def loss_on(at: Tensor) -> Tensor:
        cells = None
        if batch * n_cells > CELLS_PER_STEP:
            cells = torch.from_numpy(rng.integers(n_cells, size=CELLS_PER_STEP // batch))
        with torch.no_grad():
            code = code_of(at)
            values, bins = targets.at(at, cells)
        value, logits = decoder(code, cells).split([1, N_SLOTS], dim=1)
        miss = (value[:, 0] - values.nan_to_num()) * (is_number & (bins != MISSING_BIN))
        likelihood = (logits + prior).log_softmax(1).gather(1, bins[:, None])
        likelihood = likelihood * _is_real(bins, n_cells)
        return (miss.square().sum() - likelihood.sum()) / bins.numel()

    # A few passes over a small table are enough; more would learn its rows by heart.
    steps = int(np.clip(16 * len(training) * n_cells**0.5 / batch, steps / 4, steps))
    batches = draw_batches(training, rows.weights, steps, batch, rng)
    train(loss_on, batches, [ParameterGroup(decoder.parameters(), RATE, DECAY)])
    with torch.no_grad():
        _temper(decoder, code_of, targets, torch.from_numpy(spare), n_cells, rng)
        return _measure(code_of, decoder, targets, rows, n_cells)


def _with_spare_rows(rows: DecoderSplit) -> tuple[np.ndarray, np.ndarray]:
    """A sixth of the training rows only temper the decoder.

    They are four stretches of blocks, far apart, since one alone could be a single season.
    """
    ordered = rows.split.train[np.argsort(rows.blocks[rows.split.train], kind="stable")]
    is_spare = periods(np.arange(len(ordered)), 24) % 6 == 3
    return ordered[~is_spare], subsample(ordered[is_spare], MOST_SPARE_ROWS)


def _temper(
    decoder: Decoder,
    code_of: Code,
    targets: ReconstructionTargets,
    rows: Tensor,
    n_cells: int,
    rng: np.random.Generator,
) -> None:
    """Shrink each column's outputs towards the baseline, as far as unseen rows call for."""
    prior = targets.prior
    factors = torch.tensor(SHRINKAGES, device=prior.device)
    losses = torch.zeros(len(factors), targets.n_columns, 2, device=prior.device)
    per_row = min(n_cells, ceil(FEWEST_CHECKED / len(rows)))
    for at in rows.split(
        max(1, min(256, OUTPUTS_PER_PASS // (per_row * targets.n_columns * N_SLOTS)))
    ):
        cells = torch.from_numpy(rng.permutation(n_cells)[:per_row]) if n_cells > 1 else None
        output = decoder(code_of(at), cells)
        values, bins = targets.at(at, cells)
        for loss, factor in zip(losses, factors, strict=True):
            logs = (factor * output[:, 1:] + prior).log_softmax(1)
            loss[:, 0] += (factor * output[:, 0] - values).square().nansum(1)
            loss[:, 1] -= (logs.gather(1, bins[:, None]) * _is_real(bins, n_cells)).sum((1, 2))
    best = factors[losses.argmin(0)].repeat_interleave(
        torch.tensor([1, N_SLOTS], device=prior.device), dim=1
    )
    decoder.weight.mul_(best.view(-1, 1))
    decoder.bias.mul_(best.view(-1, 1))


def _measure(
    code_of: Code,
    decoder: Decoder,
    targets: ReconstructionTargets,
    rows: DecoderSplit,
    n_cells: int,
) -> ReconstructionSums:
    n_columns = targets.n_columns
    n_blocks = rows.blocks.max() + 1
    outputs_per_row = n_cells * n_columns * N_SLOTS
    test = subsample(rows.split.test, max(200, MOST_OUTPUTS // outputs_per_row))
    # Few rows are passed through the gates several times, so that their noise averages out.
    repeated = np.tile(test, min(8, ceil(FEWEST_CHECKED / (len(test) * n_cells))))
    weight = np.zeros(n_blocks)
    by_block = np.zeros((3, n_columns, n_blocks))
    by_bin = np.zeros((n_columns, N_SLOTS, N_MOMENTS + N_SLOTS))
    by_cell = np.zeros((2, n_columns, n_cells))
    step = int(np.clip(OUTPUTS_PER_PASS // outputs_per_row, 1, 1024))
    for at in torch.from_numpy(repeated).split(step):
        values, bins = targets.at(at)
        weights = torch.tensor(rows.weights[at.numpy()]).to(values).repeat_interleave(n_cells)
        weights = weights * _is_real(bins, n_cells)
        losses, binned = _compare(decoder(code_of(at), None), values, bins, weights, targets)
        losses = losses.unflatten(2, (-1, n_cells))
        blocks = rows.blocks[at.numpy()]
        weight += block_sums(weights.view(-1, n_cells).sum(1).cpu().numpy(), n_blocks, blocks)
        by_block += block_sums(losses.sum(3).cpu().numpy(), n_blocks, blocks)
        by_cell += losses[:2].sum(2).cpu().numpy()
        by_bin += binned.cpu().numpy()
    error, baseline_error, nats = by_block
    moments, confusion = np.split(by_bin, [N_MOMENTS], axis=-1)
    return ReconstructionSums(weight, error, baseline_error, nats, moments, confusion, by_cell)


def _compare(
    output: Tensor, values: Tensor, bins: Tensor, weights: Tensor, targets: ReconstructionTargets
) -> tuple[Tensor, Tensor]:
    """Weighted sums: each cell's error, the baseline's and the nats gained; and each real bin's."""
    prior = targets.prior
    is_category = torch.tensor(targets.is_category, device=prior.device)[:, None]
    real, rebuilt = values.nan_to_num(), output[:, 0]
    logs = (output[:, 1:] + prior).log_softmax(1)
    shares, right = logs.exp(), bins[:, None]
    squared_miss = (rebuilt - real).square() * (bins != MISSING_BIN)
    error = torch.where(is_category, _brier(shares, right), squared_miss)
    baseline = torch.where(is_category, _brier(prior.exp().expand_as(shares), right), real.square())
    nats = (logs - prior).gather(1, right)[:, 0]
    moments = torch.stack([torch.ones_like(real), real, rebuilt, rebuilt.square(), error], dim=1)
    membership = torch.zeros_like(shares).scatter_(1, right, weights.expand_as(right))
    binned = membership @ torch.cat([moments, shares], dim=1).mT
    return torch.stack([error, baseline, nats]) * weights, binned


def _is_real(bins: Tensor, n_cells: int) -> Tensor:
    """A step with nothing in it is padding, which a code can tell without knowing any feature."""
    return (bins != MISSING_BIN).any(0) | (n_cells == 1)


def _brier(shares: Tensor, right: Tensor) -> Tensor:
    return shares.square().sum(1) - 2 * shares.gather(1, right)[:, 0] + 1
