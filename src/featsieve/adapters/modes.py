"""Putting a user's module in evaluation mode, and handing it back exactly as it was."""

import inspect
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch import nn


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
    modes = [(part, part.training) for part in module.modules() if hasattr(part, "training")]
    buffers = [(part, dict(part.named_buffers(recurse=False))) for part in module.modules()]
    # An embedding with max_norm rewrites its own weights as it reads them.
    rescaled: list[Any] = [
        part.weight for part in module.modules() if getattr(part, "max_norm", None)
    ]
    dense = [one for one in (*module.buffers(), *rescaled) if one.layout == torch.strided]
    saved = [(tensor, tensor.detach().clone()) for tensor in dense]
    try:
        _set_mode(module, False)
        yield
    finally:
        for part, mode in modes:  # Parents come first, and each sets its children too.
            if part.training != mode:
                _set_mode(part, mode)
            part.training = mode
        for part, named in buffers:
            for name, buffer in named.items():
                setattr(part, name, buffer)
        with torch.no_grad():
            for tensor, value in saved:
                if not torch.equal(tensor, value):
                    tensor.copy_(value)


def _set_mode(module: nn.Module, mode: bool) -> None:
    """By its own `train`, unless that is a training loop of the same name."""
    if not hasattr(module, "training"):  # A frozen script has no modes.
        return
    is_own = type(module).train is not nn.Module.train
    sets_mode = is_own and "mode" in inspect.signature(module.train).parameters
    module.train(mode) if sets_mode else nn.Module.train(module, mode)
