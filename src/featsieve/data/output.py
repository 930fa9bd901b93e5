"""Writing files whole or not at all."""

import os
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

PathLike = str | os.PathLike[str]


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """A scratch path that takes the place of `path` only if the block succeeds."""
    target = Path(path).resolve()
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=target.parent, prefix=".featsieve-") as folder:
            scratch = Path(folder) / target.name
            yield scratch
            scratch.replace(target)
    except OSError as error:
        if error.errno is None:  # From an inner block, which has named its own path.
            raise
        raise type(error)(f"Cannot write {path}: {os.strerror(error.errno)}.") from error


def check_outputs(outputs: Iterable[Path], inputs: Iterable[Path]) -> None:
    """Refuse, before any work is done, outputs that would harm an input or cannot be written."""
    sources = [source for source in inputs if source.exists()]
    for output in outputs:
        if output.exists() and any(output.samefile(source) for source in sources):
            raise ValueError(f"Writing {output} would overwrite an input. Choose another --out.")
        if output.is_dir():
            raise ValueError(f"{output} is a folder, where a file must go. Choose another --out.")
        if blocker := next((parent for parent in output.parents if parent.is_file()), None):
            raise ValueError(f"{blocker} is a file, where a folder must go. Choose another --out.")
