"""Tables whose truth is known."""

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score

NEEDED = ["left", "right", "colour", "u_shape"]
TWINS = ["metres", "feet"]


def mixed_table(seed, task="regression", n_rows=2000, n_noise=40):
    """An interaction with no main effect, a category, a U shape, a twin, and correlated noise."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(n_rows, 4)), columns=["left", "right", "u_shape", "metres"])
    X["feet"] = X.metres * 3.28084 + 10
    X["colour"] = rng.choice(["red", "green", "blue", "grey"], n_rows)
    shared = rng.normal(size=n_rows)
    noise = rng.normal(size=(n_rows, n_noise)) + 2 * np.outer(shared, np.arange(n_noise) < 10)
    X = X.join(pd.DataFrame(noise).add_prefix("noise"))
    effect = X.colour.map({"red": 1.2, "green": -1.2, "blue": 0.4, "grey": -0.4})
    y = 1.2 * X.left * X.right + 0.8 * X.u_shape**2 + X.metres + effect
    y = y + 0.5 * rng.normal(size=n_rows)
    if task == "regression":
        return X, y.rename("y")
    labels = ["low", "high"] if task == "binary" else ["low", "middle", "high"]
    return X, pd.qcut(y, len(labels), labels).astype(str).rename("y")


def simple_table(seed=0, n_rows=300, n_noise=3):
    """y depends on `a` and `b` alone."""
    rng = np.random.default_rng(seed)
    names = ["a", "b", *(f"noise{i}" for i in range(n_noise))]
    X = pd.DataFrame(rng.normal(size=(n_rows, len(names))), columns=names)
    return X, (2 * X.a - 1.5 * X.b + 0.3 * rng.normal(size=n_rows)).rename("y")


def kept(selector):
    return set(selector.result_.selected)


def rows_of(result):
    return result.to_frame().set_index("feature")


STEP_AT = 0.5
RELEVANT = ["strong", "twin", "medium", "weak", "step", "u_shape", "left", "right"]


def bottleneck_table(seed, task="regression", n_rows=6000, n_noise=8):
    """Linear effects, a twin at 0.98, a step, a U, a product, a correlated block, and noise."""
    rng = np.random.default_rng(seed)
    names = [*RELEVANT, *(f"block{i}" for i in range(8)), *(f"noise{i}" for i in range(n_noise))]
    values = rng.normal(size=(n_rows, len(names)))
    values[:, 1] = 0.98 * values[:, 0] + (1 - 0.98**2) ** 0.5 * values[:, 1]
    values[:, 8:16] = 0.4 * values[:, 8:16] + 0.9 * rng.normal(size=(n_rows, 1))
    X = pd.DataFrame(values, columns=names)
    y = 2 * X.strong + X.medium + 0.5 * X.weak + 2 * (X.step > STEP_AT) + 0.7 * X.u_shape**2
    y += X.left * X.right + 0.4 * rng.normal(size=n_rows)
    return X, y if task == "regression" else y > y.median()


def planted_auc(importance):
    """The chance that a relevant feature ranks above an irrelevant one."""
    return roc_auc_score(importance.index.isin(RELEVANT), importance)


OUTCOMES = (
    "poisson",
    "gamma",
    "tweedie",
    "quantile",
    "absolute_error",
    "log_loss",
    "survival",
    "several",
)


def outcome_table(outcome, seed=0, n_rows=800, n_noise=3, strength=1.0):
    """X, y, the selector's options and the arguments of `fit`. Only `a` and `b` matter.

    `decoy` sets the exposure, the censoring or the skew, none of which is the outcome.
    """
    rng = np.random.default_rng(seed)
    names = ["a", "b", "decoy", *(f"noise{i}" for i in range(n_noise))]
    X = pd.DataFrame(rng.normal(size=(n_rows, len(names))), columns=names)
    a, b, noise = strength * X.a, strength * (X.b.abs() - 0.8), rng.normal(size=n_rows)
    rate, exposure = np.exp(0.7 * a + b), np.exp(0.7 * X.decoy)
    options, arguments = {"loss": outcome}, {}
    if outcome in ("poisson", "tweedie"):
        y, arguments = rng.poisson(rate * exposure), {"exposure": exposure}
        y = y if outcome == "poisson" else rng.gamma(3 * y + 1e-9, 100) * (y > 0)
    elif outcome == "gamma":
        y = rng.gamma(2, 500 * rate)
    elif outcome == "quantile":  # `b` only widens the spread.
        y, options["quantile"] = a + noise * np.exp(b), 0.9
    elif outcome == "absolute_error":  # The decoy moves the mean, but not the median.
        y = a + 1.5 * b + 0.5 * noise * np.where((noise > 1) & (X.decoy > 0), 10, 1)
    elif outcome == "log_loss":
        y = np.where(2 * a + 3 * b + noise > 1, "yes", "no")
    elif outcome == "survival":
        time, end = rng.exponential(1 / rate) ** 0.5, rng.exponential(2 * exposure**2) ** 0.5
        y, options = (
            pd.DataFrame({"time": np.minimum(time, end), "died": time <= end}),
            {"task": "survival"},
        )
    else:
        label = np.where(3 * b + rng.normal(size=n_rows) > 0, "high", "low")
        y, options = pd.DataFrame({"price": 1e6 * (a + noise / 2), "label": label}), {}
    return X, y, options, arguments
