"""Find the inputs a model needs, with a reason for each and a held-out check."""

from importlib import import_module
from importlib.metadata import version
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from featsieve import spatial as spatial
    from featsieve.importance.bottleneck.entry import bottleneck_importance as bottleneck_importance
    from featsieve.importance.curves import response_curves as response_curves
    from featsieve.importance.perturbation.entry import (
        perturbation_importance as perturbation_importance,
    )
    from featsieve.io.reading import read_table as read_table
    from featsieve.results.record import DataWarning as DataWarning
    from featsieve.results.saved import load as load
    from featsieve.results.selection import Selection as Selection
    from featsieve.selection.featurex.image_map import featurex_map as featurex_map
    from featsieve.selection.featurex.rule import featurex_rule as featurex_rule
    from featsieve.selection.featurex.selector import FeatureX as FeatureX
    from featsieve.selection.sieve import FeatureSieve as FeatureSieve

# Imported on first use, so that `load` and the command's help do not wait for torch.
_HOMES = {
    "DataWarning": "results.record",
    "FeatureSieve": "selection.sieve",
    "FeatureX": "selection.featurex.selector",
    "featurex_map": "selection.featurex.image_map",
    "featurex_rule": "selection.featurex.rule",
    "bottleneck_importance": "importance.bottleneck.entry",
    "Selection": "results.selection",
    "load": "results.saved",
    "perturbation_importance": "importance.perturbation.entry",
    "read_table": "io.reading",
    "response_curves": "importance.curves",
}
__all__ = list(_HOMES)
__version__ = version("featsieve")


def __getattr__(name: str) -> Any:
    if name == "spatial":
        return import_module("featsieve.spatial")
    if name not in _HOMES:
        raise AttributeError(f"module 'featsieve' has no attribute {name!r}")
    return getattr(import_module(f"featsieve.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "spatial", "__version__"]
