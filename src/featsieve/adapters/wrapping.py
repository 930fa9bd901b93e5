"""Any trained model as a Model, which leaves it exactly as it was found."""

import logging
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

from featsieve.adapters.forests import is_tree_model, read_trees
from featsieve.adapters.model import Model
from featsieve.adapters.modes import evaluating, evaluating_called_modules, uncompiled
from featsieve.adapters.outputs import ModelError, OutputJoiner, require_rows_apart
from featsieve.adapters.torch_model import TorchModel
from featsieve.adapters.tree_shortcut import matching_shortcut
from featsieve.data.axes import FeaturePositions
from featsieve.data.batches import Batch
from featsieve.data.conversion import as_array
from featsieve.data.inputs import Inputs
from featsieve.data.names import listed, parameters_of
from featsieve.nn.hardware import seeded

logger = logging.getLogger(__name__)
SWAPS_WORTH_A_SHORTCUT = 2000
PROBE_ROWS = 5  # Unlike the number of layers or directions in a recurrent state.


class FunctionModel(Model):
    """A function of arrays or frames."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function

    def predict(self, batch: Batch) -> np.ndarray:
        return as_array(self._function(*batch.parts))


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
    notes: tuple[str, ...] = ()

    @property
    def widths(self) -> dict[Any, int]:
        return {key: prod(shape) for key, shape in self.shapes.items()}

    def output_names(self) -> list[str]:
        width = sum(self.widths.values())
        if self.meaning == "probabilities" and np.shape(self.classes[0]) == ():
            return [f"P({label})" for label in self.classes]
        if width == 1:
            return ["prediction"]
        names = []
        for key, shape in self.shapes.items():
            head = (
                key
                if isinstance(key, str)
                else "output"
                if len(self.shapes) == 1
                else f"head {key}"
            )
            places = np.ndindex(*(size for size in shape if size > 1))
            names += [f"{head} {', '.join(map(str, place))}".strip() for place in places]
        return names


def is_network(model: Any) -> bool:
    return isinstance(model, nn.Module)


def is_keras(model: Any) -> bool:
    """A Keras model or layer."""
    return hasattr(model, "compute_output_spec")


def unwrapped(model: Any) -> Any:
    """A trained skorch net's module, so that it gets tensors of its own type."""
    is_skorch = any(kind.__module__.startswith("skorch") for kind in type(model).__mro__)
    return getattr(model, "module_", model) if is_skorch else model


def require_training_order(model: Any, X: Any) -> None:
    """LightGBM takes columns by position, whatever they are called."""
    booster = getattr(model, "_Booster", model)
    if not (hasattr(booster, "feature_name") and hasattr(X, "columns")):
        return
    trained, given = booster.feature_name(), [str(name).replace(" ", "_") for name in X.columns]
    if trained != given and sorted(trained) == sorted(given):
        raise ValueError(
            "X has the model's columns in another order, and LightGBM takes them by position. "
            f"Put them in the order of training: {listed(trained, 6)}."
        )


def input_names(model: Any) -> dict[str, bool] | None:
    """The keywords that it takes, each with whether it needs it; None if it takes any."""
    if is_keras(model):
        named = getattr(model, "input", None) if getattr(model, "built", False) else None
        names = (
            named
            if isinstance(named, dict)
            else [one.name for one in getattr(model, "inputs", None) or ()]
        )
        return dict.fromkeys(names, True) or None
    try:
        takes = parameters_of(getattr(model, "forward", model)).values()
    except TypeError, ValueError:
        return None
    if any(one.kind in (one.VAR_POSITIONAL, one.VAR_KEYWORD) for one in takes):
        return None
    return {one.name: one.default is one.empty for one in takes}


