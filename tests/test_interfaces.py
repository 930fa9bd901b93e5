"""What users see: help, a real terminal, and a real notebook."""

import inspect
import os
import re
import subprocess
import sys
from contextlib import suppress

import nbformat
import pytest
from nbclient import NotebookClient
from planted import simple_table

import featsieve as fs

COLOUR = re.compile(r"\x1b\[(?:\d+;)*(?:3\d|9\d)[;m]")
FUNCTIONS = [
    fs.FeatureSieve,
    fs.FeatureX,
    fs.perturbation_importance,
    fs.bottleneck_importance,
    fs.response_curves,
    fs.spatial.importance,
]


@pytest.mark.parametrize("name", ["demo", "select", "apply", "rank", "spatial"])
def test_each_command_has_an_example(command, name):
    code, out, _ = command(name, "--help")
    assert (code, f"Example: featsieve {name}" in out) == (0, True)


def test_version(command):
    assert command("--version")[1].strip() == fs.__version__


@pytest.mark.parametrize(
    "public",
    [
        *(getattr(fs, name) for name in fs.__all__),
        *(getattr(fs.spatial, name) for name in fs.spatial.__all__),
        *(getattr(fs.Selection, name) for name in ("transform", "top", "to_frame", "plot", "save")),
        *(fs.Selection.to_html, fs.FeatureSieve.fit, fs.FeatureSieve.transform, fs.FeatureX.fit),
    ],
    ids=lambda public: public.__qualname__,
)
def test_each_public_name_has_an_example_and_names_its_parameters(public):
    text = inspect.getdoc(public)
    assert "Examples\n--------\n>>> " in text
    if public not in (fs.Selection, fs.DataWarning):
        described = re.findall(r"\w+", " ".join(re.findall(r"(?m)^[\w, ]+(?= : |$)", text)))
        assert set(inspect.signature(public).parameters) - {"self"} <= set(described)


@pytest.mark.parametrize(
    "name", ["random_state", "verbose", "device", "task", "feature_axis", "feature_names"]
)
def test_an_argument_has_one_default_everywhere(name):
    signatures = [inspect.signature(function).parameters for function in FUNCTIONS]
    defaults = [one[name].default for one in signatures if name in one]
    assert (len(set(defaults)), len(defaults) >= 4) == (1, True)


def on_a_terminal(folder, **variables):
    pty = pytest.importorskip("pty")
    X, y = simple_table()
    X.assign(y=y, leak=y).to_csv(folder / "t.csv", index=False)
    ours, theirs = pty.openpty()
    environment = {name: value for name, value in os.environ.items() if "COLOR" not in name}
    with subprocess.Popen(
        [sys.executable, "-m", "featsieve", "select", "t.csv", "--target=y"],
        stdin=theirs,
        stdout=theirs,
        stderr=theirs,
        cwd=folder,
        env=environment | {"TERM": "xterm", "COLUMNS": "60"} | variables,
    ):
        os.close(theirs)
        seen = b""
        with suppress(OSError):  # The end of a terminal's output.
            while chunk := os.read(ours, 4096):
                seen += chunk
    os.close(ours)
    return seen.decode()


@pytest.mark.slow
def test_a_terminal_gets_progress_and_colour_unless_it_asks_for_none(tmp_path):
    coloured, plain = on_a_terminal(tmp_path), on_a_terminal(tmp_path, NO_COLOR="1")
    assert "Dropping features" in coloured
    assert (bool(COLOUR.search(coloured)), bool(COLOUR.search(plain))) == (True, False)
    summary = re.sub(r"\x1b\[[\d;?]*\w", "", plain[plain.index("Kept 1 of") :])
    assert max(map(len, summary.splitlines())) <= 60


@pytest.mark.slow
def test_a_pipe_gets_no_progress(command, tmp_path):
    assert command("demo", "--out", tmp_path)[2] == ""


def test_long_results_say_what_they_leave_out():
    X, _ = simple_table(n_noise=9)
    y = X.sum(axis=1)
    selection = fs.FeatureSieve().fit(X, y).result_
    assert all(name in repr(selection) for name in X)
    assert "and 3 more" in repr(fs.perturbation_importance(X, y))


@pytest.mark.slow
def test_a_notebook_shows_progress_the_report_and_a_chart(tmp_path):
    cells = [
        "import numpy as np, featsieve as fs; X = np.random.default_rng(0).normal(size=(300, 3))",
        "result = fs.bottleneck_importance(X, X[:, 0] + X[:, 1], verbose=True)",
        "result",
        "result.plot()",
    ]
    book = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, cells)))
    client = NotebookClient(book, resources={"metadata": {"path": tmp_path}})
    frames, process = [], client.process_message

    def watch(message, *context):
        frames.append(message["content"].get("data", {}).get("text/html", ""))
        return process(message, *context)

    client.process_message = watch
    _, (progress,), (report,), (chart,) = (cell.outputs for cell in client.execute().cells)
    assert any("<progress value=" in frame for frame in frames)
    assert progress.data == {"text/html": ""}
    assert report.data["text/html"].startswith("<iframe")
    assert "image/png" in chart.data
