"""A function of tensors as a Model."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from scipy import sparse
from torch import Tensor
from torch.overrides import TorchFunctionMode

from featsieve.adapters.model import MOST_ROWS_PER_PASS, Model
from featsieve.adapters.shortcut import SwappedCopies, Swaps
from featsieve.data.axes import FeaturePositions
from featsieve.data.batches import Batch
from featsieve.data.target import Link

ROWS_PER_PASS = 8192
PROBE_ROWS = 7
CELLS_IN_CACHE = 2**20
CELLS_ON_DEVICE = 2**25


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
        all_swaps = [Swaps(own, other, axis, len(features), *at) for own, other, axis, at in parts]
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
