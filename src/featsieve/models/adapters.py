"""Any trained model as a Model, borrowed and handed back exactly as found."""

import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn

from featsieve.data.batches import Batch, Features
from featsieve.data.inputs import Inputs
from featsieve.data.table import as_array
from featsieve.models.hardware import seeded
from featsieve.models.model import Model
from featsieve.models.torch_model import TorchModel


class ModelError(ValueError):
    """The user's model raised, or returned something that is not a prediction."""


class Outputs:
    """Joins whatever a model returns into (rows, outputs), and remembers how it was divided."""

    def __init__(self) -> None:
        self.widths: dict[Any, int] = {}
        self.labels: dict[Any, int] = {}  # Where the model answers in words: each word's code.
        self.rows_expected: int | None = None  # Where that is not the number of rows given.

    def join(self, output: Any, n_rows: int) -> Any:
        heads, n_rows = {}, self.rows_expected or n_rows
        for key, head in _heads(output, n_rows).items():
            head = head if isinstance(head, Tensor) else self._numbers(head)
            if head.shape[:1] != (n_rows,):
                raise ModelError(
                    f"The model was given {n_rows:,} rows and should return a prediction for each, "
                    f"but returned shape {tuple(head.shape)}."
                )
            heads[key] = head.reshape(n_rows, -1)
        self.widths = {key: head.shape[1] for key, head in heads.items()}
        parts: list[Any] = list(heads.values())
        if all(isinstance(part, Tensor) for part in parts):
            return parts[0] if len(parts) == 1 else torch.cat(parts, dim=1)
        return np.hstack([as_array(part) for part in parts])

    def _numbers(self, head: Any) -> np.ndarray:
        values = as_array(head)
        if values.dtype.kind in "biuf":
            return values if values.dtype.kind == "f" else values.astype(float)
        if values.ndim == 0:
            raise ModelError(
                f"The model should return a prediction per row, but returned {head!r}."
            )
        codes, words = pd.factorize(values.ravel(), use_na_sentinel=False)
        known = np.array([self.labels.setdefault(word, len(self.labels)) for word in words], float)
        return known[codes].reshape(values.shape)


def _heads(output: Any, n_rows: int) -> dict[Any, Any]:
    if isinstance(output, Mapping):
        return {key: head for key, head in output.items() if hasattr(head, "shape")} or {0: output}
    is_several = isinstance(output, tuple) or (
        isinstance(output, list) and all(getattr(h, "shape", ())[:1] == (n_rows,) for h in output)
    )
    if not (is_several and output):
        return {0: output}
    # What a recurrent layer returns beside its output is state, with rows on another axis.
    return {
        key: head
        for key, head in enumerate(output)
        if key == 0 or getattr(head, "shape", ())[:1] == (n_rows,)
    }


class FunctionModel(Model):
    """A function of arrays or frames. `unused` marks positions that it is known not to read."""

    def __init__(self, function: Callable[..., Any], unused: np.ndarray | None = None) -> None:
        self._function, self._unused = function, unused

    def predict(self, batch: Batch) -> np.ndarray:
        return as_array(self._function(*batch.parts))

    def ignores(self, features: Features) -> np.ndarray:
        if self._unused is None:
            return super().ignores(features)
        return np.array([self._unused[positions].all() for positions in features])


class Checked(Model):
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

    def predict_swapped(self, base: Batch, donor: Batch, features: Features) -> np.ndarray:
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

    def _verify(self, base: Batch, donor: Batch, features: Features) -> None:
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

    def ignores(self, features: Features) -> np.ndarray:
        return self.inner.ignores(features)


@dataclass(frozen=True, eq=False)
class Borrowed:
    model: Checked
    outputs: Outputs
    head_names: Any  # Of a Keras model.
    classes: Any  # In the order of the outputs, where the model says.
    meaning: str  # Of the outputs: "probabilities", "logits", "values", or "auto" if unknown.

    def output_names(self) -> list[str]:
        width = sum(self.outputs.widths.values())
        if self.meaning == "probabilities" and np.shape(self.classes[0]) == ():
            return [f"P({label})" for label in self.classes]
        return ["prediction"] if width == 1 else [f"output {number}" for number in range(width)]


def is_network(model: Any) -> bool:
    return isinstance(model, nn.Module)


