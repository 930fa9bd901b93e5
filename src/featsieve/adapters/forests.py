"""The trees of LightGBM, XGBoost and scikit-learn, read into one set of flat arrays."""

import json
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from featsieve.data.conversion import as_pandas

# A node's flags.
MISSING_GOES_RIGHT, ZERO_IS_MISSING, IS_CATEGORY, OTHERS_GO_RIGHT = 1, 2, 4, 8


@dataclass(eq=False)
class Tree:
    """A row goes right where its value is above the threshold. A leaf's column is -1."""

    column: np.ndarray
    threshold: np.ndarray
    left: np.ndarray
    right: np.ndarray
    flags: np.ndarray
    values: np.ndarray  # (nodes, outputs of this tree)
    first_output: int = 0
    categories: dict[int, np.ndarray] = field(default_factory=dict)  # By node: which go right.


class Forest(NamedTuple):
    """All trees' nodes, end to end. A category node's threshold is its place in `spans`."""

    roots: np.ndarray
    first_outputs: np.ndarray
    column: np.ndarray
    threshold: np.ndarray
    children: np.ndarray  # (nodes, 2): left and right.
    flags: np.ndarray
    values: np.ndarray
    spans: np.ndarray  # Where each category node's codes start in `goes_right`, and the last end.
    goes_right: np.ndarray


@dataclass(frozen=True, eq=False)
class TreeModel:
    forest: Forest
    encode: Callable[[Any], np.ndarray]  # From the model's input to its trees' columns.
    positions: np.ndarray | None = None  # Of those columns in the input, if they are reordered.


def is_tree_model(model: Any) -> bool:
    return _reader(model) is not None


def read_trees(model: Any) -> TreeModel:
    """Raises for any that it does not know. Their sum may still need an offset and a link."""
    reader = _reader(model)
    if reader is None:
        raise NotImplementedError(type(model).__name__)
    return reader(getattr(model, "best_estimator_", model))


def _reader(model: Any) -> Callable[[Any], TreeModel] | None:
    kind = type(getattr(model, "best_estimator_", model))
    package = kind.__module__.split(".")[0]
    if package == "sklearn" and kind.__name__.startswith("HistGradientBoosting"):
        return _histogram_booster
    if package == "sklearn" and re.match(
        "RandomForest|ExtraTree|DecisionTree|GradientB", kind.__name__
    ):
        return _scikit_learn
    return {"lightgbm": _lightgbm, "xgboost": _xgboost}.get(package)


def _joined(trees: Sequence[Tree], scale: float = 1.0) -> Forest:
    sizes = [len(tree.column) for tree in trees]
    roots = np.cumsum([0, *sizes[:-1]])

    def every(name: str, dtype: type) -> np.ndarray:
        return np.concatenate([getattr(tree, name) for tree in trees]).astype(dtype)

    threshold, flags = every("threshold", float), every("flags", np.uint8)
    tables: list[np.ndarray] = []
    for root, tree in zip(roots, trees, strict=True):
        for node, table in tree.categories.items():
            threshold[root + node] = len(tables)
            flags[root + node] |= IS_CATEGORY
            tables.append(table)
    children = (
        np.column_stack([every("left", int), every("right", int)])
        + np.repeat(roots, sizes)[:, None]
    )
    return Forest(
        roots.astype(np.int32),
        np.array([tree.first_output for tree in trees], np.int32),
        every("column", np.int32),
        threshold,
        children.astype(np.uint32),
        flags,
        np.ascontiguousarray(scale * every("values", float)),
        np.cumsum([0, *map(len, tables)]).astype(np.int64),
        np.concatenate([np.zeros(0, bool), *tables]),
    )


def _numbers(
    X: Any, levels: Sequence[Any] | None, dtype: type, missing: float = np.nan
) -> np.ndarray:
    """`levels` are those of each category column in turn, as the model knows them."""
    frame = as_pandas(X)
    if frame is None:
        values: np.ndarray = np.asarray(X, dtype=dtype)
    else:
        known, columns = iter(levels or ()), []
        for _, column in frame.items():
            if isinstance(column.dtype, pd.CategoricalDtype):
                own = column.cat.categories
                codes = pd.Index(next(known, own)).get_indexer(own)
                column = pd.Series(
                    np.append(np.where(codes < 0, np.nan, codes), np.nan)[column.cat.codes]
                )
            columns.append(column.to_numpy(dtype, na_value=np.nan))
        values = np.column_stack(columns)
    return values if np.isnan(missing) else np.where(values == dtype(missing), np.nan, values)


def _bits(words: np.ndarray) -> np.ndarray:
    return np.unpackbits(words.astype("<u4").view(np.uint8), bitorder="little").astype(bool)


def _lightgbm(model: Any) -> TreeModel:
    """From its text form, which stops at the best iteration."""
    booster = getattr(model, "booster_", model)
    header, *blocks = booster.model_to_string().split("end of trees")[0].split("\nTree=")
    n_outputs = booster.num_model_per_iteration()
    trees = [_lightgbm_tree(block, number % n_outputs) for number, block in enumerate(blocks)]
    scale = n_outputs / len(trees) if "average_output" in header else 1.0
    return TreeModel(
        _joined(trees, scale),
        partial(_numbers, levels=booster.pandas_categorical, dtype=np.float64),
    )


