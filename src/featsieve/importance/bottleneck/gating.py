"""Noise gates in front of a frozen network, learned from its own clean predictions."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor, nn

from featsieve.data.batches import Batch
from featsieve.models.networks.gates import NoiseGates
from featsieve.models.networks.training import Weights, draw_batches, train
from featsieve.models.torch_model import TorchModel

STEPS, BATCH, RATE = 300, 128, 0.08
CELLS_PER_BATCH = 50_000
FLOOR = 0.05  # Of the output's variance: finer differences are not worth any information.
SAMPLE = 512


class _ScaledGates(nn.Module):
    """Gates on standardised values, for an input in any units."""

    def __init__(self, sample: Tensor, axis: int, generator: torch.Generator) -> None:
        super().__init__()
        others = [dimension for dimension in range(sample.ndim) if dimension != axis]
        self._centre = sample.double().nanmean(others, keepdim=True).nan_to_num().to(sample.dtype)
        squares = (sample - self._centre).double().square()
        self._spread = squares.nanmean(others, keepdim=True).nan_to_num().sqrt().to(sample.dtype)
        self.gates = NoiseGates((self._spread > 0).float(), generator)

    def forward(self, x: Tensor) -> Tensor:
        scores = ((x - self._centre) / self._spread.clamp(min=1e-30)).float()
        gated = self._centre + self._spread * self.gates(scores.nan_to_num()).to(x.dtype)
        return torch.where(x.isnan(), x, gated)


class _SwapGates(nn.Module):
    """Codes for an embedding take no noise, so a shut gate passes another row's code."""

    def __init__(self, sample: Tensor, axis: int, generator: torch.Generator) -> None:
        super().__init__()
        self._sample, self._generator = sample, generator
        self.is_open = torch.ones_like(
            sample[:1].amax([d for d in range(sample.ndim) if d != axis], keepdim=True),
            dtype=torch.bool,
        )

    def forward(self, x: Tensor) -> Tensor:
        donors = torch.randint(len(self._sample), (len(x),), generator=self._generator)
        return torch.where(self.is_open, x, self._sample[donors])


def learn_gates(
    network: TorchModel,
    data: Batch,
    rows: np.ndarray,
    weights: np.ndarray,
    clean: np.ndarray,
    price: float,
    rng: np.random.Generator,
) -> Callable[[Sequence[Tensor]], list[Tensor]]:
    """A function that gates each input. `clean` holds the predictions for every row."""
    generator = torch.Generator().manual_seed(int(rng.integers(2**31)))
    sample_rows = draw_batches(rows, weights, 1, SAMPLE, rng)[0].numpy()
    sample = network.tensors(data.take(sample_rows)).parts
    gates = [
        (_ScaledGates if part.is_floating_point() else _SwapGates)(part, axis, generator)
        for part, axis in zip(sample, data.axes, strict=True)
    ]
    wanted = torch.tensor(clean, device=network.device)
    variance = float(clean[rows].var(axis=0).mean()) or 1.0

    def gated(parts: Sequence[Tensor]) -> list[Tensor]:
        return [gate(part) for gate, part in zip(gates, parts, strict=True)]

    def distortion(parts: Sequence[Tensor], at: np.ndarray) -> Tensor:
        error = (network.forward(*parts) - wanted[at]).square().mean() / variance
        return 0.5 * (error + FLOOR).log()

    noise_gates = [gate.gates for gate in gates if isinstance(gate, _ScaledGates)]

    def loss_on(at: Tensor) -> Tensor:
        information = sum(gate.information().sum() for gate in noise_gates)
        parts = network.tensors(data.take(at.numpy())).parts
        if not (fit := distortion(gated(parts), at.numpy())).requires_grad:
            raise ValueError(
                "The model's output has no gradient, so gates cannot be learned. Have it return "
                "scores, not labels, and without no_grad or detach; or use published=True."
            )
        return fit + price * information

    swap_gates = {i: gate for i, gate in enumerate(gates) if isinstance(gate, _SwapGates)}
    with torch.no_grad():
        for number, gate in swap_gates.items():
            for position in range(gate.is_open.numel()):
                gate.is_open.view(-1)[position] = False
                parts = [gate(p) if i == number else p.clone() for i, p in enumerate(sample)]
                cost = distortion(parts, sample_rows) - 0.5 * np.log(FLOOR)
                gate.is_open.view(-1)[position] = cost > 2 * price
    if noise_gates:
        size = int(np.clip(CELLS_PER_BATCH // data.cells_per_row, 16, BATCH))
        # cuDNN's recurrent layers give no gradients outside training mode.
        with torch.backends.cudnn.flags(enabled=False):
            openness = Weights((gate.openness for gate in noise_gates), RATE)
            train(loss_on, draw_batches(rows, weights, STEPS, size, rng), [openness])
        if any(gate.openness.isnan().any() for gate in noise_gates):
            raise ValueError(
                "The model returned NaN when noise was added to its inputs, so gates cannot be "
                "learned. Give it inputs that may take any value, or use published=True."
            )
    return gated
