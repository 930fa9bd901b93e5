"""Results: saving, opening, showing, and writing safely."""

import dataclasses
import errno
import json
from pathlib import Path
from xml.etree import ElementTree

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from planted import simple_table
from results import HOSTILE, KINDS, result_of

import featsieve as fs
from featsieve.report import plots

pytestmark = pytest.mark.usefixtures("brief_training")

SAVED = Path(__file__).parent / "saved"


@pytest.mark.parametrize("kind", KINDS)
def test_round_trip_and_names_stay_text(kind, tmp_path):
    result = result_of(kind, HOSTILE)
    result.save(tmp_path / "r.json")
    assert fs.load(tmp_path / "r.json") == result
    content = json.loads((tmp_path / "r.json").read_text(), parse_constant=pytest.fail)
    assert list(content["features"][0]) == list(result.to_frame())
    with pytest.raises(dataclasses.FrozenInstanceError):
        result.notes = ()
    page = result.to_html()
    assert (page.count("<script"), page.count("<img")) == (1, 0)
    assert result._repr_html_().count("<") == 2
    assert result.plot().axes
    if kind != "channel_map":
        charts = [section.chart for section in result.summary().sections if section.chart]
        drawing = ElementTree.fromstring(plots.svg(charts[kind in ("selection", "spatial")]))
        assert HOSTILE[1] in "".join(drawing.itertext())


@pytest.mark.parametrize(
    "file", sorted(SAVED.glob("*/*.json")), ids=lambda file: f"{file.parent.name}/{file.stem}"
)
def test_results_saved_by_earlier_versions_open_whole(file):
    def holds(new, old):
        if isinstance(old, dict):
            return all(
                holds(new[key], value) for key, value in old.items() if key != "format_version"
            )
        return (
            len(new) == len(old) and all(map(holds, new, old, strict=False))
            if isinstance(old, list)
            else new == old
        )

    result = fs.load(file)
    assert holds(json.loads(result.to_json()), json.loads(file.read_text()))
    assert "<svg" in result.to_html()


def test_each_kind_has_a_saved_fixture():
    assert {file.stem for file in SAVED.glob("*/*.json")} == set(KINDS)


@settings(derandomize=True, deadline=None, max_examples=40)
@given(st.text(), st.none() | st.floats(allow_nan=False, allow_infinity=False))
def test_any_text_and_number_survives_saving(tmp_path_factory, text, number):
    result, path = fs.load(SAVED / "1" / "selection.json"), tmp_path_factory.mktemp("r") / "r.json"
    row = dataclasses.replace(result.features[0], feature=text, kept=True, contribution=number)
    result = dataclasses.replace(result, features=(row,), selected=(text,), notes=(text,))
    result.save(path)
    assert fs.load(path) == result


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda text: text[:500], "damaged"),
        (lambda text: "[]", "damaged"),
        (lambda text: "[" * 100_000, "damaged"),
        (
            lambda text: text.replace('"kept": true', '"kept": "yes"'),
            r"damaged.*features\[\d\].kept",
        ),
        (lambda text: text.replace('"kept": true', '"kept": false'), "does not match"),
        (lambda text: text.replace('"selection"', '"other"'), "unknown kind"),
        (
            lambda text: text.replace('"format_version": 1', '"format_version": 99'),
            "newer featsieve",
        ),
    ],
)
def test_damaged_or_newer_results(tmp_path, damage, message):
    (tmp_path / "result.json").write_text(damage((SAVED / "1" / "selection.json").read_text()))
    with pytest.raises(ValueError, match=message):
        fs.load(tmp_path)


def test_names_stay_text_in_the_terminal(command, tmp_path):
    X, y = simple_table(n_noise=0)
    X.set_axis([HOSTILE[2], "[/]"], axis=1).assign(y=y).to_csv(tmp_path / "t.csv", index=False)
    _, out, _ = command("select", tmp_path / "t.csv", "--target=y", "--out", tmp_path)
    assert r"[red]\x1b[2J{{7*7}}" in out
    assert "\x1b" not in out + command("select", tmp_path / "t.csv", "--target=z")[2]


@pytest.mark.parametrize(
    ("fault", "code"), [(KeyboardInterrupt(), 130), (OSError(errno.ENOSPC, "No space left"), 2)]
)
def test_a_failed_write_leaves_earlier_output_whole(command, tmp_path, monkeypatch, fault, code):
    X, y = simple_table()
    X.assign(y=y).to_csv(tmp_path / "t.csv", index=False)
    arguments = ["select", tmp_path / "t.csv", "--target=y", "--out", tmp_path]
    command(*arguments)
    before, write = {path: path.read_bytes() for path in tmp_path.iterdir()}, Path.write_text

    def half_write(path, text, **options):
        write(path, text[:100], **options)
        if path.suffix == ".json":
            raise fault

    monkeypatch.setattr(Path, "write_text", half_write)
    monkeypatch.setattr(
        "featsieve.io.writing._write_text",
        lambda *_: half_write(tmp_path.parent / "x.json", ""),
    )
    assert command(*arguments, "--n-features=1")[0] == code
    assert command("apply", tmp_path, tmp_path / "t.csv", "--out", tmp_path / "slim.csv")[0] == code
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before
