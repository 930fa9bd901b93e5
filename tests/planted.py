"""Tables whose truth is known."""

import numpy as np
import pandas as pd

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
