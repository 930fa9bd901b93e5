"""The command that repeats a selection on a file."""

import sys
from dataclasses import replace
from pathlib import Path

import featsieve as fs
from featsieve.cli.options import DEFAULT_READING, Columns, Flag, Reading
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
    date_parts: Flag = False,
    sheet: str | None = None,
    reading: Reading = DEFAULT_READING,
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
    date_parts
        For each kept date, also write the parts that mattered, such as its weekday.
    sheet
        The sheet of a workbook.
    """
    from featsieve.cli.tables import read_options, with_date_parts
    from featsieve.data.transform import locate
    from featsieve.io.reading import open_table
    from featsieve.io.writing import write_table

    check_outputs([out], [selection, selection / "result.json", file])
    if file.suffix == ".json":
        raise ValueError(f"The selection comes first: featsieve apply {file} FILE --out FILE.")
    result = fs.load(selection)
    if not isinstance(result, fs.Selection):
        raise ValueError(f"{selection} is not a selection. Make one with `featsieve select`.")
    names = result.selected if n_features is None else result.top(n_features)
    source = open_table(file, read_options(reading, sheet), names)
    kept = locate(names, source.names, str(file))
    carried = find_columns(carry or (), source.names, "a column to carry")
    leading = [column for column in carried if column < min(kept, default=0)]  # Such as an id.
    if not (columns := list(dict.fromkeys([*leading, *kept, *carried]))):
        raise ValueError(f"{selection} keeps no features, so there is nothing to write.")
    rows = dict(zip(kept, (row for row in result.features if row.feature in names), strict=True))
    categories = {source.names[c]: "category" for c in kept if rows[c].type == "category"}
    source.options = replace(source.options, types=categories | dict(source.options.types))
    batches = source.batches(columns)
    if dates := {c: rows[c].date_parts for c in kept if date_parts and rows[c].date_parts}:
        batches = with_date_parts(batches, source, dates)
    n_rows = write_table(batches, source, out)
    n_columns = len(columns) + sum(map(len, dates.values()))
    size = f"{counted(n_rows, 'row')} and {counted(n_columns, 'column')}"
    print(printable(" ".join([f"Wrote {size} to {out}.", *source.notes])), file=sys.stderr)
