"""Each method on the CPU and on a CUDA device, on the same data."""

import argparse
import copy
import time

import pandas as pd
import torch

import featsieve as fs
from benchmarks import large, perturbation
from benchmarks.measure import show, timed
from tests.networks import Recurrent, cnn
from tests.planted_maps import planted_map


def on_table(method, n_rows, n_columns):
    X = large.table(n_rows, n_columns)
    y = X.pop("y")
    return lambda device: method(X, y, device=device)


def select(X, y, device, **options):
    return fs.FeatureSieve(device=device, **options).fit(X, y)


def featurex(X, y, device):
    return fs.FeatureX(device=device).fit(X, y)


def on_channels(shape, axis):
    X, y = perturbation.planted(shape, axis, 2000, 0)
    return lambda device: select(X, y, device, feature_axis=axis)


def on_own_network(method, make, shape, axis=1):
    model, X, y, _ = perturbation.case(make, shape, axis)
    models = {"cpu": model, "cuda": copy.deepcopy(model).cuda()}
    return lambda device: method(X, y, model=models[device], feature_axis=axis)


def on_map(shape, history=0):
    tables = planted_map(shape=shape)
    return lambda device: fs.spatial.importance(*tables, history=history, device=device)


def lstm(n_channels):
    return Recurrent(n_channels, 32)


leaning, rebuilding = fs.perturbation_importance, fs.bottleneck_importance
CASES = {
    "select, 2,000 x 30": lambda: on_table(select, 2000, 30),
    "select, 20,000 x 100": lambda: on_table(select, 20_000, 100),
    "select, 4,000 x 1,000": lambda: on_table(select, 4000, 1000),
    "select, 2,000 sequences of 50 x 16": lambda: on_channels((50, 16), 2),
    "FeatureX, 2,000 x 10": lambda: on_table(featurex, 2000, 10),
    "FeatureX, 2,000 x 100": lambda: on_table(featurex, 2000, 100),
    "perturbation, 20,000 x 100": lambda: on_table(leaning, 20_000, 100),
    "bottleneck, 20,000 x 100": lambda: on_table(rebuilding, 20_000, 100),
    "bottleneck, 4,000 x 1,000": lambda: on_table(rebuilding, 4000, 1000),
    "perturbation, your MLP of 2,000": lambda: on_own_network(leaning, perturbation.mlp, (2000,)),
    "perturbation, your LSTM": lambda: on_own_network(leaning, lstm, (30, 16), 2),
    "perturbation, your CNN": lambda: on_own_network(leaning, cnn, (16, 12, 12)),
    "bottleneck, your LSTM": lambda: on_own_network(rebuilding, lstm, (30, 16), 2),
    "map of 7 x 8 cells": lambda: on_map((7, 8)),
    "map of 17 x 18 cells": lambda: on_map((17, 18)),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="run the cases whose names hold this text")
    only = parser.parse_args().only
    start = time.perf_counter()
    torch.zeros(1, device="cuda")
    print(f"{torch.cuda.get_device_name()} started in {time.perf_counter() - start:.1f} s")
    rows = {}
    for name in (name for name in CASES if only in name):
        run = CASES[name]()
        rows[name] = {
            "CPU": timed(run, "cpu")[1],
            "GPU, first call": timed(run, "cuda")[1],
            "GPU": timed(run, "cuda")[1],
        }
        print(name, rows[name], flush=True)
    table = pd.DataFrame(rows).T
    show(
        f"Seconds, with {torch.get_num_threads()} CPU threads",
        table.assign(**{"speed-up": table.CPU / table.GPU}),
    )


if __name__ == "__main__":
    main()
