"""The command for data on a map."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

import featsieve as fs
from featsieve.cli.options import DEFAULT_READING, DEFAULT_RUN, Columns, Flag, Reading, Run, pairs
from featsieve.cli.terminal import deliver, source_note
from featsieve.data.output import check_outputs


def spatial(
    features: Path,
    target_file: Annotated[Path, Parameter(name="TARGET")],
    /,
    *,
    target: str | None = None,
    bits: int | None = None,
    history: int = 0,
    published: Flag = False,
    rebucket: Flag = False,
    basemap: str | None = None,
    step: str | None = None,
    change: Columns = None,
    reference: str | None = None,
    only: Columns = None,
    angle: Columns = None,
    ignore: Columns = None,
    column: Columns = None,
    time_zone: str | None = None,
    sheet: Columns = None,
    reading: Reading = DEFAULT_READING,
    run: Run = DEFAULT_RUN,
) -> None:
    """Rank located, timed features, such as weather, by what they say about a target on a map.

    Example: `featsieve spatial weather.csv counts.csv --change temperature=24h`

    Parameters
    ----------
    features
        Records with time, latitude and longitude (or geometry), and value columns.
    target_file
        Records of the target, in the same form.
    target
        The target's column, if its file has several.
    bits
        The geohash depth. By default one that suits the target's places.
    history
        How many earlier time steps the network also sees.
    published
        Use the paper's set-up exactly: no gates and no calendar.
    rebucket
        Train again with the features that act in steps replaced by their buckets.
    basemap
        Under the report's map: a GeoJSON outline, or tiles from `osm` or an address.
    step
        Round times up to this step, such as 1h.
    change
        COLUMN=PERIOD adds that column's change over the period. May be repeated.
    reference
        A column to divide the target by, as in speed over reference speed.
    only
        COLUMN=A,B keeps only the target's rows with those values. May be repeated.
    angle
        A column of directions in degrees, where its name does not say so. May be repeated.
    ignore
        A column to leave out. May be repeated.
    column
        ROLE=COLUMN names the time, latitude, longitude, geometry or weight column. Repeat it where
        the files differ, or to join a date and a time of day.
    time_zone
        The zone of times that have none, such as Europe/Paris.
    sheet
        The sheet of a workbook. Give it twice for the features' and then the target's.
    """
    from featsieve.cli.tables import read_pair

    files = [features, target_file]
    check_outputs(run.files, files)
    study = fs.spatial.importance  # Says at once if the extra is missing.
    tables = read_pair(files, reading, sheet or [])
    roles: dict[str, list[str]] = {}
    for role, name in pairs(column, "--column"):
        roles.setdefault(role, []).append(name)
    with run.working():
        result = study(
            *tables,
            target_column=target,
            bits=bits,
            history=history,
            published=published,
            rebucket=rebucket,
            basemap=basemap,
            step=step,
            changes=pairs(change, "--change"),
            reference=reference,
            only={name: values.split(",") for name, values in pairs(only, "--only")},
            angles=angle or (),
            ignore=ignore or (),
            columns=roles,
            time_zone=time_zone,
            **run.arguments,
        )
    read = zip(files, tables, strict=True)
    notes = [f"{file.name}: {note}" for file, table in read for note in table.attrs["notes"]]
    deliver(result, run, [*notes, source_note(files, ignore)])
