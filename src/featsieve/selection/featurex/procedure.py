"""FeatureX from start to end: train, sweep, correlate, apply the rule, and train again."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from featsieve.data.dataset import Dataset, Stream
from featsieve.data.dates import DATE_PARTS
from featsieve.data.order import ranks
from featsieve.data.rows import Fold, subsample
from featsieve.diagnostics import diagnose
from featsieve.results.featurex import CorrelatedPair, PublishedSelection
from featsieve.results.parts import CurvePoint
from featsieve.results.record import number
from featsieve.results.selection import SelectedFeature
from featsieve.selection.evidence import numbered_groups
from featsieve.selection.featurex import grid as gridding
from featsieve.selection.featurex.contribution import FeatureXModel, NetworkSpec, strongest_curves
from featsieve.selection.featurex.rule import Ruling, explain, rulings
from featsieve.selection.request import Request
from featsieve.selection.verdicts import column_ranks, set_aside_row
from featsieve.stats.association import label_association as association
from featsieve.stats.correlation import LINKED, linked_groups, rank_basis, unit_columns
from featsieve.stats.scoring import HeldOutScorer

NO_BETTER = "The network is not clearly better than guessing, so this selection may mean nothing."
MOST_POINTS = 101
MOST_IN_HEAT_MAP = 40


@dataclass(frozen=True, eq=False)
class Measurements:
    """All from the fold's training rows. Lists follow `columns`, which are in the user's order."""

    predictor: FeatureXModel
    columns: list[int]
    grids: list[np.ndarray]
    curves: list[np.ndarray]
    contribution: np.ndarray
    label_correlation: np.ndarray
    basis: np.ndarray
    rulings: list[Ruling]


def input_order(dataset: Dataset) -> list[int]:
    place = {name: column for column, name in enumerate(dataset.table.names)}
    return [place[name] for name in dataset.names if name in place]


def measure(
    dataset: Dataset, fold: Fold, spec: NetworkSpec, grid: str, anchors: Any
) -> Measurements:
    columns = input_order(dataset)
    table = dataset.table.take(fold.train)
    weights = dataset.rows.weights[fold.train]
    target = dataset.target.take(fold.train)
    grids = gridding.grids(table, grid, dataset.rng(Stream.FEATUREX_GRID))
    rows = gridding.anchor_rows(anchors, dataset, fold.train)
    predictor = FeatureXModel(spec, dataset, fold, columns)
    curves = strongest_curves(predictor, dataset, fold, rows, grids)
    contribution = np.array([np.abs(curve).max() for curve in curves])
    basis = rank_basis(table, weights, target)
    label = _label_correlation(dataset, fold)
    found = rulings(contribution, label[columns], linked_groups(basis[:, columns]))
    grids = [grids[column] for column in columns]
    return Measurements(
        predictor, columns, grids, curves, contribution, label[columns], basis[:, columns], found
    )


def _label_correlation(dataset: Dataset, fold: Fold) -> np.ndarray:
    """Pearson's against two classes, else Spearman's against the codes, as published."""
    table = dataset.table.take(fold.train)
    target = dataset.target.take(fold.train)
    weights = dataset.rows.weights[fold.train]
    values = table.dense()
    codes = target.values[:, None] * 1.0
    if not target.is_binary:
        values = ranks(values)
        codes = ranks(codes)
    unit = unit_columns(values - np.nan_to_num(values[:1]), weights)
    signed = np.where(unit.any(axis=0), unit.T @ unit_columns(codes, weights)[:, 0], np.nan)
    is_category = [name in table.levels for name in table.names]
    return np.where(is_category, association(table, target, weights)[0], signed)


def select(
    dataset: Dataset, request: Request, spec: NetworkSpec, grid: str, anchors: Any
) -> PublishedSelection:
    fold = dataset.folds[-1]
    found = measure(dataset, fold, spec, grid, anchors)
    names = [dataset.table.names[column] for column in found.columns]
    is_kept = [r.kept or n in request.forced for r, n in zip(found.rulings, names, strict=True)]
    order = np.lexsort((-found.contribution, ~np.array(is_kept))).tolist()
    first = [names[i] for i in order if is_kept[i]] + sorted(request.forced)
    rank = column_ranks(dataset, [*first, *(names[i] for i in order)])
    groups = numbered_groups(dataset, names, found.basis)
    group_of = {name: group.group for group in groups for name in group.members}
    rows = {
        n: set_aside_row(dataset, n, rank[n], n in request.forced) for n in dataset.schema.set_aside
    }
    for i, (name, ruling) in enumerate(zip(names, found.rulings, strict=True)):
        verdict, reason = explain(i, ruling, names, found.contribution, found.label_correlation)
        # A group is a chain of correlations, so its winner may be unlike the loser.
        is_alike = abs(found.basis[:, i] @ found.basis[:, ruling.winner]) >= LINKED
        if name in request.forced:
            verdict, reason = "forced", "Kept because you asked for it."
        rows[name] = SelectedFeature(
            feature=name,
            kept=is_kept[i],
            verdict=verdict,
            reason=reason,
            rank=rank[name],
            contribution=float(found.contribution[i]),
            share=float(found.contribution[i] / (found.contribution.sum() or 1)),
            label_correlation=number(found.label_correlation[i]),
            stand_ins=(names[ruling.winner],) if verdict == "redundant" and is_alike else (),
            group=group_of.get(name),
            type=dataset.schema.types[name],
            date_parts=DATE_PARTS if is_kept[i] and name in dataset.table.dates else (),
        )

    scorer = HeldOutScorer.of_dataset(dataset, folds=[fold])
    held_out = dataset.table.take(fold.test).dense()
    kept = [column for column, keep in zip(found.columns, is_kept, strict=True) if keep]
    before = found.predictor.predict(held_out)
    after = before if all(is_kept) else scorer.baseline
    if kept and not all(is_kept):
        after = FeatureXModel(spec, dataset, fold, kept).predict(held_out)
    has_signal = scorer.beats_baseline(before)
    return PublishedSelection(
        selected=tuple(name for name in dataset.names if rows[name].kept),
        setting=scorer.setting(dataset),
        score=scorer.score(after),
        score_all=scorer.score(before),
        score_change=scorer.change(after, before),
        features=tuple(rows[name] for name in dataset.names),
        groups=groups,
        curves=tuple(point for i in order for point in _points(dataset, found, i)),
        links=_links(names, found.basis, sorted(order[:MOST_IN_HEAT_MAP])),
        warnings=diagnose(dataset, has_signal) + (() if has_signal else (NO_BETTER,)),
        notes=dataset.notes,
    )


def _points(dataset: Dataset, found: Measurements, i: int) -> list[CurvePoint]:
    """A long curve is subsampled, but keeps its extremes."""
    grid = found.grids[i]
    curve = found.curves[i].tolist()
    column = found.columns[i]
    distinct = np.unique(grid, return_index=True)[1]
    shown = {*subsample(distinct, MOST_POINTS), np.argmax(curve), np.argmin(curve)}
    name, table = dataset.table.names[column], dataset.table
    return [
        CurvePoint(name, "change", float(grid[at]), table.show(column, grid[at]), *[curve[at]] * 3)
        for at in sorted((at for at in shown if not np.isnan(grid[at])), key=grid.__getitem__)
    ]


def _links(names: list[str], basis: np.ndarray, among: list[int]) -> tuple[CorrelatedPair, ...]:
    correlation = np.triu(basis[:, among].T @ basis[:, among], 1).clip(-1, 1)
    return tuple(
        CorrelatedPair(names[among[i]], names[among[j]], float(correlation[i, j]))
        for i, j in np.argwhere(np.abs(correlation) >= LINKED)
    )
