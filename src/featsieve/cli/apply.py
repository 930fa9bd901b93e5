"""The command that repeats a selection on a file."""

import sys
from pathlib import Path

import featsieve as fs
from featsieve.cli.options import Columns
from featsieve.data.names import counted, find_columns
from featsieve.data.output import check_outputs
from featsieve.report.text import printable


def apply(
    selection: Path,
    file: Path,
    /,
    *,
    out: Path,
    carry: Columns = None,
    n_features: int | None = None,
    sheet: str | None = None,
) -> None:
    """Copy the kept columns of a file into a new file, with their values as they were.

    Example: `featsieve apply featsieve-output/result.json new.csv --out slim.csv --carry id`

    Parameters
    ----------
    selection
        The result.json of `featsieve select`.
    file
        CSV, TSV, Parquet or xlsx.
    out
        The file to write; its ending gives the format.
    carry
        Another column to copy, such as the target or an id. May be repeated.
    n_features
        Copy the best this many, in place of those that were kept.
    sheet
        The sheet of a workbook.
    """
    from featsieve.data.columns import locate
    from featsieve.data.files.reading import open_table
    from featsieve.data.files.writing import copy_columns

    check_outputs([out], [selection, selection / "result.json", file])
    if file.suffix == ".json":
        raise ValueError(f"The selection comes first: featsieve apply {file} FILE --out FILE.")
    result = fs.load(selection)
    if not isinstance(result, fs.Selection):
        raise ValueError(f"{selection} is not a selection. Make one with `featsieve select`.")
    names = result.selected if n_features is None else result.top(n_features)
    source = open_table(file, sheet, names)
    kept = locate(names, source.names, str(file))
    carried = find_columns(carry or (), source.names, "a column to carry")
    leading = [column for column in carried if column < min(kept, default=0)]  # Such as an id.
    if not (columns := list(dict.fromkeys([*leading, *kept, *carried]))):
        raise ValueError(f"{selection} keeps no features, so there is nothing to write.")
    n_rows = copy_columns(source, columns, out)
    size = f"{counted(n_rows, 'row')} and {counted(len(columns), 'column')}"
    print(printable(" ".join([f"Wrote {size} to {out}.", *source.notes])), file=sys.stderr)
