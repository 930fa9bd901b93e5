"""The first-layer shortcut: swapping a feature changes a linear layer's output by a low-rank term.

The model gets a stand-in for the batch of swapped copies. A linear or convolutional layer applied
to it is computed from the base rows and the differences. Any other use, such as a skip connection,
gets the real batch, built at that moment, so the numbers are the same whatever the model does.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from featsieve.data.batches import swap

CONVOLUTIONS = {functional.conv1d, functional.conv2d, functional.conv3d}
PRODUCTS = {torch.matmul, Tensor.matmul, Tensor.__matmul__}
ABOUT_THE_TENSOR = {
    *(getattr(Tensor, name).__get__ for name in ("shape", "ndim", "dtype", "device", "is_meta")),
    *(getattr(Tensor, name).__get__ for name in ("is_cuda", "is_nested", "requires_grad")),
    *(Tensor.size, Tensor.dim, Tensor.__len__, Tensor.is_floating_point),
}
SAME_CELLS = {Tensor.float, Tensor.contiguous, Tensor.to, Tensor.detach}
ARITHMETIC = {Tensor.add, Tensor.sub, Tensor.mul, Tensor.div}
REORDERINGS = {Tensor.transpose, Tensor.permute, torch.transpose, torch.permute}


@dataclass(frozen=True, eq=False)
class Swaps:
    """`n_copies` of `base`; in copy[i], position[i] along `axis` comes from `donor`."""

    base: Tensor
    donor: Tensor
    axis: int
    n_copies: int
    copy: np.ndarray
    position: np.ndarray

    def built(self) -> Tensor:
        return swap(self.base, self.donor, self.axis, self.n_copies, self.copy, self.position)

    def low_rank(self, weight: Tensor) -> tuple[Tensor, Tensor]:
        """Differences (rows, copies, slots, ...) and their weights (out, copies, slots, ...)."""
        slot = np.arange(len(self.copy)) - np.searchsorted(self.copy, self.copy)
        padded = np.full((self.n_copies, slot.max(initial=0) + 1), -1)
        padded[self.copy, slot] = self.position
        index = torch.from_numpy(padded).to(weight.device)
        flat = index.view(-1).clamp(min=0)
        difference = self.donor.index_select(1, flat) - self.base.index_select(1, flat)
        difference = difference.unflatten(1, index.shape)
        if (padded < 0).any():
            difference[:, index < 0] = 0
        return difference, weight.index_select(1, flat).unflatten(1, index.shape)


class SwappedCopies(Tensor):
    """Holds NaN, so that code which reads it behind torch's back cannot pass for right."""

    swaps: Swaps
    built: Tensor | None  # Once built it is always used, as the model may have changed it in place.

    @classmethod
    def of(cls, swaps: Swaps) -> Tensor:
        shape = (swaps.n_copies * len(swaps.base), *swaps.base.shape[1:])
        stand_in = swaps.base.new_full((), torch.nan).expand(shape).as_subclass(cls)
        stand_in.swaps, stand_in.built = swaps, None
        return stand_in

    @classmethod
    def __torch_function__(
        cls, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        if func in ABOUT_THE_TENSOR:
            return super().__torch_function__(func, types, args, kwargs)
        first, rest = (args[0], args[1:]) if args else (None, ())
        alone = not any(isinstance(other, cls) for other in (*rest, *kwargs.values()))
        if isinstance(first, cls) and first.built is None and alone:
            result = _shortcut(func, first, rest, kwargs)
            if result is not None:
                return result
        return func(*_built(args), **{name: _built(value) for name, value in kwargs.items()})


def _built(value: Any) -> Any:
    if isinstance(value, SwappedCopies):
        if value.built is None:
            value.built = value.swaps.built()
        return value.built
    return type(value)(map(_built, value)) if type(value) in (tuple, list) else value


def _shortcut(func: Any, x: SwappedCopies, args: Any, kwargs: dict[str, Any]) -> Tensor | None:
    swaps = x.swaps
    is_table = swaps.base.ndim == 2
    if func is functional.linear and is_table and args and args[0].ndim == 2:
        return _linear(swaps, args[0], func(swaps.base, *args, **kwargs))
    if func in PRODUCTS and is_table and not kwargs and args[0].ndim == 2:
        return _linear(swaps, args[0].T, swaps.base @ args[0])
    if func in CONVOLUTIONS and swaps.axis == 1 and len(args) == 6 and args[5] == 1:
        return _convolution(swaps, func, *args[:5]) if args[0].ndim == swaps.base.ndim else None
    axis = _axis_after(func, swaps, args, kwargs)
    if axis is None:
        return None
    base, donor = (func(rows, *args, **kwargs) for rows in (swaps.base, swaps.donor))
    if base is swaps.base:
        return x
    if not base.is_floating_point():
        return None
    return SwappedCopies.of(replace(swaps, base=base, donor=donor, axis=axis))


def _axis_after(func: Any, swaps: Swaps, args: Any, kwargs: dict[str, Any]) -> int | None:
    """Where the features end up, if `func` treats each cell on its own."""
    ndim = swaps.base.ndim
    if func in (functional.batch_norm, functional.dropout):
        return None if kwargs.get("training", True) else swaps.axis
    if func in SAME_CELLS:
        return swaps.axis
    if func in ARITHMETIC and len(args) == 1:
        shape = tuple(getattr(args[0], "shape", ()))
        spans_rows = len(shape) > ndim or (len(shape) == ndim and shape[0] != 1)
        widens = any(
            a == 1 != b for a, b in zip(swaps.base.shape[:0:-1], shape[::-1], strict=False)
        )
        return None if spans_rows or widens else swaps.axis
    if func in REORDERINGS:
        marked = torch.empty(tuple(range(2, ndim + 2)))
        order = [size - 2 for size in func(marked, *args, **kwargs).shape]
        return order.index(swaps.axis) if order[0] == 0 else None
    return None


def _linear(swaps: Swaps, weight: Tensor, base_output: Tensor) -> Tensor:
    difference, weights = swaps.low_rank(weight)
    left = difference.transpose(0, 1).contiguous()
    right = weights.permute(1, 2, 0).contiguous()
    if left.shape[2] == 1:
        return torch.addcmul(base_output, left, right).flatten(0, 1)
    return torch.baddbmm(base_output, left, right).flatten(0, 1)


def _convolution(
    swaps: Swaps, convolve: Any, weight: Tensor, bias: Tensor | None, *geometry: Any
) -> Tensor | None:
    if weight.shape[1] < 8:  # Too few channels for one of them to be much cheaper than all.
        return None
    difference, weights = swaps.low_rank(weight)
    base_output = convolve(swaps.base, weight, bias, *geometry)
    changes = [
        convolve(difference[:, copy], weights[:, copy], None, *geometry).add_(base_output)
        for copy in range(swaps.n_copies)
    ]
    return torch.cat(changes)
