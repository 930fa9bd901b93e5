"""Later linear layers of a network, computed by oneDNN where the processor has AVX-512.

torch gives a linear layer to MKL, which on an AMD EPYC takes 2.3 times as long as oneDNN does. The
public way to reach oneDNN without copying is a convolution of width 1 over channels-last rows.
"""

from collections.abc import Callable
from copy import deepcopy
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

FEWEST_ROWS, FEWEST_PRODUCTS = 1024, 2**23  # Below these, the convolution's set-up is not repaid.
FEWEST_UNITS = 16
HAS_AVX512 = torch.backends.cpu.get_cpu_capability() == "AVX512"


def with_quick_linear(hidden: Tensor) -> Tensor:
    """The same tensor, marked so that whatever is computed from it takes the quick way."""
    suits = HAS_AVX512 and hidden.is_cpu and hidden.dtype == torch.float32
    return hidden.as_subclass(_Hidden) if suits and len(hidden) >= FEWEST_ROWS else hidden


class _Hidden(Tensor):
    @classmethod
    def __torch_function__(
        cls, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        if func is not functional.linear or kwargs:
            return super().__torch_function__(func, types, args, kwargs)
        output = super().__torch_function__(_linear, types, args)
        # The mark slows every call a little, and a narrow layer is usually the last.
        is_narrow = isinstance(output, cls) and output.shape[-1:] < (FEWEST_UNITS,)
        return output.as_subclass(Tensor) if is_narrow else output

    # A model may hold on to an activation, and must still be copied and saved as before.
    def __deepcopy__(self, memo: Any) -> Tensor:
        return deepcopy(self.as_subclass(Tensor).detach(), memo)

    def __reduce_ex__(self, protocol: Any) -> Any:
        return self.as_subclass(Tensor).__reduce_ex__(protocol)


def _linear(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    is_plain = x.ndim == weight.ndim == 2 and type(weight) in (Tensor, nn.Parameter)
    is_plain &= weight.layout == torch.strided and (bias is None or bias.shape == weight.shape[:1])
    if not is_plain or len(x) * weight.numel() < FEWEST_PRODUCTS:
        return functional.linear(x, weight, bias)
    image = x[None, None].permute(0, 3, 1, 2)  # (1, units, 1, rows)
    # Dilation changes nothing at width 1, but without it a single thread does not get oneDNN.
    output = functional.conv2d(image, weight[:, :, None, None], bias, dilation=2)
    return output[0, :, 0].T.contiguous()
