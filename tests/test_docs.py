"""The code in the README and the manual runs. `make docs` runs the whole gallery."""

import ast
import re
import runpy
import sys
from importlib import import_module
from pathlib import Path

import joblib
import pytest
import sklearn
from skorch import NeuralNet

pytestmark = pytest.mark.filterwarnings("ignore:.*learnt nothing")

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").glob("*.md"))]
EXAMPLES = sorted((ROOT / "examples").rglob("plot_*.py"))


@pytest.fixture(autouse=True)
def _few_epochs(monkeypatch):
    """These tests ask whether the code runs, and not how well it learns."""
    loop = NeuralNet.fit_loop
    monkeypatch.setattr(NeuralNet, "fit_loop", lambda net, X, y, n, **_: loop(net, X, y, min(n, 3)))
    with joblib.parallel_config("sequential"):  # or each worker would import torch
        yield


def code_of(page):
    """Return the Python blocks, except those marked as needing files or a download."""
    pattern = r"(?<!<!-- not run -->\n)^```python\n(.*?)```"
    return re.findall(pattern, page.read_text(encoding="utf-8"), re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize("page", list(filter(code_of, PAGES)), ids=lambda page: page.name)
def test_code_in_a_page_runs(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with sklearn.config_context():
        exec(compile("\n".join(code_of(page)), page.name, "exec"), {})


def test_generated_tables_are_current(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    page_of = import_module("lib.pages").page_of
    for name, table in import_module("suites.summaries").TABLES.items():
        assert table() in page_of(name).read_text(encoding="utf-8"), name


def test_links_between_pages_lead_somewhere():
    for page in PAGES:
        for target in re.findall(r"\]\((?!http|#)([^)#]+)", page.read_text(encoding="utf-8")):
            assert (page.parent / target).exists(), (page.name, target)


@pytest.mark.parametrize("script", EXAMPLES, ids=lambda script: script.stem)
def test_an_example_imports_public_names_only(script):
    for node in ast.walk(ast.parse(script.read_text(encoding="utf-8"))):
        if isinstance(node, ast.ImportFrom) and node.module.startswith("skmipl"):
            assert {alias.name for alias in node.names} <= set(import_module(node.module).__all__)


def test_the_demo_saves_a_picture(tmp_path, monkeypatch):
    script = str(ROOT / "examples" / "start" / "plot_bags_of_digits.py")
    monkeypatch.setattr(sys, "argv", [script, str(tmp_path / "picture.png")])
    runpy.run_path(script)
    assert (tmp_path / "picture.png").read_bytes().startswith(b"\x89PNG")
    assert "data:image/" in (tmp_path / "report.html").read_text(encoding="utf-8")