@contextmanager
def borrow(model: Any, inputs: Inputs) -> Iterator[Borrowed]:
    function, meaning = _prediction_function(model)
    outputs, is_keras = Outputs(), hasattr(model, "predict_on_batch")

    def run(*parts: Any) -> Any:
        try:
            output = inputs.call(function, parts, packed=is_keras)
        except Exception as error:
            given = " and ".join(f"{type(p).__name__} of shape {tuple(p.shape)}" for p in parts)
            raise ModelError(
                f"The model should predict from a batch of rows like X, but raised "
                f"{type(error).__name__} on {given}: {error}"
            ) from error
        return outputs.join(output, parts[0].shape[0])

    def run_native(*parts: Any) -> Any:
        return run(*(one.restore(p) for one, p in zip(inputs.inputs, parts, strict=True)))

    with ExitStack() as stack:
        stack.enter_context(seeded(0))
        inner: Model
        owner = getattr(model, "__self__", model)  # A bound method, such as `network.forward`.
        if is_network(owner):
            stack.enter_context(_evaluating(owner))
        elif not hasattr(model, "predict"):
            stack.enter_context(_evaluating_whatever_runs())
        if is_network(model) or (inputs.first_tensor is not None and not hasattr(model, "predict")):
            inner = TorchModel(
                lambda *parts: torch.as_tensor(run(*parts)), *_placement(owner, inputs)
            )
            _fit_to_inputs(inner, inputs.batch)
        else:
            inner = FunctionModel(run_native, _unused_positions(model, inputs))
        yield Borrowed(
            Checked(inner, inputs.names),
            outputs,
            getattr(model, "output_names", ()),
            getattr(model, "classes_", None),
            meaning,
        )


def _fit_to_inputs(network: TorchModel, batch: Batch) -> None:
    """Whole numbers may be codes or counts; only a network that refuses them gets floats."""
    try:
        network.fit_to_memory(batch)
    except ModelError:
        if all(part.dtype.kind == "f" for part in batch.parts):
            raise
        network.floats_only = True
        with suppress(ModelError):
            return network.fit_to_memory(batch)
        raise


def _prediction_function(model: Any) -> tuple[Callable[..., Any], str]:
    if hasattr(model, "predict_on_batch"):  # Keras.
        return partial(model, training=False) if is_network(
            model
        ) else model.predict_on_batch, "auto"
    if not is_network(model):
        if hasattr(model, "predict_proba"):
            return model.predict_proba, "probabilities" if hasattr(model, "classes_") else "auto"
        if hasattr(model, "decision_function") and hasattr(model, "classes_"):
            return model.decision_function, "logits"
        if hasattr(model, "predict"):
            is_regressor = hasattr(model, "fit") and not hasattr(model, "classes_")
            return getattr(
                model, "inplace_predict", model.predict
            ), "values" if is_regressor else "auto"
    if callable(model):
        return model, "auto"
    raise ValueError(
        f"model should be a trained module, an estimator or a function, "
        f"but is {type(model).__name__}."
    )


def _placement(model: Any, inputs: Inputs) -> tuple[torch.device, torch.dtype]:
    own = chain(nn.Module.parameters(model), model.buffers()) if is_network(model) else ()
    given = [] if inputs.first_tensor is None else [inputs.first_tensor]
    tensor = next((t for t in chain(own, given) if t.is_floating_point()), torch.empty(0))
    return tensor.device, tensor.dtype


def _unused_positions(model: Any, inputs: Inputs) -> np.ndarray | None:
    """The columns that a LightGBM model never splits on."""
    booster = getattr(model, "_Booster", model)
    if not type(booster).__module__.startswith("lightgbm") or booster.params.get("linear_tree"):
        return None
    splits = booster.feature_importance("split")
    return splits == 0 if len(splits) == len(inputs.names) else None


@contextmanager
def _evaluating_whatever_runs() -> Iterator[None]:
    """For a function that calls modules: each is borrowed as it is first called."""
    seen: set[nn.Module] = set()
    thread = threading.get_ident()
    with ExitStack() as borrowed:

        def on_call(module: nn.Module, arguments: Any) -> None:
            if threading.get_ident() == thread and module not in seen:
                seen.update(module.modules())
                borrowed.enter_context(_evaluating(module))

        with nn.modules.module.register_module_forward_pre_hook(on_call):
            yield


@contextmanager
def _evaluating(module: nn.Module) -> Iterator[None]:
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
