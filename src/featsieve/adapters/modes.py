"""Putting a user's module in evaluation mode, and handing it back exactly as it was."""

import sys
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from typing import Any

import torch
from torch import nn

from featsieve.data.names import parameters_of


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


def _set_mode(module: nn.Module, mode: bool, is_child: bool = False) -> None:
    """By its own `train`, unless that is a training loop of the same name."""
    if not hasattr(module, "training"):  # A frozen script has no modes.
        return
    is_own = type(module).train is not nn.Module.train
    if is_own and (is_child or "mode" in parameters_of(module.train)):
        module.train(mode)
        return
    module.training = mode
    for child in module.children():  # torch would call each one's `train`, which an export refuses.
        _set_mode(child, mode, is_child=True)


def uncompiled() -> AbstractContextManager[Any]:
    """Compiled modules skip hooks, and would be compiled again for each size of batch."""
    may_be_compiled = "torch._dynamo" in sys.modules  # Importing it takes seconds.
    return torch.compiler.set_stance("force_eager") if may_be_compiled else nullcontext()
