"""The code in the README, the manual and the gallery runs."""

import re
import runpy
import sys
from pathlib import Path

import pytest
import sklearn

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
EXAMPLES = sorted((ROOT / "examples").rglob("plot_*.py"))


def code_of(page):
    """Return the Python blocks, except those marked as needing files or a download."""
    pattern = r"(?<!<!-- not run -->\n)```python\n(.*?)```"
    return re.findall(pattern, page.read_text(encoding="utf-8"), re.DOTALL)


@pytest.mark.parametrize("page", list(filter(code_of, PAGES)), ids=lambda page: page.name)
def test_code_in_a_page_runs(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with sklearn.config_context():
        exec(compile("\n".join(code_of(page)), page.name, "exec"), {})


def test_the_table_of_methods_is_current(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    table = runpy.run_path(str(ROOT / "benchmarks" / "methods.py"))["methods_table"]()
    assert table in (ROOT / "docs" / "mipl.md").read_text(encoding="utf-8")


def test_links_between_pages_lead_somewhere():
    for page in PAGES:
        for target in re.findall(r"\]\((?!http|#)([^)#]+)", page.read_text(encoding="utf-8")):
            assert (page.parent / target).exists(), (page.name, target)


@pytest.mark.parametrize("script", EXAMPLES, ids=lambda script: script.stem)
def test_example_saves_a_picture(script, tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "argv", [str(script), str(tmp_path / "picture.png")])
    runpy.run_path(str(script))
    assert (tmp_path / "picture.png").read_bytes().startswith(b"\x89PNG")
