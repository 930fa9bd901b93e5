"""What keeps the code easy to follow, beside the layers that `lint-imports` checks."""

import ast
import re
import sys
import threading
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd

import featsieve as fs

SOURCE = Path(fs.__file__).parent
PAGE = Path(__file__).parent.parent / "docs" / "architecture.md"


def test_no_two_classes_share_a_name():
    trees = [ast.parse(file.read_text()) for file in SOURCE.rglob("*.py")]
    classes = [node for tree in trees for node in tree.body if isinstance(node, ast.ClassDef)]
    counts = Counter(node.name.lstrip("_") for node in classes)
    assert [name for name, count in counts.items() if count > 1] == []


def test_one_fit_runs_code_in_few_files():
    rng, files = np.random.default_rng(0), set()
    X = pd.DataFrame(rng.normal(size=(300, 4))).add_prefix("x")
    X["kind"] = rng.choice(list("abc"), len(X))
    y = X.x0 + (X.kind == "a") + rng.normal(size=len(X))
    sieve = fs.FeatureSieve().fit(X, y)  # Imports happen here.

    def record(frame, event, argument):
        files.add(frame.f_code.co_filename)

    threading.setprofile(record)
    sys.setprofile(record)
    try:
        sieve.fit(X, y)
    finally:
        sys.setprofile(None)
        threading.setprofile(None)
    ours = {Path(f).relative_to(SOURCE).as_posix() for f in files if Path(f).is_relative_to(SOURCE)}
    assert 20 < len(ours) <= 46


def test_the_architecture_page_names_code_that_exists():
    names = re.findall(r"`([\w./]+)`", PAGE.read_text().split("## Choices")[0])
    code = "".join(file.read_text() for file in SOURCE.rglob("*.py"))
    for name in names:
        if "/" in name or name.endswith(".py"):
            assert (SOURCE / name).exists() or (PAGE.parent.parent / name).exists(), name
        else:
            assert all(re.search(rf"\b{part}\b", code) for part in name.split(".")), name
