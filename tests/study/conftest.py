import contextlib
import functools
import shutil

import pytest
from studies import RIDGE, skmipl, write_cohort


@pytest.fixture
def fitted(tmp_path_factory):
    return fit_once(tmp_path_factory.getbasetemp() / "study")


@functools.cache  # a fixture of the session would run outside the measure of coverage
def fit_once(folder):
    """A folder with the cohorts f and new, and the runs of a kernel machine and of the default."""
    folder.mkdir(exist_ok=True)
    with contextlib.chdir(folder):
        sheets = write_cohort("f"), write_cohort("new", 12, seed=1, vague=False)
        assert skmipl(f"fit f --labels f.csv --out run {RIDGE}") == 0
        assert skmipl("fit f --labels f.csv --out default --param max_epochs=1") == 0
    return folder, *sheets


@pytest.fixture(autouse=True)
def sheet(fitted, tmp_path, monkeypatch):
    """Work in a copy of that folder."""
    shutil.copytree(fitted[0], tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    return fitted[1].copy()


@pytest.fixture
def new(fitted):
    return fitted[2].copy()
