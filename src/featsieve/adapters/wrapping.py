"""Any trained model as a Model, which leaves it exactly as it was found."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from itertools import chain
from math import prod
from typing import Any

import numpy as np
import torch
from torch import nn

from featsieve.adapters.model import Model
from featsieve.adapters.outputs import ModelError, OutputJoiner, require_rows_apart
from featsieve.adapters.torch_model import TorchModel
from featsieve.data.axes import FeaturePositions
from featsieve.data.batches import Batch
from featsieve.data.conversion import as_array
from featsieve.data.inputs import Inputs
from featsieve.nn.hardware import seeded


class FunctionModel(Model):
    """A function of arrays or frames. `unused` marks positions that it is known not to read."""

    def __init__(self, function: Callable[..., Any], unused: np.ndarray | None = None) -> None:
        self._function, self._unused = function, unused

    def predict(self, batch: Batch) -> np.ndarray:
        return as_array(self._function(*batch.parts))

    def ignores(self, features: FeaturePositions) -> np.ndarray:
        if self._unused is None:
            return super().ignores(features)
        return np.array([self._unused[positions].all() for positions in features])


class CheckedModel(Model):
    """Refuses NaN, and drops the shortcut if its first batch differs from the plain path's."""

    def __init__(self, inner: Model, names: tuple[str, ...]) -> None:
        self.inner, self._names = inner, names
        self._unverified = isinstance(inner, TorchModel)

    def predict(self, batch: Batch) -> np.ndarray:
        predictions = self.inner.predict(batch)
        if n_bad := int((~np.isfinite(predictions)).any(axis=1).sum()):
            raise ModelError(
                f"The model should return finite numbers, but returned NaN or infinity for "
                f"{n_bad:,} of {len(batch):,} rows. Look for missing values in X."
            )
        return predictions

    def predict_swapped(self, base: Batch, donor: Batch, features: FeaturePositions) -> np.ndarray:
        if self._unverified:
            self._verify(base.take(slice(8)), donor.take(slice(8)), [features[0], features[-1]])
        predictions = self.inner.predict_swapped(base, donor, features)
        if not np.isfinite(predictions).all():
            feature = features[int(np.isfinite(predictions).all(axis=(1, 2)).argmin())]
            raise ModelError(
                "The model should return finite numbers, but returned NaN or infinity when "
                f"`{self._names[feature[0]]}` was taken from another row. If it is only valid "
                "together with other features, put them in one of feature_groups."
            )
        return predictions

    def _verify(self, base: Batch, donor: Batch, features: FeaturePositions) -> None:
        assert isinstance(self.inner, TorchModel)
        self._unverified, self.inner.shortcut = False, False
        plain = self.inner.predict_swapped(base, donor, features)
        self.inner.shortcut = True
        try:
            quick = self.inner.predict_swapped(base, donor, features)
            self.inner.shortcut = np.allclose(quick, plain, 1e-4, 1e-5 * np.abs(plain).max())
        except ModelError:
            self.inner.shortcut = False

    def rows_per_pass(self, batch: Batch) -> int:
        return self.inner.rows_per_pass(batch)

    def ignores(self, features: FeaturePositions) -> np.ndarray:
        return self.inner.ignores(features)


@dataclass(frozen=True, eq=False)
class WrappedModel:
    model: CheckedModel
    outputs: OutputJoiner
    shapes: dict[Any, tuple[int, ...]]  # Of each head of the output, for one row.
    head_names: Any  # Of a Keras model.
    classes: Any  # In the order of the outputs, where the model says.
    meaning: str  # Of the outputs: "probabilities", "logits", "values", or "auto" if unknown.

    @property
    def widths(self) -> dict[Any, int]:
        return {key: prod(shape) for key, shape in self.shapes.items()}

    def output_names(self) -> list[str]:
        width = sum(self.widths.values())
        if self.meaning == "probabilities" and np.shape(self.classes[0]) == ():
            return [f"P({label})" for label in self.classes]
        return ["prediction"] if width == 1 else [f"output {number}" for number in range(width)]


def is_network(model: Any) -> bool:
    return isinstance(model, nn.Module)


def is_keras(model: Any) -> bool:
    """A Keras model or layer."""
    return hasattr(model, "compute_output_spec")


