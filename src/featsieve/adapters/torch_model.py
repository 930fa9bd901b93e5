"""A function of tensors as a Model, with the first-layer shortcut.

Swapping a feature changes a linear layer's output by a low-rank term. The model gets a stand-in for
the batch of swapped copies. A linear or convolutional layer applied to it is computed from the base
rows and the differences. Any other use, such as a skip connection, gets the real batch, built at
that moment, so the numbers are the same whatever the model does. A linear layer's output is a
stand-in too, so that an activation can overwrite a copy that nothing else holds.
"""

from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from scipy import sparse
from torch import Tensor
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from featsieve.adapters.model import MOST_ROWS_PER_PASS, Model
from featsieve.adapters.quick_linear import with_quick_linear
from featsieve.data.axes import FeaturePositions
from featsieve.data.batches import Batch, swap
from featsieve.data.objectives import Link

ROWS_PER_PASS = 8192
PROBE_ROWS = 7
CELLS_IN_CACHE = 2**21
CELLS_ON_DEVICE = 2**25

CONVOLUTIONS = {functional.conv1d, functional.conv2d, functional.conv3d}
PRODUCTS = {torch.matmul, Tensor.matmul, Tensor.__matmul__}
ABOUT_THE_TENSOR = {
    *(getattr(Tensor, name).__get__ for name in ("shape", "ndim", "dtype", "device", "is_meta")),
    *(getattr(Tensor, name).__get__ for name in ("is_cuda", "is_nested", "requires_grad")),
    *(Tensor.size, Tensor.dim, Tensor.__len__, Tensor.is_floating_point),
}
SAME_CELLS = {Tensor.float, Tensor.contiguous, Tensor.to, Tensor.detach}
ARITHMETIC = {Tensor.add, Tensor.sub, Tensor.mul, Tensor.div}
ACTIVATIONS = {functional.relu, functional.leaky_relu, functional.elu, functional.silu}
REORDERINGS = {Tensor.transpose, Tensor.permute, torch.transpose, torch.permute}


class _Widest(TorchFunctionMode):
    """Records the largest result that has the probe's rows along some axis."""

    cells = 0

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        for part in result if isinstance(result, tuple) else (result,):
            is_new = isinstance(part, Tensor) and not any(part is given for given in args)
            if is_new and any(size % PROBE_ROWS == 0 for size in part.shape[:2]):
                self.cells = max(self.cells, part.numel())
        return result


