"""What the commands of earlier releases wrote still serves. make.py wrote the archives."""

import zipfile
from pathlib import Path

import pandas as pd
import pytest
from stored_runs import RUNS, extract

from skmipl import Bags
from skmipl._command import main
from skmipl.datasets import load_bag_folder

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")


@pytest.fixture(
    scope="module", params=sorted(Path(__file__).parent.glob("*_runs.zip")), ids=lambda p: p.stem
)
def folder(request, tmp_path_factory):
    with zipfile.ZipFile(request.param) as archive:
        archive.extractall(folder := tmp_path_factory.mktemp("runs"))
    return folder


@pytest.mark.parametrize("name", RUNS)
def test_a_stored_run_predicts_as_it_did(folder, name, tmp_path, monkeypatch):
    monkeypatch.chdir(folder / "data")
    arguments = (folder / name / "arguments.txt").read_text().split()
    assert main(["predict", str(folder / name), *arguments, "--out", str(tmp_path), "--quiet"]) == 0
    expected, found = (pd.read_csv(f / "predictions.csv") for f in (folder / name, tmp_path))
    pd.testing.assert_frame_equal(found[expected.columns], expected, rtol=1e-4, atol=1e-5)
    assert ("--geojson" in arguments) == bool(list(tmp_path.rglob("*.geojson")))


def test_features_extracted_today_are_of_the_stored_kind(folder, tmp_path):
    extract(folder / "data/scans/t0.tiff", tmp_path)
    old, new = (load_bag_folder(path, None).data for path in (folder / "data/tiles", tmp_path))
    assert None not in (old.origin, new.origin)
    assert len(Bags.concatenate([old, new])) == len(old) + 1  # which refuses other kinds
    assert abs(old[0] - new[0]).max() < 1e-5