def _lightgbm_tree(text: str, output: int) -> Tree:
    lines = dict(line.split("=") for line in text.splitlines() if "=" in line)
    if lines.get("is_linear") == "1":
        raise NotImplementedError("linear trees")

    def field_of(name: str) -> np.ndarray:
        return np.fromstring(lines[name], sep=" ")

    leaves, threshold = field_of("leaf_value"), field_of("threshold")
    n_splits, kind = len(threshold), field_of("decision_type").astype(int)
    is_category, missing = kind & 1 > 0, kind >> 2  # Missing is nothing, zero or NaN: 0, 1 or 2.
    # Where nothing was missing in training, NaN counts as zero.
    missing_goes_right = np.where(missing > 0, kind & 2 == 0, threshold < 0)
    flags = missing_goes_right * MISSING_GOES_RIGHT + (missing == 1) * ZERO_IS_MISSING
    flags[is_category] = MISSING_GOES_RIGHT | OTHERS_GO_RIGHT
    categories = {}
    if is_category.any():
        words = np.split(field_of("cat_threshold"), field_of("cat_boundaries").astype(int)[1:-1])
        categories = {int(n): ~_bits(words[int(threshold[n])]) for n in np.flatnonzero(is_category)}
    children = np.array([field_of("left_child"), field_of("right_child")])
    children = np.where(children < 0, n_splits - 1 - children, children)  # Leaves count from -1.
    nodes = np.full((5, n_splits + len(leaves)), -1.0)
    nodes[:, :n_splits] = field_of("split_feature"), threshold, *children, flags
    column, threshold, left, right, flags = nodes
    values = np.concatenate([np.zeros(n_splits), leaves])[:, None]
    return Tree(column, threshold, left, right, flags.clip(0), values, output, categories)


def _xgboost(model: Any) -> TreeModel:
    booster = model.get_booster() if hasattr(model, "get_booster") else model
    saved = json.loads(booster.save_raw("json"))["learner"]["gradient_booster"]["model"]
    n_trees = len(saved["trees"])
    if booster is not model and (best := booster.attr("best_iteration")) is not None:
        n_trees = saved["iteration_indptr"][int(best) + 1]  # Only the estimators stop there.
    trees = list(map(_xgboost_tree, saved["trees"][:n_trees], saved["tree_info"], strict=False))
    levels = None
    if any(tree.categories for tree in trees) and hasattr(booster, "get_categories"):
        named = booster.get_categories(export_to_arrow=True).to_arrow() or ()
        levels = [one.to_pylist() for _, one in named if one is not None]
    missing = getattr(model, "missing", np.nan)
    return TreeModel(
        _joined(trees), partial(_numbers, levels=levels, dtype=np.float32, missing=missing)
    )


def _xgboost_tree(saved: dict[str, Any], output: int) -> Tree:
    if int(saved["tree_param"]["size_leaf_vector"]) > 1:
        raise NotImplementedError("leaves of several outputs")
    left, values = np.array(saved["left_children"]), np.array(saved["split_conditions"], np.float32)
    categories = {}
    spans = zip(saved["categories_segments"], saved["categories_sizes"], strict=True)
    for node, (start, size) in zip(saved["categories_nodes"], spans, strict=True):
        categories[node] = np.bincount(saved["categories"][start : start + size]) > 0
    return Tree(
        column=np.where(left < 0, -1, saved["split_indices"]),
        threshold=np.nextafter(values, np.float32(-np.inf)),  # It goes left on <, the others on <=.
        left=left,
        right=np.array(saved["right_children"]),
        flags=MISSING_GOES_RIGHT * (1 - np.array(saved["default_left"])),
        values=values[:, None],
        first_output=output,
        categories=categories,
    )


def _scikit_learn(model: Any) -> TreeModel:
    """A forest's trees are averaged. A booster has a row of trees for each round."""
    members = getattr(model, "estimators_", [model])
    rounds = members if isinstance(members, np.ndarray) else [[one] for one in members]
    trees = [
        Tree(
            column=np.maximum(tree.feature, -1),
            threshold=tree.threshold,
            left=tree.children_left,
            right=tree.children_right,
            flags=MISSING_GOES_RIGHT * (tree.missing_go_to_left == 0),
            values=tree.value.reshape(tree.node_count, -1),
            first_output=output,
        )
        for row in rounds
        for output, tree in enumerate(member.tree_ for member in row)
    ]
    scale = getattr(model, "learning_rate", 1 / len(trees))
    return TreeModel(_joined(trees, scale), partial(_numbers, levels=None, dtype=np.float32))


def _histogram_booster(model: Any) -> TreeModel:
    """Its trees have no public form. If these names change, the plain path is taken."""
    trees = []
    for row in model._predictors:
        for output, predictor in enumerate(row):
            nodes = predictor.nodes
            categories = {
                int(node): ~_bits(predictor.raw_left_cat_bitsets[nodes["bitset_idx"][node]])
                for node in np.flatnonzero(nodes["is_categorical"])
            }
            column = np.where(nodes["is_leaf"], -1, nodes["feature_idx"])
            flags = MISSING_GOES_RIGHT * (nodes["missing_go_to_left"] == 0)
            sides = nodes["left"], nodes["right"]
            trees.append(
                Tree(
                    column,
                    nodes["num_threshold"],
                    *sides,
                    flags,
                    nodes["value"][:, None],
                    output,
                    categories,
                )
            )
    if model.is_categorical_ is None:
        return TreeModel(_joined(trees), partial(_numbers, levels=None, dtype=np.float64))
    categories_first = np.argsort(~model.is_categorical_, kind="stable")
    return TreeModel(_joined(trees), model._preprocessor.transform, categories_first)
