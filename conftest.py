"""Options and fixtures for the tests, the docstrings' examples and the docs' code."""

import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import featsieve as fs
from featsieve.cli import main

os.environ["KERAS_BACKEND"] = "torch"
DATA = Path(__file__).parent.parent / "shared" / "data"


def pytest_addoption(parser):
    parser.addoption(
        "--full", action="store_true", help="run slow tests, and planted ones over many seeds"
    )


def pytest_generate_tests(metafunc):
    if "seed" in metafunc.fixturenames:
        metafunc.parametrize("seed", range(5 if metafunc.config.getoption("--full") else 1))


def pytest_runtest_setup(item):
    if item.get_closest_marker("slow") and not item.config.getoption("--full"):
        pytest.skip("slow; runs in make test-full")


@pytest.fixture
def full(request):
    return request.config.getoption("--full")


@pytest.fixture(scope="module")
def brief_training(request):
    """For tests of how a map's data is read, and not of its ranking. --full trains as usual."""
    with pytest.MonkeyPatch.context() as patch:
        if not request.config.getoption("--full"):
            patch.setattr("featsieve.spatial.study.model.STEPS", 100)
            patch.setattr("featsieve.spatial.study.rebuilding.DECODER_STEPS", 50)
        yield


@pytest.fixture
def real_data():
    if not DATA.is_dir():
        pytest.skip("needs the real data in ../shared/data")
    return DATA


@pytest.fixture(autouse=True, scope="session")
def _every_selection_is_checked():
    from consistency import check_consistency

    from featsieve.selection.selector import Selector

    store = Selector._store

    def check_and_store(selector, X, result):
        check_consistency(result)
        store(selector, X, result)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Selector, "_store", check_and_store)
        yield


@pytest.fixture(scope="session")
def _example():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(400, 3)), columns=["dose", "age", "shoe_size"])
    y = 2 * X.dose + X.age + 0.2 * rng.normal(size=400)
    return {"X": X, "y": y, "selection": fs.FeatureSieve().fit(X, y).result_}


@pytest.fixture(autouse=True)
def _example_names(request, doctest_namespace):
    """What the docstrings' examples take for granted."""
    if isinstance(request.node, pytest.DoctestItem):
        doctest_namespace.update(request.getfixturevalue("_example"))
        doctest_namespace["folder"] = request.getfixturevalue("tmp_path")


@pytest.fixture
def command(capsys):
    """Runs the command, and gives its exit code, standard output and standard error."""

    def run(*arguments):
        try:
            main([str(argument) for argument in arguments])
            code = 0
        except SystemExit as stop:
            code = stop.code
        return (code, *capsys.readouterr())

    return run
