"""Embedding against pygeohash and shapely."""

import subprocess
import sys

import dask.dataframe as dd
import geopandas
import numpy as np
import pandas as pd
import pygeohash
import pytest
import shapely
import xarray
from hypothesis import example, given, settings
from hypothesis import strategies as st
from planted_maps import CELL

import featsieve as fs
from featsieve.spatial.geohash import Depth
from featsieve.spatial.places import Shapes

NOON = pd.Timestamp("2024-05-01 12:00")


def records(**columns):
    return pd.DataFrame({"time": NOON} | columns)


@settings(derandomize=True, deadline=None, max_examples=200)
@given(st.floats(-90, 90), st.floats(-180, 180), st.integers(1, 12))
@example(0, 0, 5)
@example(-1e-300, -1e-300, 5)
@example(90, 180, 3)
@example(-90, -180, 3)
def test_cells_agree_with_pygeohash(latitude, longitude, characters):
    images = fs.spatial.embed(
        records(latitude=[latitude], longitude=longitude, v=1), bits=5 * characters
    )
    expected = pygeohash.encode(latitude, longitude, characters)
    assert images.geohash.item() == expected
    centre = pygeohash.decode_exactly(expected)[:2]
    assert (images.latitude.item(), images.longitude.item()) == pytest.approx(centre, abs=1e-12)


@settings(derandomize=True, deadline=None)
@given(st.floats(-90, 90), st.floats(-180, 180), st.integers(1, 59))
def test_any_depth_is_a_prefix_of_the_full_geohash(latitude, longitude, bits):
    def as_bits(geohash):
        letters, _, spare = geohash.partition("+")
        return (
            "".join(f"{'0123456789bcdefghjkmnpqrstuvwxyz'.index(c):05b}" for c in letters) + spare
        )

    found = fs.spatial.embed(records(latitude=[latitude], longitude=longitude, v=1), bits=bits)
    assert (
        as_bits(found.geohash.item()) == as_bits(pygeohash.encode(latitude, longitude, 12))[:bits]
    )


@pytest.mark.parametrize("meridian", [0, 180])
def test_a_small_area_stays_small_across_any_line(meridian):
    longitude = (np.array([-0.01, 0.01, 0.05]) + meridian + 180) % 360 - 180
    latitude = [-0.01, 0.01, 0.01]
    images = fs.spatial.embed(records(latitude=latitude, longitude=longitude, v=[1, 2, 3]), bits=25)
    np.testing.assert_array_equal(images[0, ..., 0], [[1, np.nan, np.nan], [np.nan, 2, 3]])
    assert images.geohash[1, 2] == pygeohash.encode(latitude[2], longitude[2], 5)
    line = f"LINESTRING ({longitude[0]} 0.01, {longitude[2]} 0.01)"
    assert fs.spatial.embed(records(geometry=[line], v=1), bits=25).shape == (1, 1, 3, 1)


def test_weighted_means_angles_steps_and_zones():
    time = pd.to_datetime(["2024-05-01 11:10", "2024-05-01 11:50", "2024-05-01 12:00"]).tz_localize(
        "Asia/Tokyo"
    )
    table = records(
        time=time, lat=35, lon=139, weight=[1, 3, 1], v=[10, 20, np.nan], wind_dir=[350, 0, 10]
    )
    images = fs.spatial.embed(
        table.rename(columns={"time": "at"}), step="1h", columns={"time": "at"}
    )
    assert images.dims == ("time", "latitude", "longitude", "feature")
    assert images.to_numpy().ravel() == pytest.approx([17.5, 0])
    assert images.time.to_numpy()[0] == np.datetime64("2024-05-01T03:00")


def test_lines_count_by_their_length_in_each_cell():
    long = shapely.LineString([(0.25 * CELL, 0.01), (1.5 * CELL, 0.01)])
    short = shapely.MultiLineString(
        [[(0.01, 0.01), (0.01, 0.01 + CELL / 4)], [(0.1, 0.01), (0.11, 0.01)]]
    )
    for geometry in ([long, short], [long.wkt, short.wkt]):
        images = fs.spatial.embed(records(geometry=geometry, speed=[40, 80]), bits=25)
        assert images.to_numpy().ravel() == pytest.approx([50, 40, 80])


@pytest.mark.parametrize("bits", [25, 28, 30])
def test_segment_weights_agree_with_shapely(real_data, bits):
    table = pd.read_parquet(real_data / "spatial" / "chicago_segments" / "target.parquet")
    depth, places = Depth(bits), Shapes.of_geometry(table.geometry, "target")
    footprint = places.footprint(depth)
    y, x = depth.centres(footprint.rows, footprint.columns)
    boxes = shapely.box(
        x - depth.width / 2, y - depth.height / 2, x + depth.width / 2, y + depth.height / 2
    )
    lines = shapely.from_wkt(table.geometry.to_numpy())
    line, box = shapely.STRtree(boxes).query(lines)
    lengths = np.zeros((len(lines), len(boxes)))
    pieces = shapely.intersection(lines[line], boxes[box])
    lengths[line, box] = (
        geopandas.GeoSeries(pieces, crs=4326).to_crs(26916).length
    )  # UTM, in metres.
    np.testing.assert_allclose(
        footprint.spread.toarray()[places.of_record] * 1000 * depth.height_km,
        lengths,
        rtol=0.005,
        atol=0.01,
    )
    known = table.speed_mph.notna().to_numpy()
    means = fs.spatial.embed(table, bits=bits).to_numpy()
    with np.errstate(invalid="ignore"):
        expected = (
            table.speed_mph[known].to_numpy(float) @ lengths[known] / lengths[known].sum(axis=0)
        )
    np.testing.assert_allclose(means[~np.isnan(means)], expected[~np.isnan(expected)], rtol=0.002)


