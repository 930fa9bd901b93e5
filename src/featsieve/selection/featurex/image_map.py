"""FeatureX's image demo: weigh a layer's channels by perturbation, and draw their map."""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from featsieve.adapters.layers import LayerHook
from featsieve.adapters.outputs import ModelError
from featsieve.adapters.torch_model import TorchModel
from featsieve.adapters.wrapping import wrap_model
from featsieve.data.batches import Batch
from featsieve.data.conversion import as_array
from featsieve.data.inputs import as_inputs
from featsieve.importance.sweeps import spread_over, sweep
from featsieve.results.featurex import ChannelMap, ChannelWeight
from featsieve.selection.featurex.grid import check_grid

N_VALUES = 9
MOST_VALUES = 1000
CELLS_PER_PASS = 2**23
THUMBNAIL = 224


def featurex_map(image: Any, *, model: Any, layer: Any, grid: str = "quantile") -> ChannelMap:
    """Show where in an image a convolutional classifier finds its top class.

    Each channel of `layer` is filled in turn with each value of a grid. Its weight is the largest
    relative change in the top logit, and the map is the weighted sum of the channels.

    Parameters
    ----------
    image : array or tensor, (channels, height, width)
        As the model takes it, already cropped and normalised.
    model : PyTorch module
        A trained classifier that returns logits. It is left as found.
    layer : name or submodule
        One whose output is (rows, channels, height, width).
    grid : {"quantile", "published"}
        Quantiles of the layer's activations, or every integer in their range.

    Returns
    -------
    ChannelMap
        `map` is (height, width) from 0 to 1; `to_frame()` has each channel's weight.

    Examples
    --------
    >>> import featsieve as fs, torch
    >>> from torch import nn
    >>> model = nn.Sequential(nn.ReLU(), nn.AdaptiveAvgPool2d(1), nn.Flatten())
    >>> image = torch.zeros(2, 4, 4)
    >>> image[1, 3, 0] = 5
    >>> fs.featurex_map(image, model=model, layer="0").map[:, 0].tolist()
    [0.0, 0.0, 0.0, 1.0]
    """
    check_grid(grid)
    pixels = as_array(image).astype(np.float32)
    pixels = pixels[0] if pixels.ndim == 4 and len(pixels) == 1 else pixels
    if pixels.ndim != 3:
        raise ValueError(
            f"image should be (channels, height, width), but has shape {pixels.shape}."
        )
    inputs = as_inputs(pixels[None], feature_axis=1)
    with wrap_model(model, inputs) as wrapped, torch.no_grad():
        hook = LayerHook(model, layer, wrapped, inputs.batch)
        (x,) = hook.network.tensors(inputs.batch).parts
        logits, channels = hook.run(x.clone())
        if channels.ndim != 4:
            raise ValueError(
                f"Layer `{hook.name}` should give (rows, channels, height, width), but gives "
                f"{tuple(channels.shape)}. Choose a convolutional layer."
            )
        values = _grid(as_array(channels), grid)
        filled = spread_over(np.tile(values[:, None], channels.shape[1]), channels.shape[2:])
        top = int(logits.argmax())
        every = list(np.arange(channels.shape[1])[:, None])
        after = sweep(
            _rest(hook, x, channels, top), Batch((as_array(channels),)), Batch((filled,)), every
        )
    before = float(logits[0, top])
    weights = np.abs(after - before).max(axis=(1, 2, 3)) / (abs(before) or 1)
    heat = np.maximum(np.tensordot(weights, as_array(channels)[0], 1), 0)
    picture = _thumbnail(pixels)
    return ChannelMap(
        layer=hook.name,
        top_class=top,
        features=tuple(ChannelWeight(f"channel {i}", w) for i, w in enumerate(weights.tolist())),
        cells=tuple(map(tuple, ((heat - heat.min()) / (np.ptp(heat) or 1)).tolist())),
        image_size=(pixels.shape[1], pixels.shape[2]),
        picture=picture.tobytes(),
        picture_width=picture.shape[1],
    )


def _grid(activations: np.ndarray, kind: str) -> np.ndarray:
    if kind == "quantile":
        return np.unique(np.quantile(activations, np.linspace(0, 1, N_VALUES)))
    if np.ptp(activations) > MOST_VALUES:
        raise ValueError(
            f"The published grid has over {MOST_VALUES:,} values here. Use 'quantile'."
        )
    return np.arange(np.trunc(activations.min()), np.trunc(activations.max()) + 1)


def _rest(hook: LayerHook, x: Tensor, channels: Tensor, top: int) -> TorchModel:
    """The network from the layer's output to the top logit.

    One image can usually carry many versions of that output, which saves the layers before it.
    """

    def logit(versions: Tensor, n_images: int) -> Tensor:
        return hook.run(x.repeat(n_images, 1, 1, 1), replacement=versions.clone())[0][:, top, None]

    probe = torch.cat([channels, channels + 1])
    try:
        shares_one_image = torch.allclose(logit(probe, 1), logit(probe, 2), 1e-3, 1e-5)
    except ModelError:
        shares_one_image = False
    cells = channels.numel() if shares_one_image else 16 * x.numel()
    return TorchModel(
        lambda versions: logit(versions, 1 if shares_one_image else len(versions)),
        x.device,
        x.dtype,
        shortcut=False,
        rows_per_pass=max(1, CELLS_PER_PASS // cells),
    )


def _thumbnail(pixels: np.ndarray) -> np.ndarray:
    """(height, width, 3) bytes."""
    shown = torch.tensor(pixels if len(pixels) == 3 else pixels.mean(axis=0, keepdims=True))
    size = [
        max(1, side * min(THUMBNAIL, max(shown.shape[1:])) // max(shown.shape[1:]))
        for side in shown.shape[1:]
    ]
    small = (
        functional.adaptive_avg_pool2d(shown, (size[0], size[1]))
        .expand(3, -1, -1)
        .movedim(0, -1)
        .numpy()
    )
    return (255 * (small - small.min()) / (np.ptp(small) or 1)).astype(np.uint8)
