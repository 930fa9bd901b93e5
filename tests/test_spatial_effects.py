"""How much, where and when: planted effects, outlines and tiles."""

import io
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import geopandas
import numpy as np
import pandas as pd
import pytest
import shapely
from matplotlib.image import imsave
from planted import rows_of
from planted_maps import CELL, half_map, half_map_result

import featsieve as fs
from featsieve.spatial.basemap import Basemap
from featsieve.spatial.layout import Layout
from featsieve.spatial.records import read_records
from featsieve.spatial.study.dataset import AlignedData
from featsieve.spatial.study.effects import find_effects
from featsieve.spatial.study.regression import CalendarRegression, Observations, _calendar_terms

pytestmark = pytest.mark.xdist_group("half map")  # They share one study.


def effects_of(weather, counts, edges=()):
    weather = weather.assign(latitude=950.5 * CELL, longitude=0.0)
    records = [read_records(table, Layout({}), "table") for table in (weather, counts)]
    return find_effects(
        AlignedData.of(*records, 25, 0, ()), dict.fromkeys(records[0].values, edges)
    )


def test_an_effect_is_shown_where_and_when_it_acts(seed):
    result = half_map_result(seed)
    rain = result.to_frame(by="place").query("feature == 'rain'")
    assert rain.name.tolist() == [f"site {i}" for i in range(4)]
    assert rain.effect.tolist() == pytest.approx([-0.3, -0.3, 0, 0], abs=0.05)
    assert (rain.high[:2] < -0.2).all() and (rain.low[2:] > -0.08).all()
    wind = result.to_frame(by="period").query("feature == 'windy'").groupby("days").effect.mean()
    assert wind.tolist() == pytest.approx([0, -0.2], abs=0.05)


def test_a_rare_event_leads_twins_share_a_sentence_and_the_season_gets_no_credit(seed):
    result = half_map_result(seed)
    first, second, *_ = sentences = result.summary().findings
    assert first.startswith("When `storm` is 1, `bikes` is") and "lower" in first
    assert "`rain`" in second and "`rain_gauge`" in second
    assert sum("rain" in one for one in sentences) == 1
    assert not any("daylight" in one for one in sentences)
    assert result.contrasts[0].effect == pytest.approx(-0.6, abs=0.08)
    assert rows_of(result).importance.daylight < 0.05 < rows_of(result).importance[:2].max()


@pytest.mark.slow
def test_intervals_cover_no_effect_and_noise_seldom_gets_a_sentence():
    found = [
        next(one for one in effects_of(*half_map(seed, "11h")).contrasts if one.feature == "noise")
        for seed in range(100)
    ]
    assert sum(one.low < 0 < one.high for one in found) >= 87
    assert sum(one.size > 0 for one in found) <= 8


def test_a_companion_has_an_effect_alone_and_none_with_the_cause_held():
    weather, counts = half_map()
    rng = np.random.default_rng(1)
    weather["cloud"] = 1.0 * ((weather.rain > 0) | (rng.random(len(weather)) < 0.4))
    weather.loc[::50, ["cloud", "noise"]] = np.nan
    cloud = next(one for one in effects_of(weather, counts).contrasts if one.feature == "cloud")
    assert cloud.high < -0.02 and abs(cloud.effect_held) < 0.02


def test_a_large_effect_is_right_and_a_seasonal_feature_is_compared_within_its_season():
    weather, counts = half_map()
    swing = np.random.default_rng(2).normal(size=len(weather))
    weather = weather.assign(damp=4 * weather.daylight + 3 * swing, smog=np.roll(swing, 99))
    counts["bikes"] = counts.bikes * np.tile(np.exp(0.05 * weather.damp + weather.smog), 4)
    found = {one.feature: one for one in effects_of(weather, counts).contrasts}
    tenths_apart = 3.51  # Between the means of a normal's lowest and highest tenth.
    assert np.log1p(found["smog"].effect) == pytest.approx(tenths_apart, abs=0.25)
    assert np.log1p(found["damp"].effect_held) == pytest.approx(0.15 * tenths_apart, abs=0.15)
    assert found["damp"].high_values == "high for the time"


def test_a_gap_is_never_shown_as_a_reading():
    weather, counts = half_map()
    weather["gust"] = np.where(np.arange(len(weather)) % 10 < 3, 10 + 20 * weather.windy, np.nan)
    found = effects_of(weather, counts)
    assert {one.value for one in found.ranges if one.feature == "gust"} == {10, 30}
    gust = next(one for one in found.contrasts if one.feature == "gust")
    assert gust.filled == pytest.approx(0.7, abs=0.01)


def test_adjusting_equals_least_squares_on_the_whole_design():
    rng, times = np.random.default_rng(0), pd.date_range("2024", periods=300, freq="23h")
    rows, cells, weights = rng.integers(300, size=900), rng.integers(4, size=900), rng.random(900)
    design, y = (
        np.hstack([np.eye(4)[cells], _calendar_terms(times)[rows]]),
        rng.normal(size=(900, 1)),
    )
    root = np.sqrt(weights)[:, None]
    expected = y - design @ np.linalg.lstsq(root * design, root * y, rcond=1e-7)[0]
    assert CalendarRegression(Observations.of(times, rows, cells), weights).adjusted(
        y
    ) == pytest.approx(expected, abs=1e-4)


