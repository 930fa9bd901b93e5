"""Installs the package as users would, each time into a clean environment outside the checkout.

`python tests/installs.py` tries a wheel, an sdist and a git URL of the last commit, and then runs
the tests on the lowest versions that pyproject.toml allows. Name some of those to try only them.
"""

import re
import subprocess
import sys
import tempfile
import tomllib
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
EXTRAS = PROJECT["optional-dependencies"]
FLOOR = re.compile(r"([\w-]+)(?:\[.*\])?>=([\d.]+)")


def run(*command, folder):
    subprocess.run([str(part) for part in command], cwd=folder, check=True)


def environment(folder, *requirements):
    venv.create(folder / "environment", with_pip=True)
    programs = folder / "environment" / "bin"
    run(programs / "pip", "install", "--quiet", *requirements, folder=folder)
    return programs


def built(kind, folder):
    run(sys.executable, "-m", "build", "--quiet", f"--{kind}", "-o", folder, ROOT, folder=folder)
    return next(folder.glob("featsieve-*"))


def demo(way, folder):
    source = f"git+{ROOT.as_uri()}" if way == "git" else built(way, folder)
    programs = environment(folder, "-c", ROOT / "constraints.txt", source)
    run(programs / "featsieve", "demo", folder=folder)
    assert "Kept" in (folder / "featsieve-output" / "report.html").read_text(encoding="utf-8")
    installed = subprocess.check_output([programs / "pip", "freeze"], text=True).lower()
    optional = [FLOOR.match(line)[1] for line in EXTRAS["spatial"] + EXTRAS["dask"]]
    assert not [name for name in optional if f"\n{name}==" in installed], installed


def lowest(folder):
    declared = PROJECT["dependencies"] + EXTRAS["spatial"] + EXTRAS["dask"]
    pins = ["==".join(FLOOR.match(line).groups()) for line in declared]
    pins.append("polars<2")  # The lowest scikit-learn does not know its later frames.
    (folder / "lowest.txt").write_text("\n".join(pins))
    programs = environment(folder, "-c", "lowest.txt", "-e", f"{ROOT}[test]")
    pytest = programs / "pytest", "-q", "-n", "auto", "--dist", "loadgroup"
    run(*pytest, folder=ROOT)
    run(*pytest, "--full", "-m", "slow", "tests/test_scikit_learn.py", folder=ROOT)


if __name__ == "__main__":
    for way in sys.argv[1:] or ["wheel", "sdist", "git", "lowest"]:
        print(f"\n== {way}", flush=True)
        with tempfile.TemporaryDirectory() as name:
            if way == "lowest":
                lowest(Path(name))
            else:
                demo(way, Path(name))
