"""Which features a prediction needs information about."""

from collections.abc import Sequence
from typing import Any

from featsieve.adapters.wrapping import unwrapped
from featsieve.data.rows import RowMetadata, as_seed
from featsieve.data.source import DataSource
from featsieve.data.target import TargetOptions
from featsieve.importance.bottleneck.built_in_network import (
    reconstruct_from_built_in_network,
    with_second_pass,
)
from featsieve.importance.bottleneck.user_network import reconstruct_from_user_network
from featsieve.importance.built_in import dataset_of
from featsieve.importance.context import ModelCall, model_context
from featsieve.nn.hardware import device_for, repeatable
from featsieve.report.progress import showing_progress
from featsieve.results.bottleneck import Bottleneck
from featsieve.results.record import raise_warnings


def bottleneck_importance(
    X: Any,
    y: Any = None,
    *,
    model: Any = None,
    layer: Any = None,
    output: Any = None,
    fixed: Any = (),
    feature_axis: Any = None,
    published: bool = False,
    rebucket: bool = False,
    code_width: int = 32,
    feature_names: Sequence[str] | None = None,
    padding: str | None = "auto",
    groups: Any = None,
    time: Any = None,
    sample_weight: Any = None,
    task: str = "auto",
    device: str = "auto",
    random_state: Any = 0,
    verbose: bool = False,
) -> Bottleneck:
    """Rank features by how much of each can be rebuilt from a network's code.

    Noise gates on the inputs put a price on information, so the code keeps only what the
    prediction needs, at any width. Twins score alike, where perturbation credits only the one
    that the model happens to use.

    Parameters
    ----------
    X : frame, array, tensor or DataLoader, or for `model` a tuple or dict of them
    y : optional
        Needed to train the built-in network. With `model` it adds the model's score, and shuts out
        category codes whose effect it does not bear out.
    model : PyTorch module, or Keras model on the torch backend, optional
        Trained already, and left as found.
    layer : name or submodule, optional
        Where `model`'s code is read. By default its narrowest hidden layer.
    published : bool
        The method of Chu and colleagues exactly: no gates, ranked by the ratio of errors. It tells
        what the code holds, whether or not the prediction needs it.
    rebucket : bool
        The paper's second pass, for the built-in network: features that act in steps are replaced
        by their buckets, and it is trained again. Adds `rebucketed_importance` and
        `rebucketed_error`.
    code_width : int
        Of the built-in network.
    output, fixed, feature_axis, feature_names, padding, groups, time, sample_weight
        As in `perturbation_importance`.
    task, device, random_state, verbose
        As in `FeatureSieve`.

    Returns
    -------
    Bottleneck
        `importance` is the information kept, in bits; as published, 1 - `reconstruction_error`.
        `to_frame(by="bin")` has the error in each interval of each feature.

    Examples
    --------
    >>> import featsieve as fs
    >>> frame = fs.bottleneck_importance(X, y).to_frame()
    >>> frame.feature[frame.information > 0.1].tolist()
    ['dose', 'age']
    """
    if model is None and layer is not None:
        raise ValueError("layer names a layer of your own network. Give that as model.")
    if model is not None and rebucket:
        raise ValueError(
            "rebucket trains the network again, and yours is never trained here. Leave out model, "
            "or bucket the features at `bucket_edges` and train yours again."
        )
    if not (isinstance(code_width, int) and code_width >= 1):
        raise ValueError(f"code_width is {code_width!r}, but must be a whole number from 1.")
    metadata = RowMetadata(groups, time, sample_weight)
    seed = as_seed(random_state)
    if model is not None:
        naming = {
            "feature_axis": feature_axis,
            "feature_names": feature_names,
            "padding": padding,
            "fixed": fixed,
        }
        call = ModelCall(model, X, y, metadata, seed, naming, output)
        with showing_progress(verbose), model_context(call) as context:
            return raise_warnings(
                reconstruct_from_user_network(context, unwrapped(model), layer, published, task)
            )
    source = DataSource.of(
        X,
        y,
        metadata,
        options=TargetOptions(task),
        feature_axis=feature_axis,
        feature_names=feature_names,
        padding=padding,
        random_state=seed,
    )
    with showing_progress(verbose), repeatable():
        dataset = dataset_of(source)
        chosen_device = device_for(device, dataset.table)
        result = reconstruct_from_built_in_network(dataset, code_width, published, chosen_device)
        if rebucket:
            result = with_second_pass(result, dataset, code_width, chosen_device)
        return raise_warnings(result)
