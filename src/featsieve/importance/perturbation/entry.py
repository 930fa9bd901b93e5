"""Which features a model leans on."""

from collections.abc import Callable, Sequence
from typing import Any

import narwhals as nw
import numpy as np

from featsieve.data.loaders import is_loader
from featsieve.data.names import FeatureGroups
from featsieve.data.rows import RowMetadata, as_seed
from featsieve.data.source import MOST_CELLS, DataSource
from featsieve.data.target import TargetOptions
from featsieve.importance.built_in import dataset_of
from featsieve.importance.context import ModelCall
from featsieve.importance.perturbation import partitioned
from featsieve.importance.perturbation.built_in_network import permute_built_in_network
from featsieve.importance.perturbation.user_model import PermutationOptions, permute_user_model
from featsieve.nn.hardware import device_for, repeatable
from featsieve.report.progress import showing_progress
from featsieve.results.importance import Importance
from featsieve.results.record import raise_warnings


def perturbation_importance(
    X: Any,
    y: Any = None,
    *,
    model: Any = None,
    output: Any = None,
    fixed: Any = (),
    conditional: bool = False,
    scoring: Any = None,
    feature_axis: Any = None,
    feature_groups: FeatureGroups | None = None,
    feature_names: Sequence[str] | None = None,
    padding: str | None = "auto",
    n_repeats: int = 5,
    loss: str | Callable[..., Any] | None = None,
    power: float = 1.5,
    quantile: float = 0.5,
    pos_label: Any = None,
    outputs: str = "auto",
    groups: Any = None,
    time: Any = None,
    sample_weight: Any = None,
    exposure: Any = None,
    task: str = "auto",
    device: str = "auto",
    random_state: Any = 0,
    verbose: bool = False,
) -> Importance:
    """Measure how much a model leans on each feature, by taking its values from other rows.

    Parameters
    ----------
    X : frame, array, sparse matrix or tensor; a tuple or dict of them; or a DataLoader
        Rows that `model` was not trained on. A tuple is passed as arguments and a dict as keywords
        or, if that fails, as one batch. A loader's target is found, or `y` is its key or place.
        For a Dask dataframe, `y`, `groups`, `time` and `sample_weight` name its columns.
    y : optional
        With it, importance is the rise in loss; without, the mean squared change in the output.
        For a model with several outputs: columns, a tuple or a dict. For survival, as in
        `FeatureSieve.fit`; your model's risk scores may have any scale.
    model : optional
        A trained PyTorch module, Keras model, scikit-learn-style estimator, or function from a
        batch to predictions. It is left as found. By default the built-in network is trained in
        five folds and measured on their held-out rows.
    output : key, attribute name, index or function, optional
        Picks the prediction from what the model returns. By default `logits`, or the only one.
    fixed : keys or places
        Inputs that are passed through, and are no features, such as a mask.
    conditional : bool
        Draw each feature from rows that are alike in all others, to measure what it alone adds.
    scoring : str or scorer, optional
        Measure the fall in this scikit-learn score, in place of the rise in a loss.
    feature_axis : int, or one per input
        The axis that holds the features of an input with more than two. For one input, two axes
        give a feature for each pair, such as each channel at each lag.
    feature_groups : dict of name to features, or list of features
        Features that are shuffled together and reported as one.
    feature_names : list of str, optional
        One name per feature, input by input.
    padding : {"auto", None}
        With "auto", the padding of sequences is found and left as it is, and an input that gives
        their lengths or their mask is passed through.
    n_repeats : int
        Shuffles per feature.
    loss : str or callable, optional
        One of `FeatureSieve`'s, which the built-in network also trains on. For your own model,
        also `loss(y, predictions)`, giving one value per row or one in all, or a PyTorch loss. With
        `groups`, it may give one value for each, and take them as a third argument, `groups`. By
        default log loss for classes, mean squared error for amounts, and Cox's for survival.
    power, quantile, pos_label, exposure
        As in `FeatureSieve`. With an exposure, your model should predict y per unit of it.
    outputs : {"auto", "logits", "probabilities", "values"}
        What the model returns. "auto" takes outputs within [0, 1] for probabilities.
    groups, time, sample_weight, task, device, random_state, verbose
        As in `FeatureSieve`. Intervals resample groups or blocks of time where given. `device` is
        for the built-in network; your model runs where it is.

    Returns
    -------
    Importance
        `to_frame(by="group")` has each set of correlated features shuffled as a whole, and
        `to_frame(by="output")` each output on its own.

    Examples
    --------
    >>> import featsieve as fs
    >>> result = fs.perturbation_importance(X, y, model=lambda rows: 2 * rows.dose + rows.age)
    >>> result.to_frame().importance.round().tolist()
    [8.0, 2.0, 0.0]
    """
    if not (isinstance(n_repeats, int | np.integer) and n_repeats >= 1):
        raise ValueError(f"n_repeats is {n_repeats!r}, but must be a whole number from 1.")
    lacks_y = y is False or (y is None and not is_loader(X))
    if scoring is not None and (lacks_y or callable(loss)):
        raise ValueError("scoring compares predictions with y. Give y, and no loss function.")
    if model is None and (output is not None or fixed):
        raise ValueError("output and fixed are about your own model. Give that as model.")
    named, loss = (loss, None) if isinstance(loss, str) else ("auto", loss)
    if (loss is not None and model is None) or (lacks_y and (loss or named) != "auto"):
        raise ValueError(
            "loss applies to your own model's predictions of y. Give both, or no loss."
        )
    metadata = RowMetadata(groups, time, sample_weight, exposure)
    target = TargetOptions(task, named, power, quantile, pos_label).checked(y, exposure is not None)
    naming: dict[str, Any] = {
        "feature_axis": feature_axis,
        "feature_names": feature_names,
        "feature_groups": feature_groups,
        "padding": padding,
    }
    options = PermutationOptions(n_repeats, loss, target, outputs, conditional, scoring)
    seed = as_seed(random_state)
    with showing_progress(verbose):
        if nw.dependencies.is_dask_dataframe(X):
            table = partitioned.with_roles(
                X,
                {
                    "y": y,
                    "groups": groups,
                    "time": time,
                    "sample_weight": sample_weight,
                    "exposure": exposure,
                },
            )
            if model is not None:
                job = partitioned.PartitionJob(model, options, naming, seed, output)
                return raise_warnings(partitioned.of_partitions(table, job))
            sample = partitioned.sample_of(table, MOST_CELLS // len(table.columns), seed)
            X, y, metadata = partitioned.split_roles(sample)
        if model is not None:
            call = ModelCall(
                model,
                X,
                y,
                metadata,
                seed,
                naming | {"fixed": fixed},
                output,
                whole_targets=loss is not None or scoring is not None,
                options=target if options.has_objective else None,
            )
            return raise_warnings(permute_user_model(call.gathered(), options))
        with repeatable():
            dataset = dataset_of(
                DataSource.of(X, y, metadata, options=target, random_state=seed, **naming)
            )
            chosen_device = device_for(device, dataset.table)
            return raise_warnings(permute_built_in_network(dataset, options, chosen_device))
