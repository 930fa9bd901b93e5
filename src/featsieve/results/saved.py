"""Opening saved results."""

from pathlib import Path
from typing import Any

import msgspec

from featsieve.data.output import PathLike
from featsieve.results.bottleneck import Bottleneck
from featsieve.results.featurex import ChannelMap, PublishedSelection
from featsieve.results.importance import Curves, Importance
from featsieve.results.record import FORMAT_VERSION, Result
from featsieve.results.selection import Selection
from featsieve.results.spatial import SpatialImportance

KINDS: dict[str, type[Result]] = {
    kind.kind: kind
    for kind in (
        Selection,
        PublishedSelection,
        ChannelMap,
        Importance,
        Curves,
        Bottleneck,
        SpatialImportance,
    )
}


class _Header(msgspec.Struct):
    format_version: int
    kind: str = ""


def load(path: PathLike) -> Any:
    """Open a result that `save` or the command wrote.

    Parameters
    ----------
    path : path
        A JSON file, or a folder that holds `result.json`.

    Returns
    -------
    The same kind of result as was saved. A selection also has `transform`.

    Examples
    --------
    >>> import featsieve as fs
    >>> fs.FeatureSieve().fit(X, y).result_.save(folder / "result.json")
    >>> fs.load(folder / "result.json").selected
    ('dose', 'age')
    """
    file = Path(path) / "result.json" if Path(path).is_dir() else Path(path)
    try:
        content = file.read_bytes()
        header = msgspec.json.decode(content, type=_Header)
        if header.format_version > FORMAT_VERSION:
            raise ValueError(
                f"{file} has format version {header.format_version}, from a newer featsieve; this "
                f"one reads up to version {FORMAT_VERSION}. Upgrade featsieve."
            )
        if header.kind not in KINDS:
            raise msgspec.DecodeError(f"unknown kind {header.kind!r}")
        return msgspec.json.decode(content, type=KINDS[header.kind])
    except OSError as error:
        raise ValueError(f"Cannot read {file}: {error.strerror}. Check the path.") from error
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise ValueError(
            f"{file} is damaged, or is not a featsieve result ({error}). "
            "Use the result.json that featsieve wrote, or make it again."
        ) from error
