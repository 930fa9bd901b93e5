"""The spatial study against planted maps."""

import json

import numpy as np
import pandas as pd
import pytest
import torch
from planted import rows_of
from planted_maps import CAUSES, CELL, planted_map

import featsieve as fs
from featsieve.nn.raster import RasterDecoder, RasterNetwork
from featsieve.spatial.layout import Layout
from featsieve.spatial.records import read_records
from featsieve.spatial.study.dataset import AlignedData
from featsieve.spatial.study.variables import TargetChoice


def dataset_of(features, target, changes=(), history=0):
    features, target = (read_records(table, Layout({}), "table") for table in (features, target))
    return AlignedData.of(features, target, 25, history, changes).fold(0)


def in_units(dataset, channel):
    scale = dataset.channels[channel]
    return scale.centre + scale.spread * dataset.images[dataset.lags[:, 0], channel]


def station(times, latitude=0.01, longitude=0.01, **values):
    return pd.DataFrame({"time": times, "latitude": latitude, "longitude": longitude, **values})


HOURS = pd.date_range("2024-01-01", periods=240, freq="h", tz="UTC")
TARGET = station(HOURS, count=np.arange(240) % 5)


@pytest.mark.slow
def test_causes_rank_above_decoys(seed):
    features, target = planted_map(seed)
    target.loc[target.latitude == target.latitude.max(), "speed"] = np.nan
    result = fs.spatial.importance(features, target, random_state=seed)
    rows = rows_of(result)
    assert rows.importance[CAUSES].min() > 0.1 > 0.03 > rows.importance.drop(CAUSES).max()
    assert abs(rows.reconstruction_error.local - rows.reconstruction_error.twin) < 0.1
    assert rows.tree.distant < 0.02 < rows.drop_channel.distant
    assert (
        result.score.low
        > result.score_own_cell.high
        > result.score_own_cell.low
        > result.score_calendar.high
    )
    assert rows.buckets.rain[0] == "0"
    assert list(result.to_frame(by="cell").coverage) == [1] * 48 + [0] * 8


@pytest.mark.slow
def test_history_finds_the_lag(seed):
    result = fs.spatial.importance(
        *planted_map(seed, 800, (4, 5), lag=2), history=3, random_state=seed
    )
    best = result.to_frame(by="lag").set_index("lag").groupby("feature").importance.idxmax()
    assert (best.local, best.distant) == (2, 0)


@pytest.mark.slow
def test_masked_cells_and_the_order_of_records_change_nothing():
    features, target = planted_map(n_times=200, shape=(2, 3))
    masked = target.index % 6 == 1
    plain = fs.spatial.importance(features, target[~masked], published=True)
    target = target.assign(weight=1.0 * ~masked, speed=target.speed.mask(masked, 1e9))
    assert fs.spatial.importance(features[::-1], target[::-1], published=True) == plain
    assert list(rows_of(plain).importance) == pytest.approx(1 - rows_of(plain).reconstruction_error)


@pytest.mark.parametrize("shape", [(17, 18), (1, 1), (2, 9), (4, 3)])
def test_the_network_fits_any_grid_and_has_the_published_shapes(shape):
    network, images = RasterNetwork(shape, 24, 1, 0), torch.ones(2, 1, 24, *shape)
    code = network.encoder(images)
    assert network(images, None).shape == (2, np.prod(shape))
    assert RasterDecoder(code, shape, 24, 0)(code, None).shape == (24, 1, 2 * np.prod(shape))
    if shape == (17, 18):
        assert (code.shape[2:], network.decoder.double_up(code).shape[2:]) == ((8, 8), (16, 16))
        assert network.decoder.fill_out.kernel_size == (2, 3)
        blocks = (network.encoder.first, network.encoder.second)
        assert [[c.kernel_size[0] for c in block] for block in blocks] == [[1, 3, 5], [3, 7]]


