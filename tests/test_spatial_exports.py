"""Weather and counts as people really export them."""

import json

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from planted import rows_of

import featsieve as fs

pytestmark = pytest.mark.usefixtures("brief_training")

HOURS = pd.date_range("2024-10-20", periods=400, freq="h", unit="us")
PLACE = {"latitude": 48.86, "longitude": 2.35}


@pytest.fixture(scope="module")
def clean():
    rng = np.random.default_rng(0)
    rain = (rng.random(400) < 0.3) * rng.uniform(1, 5, 400).round(1)
    weather = pd.DataFrame({"time": HOURS, **PLACE, "rain": rain, "wind": rng.normal(size=400)})
    bikes = 100 - 40 * (rain > 0) + rng.integers(-3, 4, 400)
    counts = pd.DataFrame({"time": HOURS, **PLACE, "bikes": bikes})
    return weather, counts, fs.spatial.importance(weather, counts)


def split_time(table, **parts):
    return table.drop(columns="time").assign(**parts)


EXPORTS = {
    "date and hour": lambda t: split_time(t, Date=HOURS.normalize(), Hour=HOURS.hour),
    "date and time": lambda t: split_time(t, date=HOURS.strftime("%F"), time=HOURS.strftime("%R")),
    "parts": lambda t: split_time(t, year=2024, month=HOURS.month, day=HOURS.day, hour=HOURS.hour),
    "repeated parts": lambda t: t.assign(month=HOURS.month, day=HOURS.day, hour=HOURS.hour),
    "am and pm": lambda t: split_time(t, date=HOURS.normalize(), time=HOURS.strftime("%I:%M %p")),
    "row numbers": lambda t: t.assign(**{"Unnamed: 0": range(400)}),
    "an index with gaps": lambda t: t.assign(index=range(0, 1200, 3)),
    "no place": lambda t: t.drop(columns=list(PLACE)),
}


@pytest.mark.parametrize("export", EXPORTS)
@pytest.mark.slow
def test_same_answer_as_from_the_clean_table(clean, export):
    weather, counts, expected = clean
    assert fs.spatial.importance(EXPORTS[export](weather), counts).features == expected.features


def test_the_effect_has_its_direction_and_size(clean):
    effects = clean[2].to_frame(by="effect").query("feature == 'rain'")
    dry, wet = effects.iloc[0], effects.iloc[-1]
    assert (dry.value, dry.share) == (0, pytest.approx(0.7, abs=0.05))
    assert (1 + wet.change) / (1 + dry.change) == pytest.approx(0.6, abs=0.05)
    assert "only 17 days" in repr(clean[2])


@pytest.mark.slow
def test_a_code_for_missing_is_no_reading(clean):
    weather, counts, _ = clean
    coded, empty = (
        fs.spatial.importance(weather.assign(wind=weather.wind.mask(HOURS.hour == 3, mark)), counts)
        for mark in (-9999, np.nan)
    )
    assert coded.features == empty.features
    assert "Took -9999 in `wind` for a missing value." in coded.notes


def test_weather_in_words_is_a_feature_but_a_name_is_not(clean):
    weather, counts, _ = clean
    sky = np.where(weather.rain > 0, "wet", np.where(HOURS.hour % 5 > 1, "clear", "grey"))
    worded = weather.drop(columns="rain").assign(sky=sky, station="Orly")
    found = fs.spatial.importance(worded, counts)
    assert list(rows_of(found).importance > 0.3) == [False, True]
    by_level = found.to_frame(by="effect").dropna(subset="level").set_index("level").change
    assert by_level.wet < -0.2 < 0 < min(by_level.clear, by_level.grey)


@pytest.mark.parametrize(
    ("container", "options"),
    [
        (pd.DataFrame, {}),
        (pd.DataFrame, {"step": "1D", "time_zone": "America/Santiago"}),  # Skips a midnight.
        pytest.param(fs.spatial.embed, {}, marks=pytest.mark.slow),
        pytest.param(lambda table: dd.from_pandas(table, 3), {}, marks=pytest.mark.slow),
    ],
)
@pytest.mark.slow
def test_a_daily_total_gets_the_weather_of_its_own_day(container, options):
    rng = np.random.default_rng(0)
    hours = pd.date_range("2024-03-01", periods=200 * 24, freq="h")
    weather = pd.DataFrame({"time": hours, **PLACE, "sun": rng.normal(size=len(hours))})
    daily = weather.resample("D", on="time").mean().reset_index()
    counts = daily.drop(columns="sun").assign(bikes=100 + 50 * daily.sun)
    found = fs.spatial.importance(weather, container(counts), **options)
    assert found.score.value == pytest.approx(
        fs.spatial.importance(daily, counts).score.value, 5e-3
    )
    assert found.score.low > 0.7


