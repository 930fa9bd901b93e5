"""The command, from arguments to files."""

import json
import subprocess
import sys

import pandas as pd
import pytest
from planted import simple_table

import featsieve as fs

WRITERS = {
    "csv": lambda frame, path: frame.to_csv(path, index=False),
    "tsv": lambda frame, path: frame.to_csv(path, index=False, sep="\t"),
    "parquet": lambda frame, path: frame.to_parquet(path),
    "xlsx": lambda frame, path: frame.to_excel(path, index=False, engine="xlsxwriter"),
}


@pytest.fixture
def table(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    X, y = simple_table()
    frame = X.assign(price=y).round(6)
    frame.to_csv("data.csv", index=False)
    return frame


def test_demo(command, tmp_path):
    code, out, _ = command("demo", "--out", tmp_path)
    assert code == 0
    assert "of 30 features" in out
    assert "binary classification" in out
    assert len(out.splitlines()) <= 24
    assert fs.load(tmp_path / "result.json").score.value > 0.98


@pytest.mark.parametrize("ending", WRITERS)
def test_select_then_apply(command, table, tmp_path, ending):
    WRITERS[ending](table, f"data.{ending}")
    code, out, err = command(
        "select", f"data.{ending}", "--target", " Price", "--out", "o", "--json"
    )
    content = json.loads(out)
    assert (code, content["format_version"], content["selected"]) == (0, 1, ["a", "b"])
    assert [row["feature"] for row in content["features"]] == list(table)[:-1]
    assert "Kept 2 of 5 features." in err
    assert "<h1>Kept 2 of 5 features.</h1>" in (tmp_path / "o/report.html").read_text()
    arguments = ["o/result.json", f"data.{ending}", "--out", f"slim.{ending}", "--carry", "price"]
    assert command("apply", *arguments)[0] == 0
    pd.testing.assert_frame_equal(fs.read_table(f"slim.{ending}"), table[["a", "b", "price"]])


def test_roles_and_options(command, table):
    table.assign(who=table.index // 5, when=table.index, mass=2).to_csv("data.csv", index=False)
    options = "--group who --time when --weight mass --ignore noise0 --keep noise1 --n-features 2"
    content = json.loads(
        command("select", "data.csv", "--target=price", "--json", *options.split())[1]
    )
    assert [row["feature"] for row in content["features"]] == ["a", "b", "noise1", "noise2", "when"]
    assert content["selected"] == ["a", "noise1"]
    assert content["setting"]["validation"] == "5 folds forward in time, on unseen groups"


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        (None, [], "There is no file"),
        ("", [], "is empty"),
        ("\n\n", [], "is empty"),
        ("a,y\n", [], "no rows"),
        ("a,yy\n1,2\n", [], "Did you mean `yy`?"),
        ("a,y\n1,2\n2,3\n", [], "Too few rows"),
        ("a,y\n" + "1,2\n3,2\n" * 10, [], "constant"),
        ("a,y\n" + "1,x\n3,\n" * 10, [], "empty, or a mark such as NA, in 10"),
        ("a,a,y\n1,2,3\n", [], "duplicate column names: `a`"),
        ("y\n1\n2\n", [], "no columns left"),
        ("a,y\n1,2\n", ["--n-features", "many"], "many"),
        ("a,y\n1,2\n", ["--colour"], "--colour"),
    ],
)
def test_bad_input_exits_2_and_writes_nothing(command, tmp_path, content, options, message):
    if content is not None:
        (tmp_path / "in.csv").write_text(content)
    code, out, err = command(
        "select", tmp_path / "in.csv", "--target=y", "--out", tmp_path / "o", *options
    )
    assert (code, out, len(err.splitlines())) == (2, "", 1)
    assert message in err
    assert not (tmp_path / "o").exists()


def test_apply_refuses_missing_columns_and_overwriting(command, table, tmp_path):
    command("select", "data.csv", "--target", "price", "--out", "o")
    table.drop(columns="b").to_csv("less.csv", index=False)
    (tmp_path / "link.csv").symlink_to("data.csv")
    before = {path: path.read_bytes() for path in tmp_path.rglob("*.*")}
    for file, out, message in [
        ("less.csv", "new.csv", "lacks `b`"),
        ("data.csv", "link.csv", "overwrite an input"),
        ("data.csv", "o/result.json", "overwrite an input"),
        ("data.csv", "new.docx", "Cannot tell the format"),
    ]:
        code, _, err = command("apply", "o/result.json", file, "--out", out)
        assert (code, message in err) == (2, True), err
    assert before == {path: path.read_bytes() for path in tmp_path.rglob("*.*")}


@pytest.mark.parametrize("arguments", ["--help", "apply o/result.json data.csv --out new.csv"])
def test_light_commands_import_no_torch(command, table, arguments):
    command("select", "data.csv", "--target", "price", "--out", "o")
    line = [sys.executable, "-X", "importtime", "-m", "featsieve", *arguments.split()]
    imports = subprocess.run(line, capture_output=True, text=True, check=True).stderr
    assert "featsieve.cli" in imports
    assert "torch" not in imports


@pytest.mark.parametrize(
    ("arguments", "kind"),
    [
        ("select --method featurex --network lstm", "featurex"),
        ("rank", "perturbation"),
        ("rank --method bottleneck", "bottleneck"),
        ("rank --method bottleneck --published", "bottleneck"),
    ],
)
def test_other_methods(command, table, arguments, kind):
    content = json.loads(command(*arguments.split(), "data.csv", "--target=price", "--json")[1])
    rows = pd.DataFrame(content["features"]).rename(columns={"contribution": "importance"})
    assert content["kind"] == kind
    if "--published" in arguments:
        assert list(rows.importance) == pytest.approx(1 - rows.reconstruction_error)
    else:
        assert set(rows.nlargest(2, "importance").feature) == {"a", "b"}
