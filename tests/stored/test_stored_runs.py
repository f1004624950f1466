"""What the commands of earlier releases wrote still serves. make.py wrote the archives."""

import shutil
import zipfile
from pathlib import Path

import pandas as pd
import pytest
from stored_runs import RUNS, extract
from studies import skmipl

from skmipl import Bags, study
from skmipl.datasets import load_bag_folder
from skmipl.inspection import unwrap

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")


@pytest.fixture(
    scope="module", params=sorted(Path(__file__).parent.glob("*_runs.zip")), ids=lambda p: p.stem
)
def folder(request, tmp_path_factory):
    with zipfile.ZipFile(request.param) as archive:
        archive.extractall(folder := tmp_path_factory.mktemp("runs"))
    return folder


@pytest.mark.parametrize("name", RUNS)
def test_a_stored_run_predicts_as_it_did(folder, name, monkeypatch):
    monkeypatch.chdir(folder / "data")
    arguments, out = (folder / name / "arguments.txt").read_text(), Path(name.replace(" ", "_"))
    shutil.copy(folder / name / "model.skops", "model.skops")
    assert skmipl(f"predict model.skops {arguments} --out {out}") == 0
    expected, found = (pd.read_csv(f / "predictions.csv") for f in (folder / name, out))
    pd.testing.assert_frame_equal(found[expected.columns], expected, rtol=1e-4, atol=1e-5)
    assert ("--geojson" in arguments) == bool(list(out.rglob("*.geojson")))


def test_the_runs_hold_both_kinds_of_default_classifier(folder):
    for name, n_networks in ("networks kept", {5}), ("networks dropped", {0, 1}):
        model = unwrap(study.load_model(folder / name).model)[0]
        assert len(model.estimators_.get("network", ())) in n_networks


def test_features_extracted_today_are_of_the_stored_kind(folder, tmp_path):
    extract(folder / "data/scans/t0.tiff", tmp_path)
    old, new = (load_bag_folder(path, None).data for path in (folder / "data/tiles", tmp_path))
    assert None not in (old.origin, new.origin)
    assert len(Bags.concatenate([old, new])) == len(old) + 1  # which refuses other kinds
    assert abs(old[0] - new[0]).max() < 1e-5
