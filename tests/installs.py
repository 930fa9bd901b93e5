"""Installs the package as users would, each time into a clean environment outside the checkout.

`python tests/installs.py` tries a wheel, an sdist and a git URL of the last commit. It then runs
the tests on the lowest versions that pyproject.toml allows, and on the newest with the newest
Python. Name some of those to try only them.
"""

import re
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
EXTRAS = PROJECT["optional-dependencies"]
NEWEST_PYTHON = "3.15"
UV = Path(sys.executable).with_name("uv")
FLOOR = re.compile(r"([\w-]+)(?:\[.*\])?>=([\d.]+)")


def run(*command, folder):
    subprocess.run([str(part) for part in command], cwd=folder, check=True)


def environment(folder, *requirements, python=NEWEST_PYTHON):
    run(UV, "venv", "--quiet", "--python", python, "environment", folder=folder)
    run(UV, "pip", "install", "--quiet", "--python", "environment", *requirements, folder=folder)
    return folder / "environment" / "bin"


def built(kind, folder):
    run(sys.executable, "-m", "build", "--quiet", f"--{kind}", "-o", folder, ROOT, folder=folder)
    return next(folder.glob("featsieve-*"))


def demo(way, folder):
    source = f"git+{ROOT.as_uri()}" if way == "git" else built(way, folder)
    programs = environment(folder, "-c", ROOT / "constraints.txt", source)
    run(programs / "featsieve", "demo", folder=folder)
    assert "Kept" in (folder / "featsieve-output" / "report.html").read_text(encoding="utf-8")
    installed = subprocess.check_output(
        [UV, "pip", "freeze", "--python", programs.parent], text=True
    )
    optional = [FLOOR.match(line)[1] for line in EXTRAS["spatial"] + EXTRAS["dask"]]
    assert not [name for name in optional if f"\n{name}==" in installed], installed


def tests(way, folder):
    declared = PROJECT["dependencies"] + EXTRAS["spatial"] + EXTRAS["dask"]
    pins = ["==".join(FLOOR.match(line).groups()) for line in declared if way == "lowest"]
    python = sys.executable if way == "lowest" else NEWEST_PYTHON
    programs = environment(folder, *pins, "-e", f"{ROOT}[test]", python=python)
    pytest = programs / "pytest", "-q", "-n", "auto", "--dist", "loadgroup"
    run(*pytest, folder=ROOT)
    run(*pytest, "--full", "-m", "slow", "tests/test_scikit_learn.py", folder=ROOT)


if __name__ == "__main__":
    ways = {"wheel": demo, "sdist": demo, "git": demo, "lowest": tests, "newest": tests}
    for way in sys.argv[1:] or ways:
        print(f"\n== {way}", flush=True)
        with tempfile.TemporaryDirectory() as name:
            ways[way](way, Path(name))