class TorchModel(Model):
    """`forward` takes one tensor per input and returns (rows, outputs), raw if there is a link."""

    def __init__(
        self,
        forward: Callable[..., Tensor],
        device: torch.device,
        dtype: torch.dtype = torch.float32,
        *,
        link: Link | None = None,
        shortcut: bool = True,
        rows_per_pass: int | None = None,
    ) -> None:
        self.forward, self.device, self.dtype = forward, device, dtype
        self.shortcut, self.floats_only = shortcut, False
        self._link, self._rows_per_pass = link, rows_per_pass

    def tensors(self, batch: Batch) -> Batch:
        """Copies, so that a model which works in place cannot change the user's data."""
        floats = [
            self.dtype if part.dtype.kind == "f" or self.floats_only else None
            for part in batch.parts
        ]
        parts = [
            torch.tensor(
                part.toarray() if sparse.issparse(part) else np.ascontiguousarray(part),
                dtype=dtype,
                device=self.device,
            )
            for part, dtype in zip(batch.parts, floats, strict=True)
        ]
        return replace(batch, parts=tuple(parts))

    def predict(self, batch: Batch) -> np.ndarray:
        return self._run(*self.tensors(batch).parts)

    def predict_swapped(self, base: Batch, donor: Batch, features: FeaturePositions) -> np.ndarray:
        base = self.tensors(base)
        donor = self.tensors(donor)
        parts = zip(base.parts, donor.parts, base.axes, base.swaps(features), strict=True)
        all_swaps = [
            Swaps(part, other, axis, len(features), *at) for part, other, axis, at in parts
        ]
        inputs = [
            SwappedCopies.of(swaps)
            if self.shortcut and swaps.base.is_floating_point()
            else swaps.built()
            for swaps in all_swaps
        ]
        return self._run(*inputs).reshape(len(features), len(base), -1)

    def rows_per_pass(self, batch: Batch) -> int:
        return self._rows_per_pass or max(
            1, ROWS_PER_PASS // int(np.prod(batch.parts[0].shape[2:]))
        )

    def size_passes(self, batch: Batch) -> None:
        """Size passes by the widest tensor that the model makes for a row."""
        # Freeing one large block makes glibc keep freed memory, and not fault it in on each pass.
        np.empty(30 * 2**20, dtype=np.uint8)
        sample = batch.take(np.zeros(PROBE_ROWS, dtype=int))
        inputs = self.tensors(sample).parts
        with _Widest() as widest:
            self._run(*inputs)
        budget = CELLS_IN_CACHE if self.device.type == "cpu" else CELLS_ON_DEVICE
        # The inputs themselves may have to be built, but are read only once.
        n_cells = max(widest.cells // PROBE_ROWS, sum(x[0].numel() for x in inputs) // 16, 1)
        self._rows_per_pass = int(
            np.clip(budget // n_cells, 16 if n_cells < budget else 1, MOST_ROWS_PER_PASS)
        )

    @torch.no_grad()
    def _run(self, *inputs: Tensor) -> np.ndarray:
        output = self.forward(*inputs).cpu()
        numbers = (output if output.dtype == torch.float64 else output.float()).numpy()
        return self._link.predictions(numbers) if self._link else numbers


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
        if np.array_equal(self.copy, np.arange(self.n_copies)):  # One position each.
            index = torch.from_numpy(self.position).to(weight.device)
            difference = self.donor.index_select(1, index) - self.base.index_select(1, index)
            return difference.unsqueeze(2), weight.index_select(1, index).unsqueeze(2)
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


@dataclass(frozen=True, eq=False)
class LinearSwaps:
    """A linear layer's output for the copies: `base` plus, in copy i, left[i] @ right[i]."""

    base: Tensor
    n_copies: int
    left: Tensor
    right: Tensor

    def built(self) -> Tensor:
        add_product = torch.addcmul if self.left.shape[2] == 1 else torch.baddbmm
        return add_product(self.base, self.left, self.right).flatten(0, 1)


class SwappedCopies(Tensor):
    """Holds NaN, so that code which reads it behind torch's back cannot pass for right."""

    swaps: Swaps | LinearSwaps
    built: Tensor | None  # Once built it is always used, as the model may have changed it in place.

    @classmethod
    def of(cls, swaps: Swaps | LinearSwaps) -> Tensor:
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

    def __deepcopy__(self, memo: Any) -> Tensor:
        return deepcopy(_built(self), memo)

    def __reduce_ex__(self, protocol: Any) -> Any:
        return _built(self).__reduce_ex__(protocol)


def _built(value: Any) -> Any:
    if isinstance(value, SwappedCopies):
        if value.built is None:
            built = value.swaps.built()
            value.built = built if isinstance(value.swaps, Swaps) else with_quick_linear(built)
        return value.built
    return type(value)(map(_built, value)) if type(value) in (tuple, list) else value


def _shortcut(func: Any, x: SwappedCopies, args: Any, kwargs: dict[str, Any]) -> Tensor | None:
    swaps = x.swaps
    if isinstance(swaps, LinearSwaps):
        if func not in ACTIVATIONS or kwargs["inplace"]:
            return None
        return with_quick_linear(func(swaps.built(), **kwargs | {"inplace": True}))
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
    return SwappedCopies.of(LinearSwaps(base_output, swaps.n_copies, left, right))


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
