"""Training the raster network to predict the target's images."""

import copy

import numpy as np
import torch
from torch import Tensor, nn

from featsieve.data.rows import subsample
from featsieve.nn.gated import GATE_RATE, NoiseGates
from featsieve.nn.hardware import seeded
from featsieve.nn.raster import RasterNetwork
from featsieve.nn.training import ParameterGroup, draw_batches, train
from featsieve.report.progress import tracked
from featsieve.spatial.study import calendar
from featsieve.spatial.study.dataset import RasterDataset

STEPS, RATE, DECAY = 600, 5e-3, 0.05
KL_WEIGHT = 0.01
RESIDENT_BYTES = 2**31
FLOOR = 0.02
CELLS_PER_STEP = 6000
MOST_PASSES = 50
REFIT_STEPS, ALL_REFIT_STEPS = 25, 250  # For one feature, and for all together.
SAMPLED_TIMES = 300


class RasterModel:
    """The network predicts what `usual` leaves: the calendar's part or, as published, the mean."""

    def __init__(
        self,
        dataset: RasterDataset,
        published: bool,
        rng: np.random.Generator,
        device: torch.device,
    ) -> None:
        self._dataset, self._rng, self._device = dataset, rng, device
        self.usual, self._unit, reach = _baseline(dataset, published)
        rest = (dataset.target - self.usual) / self._unit
        self._wanted = torch.tensor(rest, dtype=torch.float32, device=device)
        self._reach = torch.tensor(reach, dtype=torch.float32, device=device)
        self._images = torch.from_numpy(dataset.images).unflatten(2, dataset.grid.shape)
        if dataset.images.nbytes < RESIDENT_BYTES:
            self._images = self._images.to(device)
        self._lags = torch.from_numpy(dataset.lags)
        self._calendar = torch.from_numpy(calendar.codes(dataset.times)).to(device)
        n_lags = dataset.lags.shape[1]
        self._batch = int(np.clip(CELLS_PER_STEP / (dataset.grid.n_cells * n_lags**0.5), 16, 64))
        self.gates = self._new_gates()
        if published:
            self.gates.open_wide()
        self._kl_weight = 0 if published else KL_WEIGHT
        with seeded(int(rng.integers(2**31))):
            n_calendar = 0 if published else calendar.N_CODES
            self.network = RasterNetwork(
                dataset.grid.shape, len(dataset.channels), n_lags, n_calendar
            )
        self.network.to(device)

    def fit(self) -> None:
        def loss_on(rows: Tensor) -> Tensor:
            fit = self._loss(self.network, self.noisy(rows), rows)
            return fit + self._kl_weight * self.gates.information().sum()

        weights = [
            ParameterGroup(self.network.parameters(), RATE, DECAY),
            ParameterGroup(self.gates.parameters(), GATE_RATE),
        ]
        steps = MOST_PASSES * len(self._dataset.training) // self._batch
        train(loss_on, self._batches(int(np.clip(steps, 0.4 * STEPS, STEPS))), weights)

    def noisy(self, rows: Tensor) -> Tensor:
        return self.gates(self._at(rows))

    @torch.no_grad()
    def predict(
        self, rows: np.ndarray, network: nn.Module | None = None, mask: Tensor | float = 1.0
    ) -> np.ndarray:
        """(rows, cells) in the target's units, without noise."""
        signal = self.gates.signal() * mask
        network = network or self.network
        parts = [
            self._reach[at] * network(self._at(at) * signal, self._calendar[at])
            for at in torch.from_numpy(rows).split(4 * self._batch)
        ]
        return self.usual[rows] + self._unit * torch.cat(parts).cpu().numpy()

    def without_each(self, features: list[str | None], rows: np.ndarray) -> list[np.ndarray]:
        """Predictions with each feature's channels dropped, after the same short retraining."""
        batches = self._batches(REFIT_STEPS)[
            : max(ALL_REFIT_STEPS // len(features), 1 + REFIT_STEPS // 3)
        ]
        found = []
        for feature in tracked(features, "Dropping features"):
            is_kept = [channel.feature != feature for channel in self._dataset.channels]
            mask = torch.tensor(is_kept, device=self._device)[:, None, None]
            found.append(self.predict(rows, self._retrained(mask, batches), mask))
        return found

    def _new_gates(self) -> NoiseGates:
        """One for each channel at each lag."""
        sample = self._at(torch.from_numpy(subsample(self._dataset.training, SAMPLED_TIMES)))[:, 0]
        variance = sample.var((0, 2, 3)).clamp(min=1e-6).repeat(self._lags.shape[1], 1)
        generator = torch.Generator().manual_seed(int(self._rng.integers(2**31)))
        gates = NoiseGates(variance[..., None, None], generator)
        gates.follow(sample[:, None], cell_axes=(3, 4))
        return gates

    def _retrained(self, mask: Tensor, batches: Tensor) -> nn.Module:
        network = copy.deepcopy(self.network).train()
        signal = self.gates.signal().detach() * mask
        if recurrent := network.encoder.recurrent:
            recurrent.flatten_parameters()  # Copying scatters what cuDNN wants in one block.
        train(
            lambda rows: self._loss(network, self._at(rows) * signal, rows),
            batches,
            [ParameterGroup(network.parameters(), RATE / 3, DECAY)],
        )
        return network

    def _at(self, rows: Tensor) -> Tensor:
        return self._images[self._lags[rows]].to(self._device)

    def _batches(self, steps: int) -> Tensor:
        return draw_batches(
            self._dataset.training, np.ones(len(self._lags)), steps, self._batch, self._rng
        )

    def _loss(self, network: nn.Module, images: Tensor, rows: Tensor) -> Tensor:
        """Cells without a target have no weight."""
        wanted = self._wanted[rows]
        output = self._reach[rows] * network(images, self._calendar[rows])
        error = (output - wanted.nan_to_num()) * ~wanted.isnan()
        return 0.5 * (error.square().sum() / (~wanted.isnan()).sum() + FLOOR).log()


def _baseline(dataset: RasterDataset, published: bool) -> tuple[np.ndarray, float, np.ndarray]:
    """The usual target, the typical distance from it, and each row and cell's multiple of that."""
    training = dataset.training
    usual = np.full_like(dataset.target, np.nanmean(dataset.target[training]))
    if not published:
        usual = calendar.usual_values(dataset.target, dataset.times, training)
    distance = np.abs(dataset.target - usual)
    unit = float(np.sqrt(np.nanmean(np.square(distance[training])))) or 1.0
    if published:
        return usual, unit, np.ones_like(usual)
    # Rain takes more cyclists from a busy hour and place, which convolutions cannot know.
    return usual, unit, calendar.usual_values(distance / unit, dataset.times, training).clip(0.1)