def test_the_chosen_depth_separates_the_places(caplog):
    north, east = np.mgrid[:17, :18].reshape(2, -1) * CELL + CELL / 2
    images = fs.spatial.embed(records(latitude=north + 950 * CELL, longitude=east, v=1.0))
    assert (images.attrs["bits"], images.shape) == (25, (1, 17, 18, 1))
    assert "25 bits" in caplog.text


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        (
            {"latitude": [10, 11, 12, 13, 95], "longitude": 5},
            r"row 5 .*latitude is out of range \(",
        ),
        ({"latitude": [116.4, 116.5], "longitude": 39.9}, "swapped"),
        ({"latitude": [5_411_000], "longitude": 452_000}, "projected"),
        ({"latitude": [1, None], "longitude": 5}, "row 2 .*missing"),
        ({"geometry": ["POINT (1 2)", "LINESTRING (1 2"]}, "invalid geometry in row 2"),
        ({"geometry": ["GEOMETRYCOLLECTION (POINT (0 0))"]}, "invalid geometry in row 1"),
        ({"latitude": [0, 40], "longitude": [0, 40]}, r"too large .* bits=29 or fewer"),
        ({"latitude": [1]}, "needs `time`"),
        ({"latitude": [1], "longitude": 1, "time": "soon"}, "should hold numbers, or dates"),
        ({"latitude": [1], "longitude": 1, "weight": -1}, "negative"),
    ],
)
def test_bad_input(columns, message):
    with pytest.raises(ValueError, match=message):
        fs.spatial.embed(records(**columns, v=1), bits=40)


def test_without_the_extra_the_error_says_how_to_install_it():
    code = "import sys; sys.modules['xarray'] = None; import featsieve; featsieve.spatial"
    stopped = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert 'pip install ".[spatial]"' in stopped.stderr


def test_polygons_count_by_area_and_a_geodataframe_may_have_any_crs():
    wide, small = shapely.box(0, 0, 2 * CELL, CELL), shapely.box(0, 0, CELL / 2, CELL / 2)
    table = records(geometry=[wide, small], v=[10, 60])
    assert fs.spatial.embed(table, bits=25).to_numpy().ravel() == pytest.approx([20, 10])
    projected = geopandas.GeoDataFrame(table, crs=4326).to_crs(3857).rename_geometry("zone")
    found = fs.spatial.embed(projected, bits=25).to_numpy()
    assert found[~np.isnan(found)] == pytest.approx([20, 10])


def test_lines_are_weighed_in_metres():
    lines = ["LINESTRING (10.02 60.01, 10.04 60.01)", "LINESTRING (10.03 60.005, 10.03 60.015)"]
    images = fs.spatial.embed(records(geometry=lines, speed=[0, 100]), bits=20)
    assert images.item() == pytest.approx(50, abs=0.1)


def test_a_gridded_dataset_gives_what_its_records_do():
    axes = {"valid_time": pd.date_range("2024", periods=3), "lat": [2, 1], "lon": [5, 6, 7]}
    grid = xarray.DataArray(np.arange(18.0).reshape(3, 2, 3), axes).to_dataset(name="heat")
    expected = fs.spatial.embed(grid.to_dataframe().reset_index(), bits=16)
    assert fs.spatial.embed(grid.assign(crs=0).assign_coords(number=0), bits=16).identical(expected)
    with pytest.raises(ValueError, match="sel"):
        fs.spatial.embed(grid.expand_dims(level=[850, 500]))


@pytest.mark.parametrize("step", ["7D", "5h", "2h"])
@pytest.mark.parametrize("zone", [None, "America/Santiago"])
def test_partitions_and_a_store_change_nothing(step, zone, tmp_path):
    time = pd.date_range("2023-08-25", periods=500, freq="h", tz=zone)
    table = records(time=time, latitude=1, longitude=1, wind_dir=np.arange(500) % 90)
    parts = dd.from_pandas(table, npartitions=3)
    found = fs.spatial.embed(parts, bits=20, step=step, store=tmp_path / "s.zarr")
    whole = fs.spatial.embed(table, bits=20, step=step)
    xarray.testing.assert_allclose(found.compute(), whole)
    assert xarray.open_zarr(tmp_path / "s.zarr")["images"].attrs == whole.attrs
