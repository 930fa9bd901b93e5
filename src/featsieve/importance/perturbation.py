"""Which features a model leans on."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from featsieve.data.batches import Features
from featsieve.data.inputs import as_inputs
from featsieve.data.names import FeatureGroups
from featsieve.data.study import Study
from featsieve.importance.alarms import alarms
from featsieve.importance.built_in import set_aside_note, study_of, trained_features
from featsieve.importance.correlation import correlated_features, rank_basis
from featsieve.importance.engine import LossRise, shuffles
from featsieve.importance.own_loss import loss_name, own_loss_rise
from featsieve.importance.subject import Subject, examine
from featsieve.models.adapters import is_network
from featsieve.models.hardware import choose_device, limited_threads
from featsieve.models.judges import FoldData, NetworkJudge
from featsieve.models.losses import Loss, log_loss, mean_squared_error, usual_loss
from featsieve.models.metrics import USUAL
from featsieve.models.scoring import Scoreboard
from featsieve.models.uncertainty import Estimate
from featsieve.results.importance import FeatureImportance, Importance
from featsieve.results.parts import CorrelationGroup

ROWS_FOR_CORRELATION = 500
WORSE_THAN_GUESSING = (
    "The model does far worse than guessing. Check that y is coded as in training."
)
TRAINING_STEPS = 500


def perturbation_importance(
    X: Any,
    y: Any = None,
    *,
    model: Any = None,
    feature_axis: Any = None,
    feature_groups: FeatureGroups | None = None,
    feature_names: Sequence[str] | None = None,
    n_repeats: int = 5,
    loss: Callable[..., Any] | None = None,
    outputs: str = "auto",
    groups: Any = None,
    time: Any = None,
    sample_weight: Any = None,
    task: str = "auto",
    device: str = "auto",
    random_state: Any = 0,
) -> Importance:
    """Measure how much a model leans on each feature, by taking its values from other rows.

    Parameters
    ----------
    X : frame, array, sparse matrix or tensor, or a tuple or dict of them
        Rows that `model` was not trained on. A tuple is passed as arguments, a dict as keywords.
    y : optional
        With it, importance is the rise in loss; without, the mean squared change in the output.
        For a model with several outputs: columns, a tuple or a dict.
    model : optional
        A trained PyTorch module, Keras model, scikit-learn-style estimator, or function from a
        batch to predictions. It is left as found. By default the built-in network is trained in
        five folds and measured on their held-out rows.
    feature_axis : int, or one per input
        The axis that holds the features of an input with more than two.
    feature_groups : dict of name to features, or list of features
        Features that are shuffled together and reported as one.
    feature_names : list of str, optional
        One name per feature, input by input.
    n_repeats : int
        Shuffles per feature.
    loss : callable, optional
        `loss(y, predictions)`, giving one value per row or one in all, or a PyTorch loss. By
        default log loss for classes and mean squared error for amounts.
    outputs : {"auto", "logits", "probabilities", "values"}
        What the model returns. "auto" takes outputs within [0, 1] for probabilities.
    groups, time, sample_weight, task, device, random_state
        As in `FeatureSieve`. Intervals resample groups or blocks of time where given. `device` is
        for the built-in network; your model runs where it is.

    Returns
    -------
    Importance
        `to_frame(by="group")` has each set of correlated features shuffled as a whole.

    Examples
    --------
    >>> import featsieve as fs
    >>> result = fs.perturbation_importance(X, y, model=lambda rows: 2 * rows.dose + rows.age)
    >>> result.to_frame().importance.round().tolist()
    [8.0, 2.0, 0.0]
    """
    if not (isinstance(n_repeats, int | np.integer) and n_repeats >= 1):
        raise ValueError(f"n_repeats is {n_repeats!r}, but must be a whole number from 1.")
    if loss is not None and (y is None or model is None):
        raise ValueError(
            "loss applies to your own model's predictions of y. Give both, or no loss."
        )
    rows = {
        "groups": groups,
        "time": time,
        "sample_weight": sample_weight,
        "random_state": random_state,
    }
    if model is None:
        with limited_threads(1):
            shape = {"feature_axis": feature_axis, "feature_names": feature_names}
            study = study_of(X, y, task=task, feature_groups=feature_groups, **shape, **rows)
            return _of_built_in_network(study, n_repeats, device)
    inputs = as_inputs(X, feature_axis, feature_names, feature_groups, numeric=is_network(model))
    with examine(model, inputs, y, **rows) as subject:
        return _of_own_model(subject, n_repeats, loss, task, outputs)


def _of_own_model(
    subject: Subject, n_repeats: int, loss: Any, task: str, outputs: str
) -> Importance:
    inputs, model, weights = subject.inputs, subject.borrowed.model, subject.weights
    baseline, positions = subject.predictions(), inputs.positions
    sample = subject.sample(ROWS_FOR_CORRELATION)
    owner = np.repeat(range(len(positions)), [len(p) for p in positions])[
        np.argsort(np.concatenate(positions))
    ]
    sets = correlated_features(rank_basis(inputs.flat_table(sample), weights[sample]), owner)
    features: Features = [
        *positions,
        *(np.concatenate([positions[f] for f in one]) for one in sets),
    ]
    order = shuffles(np.arange(len(subject.rows)), weights[subject.rows], n_repeats, subject.rng)
    pairs = (subject.rows[order[0]], subject.rows[order[1]])
    shared: dict[str, Any] = {
        "baseline": baseline,
        "pairs": pairs,
        "weights": weights,
        "blocks": subject.blocks,
    }
    warnings: tuple[str, ...] = ()
    if loss is not None:
        measure, y = f"rise in {loss_name(loss)}", np.hstack(list(subject.targets.values()))
        rise, before = own_loss_rise(model, inputs.batch, features, loss, y=y, **shared)
    else:
        if subject.targets:
            usual = usual_loss(subject.targets, baseline, subject.borrowed, task, outputs)
            measure, row_loss = f"rise in {usual.name}", usual.of
            warnings = (WORSE_THAN_GUESSING,) * _is_backwards(usual, subject)
        elif subject.borrowed.outputs.labels:
            measure, row_loss = (
                "share of changed labels",
                lambda p, at: 1.0 * (p != baseline[at]).any(-1),
            )
        else:
            measure, row_loss = (
                "mean squared change in the prediction",
                mean_squared_error(baseline),
            )
        tally = LossRise(len(features), subject.blocks.max() + 1)
        rise = tally.add(model, inputs.batch, features, row_loss, **shared).estimate()
        used = subject.rows
        before = float(np.average(row_loss(baseline[used], used), weights=weights[used]))
    result = _tabulate(list(inputs.features), range(len(positions)), sets, rise, measure)
    details = f"Your model, on {len(subject.rows):,} rows; intervals resample {subject.resampled}."
    return replace(
        result,
        loss=before if subject.targets else None,
        details=details,
        warnings=warnings,
        notes=subject.notes,
    )


def _is_backwards(loss: Loss, subject: Subject) -> bool:
    if loss.scorable is None or loss.scorable[0] == "multiclass":
        return False
    task, truth, predictions = loss.scorable
    return USUAL[task].prepare(truth, predictions)(subject.weights) < (
        0.3 if task == "binary" else -0.5
    )


def _of_built_in_network(study: Study, n_repeats: int, device: str) -> Importance:
    number = trained_features(study)
    everything = np.arange(len(number))
    folds = [FoldData(study, fold, everything) for fold in study.folds]
    fitted = NetworkJudge(
        study, folds, choose_device(device, study.table.values.size), TRAINING_STEPS
    ).fit([everything] * len(folds))
    sample = np.arange(len(study.table))[:: -(-len(study.table) // (10 * ROWS_FOR_CORRELATION))]
    basis = rank_basis(
        study.table.take(sample), study.rows.weights[sample], study.target.take(sample)
    )
    sets = correlated_features(basis, study.feature_of_column)
    is_amount = study.target.task == "regression"
    tally = LossRise(len(number) + len(sets), study.blocks.max() + 1)
    for k, (fold, one) in enumerate(zip(study.folds, fitted, strict=True)):
        weights = study.rows.weights[fold.test]
        tally.add(
            one.model,
            one.held_out,
            [*one.positions(everything), *(np.concatenate(one.positions(s)) for s in sets)],
            (mean_squared_error if is_amount else log_loss)(study.truth[fold.test]),
            baseline=one.predictions,
            pairs=shuffles(np.arange(len(weights)), weights, n_repeats, study.rng(2, k)),
            weights=weights,
            blocks=study.blocks[fold.test],
        )
    measure = f"rise in {'mean squared error' if is_amount else 'log loss'}"
    places = [number.get(name) for name in study.members]
    result = _tabulate(list(study.members), places, sets, tally.estimate(), measure)
    board, predictions = Scoreboard(study), np.concatenate([one.predictions for one in fitted])
    return replace(
        result,
        setting=board.setting(),
        score=board.score(predictions),
        details="The built-in network, measured on held-out rows.",
        believable=board.beats_guessing(predictions),
        warnings=alarms(study),
        notes=study.notes + set_aside_note(study),
    )


def _tabulate(
    names: list[str],
    places: Sequence[int | None],
    sets: list[np.ndarray],
    rise: Estimate,
    measure: str,
) -> Importance:
    """`rise` has each feature at its place, and then the sets, which list places."""
    numbers = np.column_stack([rise.value, rise.low, rise.high]).tolist()
    position = {place: position for position, place in enumerate(places)}
    found = sorted(
        (sorted(position[place] for place in members), values)
        for members, values in zip(sets, numbers[len(numbers) - len(sets) :], strict=True)
    )
    groups = [
        CorrelationGroup(group, tuple(names[member] for member in members), *values)
        for group, (members, values) in enumerate(found, start=1)
    ]
    group_of = {name: group.group for group in groups for name in group.members}
    features = []
    for name, place in zip(names, places, strict=True):
        value, low, high = (0.0, 0.0, 0.0) if place is None else numbers[place]
        features.append(FeatureImportance(name, value, low, high, group_of.get(name)))
    return Importance(measure=measure, features=tuple(features), groups=tuple(groups))
