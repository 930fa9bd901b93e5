"""FeatureX's sweep beside one call of the same network per grid value."""

import os

import numpy as np
import pandas as pd
import torch

from benchmarks.measure import show, timed
from featsieve.adapters.torch_model import TorchModel
from featsieve.data.batches import Batch
from featsieve.importance.sweeps import sweep
from featsieve.nn.featurex import LAYOUTS, PaperNetwork
from tests.networks import mlp

N_FEATURES, N_CLASSES, N_VALUES = 16, 7, 1000  # Dry Bean's shape, with the grid of a wide column.
TIMED_VALUES = 20


def one_by_one(predict, anchor, grid):
    curves = np.empty((N_FEATURES, len(grid), 1, N_CLASSES))
    for feature, point in np.ndindex(curves.shape[:2]):
        row = anchor.copy()
        row[0, feature] = grid[point, feature]
        curves[feature, point] = predict(row)
    return curves


def compare(forward, predict):
    rng = np.random.default_rng(0)
    anchor, grid = (rng.normal(size=(n, N_FEATURES)).astype("float32") for n in (1, N_VALUES))
    model = TorchModel(forward, torch.device("cpu"))
    model.size_passes(Batch((anchor,)))
    features = list(np.arange(N_FEATURES)[:, None])
    ours, seconds = timed(sweep, model, Batch((anchor,)), Batch((grid,)), features, repeats=3)
    theirs, slow = timed(
        one_by_one,
        predict or (lambda row: model.predict(Batch((row,)))),
        anchor,
        grid[:TIMED_VALUES],
        repeats=3,
    )
    slow *= N_VALUES / TIMED_VALUES
    gap = np.abs(ours[:, :TIMED_VALUES] - theirs).max()
    return {
        "sweep s": seconds,
        "one by one s": slow,
        "speed-up": slow / seconds,
        "largest gap x 1e6": 1e6 * gap,
    }


def main():
    os.environ["KERAS_BACKEND"] = "torch"
    import keras

    torch.set_num_threads(1)
    small = mlp(N_FEATURES, N_CLASSES)
    layers = [keras.layers.Dense(size, "relu") for size in (64, 32)]
    in_keras = keras.Sequential(
        [keras.Input((N_FEATURES,)), *layers, keras.layers.Dense(N_CLASSES)]
    )
    rows = {
        "small MLP, Keras predict": compare(in_keras, lambda row: in_keras.predict(row, verbose=0)),
        "small MLP, our predict": compare(small, None),
        "small MLP, bare forward": compare(
            small, torch.no_grad()(lambda r: small(torch.from_numpy(r)).numpy())
        ),
    }
    for layout in LAYOUTS:
        rows[layout] = compare(PaperNetwork(layout, N_FEATURES, N_CLASSES, 0.125).eval(), None)
    show(f"{N_FEATURES} features x {N_VALUES} values", pd.DataFrame(rows).T, 3)


if __name__ == "__main__":
    main()
