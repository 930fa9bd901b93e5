"""Reading, or replacing, the output of one layer of a user's network."""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn, no_grad

from featsieve.adapters.torch_model import TorchModel
from featsieve.adapters.wrapping import WrappedModel, is_keras
from featsieve.data.batches import Batch

MOST_LISTED = 40


@dataclass(frozen=True)
class Layer:
    name: str
    module: nn.Module
    row_axis: int
    shape: tuple[int, ...]  # For one row.

    @property
    def mixes_features(self) -> bool:
        weights = nn.Module.parameters(self.module)
        return any(w.ndim > 1 for w in weights) and "Embedding" not in type(self.module).__name__


class LayerHook:
    """`layer` is a name or a submodule; None takes the narrowest hidden one."""

    def __init__(self, model: Any, layer: Any, wrapped: WrappedModel, sample: Batch) -> None:
        if not (isinstance(model, nn.Module) and isinstance(wrapped.model.inner, TorchModel)):
            raise ValueError(
                "model should be a PyTorch module, or a Keras model on the torch backend, so that "
                f"its layers can be read, but is {type(model).__name__}."
            )
        if isinstance(model, torch.jit.ScriptModule):
            raise ValueError(
                "A TorchScript model hides its layers. Pass the module it was made from."
            )
        self.network, self._outputs = wrapped.model.inner, wrapped.outputs
        layers = _survey(model, self.network, sample)
        self.layer = _narrowest(layers) if layer is None else _find(layers, layer)
        self.name = self.layer.name

    def run(self, *inputs: Tensor, replacement: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """The network's output, and the layer's with rows first."""
        seen = []

        def hook(output: Any) -> Any:
            seen.append(_first_tensor(output).clone())  # The next layer may work in place.
            return replacement

        self._outputs.rows_expected = None if replacement is None else len(replacement)
        try:
            with _watching(self.layer.module, hook):
                return self.network.forward(*inputs), seen[-1].movedim(self.layer.row_axis, 0)
        finally:
            self._outputs.rows_expected = None


def _parts(model: Any) -> list[tuple[str, nn.Module]]:
    if not is_keras(model):
        return list(model.named_modules())[1:]
    layers = getattr(model, "layers", ())
    return [part for layer in layers for part in [(layer.name, layer), *_parts(layer)]]


@contextmanager
def _watching(module: Any, hook: Callable[[Any], Any]) -> Iterator[None]:
    """`hook` sees each output of the module, and may return another."""
    if not is_keras(module):
        with module.register_forward_hook(lambda _module, _arguments, output: hook(output)):
            yield
        return
    # Keras goes around torch's hooks.
    call = module.call
    earlier_call = vars(module).get("call")

    def watched(*arguments: Any, **keywords: Any) -> Any:
        replacement = hook(output := call(*arguments, **keywords))
        return output if replacement is None else replacement

    vars(module)["call"] = watched
    try:
        yield
    finally:
        del vars(module)["call"]
        vars(module).update({"call": earlier_call} if earlier_call else {})


def _first_tensor(output: Any) -> Any:
    """Of a recurrent layer's tuple, the output at every step."""
    if isinstance(output, nn.utils.rnn.PackedSequence):
        return nn.utils.rnn.pad_packed_sequence(output, batch_first=True)[0]
    if isinstance(output, tuple | list | dict) and output:
        return _first_tensor(next(iter(output.values() if isinstance(output, dict) else output)))
    return output


def _survey(model: nn.Module, network: TorchModel, sample: Batch) -> list[Layer]:
    """Each call of a layer, in the order that they finish. Two sizes of batch show the row axis."""
    calls: list[tuple[str, nn.Module, tuple[int, ...]]] = []

    def record(name: str, module: nn.Module, output: Any) -> None:
        if isinstance(tensor := _first_tensor(output), Tensor) and tensor.is_floating_point():
            calls.append((name, module, tuple(tensor.shape)))

    with ExitStack() as hooks, no_grad():
        for name, module in _parts(model):
            hooks.enter_context(_watching(module, partial(record, name, module)))
        for n_rows in (2, 3):
            network.predict(sample.take(np.zeros(n_rows, dtype=int)))
    layers = []
    for (name, module, two), (_, _, three) in zip(
        calls[: len(calls) // 2], calls[len(calls) // 2 :], strict=False
    ):
        if (2, 3) in (sizes := list(zip(two, three, strict=False))):
            axis = sizes.index((2, 3))
            layers.append(Layer(name, module, axis, two[:axis] + two[axis + 1 :]))
    return layers


def _find(layers: list[Layer], wanted: Any) -> Layer:
    for layer in reversed(layers):
        if layer.module is wanted or (isinstance(wanted, str | int) and layer.name == str(wanted)):
            return layer
    shapes = list({layer.name: f"`{layer.name}` {layer.shape}" for layer in layers}.values())
    more = f", and {len(shapes) - MOST_LISTED} before them" if len(shapes) > MOST_LISTED else ""
    raise ValueError(
        f"The model runs no layer {wanted!r}. Its layers, with their shapes for one row, are: "
        f"{', '.join(shapes[-MOST_LISTED:])}{more}."
    )


def _narrowest(layers: list[Layer]) -> Layer:
    """Between the first layer that mixes features and the last. Of equals, the latest."""
    calls = Counter(layer.name for layer in layers)
    modules = {id(layer.module) for layer in layers}
    leaves = [
        layer
        for layer in layers
        if not any(id(part) in modules for part in list(layer.module.modules())[1:])
    ]
    mixing = [place for place, layer in enumerate(leaves) if layer.mixes_features]
    hidden = leaves[mixing[0] : mixing[-1]] if mixing else []
    if not (hidden := [layer for layer in hidden if calls[layer.name] == 1]):
        raise ValueError(
            "The model has no hidden layer to read a code from. Name one with layer=. If it was "
            "exported, pass the module that it was made from."
        )
    return min(reversed(hidden), key=lambda layer: int(np.prod(layer.shape)))