@contextmanager
def wrap_model(model: Any, inputs: Inputs) -> Iterator[WrappedModel]:
    function, meaning = _prediction_function(model)
    outputs = OutputJoiner()

    def call(*parts: Any) -> Any:
        try:
            return inputs.call(function, parts, packed=is_keras(model))
        except Exception as error:
            given = " and ".join(f"{type(p).__name__} of shape {tuple(p.shape)}" for p in parts)
            wants_tensors = isinstance(parts[0], np.ndarray) and "ndarray" in str(error)
            hint = " A function gets X's own type, so give X as a tensor." if wants_tensors else ""
            raise ModelError(
                f"The model should predict from a batch of rows like X, but raised "
                f"{type(error).__name__} on {given}: {str(error).rstrip('.')}.{hint}"
            ) from error

    def run(*parts: Any) -> Any:
        return outputs.join(call(*parts), parts[0].shape[0])

    def restored(parts: Sequence[Any]) -> list[Any]:
        return [one.restore(part) for one, part in zip(inputs.inputs, parts, strict=True)]

    rows = np.arange(5) % len(inputs)
    probe = inputs.batch.take(rows[:3])

    with ExitStack() as stack:
        stack.enter_context(seeded(0))
        inner: Model
        owner = getattr(model, "__self__", model)  # A bound method, such as `network.forward`.
        if is_network(owner):
            stack.enter_context(evaluating(owner))
        elif not hasattr(model, "predict"):
            stack.enter_context(evaluating_called_modules())
        if is_network(model) or (inputs.first_tensor is not None and not hasattr(model, "predict")):
            inner = TorchModel(
                lambda *parts: torch.as_tensor(run(*parts)), *_placement(owner, inputs)
            )
            _fit_to_inputs(inner, inputs.batch)
            output = torch.no_grad()(call)(*inner.tensors(probe).parts)
        else:
            inner = FunctionModel(
                lambda *parts: run(*restored(parts)), _unused_positions(model, inputs)
            )
            output = call(*restored(probe.parts))
        shapes = {key: tuple(head.shape[1:]) for key, head in outputs.heads(output, 3).items()}
        if any(len(part.shape) == 3 for part in probe.parts):
            require_rows_apart(model, lambda at: inner.predict(inputs.batch.take(rows[at])))
        yield WrappedModel(
            CheckedModel(inner, inputs.names),
            outputs,
            shapes,
            getattr(model, "output_names", ()),
            getattr(model, "classes_", None),
            meaning,
        )


def _fit_to_inputs(network: TorchModel, batch: Batch) -> None:
    """Whole numbers may be codes or counts; only a network that refuses them gets floats."""
    try:
        network.size_passes(batch)
    except ModelError:
        if all(part.dtype.kind == "f" for part in batch.parts):
            raise
        network.floats_only = True
        with suppress(ModelError):
            return network.size_passes(batch)
        raise


def _prediction_function(model: Any) -> tuple[Callable[..., Any], str]:
    if is_network(model):
        return partial(model, training=False) if is_keras(model) else model, "auto"
    if is_keras(model):
        return model.predict_on_batch, "auto"
    if hasattr(model, "predict_proba"):
        return model.predict_proba, "probabilities" if hasattr(model, "classes_") else "auto"
    if hasattr(model, "decision_function") and hasattr(model, "classes_"):
        return model.decision_function, "logits"
    if hasattr(model, "predict"):
        predict = getattr(model, "inplace_predict", model.predict)  # An XGBoost booster's.
        is_regressor = hasattr(model, "fit") and not hasattr(model, "classes_")
        return predict, "values" if is_regressor else "auto"
    if callable(model):
        return model, "auto"
    raise ValueError(
        f"model should be a trained module, an estimator or a function, "
        f"but is {type(model).__name__}."
    )


def _placement(model: Any, inputs: Inputs) -> tuple[torch.device, torch.dtype]:
    weights = chain(nn.Module.parameters(model), model.buffers()) if is_network(model) else ()
    given = [] if inputs.first_tensor is None else [inputs.first_tensor]
    tensor = next((t for t in chain(weights, given) if t.is_floating_point()), torch.empty(0))
    return tensor.device, tensor.dtype


def _unused_positions(model: Any, inputs: Inputs) -> np.ndarray | None:
    """The columns that a LightGBM model never splits on."""
    booster = getattr(model, "_Booster", model)
    if not type(booster).__module__.startswith("lightgbm") or booster.params.get("linear_tree"):
        return None
    splits = booster.feature_importance("split")
    return splits == 0 if len(splits) == len(inputs.names) else None


@contextmanager
def evaluating_called_modules() -> Iterator[None]:
    """For a function that calls modules: each is switched as it is first called."""
    seen: set[nn.Module] = set()
    thread = threading.get_ident()
    with ExitStack() as stack:

        def on_call(module: nn.Module, arguments: Any) -> None:
            if threading.get_ident() == thread and module not in seen:
                seen.update(module.modules())
                stack.enter_context(evaluating(module))

        with nn.modules.module.register_module_forward_pre_hook(on_call):
            yield


@contextmanager
def evaluating(module: nn.Module) -> Iterator[None]:
    modes = [(part, part.training) for part in module.modules()]
    buffers = [(part, dict(part.named_buffers(recurse=False))) for part in module.modules()]
    # An embedding with max_norm rewrites its own weights as it reads them.
    rescaled: list[Any] = [
        part.weight for part in module.modules() if getattr(part, "max_norm", None)
    ]
    saved = [(tensor, tensor.detach().clone()) for tensor in (*module.buffers(), *rescaled)]
    try:
        nn.Module.train(module, False)
        yield
    finally:
        for part, mode in modes:
            part.training = mode
        for part, named in buffers:
            for name, buffer in named.items():
                setattr(part, name, buffer)
        with torch.no_grad():
            for tensor, value in saved:
                if not torch.equal(tensor, value):
                    tensor.copy_(value)
