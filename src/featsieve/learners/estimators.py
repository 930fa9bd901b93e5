"""Training the user's kind of model: a scikit-learn-style estimator, or a fresh module."""

import threading
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from scipy import special
from sklearn.base import clone
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import has_fit_parameter
from torch import Tensor, nn

from featsieve.adapters.model import Model
from featsieve.adapters.outputs import require_rows_apart
from featsieve.adapters.torch_model import TorchModel
from featsieve.adapters.wrapping import FunctionModel
from featsieve.data.batches import Batch
from featsieve.data.conversion import as_array
from featsieve.data.dataset import Dataset
from featsieve.data.rows import Fold, assign_folds, codes
from featsieve.data.target import Target
from featsieve.nn.hardware import seeded
from featsieve.nn.training import ParameterGroup, Plateau, draw_batches, train

VALIDATION_SHARE = 5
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


def inner_split(dataset: Dataset, rows: np.ndarray, rng: np.random.Generator) -> Fold:
    """A fifth of a fold's training rows, for stopping and ranking: the latest, or whole blocks."""
    if dataset.rows.time is not None:
        is_held = np.arange(len(rows)) >= len(rows) - max(1, len(rows) // VALIDATION_SHARE)
    else:
        units = codes(dataset.rows.units[rows])
        is_held = assign_folds(units, dataset.target.values[rows], VALIDATION_SHARE, rng) == 1
    return Fold(rows[~is_held], rows[is_held]) if is_held.any() else Fold(rows, rows)


def is_scikit_learn(estimator: Any) -> bool:
    if isinstance(estimator, nn.Module):
        raise ValueError(
            "estimator is a module, but each set of features needs a fresh one. Pass a function, "
            "as in estimator=lambda n_features: MyNetwork(n_features)."
        )
    is_instance = hasattr(estimator, "fit") and not isinstance(estimator, type)
    if not (is_instance or (callable(estimator) and not hasattr(estimator, "fit"))):
        raise ValueError(
            f"estimator is {estimator!r}, but should be an unfitted estimator, such as "
            "RandomForestClassifier(), or a function from the number of features to a module."
        )
    return is_instance


def fit_estimator(estimator: Any, values: np.ndarray, dataset: Dataset, rows: np.ndarray) -> Model:
    """A clone trained on `rows`, giving amounts or class probabilities."""
    fresh = clone(estimator, safe=False)
    if hasattr(fresh, "get_params"):
        unseeded = [
            n for n, v in fresh.get_params().items() if n.endswith("random_state") and v is None
        ]
        fresh.set_params(**dict.fromkeys(unseeded, dataset.seed % 2**31))
    weights, options = dataset.rows.weights[rows], {}
    if np.ptp(weights):
        name, last = fresh.steps[-1] if isinstance(fresh, Pipeline) else ("", fresh)
        if not has_fit_parameter(last, "sample_weight"):
            raise ValueError(f"sample_weight was given, but {type(last).__name__}.fit takes none.")
        options[f"{name}__sample_weight" if name else "sample_weight"] = weights / weights.mean()
    y, n_outputs = dataset.target.values[rows], dataset.y_encoded.shape[1]
    present, codes = np.unique(y, return_inverse=True)
    is_amount = not dataset.target.classes
    fresh.fit(values[rows].reshape(len(rows), -1), y if is_amount else codes, **options)

    def predict(x: np.ndarray) -> np.ndarray:
        x = x.reshape(len(x), -1)
        if is_amount:
            return np.reshape(fresh.predict(x), (-1, 1))
        shares = np.zeros((len(x), max(n_outputs, 2)))
        shares[:, present] = _class_shares(fresh, x, len(present))
        return shares[:, -n_outputs:]

    return FunctionModel(predict)


def _class_shares(classifier: Any, x: np.ndarray, n_classes: int) -> np.ndarray:
    if hasattr(classifier, "predict_proba"):
        return classifier.predict_proba(x)
    if not hasattr(classifier, "decision_function"):
        return np.eye(n_classes)[np.rint(classifier.predict(x)).astype(int).clip(0, n_classes - 1)]
    margins = classifier.decision_function(x)
    return special.softmax(np.c_[-margins, margins] if margins.ndim == 1 else 2 * margins, axis=1)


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
    with GLOBAL_GENERATOR, seeded(int(rng.integers(2**31))), torch.enable_grad():
        module = make()
        if not isinstance(module, nn.Module):
            raise ValueError(
                f"estimator should return a PyTorch module, not {type(module).__name__}."
            )
        x = x.to(next(module.parameters(), x).dtype)
        logits = _as_logits(module.to(device), x[:5], y.shape[1], dataset.target)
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