def test_readings_come_from_the_past_from_outside_the_grid_and_from_another_zone():
    weather = station(
        HOURS[2::3].tz_convert("Asia/Kolkata"), latitude=0.3, hour=np.arange(2, 240, 3)
    )
    dataset = dataset_of(weather.drop(index=range(40, 50)), TARGET)
    hours = HOURS.get_indexer(dataset.times)
    latest = np.where((hours > 119) & (hours < 152), 119, hours - (hours - 2) % 3)
    assert list(hours) == [*range(2, 128), *range(152, 240)]
    assert in_units(dataset, 0)[:, 0] == pytest.approx(latest, abs=1e-3)
    wave = station(HOURS, v=np.sin(np.arange(240)))
    dataset = dataset_of(wave, TARGET, [("v", "24h")])
    assert dataset.features == ("v", "v change 24h")
    assert in_units(dataset, 1)[24:, 0] == pytest.approx(wave.v.diff(24)[24:], abs=1e-5)


def test_cells_without_a_station_take_their_neighbours_values():
    west, east = (
        station(HOURS, longitude=0.01 + n * CELL, v=n + np.arange(240) % 2) for n in (0, 4)
    )
    dataset = dataset_of(
        pd.concat([west, east]), pd.concat([TARGET, TARGET.assign(longitude=east.longitude)])
    )
    assert in_units(dataset, 0)[0] == pytest.approx([0, 0.4, 2, 3.6, 4], abs=0.01)
    assert np.isnan(dataset.target[:, 1:4]).all()


def test_scaling_is_learned_from_training_times_and_rain_gets_an_indicator():
    rain = np.maximum(np.random.default_rng(0).normal(size=240) - 0.5, 0)
    dataset = dataset_of(station(HOURS, rain=rain, wind_direction=np.arange(240) * 1.5), TARGET)
    assert [(c.feature, c.is_indicator) for c in dataset.channels] == [
        ("rain", False),
        ("rain", True),
        *[("wind_direction", False)] * 2,
    ]
    rain[dataset.held_out] += 100
    again = dataset_of(station(HOURS, rain=rain), TARGET)
    assert again.channels[0] == dataset.channels[0]
    assert (again.images[dataset.held_out, 0] == 3).all()


def test_congestion_on_major_roads():
    roads = station(HOURS[:3], speed=[30, 20, 10], free=[60, 0, 50], road_class=[0, 1, 4])
    choice = TargetChoice(reference="free", only={"road_class": ["0", "1"]})
    found = choice(read_records(roads, Layout({}), "roads"), roads)
    np.testing.assert_array_equal(found.values["speed / free"], [0.5, np.nan, np.nan])


@pytest.mark.parametrize(
    ("features", "target", "message"),
    [
        (station(HOURS + pd.Timedelta("400D"), v=1), TARGET, "No overlap in time"),
        (station(HOURS - pd.Timedelta("400D"), v=1), TARGET, "No overlap in time"),
        (station(HOURS.tz_localize(None), v=1), TARGET, "target have a time zone"),
        (station(HOURS, latitude=48, v=1), TARGET, "swapped"),
        (station(HOURS, v=1), TARGET.assign(other=1), "Choose one with --target"),
        (station(HOURS, v=1), TARGET, "No feature changes"),
        (station(HOURS, v=1), TARGET.assign(count=3), "constant"),
    ],
)
def test_bad_input(features, target, message):
    with pytest.raises(ValueError, match=message):
        fs.spatial.importance(features, target)


@pytest.mark.slow
def test_command_on_paris(command, real_data, tmp_path):
    files = [real_data / "spatial" / "paris_bikes" / f"{n}.parquet" for n in ("features", "target")]
    code, out, _ = command(
        "spatial", *files, "--bits=27", "--change=temperature_c=24h", "--json", "--out", tmp_path
    )
    content = json.loads(out)
    assert (code, len(content["features"]), content["believable"]) == (0, 22, True)
    assert "Which way, and how far" in (tmp_path / "report.html").read_text()


def test_an_old_reading_of_a_fast_feature_fades_to_the_mean():
    gusts = np.random.default_rng(0).normal(size=240)
    gusts[100:102] = 2.5, np.nan
    filled = in_units(dataset_of(station(HOURS, gusts=gusts), TARGET), 0)[100:102, 0]
    assert filled == pytest.approx([2.5, 0], abs=0.6)
