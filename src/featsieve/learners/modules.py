"""Training a fresh PyTorch module: the user's, or FeatureX's."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from featsieve.adapters.model import Model
from featsieve.adapters.outputs import require_rows_apart
from featsieve.adapters.torch_model import TorchModel
from featsieve.data.batches import Batch
from featsieve.data.conversion import as_array
from featsieve.data.dataset import Dataset
from featsieve.data.rows import Fold
from featsieve.data.target import Target
from featsieve.nn.hardware import seeded
from featsieve.nn.training import ParameterGroup, Plateau, draw_batches, train

GLOBAL_GENERATOR = threading.Lock()


@dataclass(frozen=True)
class Schedule:
    rate: float = 5e-3
    batch: int = 64
    steps: int = 1500
    check_every: int = 25
    halve_after: int = 3
    patience: int | None = 7
    balance_classes: bool = False


@contextmanager
def own_generator(seed: int) -> Iterator[None]:
    """torch's global generator, seeded, for this thread alone, and put back afterwards."""
    with GLOBAL_GENERATOR, seeded(seed):
        yield


def fit_module(
    make: Callable[[], nn.Module],
    values: np.ndarray,
    dataset: Dataset,
    split: Fold,
    schedule: Schedule,
    rng: np.random.Generator,
    device: torch.device,
) -> Model:
    """A fresh module trained on `split.train`, and stopped by `split.test`."""
    objective, y, weights = dataset.objective, dataset.y_encoded, dataset.rows.weights
    link = objective.learn_link(y[split.train], weights[split.train])
    weights = link.training_weights(y, weights)
    if schedule.balance_classes and dataset.target.classes:
        labels = dataset.target.values
        totals = np.bincount(labels[split.train], weights[split.train], labels.max() + 1)
        weights = weights / np.where(totals > 0, totals, np.inf)[labels]
    x = torch.tensor(values, device=device)
    scaled_y = torch.from_numpy(link.scaled(y)).to(device)
    batches = draw_batches(split.train, weights, schedule.steps, schedule.batch, rng).to(device)
    checks = draw_batches(split.test, weights + 1e-12, 1, min(2 * len(split.test), 1024), rng)[0]
    with own_generator(int(rng.integers(2**31))), torch.enable_grad():
        module = make()
        if not isinstance(module, nn.Module):
            raise ValueError(
                f"estimator should return a PyTorch module, not {type(module).__name__}."
            )
        x = x.to(next(module.parameters(), x).dtype)
        logits = _as_logits(module.to(device), x[:5], len(link.start), dataset.target)
        penalty = getattr(module, "weight_penalty", lambda: 0.0)

        def loss_on(rows: Tensor) -> Tensor:
            return objective.training_loss(logits(x[rows]), scaled_y[rows])

        plateau = Plateau(
            module.train(),
            torch.no_grad()(lambda: float(loss_on(checks))),
            every=schedule.check_every,
            halve_after=schedule.halve_after,
            patience=schedule.patience,
        )
        train(
            lambda rows: loss_on(rows) + penalty(),
            batches,
            [ParameterGroup(module.parameters(), schedule.rate)],
            plateau,
        )
    model = TorchModel(logits, device, x.dtype, link=link, shortcut=False)
    model.size_passes(Batch((values,)))
    return model


def _as_logits(
    module: nn.Module, sample: Tensor, n_outputs: int, target: Target
) -> Callable[[Tensor], Tensor]:
    """The module's output as (rows, n_outputs) before any sigmoid or softmax that ends it."""
    try:
        output = module.eval()(sample)
        width = output.reshape(len(sample), -1).shape[1]
    except Exception as error:
        raise ValueError(
            f"The estimator's module was built for {sample.shape[1]} features, and should map a "
            f"batch of them to one tensor, but {type(error).__name__} was raised: {error}"
        ) from error
    if width != n_outputs and not (target.is_binary and width == 2):
        raise ValueError(
            f"This {target.objective.task} target needs {n_outputs} outputs per row, but the "
            f"module gives {width}."
        )
    if sample.ndim == 3:
        require_rows_apart(module, lambda rows: as_array(module(sample[rows])))
    step = output.grad_fn
    while step is not None and step.name().startswith(("Squeeze", "View", "Select", "Reshape")):
        step = step.next_functions[0][0]
    is_squashed = target.classes and step and step.name().startswith(("Sigmoid", "Softmax"))

    def logits(x: Tensor) -> Tensor:
        raw = module(x).reshape(len(x), -1).float()
        if is_squashed:
            raw = raw.logit(1e-7) if width == 1 else raw.clamp(min=1e-12).log()
        return raw[:, 1:] - raw[:, :1] if width > n_outputs else raw

    return logits