@pytest.mark.slow
def test_one_workbook_with_its_own_names_and_local_time(clean, command, tmp_path):
    weather, counts, _ = clean
    utc = HOURS.tz_localize("UTC")
    local = utc.tz_convert("Europe/Paris").tz_localize(None)  # Clocks go back on 27 October.
    with pd.ExcelWriter(book := tmp_path / "book.xlsx", engine="xlsxwriter") as sheets:
        split_time(weather, Observed=utc.map(str)).to_excel(sheets, sheet_name="Sky", index=False)
        counted = split_time(counts, Counted=local, counter_id=7)
        counted.to_excel(sheets, sheet_name="Bikes", index=False)
    options = "--sheet Sky --sheet Bikes --column time=Observed --column time=Counted --json"
    arguments = ["spatial", book, book, *options.split(), "--out", tmp_path]
    assert "--time-zone" in command(*arguments)[2]
    content = json.loads(command(*arguments, "--time-zone", "Europe/Paris")[1])
    assert (content["setting"]["n_rows"], content["score"]["low"] > 0.8) == (399, True)


def test_minutes_count_and_a_measured_hour_is_no_time():
    moments = pd.date_range("2024-01-01", periods=12, freq="10min")
    parts = {"y": 2024, "m": 1, "d": 1, "h": moments.hour, "min": moments.minute}
    images = fs.spatial.embed(pd.DataFrame(parts | PLACE | {"v": 1}), columns={"time": list(parts)})
    assert list(images.time.to_numpy()) == list(moments)
    days = pd.DataFrame({"date": pd.date_range("2024-01-01", periods=3), "hour": [7, None, 9]})
    assert list(fs.spatial.embed(days.assign(**PLACE)).feature) == ["hour"]
    with pytest.raises(ValueError, match="Cannot make times from `date` and `at`"):
        fs.spatial.embed(days.assign(**PLACE, at=830), columns={"time": ["date", "at"]})


def test_days_stay_days_when_the_clocks_change(clean):
    images = fs.spatial.embed(clean[1], step="1D", time_zone="Europe/Paris")
    assert images.indexes["time"].tz_localize("UTC").tz_convert("Europe/Paris").is_normalized


def test_a_short_last_part_that_counts_up_is_no_row_number(clean):
    weather, counts, _ = clean
    weather = weather.assign(wind=[*weather.wind[:-3], 3, 4, 5])
    parts = dd.concat([dd.from_pandas(weather[:-3], 1), dd.from_pandas(weather[-3:], 1)])
    assert list(rows_of(fs.spatial.importance(parts, counts)).index) == ["rain", "wind"]


def test_a_rare_amount_is_named_as_it_is(clean):
    weather, counts, _ = clean
    is_storm = HOURS.hour + HOURS.day == 30
    found = fs.spatial.importance(weather.assign(rain=20 * is_storm), counts).to_frame(by="effect")
    assert list(found.query("feature == 'rain'").value) == [0, 20]


def test_a_series_with_no_place_may_repeat_an_hour(clean):
    weather, counts, _ = clean
    twice = pd.concat([weather, weather[5:6]]).drop(columns=list(PLACE))
    assert rows_of(fs.spatial.importance(twice, counts)).importance.idxmax() == "rain"


@pytest.mark.slow
def test_mixed_offsets_give_local_hours_and_another_zones_hour_is_no_feature(clean):
    weather, counts, _ = clean
    local = HOURS.tz_localize("UTC").tz_convert("Europe/Paris")  # Clocks go back among them.
    expected = fs.spatial.importance(weather.assign(time=local), counts.assign(time=local))
    found = fs.spatial.importance(
        weather.assign(time=local.tz_convert("UTC"), hour=local.hour),
        counts.assign(time=local.astype(str)),
    )
    assert (found.features, found.periods) == (expected.features, expected.periods)


def test_weather_in_utc_leaves_the_target_its_local_hours(clean):
    weather, counts, _ = clean
    local = HOURS.tz_localize("UTC").tz_convert("Asia/Shanghai")
    found = fs.spatial.importance(weather, counts.assign(time=local), time_zone="UTC")
    assert found.contrasts[0].effect == pytest.approx(-0.4, abs=0.03) and not found.in_utc


@pytest.mark.slow
def test_the_command_reads_local_hours_from_mixed_offsets(clean, command, tmp_path):
    weather, counts, _ = clean
    local = HOURS.tz_localize("UTC").tz_convert("Europe/Paris")
    files = tmp_path / "weather.csv", tmp_path / "counts.csv"
    weather.assign(time=local.tz_convert("UTC")).to_csv(files[0], index=False)
    counts.assign(time=local.strftime("%d/%m/%Y %H:%M %z")).to_csv(files[1], index=False)
    assert command("spatial", *files, "--out", tmp_path / "out")[0] == 0
    found = fs.load(tmp_path / "out")
    expected = fs.spatial.importance(weather.assign(time=local), counts.assign(time=local))
    assert found.periods == expected.periods and not found.in_utc
