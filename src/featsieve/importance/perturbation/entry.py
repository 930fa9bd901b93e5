"""Which features a model leans on."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from featsieve.data.inputs import as_inputs
from featsieve.data.names import FeatureGroups
from featsieve.data.partitions import is_partitioned
from featsieve.data.population import MOST_CELLS
from featsieve.data.rows import as_seed
from featsieve.data.study import Study
from featsieve.importance.alarms import alarms
from featsieve.importance.built_in import set_aside_note, study_of, trained_features
from featsieve.importance.correlation import correlated_features, rank_basis
from featsieve.importance.engine import LossRise, shuffles
from featsieve.importance.perturbation import partitioned
from featsieve.importance.perturbation.own_model import Measure, of_own_model
from featsieve.importance.perturbation.tabulation import tabulate
from featsieve.models.borrowing.adapters import is_network
from featsieve.models.hardware import choose_device, limited_threads
from featsieve.models.judges import FoldData, NetworkJudge
from featsieve.models.scoring.losses import log_loss, mean_squared_error
from featsieve.models.scoring.scoreboard import Scoreboard
from featsieve.results.importance import Importance

ROWS_FOR_CORRELATION = 5000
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
        For a Dask dataframe, `y`, `groups`, `time` and `sample_weight` name its columns.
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
    about = {"groups": groups, "time": time, "sample_weight": sample_weight}
    naming: dict[str, Any] = {
        "feature_axis": feature_axis,
        "feature_names": feature_names,
        "feature_groups": feature_groups,
    }
    measure = Measure(n_repeats, loss, task, outputs)
    seed = as_seed(random_state)
    if is_partitioned(X):
        table = partitioned.with_roles(X, {"y": y, **about})
        if model is not None:
            return partitioned.of_partitions(table, partitioned.Job(model, measure, naming, seed))
        X, about = partitioned.split_roles(
            partitioned.sample_of(table, MOST_CELLS // len(table.columns), seed)
        )
        y = about.pop("y", None)
    if model is None:
        with limited_threads(1):
            study = study_of(X, y, task=task, random_state=seed, **naming, **about)
            return _of_built_in_network(study, n_repeats, device)
    inputs = as_inputs(X, numeric=is_network(model), **naming)
    return of_own_model(model, inputs, y, measure, {"random_state": seed, **about})


def _of_built_in_network(study: Study, n_repeats: int, device: str) -> Importance:
    number = trained_features(study)
    everything = np.arange(len(number))
    folds = [FoldData(study, fold, everything) for fold in study.folds]
    chosen = choose_device(device, study.table.values.size)
    fitted = NetworkJudge(study, folds, chosen, TRAINING_STEPS).fit([everything] * len(folds))
    sample = np.arange(len(study.table))[:: -(-len(study.table) // ROWS_FOR_CORRELATION)]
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
    result = tabulate(list(study.members), places, sets, tally.estimate(), measure)
    board = Scoreboard(study)
    predictions = np.concatenate([one.predictions for one in fitted])
    return replace(
        result,
        setting=board.setting(),
        score=board.score(predictions),
        details="The built-in network, measured on held-out rows.",
        believable=board.beats_guessing(predictions),
        warnings=alarms(study),
        notes=study.notes + set_aside_note(study),
    )
