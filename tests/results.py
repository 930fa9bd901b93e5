"""One result of each kind. `python tests/results.py FOLDER` saves them."""

import sys
from functools import cache
from pathlib import Path

import numpy as np
from networks import cnn
from planted import simple_table
from planted_maps import planted_map
from sklearn.linear_model import LinearRegression

import featsieve as fs

PLAIN = ("a", "b", "twin", "kind")
HOSTILE = (
    "</td><script>alert(1)</script>",
    r"$\bad$ & 5$",
    "[red]\x1b[2J{{7*7}}",
    '"><img src=x> 価格',
)
KINDS = ("selection", "featurex", "channel_map", "perturbation", "curves", "bottleneck", "spatial")


@cache
def result_of(kind, names=PLAIN):
    X, y = simple_table(n_noise=2)
    X = X.assign(noise0=X.a + X.noise0 / 9, noise1=np.where(X.noise1 > 0, names[0], names[1]))
    X, y = X.set_axis(names, axis=1), (y + 2 * (X.noise1 == names[0])).rename(names[0] + "!")
    if kind == "selection":
        return fs.FeatureSieve().fit(X, y).result_
    if kind == "featurex":
        return fs.FeatureX(LinearRegression()).fit(X, y).result_
    if kind == "channel_map":
        return fs.featurex_map(np.random.default_rng(0).random((3, 8, 8)), model=cnn(3), layer="1")
    if kind == "curves":
        return fs.response_curves(X, model=lambda rows: rows[names[0]], n_points=4)
    if kind == "spatial":
        features, target = planted_map(n_times=300, shape=(2, 2))
        features = features.iloc[:, :7].set_axis([*features.columns[:3], *names], axis=1)
        return fs.spatial.importance(features, target, history=1)
    return getattr(fs, f"{kind}_importance")(X, y)


if __name__ == "__main__":
    for kind in KINDS:
        result_of(kind).save(Path(sys.argv[1]) / f"{kind}.json")
