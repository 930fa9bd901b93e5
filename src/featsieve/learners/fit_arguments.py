"""What the user's estimator needs beside X and y: weights, groups and rows to stop early on."""

from collections.abc import Callable
from copy import deepcopy
from typing import Any

import numpy as np
import sklearn
from sklearn.base import clone
from sklearn.compose import TransformedTargetRegressor
from sklearn.pipeline import Pipeline

from featsieve.data.names import parameters_of
from featsieve.data.rows import Fold, Rows

# As LightGBM, XGBoost and CatBoost spell it.
PATIENCE = ("early_stopping_round", "early_stopping_rounds", "early_stopping", "n_iter_no_change")
PATIENCE_OF_CATBOOST = ("od_wait", "use_best_model")


def comes_from(estimator: Any, *packages: str) -> bool:
    return any(kind.__module__.split(".")[0] in packages for kind in type(estimator).__mro__)


def is_ranker(estimator: Any) -> bool:
    return type(estimator).__name__.endswith("Ranker")


def parameters(estimator: Any) -> dict[str, Any]:
    """Also those of the estimators inside it."""
    return dict(estimator.get_params()) if hasattr(type(estimator), "get_params") else {}


def _is_search(estimator: Any) -> bool:
    return all(hasattr(estimator, name) for name in ("estimator", "cv", "refit"))


def final_estimator(estimator: Any) -> tuple[str, Any, list[tuple[str, Any]]]:
    """The one that learns from y, inside any pipelines and searches: the prefix of its `fit`
    arguments, itself, and the steps that transform its input."""
    prefix, steps = "", []
    while True:
        if isinstance(estimator, Pipeline):
            steps += [(prefix + name, step) for name, step in estimator.steps[:-1]]
            prefix, estimator = f"{prefix}{estimator.steps[-1][0]}__", estimator.steps[-1][1]
        elif _is_search(estimator):
            estimator = estimator.estimator
        elif isinstance(estimator, TransformedTargetRegressor) and estimator.regressor is not None:
            estimator = estimator.regressor
        else:
            return prefix, estimator, steps


def fresh_clone(estimator: Any, seed: int) -> Any:
    """Where the user left these open, it is seeded, takes one thread, and leaves no files."""
    # CatBoost copies its list of categories, which `clone` takes for a fault.
    is_catboost = comes_from(final_estimator(estimator)[1], "catboost")
    fresh = deepcopy(estimator) if is_catboost else clone(estimator, safe=False)
    given = parameters(fresh)
    if unseeded := [
        n for n, value in given.items() if n.endswith("random_state") and value is None
    ]:
        fresh.set_params(**dict.fromkeys(unseeded, seed))
    for one in (fresh, *given.values()):
        if isinstance(one, type) or not hasattr(one, "fit"):
            continue
        if comes_from(one, "lightgbm") and one.n_jobs is None:  # It ignores OpenMP's limit.
            one.set_params(n_jobs=1)
        if comes_from(one, "catboost"):
            own = one.get_params()
            quiet = {"thread_count": 1, "allow_writing_files": "train_dir" in own}
            if not own.keys() & {"verbose", "silent", "logging_level", "verbose_eval"}:
                quiet["silent"] = True
            one.set_params(**quiet | own)
    return fresh


def fit_arguments(
    estimator: Any, rows: Rows, split: Fold, X: Any, y: np.ndarray, held_inputs: Callable[[], Any]
) -> dict[str, Any]:
    """For training on X, which holds `split.train`. `y` has all rows."""
    prefix, final, steps = final_estimator(estimator)
    takes = parameters_of(final.fit)
    arguments: dict[str, Any] = {}
    if np.ptp(rows.weights):
        takes_any = any(one.kind is one.VAR_KEYWORD for one in takes.values())
        if "sample_weight" not in takes and not takes_any:
            raise ValueError(f"the rows have weights, but {type(final).__name__}.fit takes none")
        arguments["sample_weight"] = rows.weights[split.train] * rows.weight_unit
    if is_ranker(final):
        if rows.groups is None:
            raise ValueError("a ranker needs each row's query, as fit(X, y, groups=...)")
        name = next(name for name in ("qid", "group_id", "group") if name in takes)
        arguments[name] = _queries(name, rows.groups[split.train])
    if _stops_early(final) and "eval_set" in takes:
        held = held_inputs()
        if steps := [step for step in steps if hasattr(step[1], "transform")]:
            held = _transformed(held, [step for _, step in steps], X, y[split.train])
        arguments |= _validation(final, takes, held, y[split.test], rows, split.test)
    if sklearn.get_config()["enable_metadata_routing"]:
        prefix = ""
    arguments = {prefix + name: value for name, value in arguments.items()}
    if _is_search(estimator) and "Group" in type(estimator.cv).__name__ and rows.groups is not None:
        arguments["groups"] = rows.groups[split.train]
    return arguments


def _transformed(held: Any, steps: list[Any], X: Any, y: np.ndarray) -> Any:
    """A pipeline hands `eval_set` to its last step as it is."""
    for step in map(clone, steps):
        X, held = step.fit_transform(X, y), step.transform(held)
    return held


def _queries(argument: str, groups: np.ndarray) -> np.ndarray:
    """From rows that are sorted by group."""
    return np.unique(groups, return_counts=True)[1] if argument == "group" else groups


def needs_validation(estimator: Any) -> bool:
    final = final_estimator(estimator)[1]
    return is_ranker(final) or _stops_early(final)


def _stops_early(final: Any) -> bool:
    own = parameters(final)
    if any(type(one).__name__ == "EarlyStopping" for one in own.get("callbacks") or ()):
        return True
    return any(own.get(name) for name in (*PATIENCE, *PATIENCE_OF_CATBOOST))


def _validation(
    final: Any, takes: Any, X: Any, y: np.ndarray, rows: Rows, held: np.ndarray
) -> dict[str, Any]:
    weights = rows.weights[held] * rows.weight_unit if np.ptp(rows.weights) else None
    groups = rows.groups[held] if is_ranker(final) and rows.groups is not None else None
    if comes_from(final, "catboost"):
        from catboost import Pool

        kinds = {name: final.get_params().get(name) for name in ("cat_features", "text_features")}
        return {"eval_set": Pool(X, y, weight=weights, group_id=groups, **kinds)}
    found: dict[str, Any] = (
        {"eval_X": (X,), "eval_y": (y,)} if "eval_X" in takes else {"eval_set": [(X, y)]}
    )
    if "verbose" in takes:
        found["verbose"] = False
    if weights is not None:
        found[
            "eval_sample_weight" if "eval_sample_weight" in takes else "sample_weight_eval_set"
        ] = [weights]
    if groups is not None:
        name = "qid" if "eval_qid" in takes else "group"
        found[f"eval_{name}"] = [_queries(name, groups)]
    return found
