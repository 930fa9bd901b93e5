"""A function of tensors as a Model."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from featsieve.data.batches import Batch, Features
from featsieve.models.model import Model
from featsieve.models.shortcut import SwappedCopies, Swaps

ROWS_PER_PASS = 8192


class TorchModel(Model):
    """`forward` takes one tensor per input and returns (rows, outputs)."""

    def __init__(
        self,
        forward: Callable[..., Tensor],
        device: torch.device,
        dtype: torch.dtype = torch.float32,
        *,
        shortcut: bool = True,
        rows_per_pass: int = ROWS_PER_PASS,
    ) -> None:
        self.forward, self.device, self.dtype = forward, device, dtype
        self.shortcut, self._rows_per_pass = shortcut, rows_per_pass

    def tensors(self, batch: Batch) -> Batch:
        """Copies, so that a model which works in place cannot change the user's data."""
        floats = [self.dtype if part.dtype.kind == "f" else None for part in batch.parts]
        parts = [
            torch.tensor(np.ascontiguousarray(part), dtype=dtype, device=self.device)
            for part, dtype in zip(batch.parts, floats, strict=True)
        ]
        return replace(batch, parts=tuple(parts))

    def predict(self, batch: Batch) -> np.ndarray:
        return self._run(*self.tensors(batch).parts)

    def predict_swapped(self, base: Batch, donor: Batch, features: Features) -> np.ndarray:
        base, donor = self.tensors(base), self.tensors(donor)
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
        return self._rows_per_pass

    @torch.no_grad()
    def _run(self, *inputs: Tensor) -> np.ndarray:
        output = self.forward(*inputs).cpu()
        return (output if output.dtype == torch.float64 else output.float()).numpy()
