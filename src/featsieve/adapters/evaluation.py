"""A user's module in evaluation mode for a while, and then exactly as it was."""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch import nn


@contextmanager
def evaluating_called_modules() -> Iterator[None]:
    """For a function that calls modules: each is borrowed as it is first called."""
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
