"""The docs' code and commands run, and their links lead somewhere."""

import re
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from planted_maps import planted_map

pytestmark = pytest.mark.usefixtures("brief_training")

ROOT = Path(__file__).parent.parent
SLOW_PAGES = ("sequences.md", "examples.md")
PAGES = [*ROOT.glob("*.md"), *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(r"```python\n(.*?)```", re.DOTALL)
COMMAND = re.compile(r"(?m)^(?:\.venv/bin/)?featsieve (\w+ \S+\.(?:csv|json) .*)")


def write_example_files():
    rng, n = np.random.default_rng(0), 400
    customers = pd.DataFrame(rng.poisson([8, 90, 40], (n, 3)), columns=["visits", "minutes", "age"])
    customers = customers.assign(id=range(n), plan=rng.choice(["free", "paid"], n))
    customers["churned"] = (
        customers.visits + 3 * (customers.plan == "paid") + rng.normal(size=n) < 9
    )
    customers.to_csv("customers.csv", index=False)
    customers.drop(columns="churned").to_csv("new.csv", index=False)
    for table, name in zip(
        planted_map(n_times=200, shape=(2, 3)), ("weather", "traffic"), strict=True
    ):
        table.to_csv(f"{name}.csv", index=False)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize(
    "page",
    [
        pytest.param(p, id=p.name, marks=[pytest.mark.slow] * (p.name in SLOW_PAGES))
        for p in PAGES
        if BLOCK.search(p.read_text())
    ],
)
def test_code_runs(page, tmp_path, monkeypatch, request):
    monkeypatch.chdir(tmp_path)
    if page.name == "examples.md":
        data = request.getfixturevalue("real_data")
        for name in (
            "tables/bank_marketing.parquet",
            "outcomes/pbc.parquet",
            "spatial/beijing_air",
        ):
            Path(Path(name).name).symlink_to(data / name)
    if "import keras" in page.read_text():
        pytest.importorskip("keras")
    write_example_files()
    names = {}
    exec("\n".join(BLOCK.findall(page.read_text())), names)
    assert "fs" in names


@pytest.mark.parametrize(
    "page", [p for p in PAGES if COMMAND.search(p.read_text())], ids=lambda p: p.name
)
def test_commands_run(page, command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_example_files()
    for line in COMMAND.findall(page.read_text()):
        code, _, message = command(*shlex.split(line, comments=True))
        assert code == 0, message


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    for file, _, anchor in (
        link.partition("#") for link in re.findall(r"\]\(([^):]+)\)", page.read_text())
    ):
        target = page.parent / (file or page.name)
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]
