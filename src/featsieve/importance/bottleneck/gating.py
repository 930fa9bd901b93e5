"""Noise gates in front of a frozen network, learned from its own clean predictions."""

import numpy as np
import torch
from scipy import special
from torch import Tensor, nn

from featsieve.adapters.torch_model import TorchModel
from featsieve.data.batches import Batch
from featsieve.importance.bottleneck.reconstruction import DecoderSplit
from featsieve.nn.gated import NoiseGates
from featsieve.nn.training import ParameterGroup, draw_batches, train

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
        if sample.ndim > 2:
            self.gates.follow(self._scores(sample), others[1:])

    def forward(self, x: Tensor) -> Tensor:
        gated = self._centre + self._spread * self.gates(self._scores(x)).to(x.dtype)
        return torch.where(x.isnan(), x, gated)

    def _scores(self, x: Tensor) -> Tensor:
        return ((x - self._centre) / self._spread.clamp(min=1e-30)).float().nan_to_num()


class _SwapGates(nn.Module):
    """Codes for an embedding take no noise, so a gate passes another row's code some of the
    time."""

    def __init__(self, sample: Tensor, axis: int, generator: torch.Generator) -> None:
        super().__init__()
        self._sample, self._axis, self._generator = sample, axis, generator
        shape = [size if dimension == axis else 1 for dimension, size in enumerate(sample.shape)]
        self.chance = torch.ones(shape)  # That a row keeps its own code.

    def forward(self, x: Tensor) -> Tensor:
        donors = torch.randint(len(self._sample), (len(x),), generator=self._generator)
        draws = torch.rand(len(x), *self.chance.shape[1:], generator=self._generator)
        return torch.where((draws < self.chance).to(x.device), x, self._sample[donors])

    def chance_for(self, position: int, nats: float) -> float:
        """At which this much information about the code gets through."""
        counts = self._sample.select(self._axis, position).unique(return_counts=True)[1]
        shares, chances = (counts / counts.sum()).cpu().numpy(), np.linspace(0, 1, 41)[:, None]
        kept, swapped = chances + (1 - chances) * shares, (1 - chances) * (1 - shares)
        through = special.xlogy(kept, kept / shares) + special.xlogy(swapped, 1 - chances)
        return float(np.interp(nats, through @ shares, chances[:, 0]))


class InputGates:
    """A gate on each feature of each input. `clean` holds the predictions for every row."""

    def __init__(
        self,
        network: TorchModel,
        data: Batch,
        rows: DecoderSplit,
        clean: np.ndarray,
        rng: np.random.Generator,
    ) -> None:
        self._network, self._data = network, data
        self._rows, self._rng = rows, rng
        self._clean = torch.tensor(clean, device=network.device)
        self._variance = float(clean[rows.split.train].var(axis=0).mean()) or 1.0
        generator = torch.Generator().manual_seed(int(rng.integers(2**31)))
        self._sample = draw_batches(rows.split.train, rows.weights, 1, SAMPLE, rng)[0].numpy()
        parts = network.tensors(data.take(self._sample)).parts
        self._gates = {
            number: (_ScaledGates if part.is_floating_point() else _SwapGates)(
                part, axis, generator
            )
            for number, (part, axis) in enumerate(zip(parts, data.axes, strict=True))
            if number not in data.fixed
        }

    @property
    def has_codes(self) -> bool:
        return any(isinstance(gate, _SwapGates) for gate in self._gates.values())

    def learn(self, kl_weight: float, support: np.ndarray) -> None:
        """`support` is the share of each position's effect that counts, if it holds codes."""
        self._settle_codes(kl_weight, support)
        if gates := [gate.gates for gate in self._gates.values() if isinstance(gate, _ScaledGates)]:
            self._train(gates, kl_weight)

    def gated(self, rows: np.ndarray, only: int | None = None) -> list[Tensor]:
        """These rows of each input, through all gates or just one input's. Padding stays."""
        batch = self._data.take(rows)
        parts = list(self._network.tensors(batch).parts)
        for number in self._gates if only is None else [only]:
            gated = self._gates[number](parts[number])
            if padding := batch.paddings.get(number):
                stays = torch.tensor(padding.cells(batch.parts[number]).copy(), device=gated.device)
                gated = torch.where(stays, parts[number], gated)
            parts[number] = gated
        return parts

    def _distortion(self, rows: np.ndarray, only: int | None = None) -> Tensor:
        output = self._network.forward(*self.gated(rows, only))
        return 0.5 * ((output - self._clean[rows]).square().mean() / self._variance + FLOOR).log()

    @torch.no_grad()
    def _settle_codes(self, kl_weight: float, support: np.ndarray) -> None:
        """Each code gets as much information as a number of the same effect would.

        A gate of openness a leaves a distortion of effect * (1 - a), and costs -log(1 - a) / 2.
        """
        for number, gate in self._gates.items():
            if not isinstance(gate, _SwapGates):
                continue
            chance, settled = gate.chance.view(-1), []
            for position in range(len(chance)):
                chance[position] = 0
                effect = (
                    float((2 * self._distortion(self._sample, only=number)).exp()) - FLOOR
                ) / 2
                chance[position] = 1
                effect *= support[sum(self._data.widths[:number]) + position]
                shut = kl_weight * FLOOR / max(effect * (1 - kl_weight), 1e-12)
                settled.append(gate.chance_for(position, -0.5 * np.log(min(shut, 1))))
            chance[:] = torch.tensor(settled)

    def _train(self, gates: list[NoiseGates], kl_weight: float) -> None:
        def loss_on(rows: Tensor) -> Tensor:
            if not (fit := self._distortion(rows.numpy())).requires_grad:
                raise ValueError(
                    "The model's output has no gradient, so gates cannot be learned. Have it "
                    "return scores, not labels, and without no_grad or detach; or use "
                    "published=True."
                )
            return fit + kl_weight * sum(gate.information().sum() for gate in gates)

        size = int(np.clip(CELLS_PER_BATCH // self._data.cells_per_row, 16, BATCH))
        batches = draw_batches(self._rows.split.train, self._rows.weights, STEPS, size, self._rng)
        # cuDNN's recurrent layers give no gradients outside training mode.
        with torch.backends.cudnn.flags(enabled=False):
            train(loss_on, batches, [ParameterGroup((gate.openness for gate in gates), RATE)])
        if any(gate.openness.isnan().any() for gate in gates):
            raise ValueError(
                "The model returned NaN when noise was added to its inputs, so gates cannot be "
                "learned. Give it inputs that may take any value, or use published=True."
            )