def test_geojson_opens_in_geopandas(tmp_path):
    result = half_map_result(0)
    result.to_geojson(tmp_path / "effects.geojson")
    cells, places = geopandas.read_file(tmp_path / "effects.geojson"), result.to_frame(by="place")
    assert cells.effect.tolist() == pytest.approx(places.effect.tolist())
    assert shapely.contains_xy(cells.geometry, places.longitude, places.latitude).all()
    assert shapely.area(cells.geometry.values[0]) == pytest.approx(CELL**2)


def test_an_outline_in_any_crs_is_saved_with_the_result(tmp_path):
    corners = (0, 950 * CELL, 2 * CELL, 951 * CELL)
    city = geopandas.GeoDataFrame(geometry=[shapely.box(*corners)], crs=4326)
    city.to_file(tmp_path / "city.geojson")
    for given in (city.to_crs(3857), tmp_path / "city.geojson"):
        result = Basemap.of(given).under(half_map_result(0))
        assert shapely.MultiLineString(result.outline).bounds == pytest.approx(corners, abs=1e-5)
    result.save(tmp_path / "result.json")
    assert fs.load(tmp_path) == result
    with pytest.raises(ValueError, match="basemap is not an outline"):
        Basemap.of(tmp_path / "absent.geojson")


@pytest.fixture
def tile_server(monkeypatch):
    """Its address, and the paths that were asked for. Those under /broken fail."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    imsave(tile := io.BytesIO(), np.full((256, 256, 3), 0.8), format="png")
    asked = []

    class Tiles(BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            self.send_response(500 if self.path.startswith("/broken") else 200)
            self.end_headers()
            self.wfile.write(tile.getvalue())

    with ThreadingHTTPServer(("127.0.0.1", 0), Tiles) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}", asked
        server.shutdown()


@pytest.mark.parametrize("folder", ["tiles", "broken"])
def test_tiles_are_fetched_only_for_the_report_and_may_fail(tile_server, folder, tmp_path):
    address, asked = tile_server
    result = Basemap.of(f"{address}/{folder}/{{z}}/{{x}}/{{y}}.png?key=secret").under(
        half_map_result(0)
    )
    assert "secret" not in repr(result) + result.to_json() and not asked
    page = result.to_html()
    assert 0 < len(asked) <= 25 and "secret" not in page
    assert ("data:image/jpeg" in page) == ("Tiles: 127.0.0.1" in page) == (folder == "tiles")
    assert ("could not be fetched" in page) == (folder == "broken")
    saved = json.loads(result.to_json())
    assert saved["tiles"] is None and saved["places"]
    (tmp_path / "result.json").write_text(json.dumps(saved | {"tiles": {"url": address}}))
    with pytest.raises(ValueError, match="is damaged"):
        fs.load(tmp_path)


@pytest.mark.slow
def test_the_command_buckets_a_step_and_draws_on_tiles(command, tile_server, tmp_path):
    rng, time = np.random.default_rng(0), pd.date_range("2024", periods=500, freq="h")
    rain, heat = (rng.random(500) < 0.4) * rng.exponential(2, 500), rng.normal(size=500)
    weather = pd.DataFrame({"time": time, "rain": rain, "heat": heat})
    bikes = 100 - 30 * (rain > 0) + 10 * heat + rng.normal(size=500)
    counts = pd.DataFrame({"time": time, "latitude": 1, "longitude": 1, "bikes": bikes})
    files, (address, asked) = (tmp_path / "weather.csv", tmp_path / "counts.csv"), tile_server
    for table, file in zip((weather, counts), files, strict=True):
        table.to_csv(file, index=False)
    options = "--rebucket", "--basemap", f"{address}/{{z}}/{{x}}/{{y}}.png", "--out", tmp_path
    assert command("spatial", *files, *options)[0] == 0
    assert asked and "data:image/jpeg" in (tmp_path / "report.html").read_text(encoding="utf-8")
    result = fs.load(tmp_path)
    rain = rows_of(result).loc["rain"]
    assert result.rebucketed == ("rain",) and rain.rebucketed_error < rain.reconstruction_error
    assert result.score_rebucketed.value > result.score.value - 0.03


def test_the_second_pass_buckets_a_step_in_a_table():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(3000, 3)), columns=["step", "line", "noise"])
    y = 2.0 * (X.step > 0) + X.line + 0.2 * rng.normal(size=3000)
    result = fs.bottleneck_importance(X, y, rebucket=True)
    step = rows_of(result).loc["step"]
    assert result.rebucketed == ("step",) and step.rebucketed_importance == pytest.approx(
        1, abs=0.1
    )
    assert result.score_rebucketed.value > result.score.value - 0.01
    assert "Second pass" in result.to_html()


def test_the_networks_buckets_refine_the_curves_and_change_no_effect():
    plain, refined = (effects_of(*half_map(), edges) for edges in ((), (0.5,)))
    assert len(refined.ranges) > len(plain.ranges) and refined.contrasts == plain.contrasts
