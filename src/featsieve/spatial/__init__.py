"""Located, timed records as geohash images, and which of their features matter."""

from importlib.util import find_spec

if _missing := [name for name in ("shapely", "xarray") if find_spec(name) is None]:
    raise ModuleNotFoundError(
        f"featsieve.spatial needs {' and '.join(_missing)}. Install the `spatial` extra: "
        'pip install ".[spatial]" in a clone of featsieve.'
    )

from featsieve.spatial.embedding import embed
from featsieve.spatial.study.entry import importance

__all__ = ["embed", "importance"]