@contextmanager
def wrap_model(
    model: Any, inputs: Inputs, output: Any = None, y_shape: Any = None
) -> Iterator[WrappedModel]:
    """`y_shape` is that of y for one row, or "parts" if y is given head by head."""
    function, meaning = _prediction_function(model)
    outputs, is_packed = OutputJoiner(output), is_keras(model)

    def call(*parts: Any) -> Any:
        try:
            return inputs.call(function, parts, is_packed)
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

    rows = np.arange(PROBE_ROWS) % len(inputs)
    probe, owner = inputs.batch.take(rows), getattr(model, "__self__", model)  # Of a bound method.

    def first_call() -> tuple[Model, Any]:
        if not (
            is_network(model) or (inputs.first_tensor is not None and not hasattr(model, "predict"))
        ):
            returned = call(*restored(probe.parts))
            outputs.heads(returned, PROBE_ROWS)
            return FunctionModel(lambda *parts: run(*restored(parts))), returned
        network = TorchModel(
            lambda *parts: torch.as_tensor(run(*parts)), *_placement(owner, inputs)
        )
        _fit_to_inputs(network, inputs.batch)
        return network, torch.no_grad()(call)(*network.tensors(probe).parts)

    with ExitStack() as stack:
        stack.enter_context(seeded(0))
        stack.enter_context(uncompiled())
        if is_network(owner):
            stack.enter_context(evaluating(owner))
        elif not hasattr(model, "predict"):
            stack.enter_context(evaluating_called_modules())
        try:
            inner, returned = first_call()
        except ModelError as error:
            if is_packed or (len(inputs.keys) < 2 and not inputs.by_keyword):
                raise
            is_packed = True  # As for Lightning's forward(batch).
            try:
                inner, returned = first_call()
            except ModelError:
                raise error from error.__cause__

        def shapes() -> dict[Any, tuple[int, ...]]:
            return {
                key: tuple(h.shape[1:]) for key, h in outputs.heads(returned, PROBE_ROWS).items()
            }

        notes = _settle_outputs(model, outputs, shapes, y_shape)
        if any(len(part.shape) == 3 for part in probe.parts):
            require_rows_apart(model, lambda at: inner.predict(inputs.batch.take(rows[at])))
        if output is None:
            inner = _with_tree_shortcut(model, inner, inputs)
        yield WrappedModel(
            CheckedModel(inner, inputs.names),
            outputs,
            shapes(),
            getattr(model, "output_names", ()),
            getattr(model, "classes_", None),
            meaning,
            notes,
        )


def _settle_outputs(
    model: Any,
    outputs: OutputJoiner,
    shapes: Callable[[], dict[Any, tuple[int, ...]]],
    y_shape: Any,
) -> tuple[str, ...]:
    """Picks the prediction from what the model returns, and says so."""
    if outputs.output is not None or hasattr(model, "classes_"):
        return ()
    notes, heads = [], shapes()
    has_a_column_each = (
        y_shape == (len(heads),) and "logits" not in heads and y_shape not in heads.values()
    )
    if len(heads) > 1 and y_shape != "parts" and not has_a_column_each:
        outputs.choose(heads, y_shape)
    (key, shape), *others = shapes().items()
    if not others and (len(heads) > 1 or isinstance(key, str)):
        notes.append(
            f"Took `{key}` of what the model returns as its prediction; output= picks another."
        )
    # TabM, which has a member along the first axis, calls their number k.
    if (
        not others
        and len(shape) == 2
        and shape[0] == getattr(model, "k", None)
        and shape != y_shape
    ):
        outputs.n_members = shape[0]
        notes.append(f"Averaged the outputs of the model's {shape[0]} members.")
    return tuple(notes)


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


def _with_tree_shortcut(model: Any, plain: Model, inputs: Inputs) -> Model:
    """On any doubt, the plain path."""
    (first, *others), n_swaps = inputs.inputs, len(inputs) * len(inputs.names)
    if others or not is_tree_model(model) or n_swaps < SWAPS_WORTH_A_SHORTCUT:
        return plain
    try:
        return matching_shortcut(read_trees(model), plain, inputs.batch, first.restore) or plain
    except Exception:
        logger.debug("The trees could not be read, so they are only called.", exc_info=True)
        return plain
