"""What earlier releases stored opens whole. make.py wrote the archives."""

import io
import pickle
import zipfile
from pathlib import Path

import joblib
import numpy as np
import pytest
import skops.io
from helpers import outputs, quick, small_bags
from numpy.testing import assert_allclose, assert_array_equal, assert_equal
from sklearn.base import clone
from sklearn.pipeline import make_pipeline

import skmipl

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")

FORMAT_VERSION = skmipl.BagReducer().__getstate__()["_format_version"]
ARCHIVES = [
    zipfile.Path(path)
    for path in sorted(Path(__file__).parent.glob("format*.zip"), key=lambda path: path.stem)
    if "_" not in path.name  # the others hold checkpoints
]
CASES = [case for archive in ARCHIVES for case in archive.iterdir() if case.is_dir()]
# The others are fitted again from their checkpoints.
WITHOUT_CHECKPOINTS = [
    case
    for case in CASES
    if case.name in skmipl.__all__ and not hasattr(getattr(skmipl, case.name), "checkpoint")
]


def open_skops(content):
    trusted = skops.io.get_untrusted_types(data=content)
    assert all(name.startswith("skmipl.") and "._" not in name for name in trusted), trusted
    return skops.io.loads(content, trusted)


OPENERS = {
    "pickle": pickle.loads,
    "joblib": lambda content: joblib.load(io.BytesIO(content)),
    "skops": open_skops,
}


def opened(case, kind="pickle"):
    model = OPENERS[kind]((case / f"model.{kind}").read_bytes())
    return model, *pickle.loads((case / "case.pickle").read_bytes())


def test_the_present_format_has_every_estimator():
    names = {
        c.name for c in CASES if Path(c.root.filename).name.startswith(f"format{FORMAT_VERSION}")
    }
    assert set(skmipl.__all__) - names == {"Bags", "CandidateBinarizer"}
    binarizer = pickle.loads((ARCHIVES[0] / "binarizer.pickle").read_bytes())
    assert open_skops(skops.io.dumps(binarizer)).transform(["c;a"]).tolist() == [[1, 0, 1]]


@pytest.mark.parametrize(
    ("case", "kind"),
    [
        pytest.param(case, kind, id=f"{Path(case.root.filename).stem}/{case.name}-{kind}")
        for case in CASES
        for kind in OPENERS
        if (case / f"model.{kind}").exists()
    ],
)
def test_a_stored_model_gives_what_it_gave(case, kind):
    model, X, _, expected = opened(case, kind)
    found = outputs(model, X)
    for name, value in expected.items():
        if value.dtype.kind == "f":
            assert_allclose(found[name], value, rtol=1e-4, atol=1e-5, err_msg=name)
        elif value.dtype == np.uint8:
            # The processor that wrote the archive chose how to round half-way between two levels.
            assert_allclose(found[name], value.astype(int), atol=1, rtol=0, err_msg=name)
            assert found[name].dtype == np.uint8
            assert (found[name] != value).mean() < 0.01
        else:
            assert_array_equal(found[name], value, err_msg=name)
    if kind == "pickle":
        again = open_skops(skops.io.dumps(make_pipeline(model)))
        assert_equal(outputs(again[0], X), found)


@pytest.mark.filterwarnings("ignore::skmipl.exceptions.FitWarning")
@pytest.mark.parametrize("case", WITHOUT_CHECKPOINTS, ids=lambda case: case.name)
def test_a_stored_model_can_be_fitted_again(case):
    model, X, y, _ = opened(case)
    expected = outputs(clone(model).fit(X, y), X)
    assert_equal(outputs(model.fit(X, y), X), expected)


def test_a_pipeline_from_images_and_unusual_settings_round_trip(tmp_path):
    images = np.random.default_rng(0).random((6, 16, 16, 3))
    model = quick(skmipl.ELIMIPLClassifier, checkpoint=tmp_path, class_weight={0: 2, 1: 1})
    pipeline = make_pipeline(skmipl.Row(), model).fit(images, [0, 1] * 3)
    bags, _, target = small_bags()
    published = skmipl.DSMILClassifier.from_paper(max_epochs=1).fit(bags, target)
    for fitted, X in (pipeline, images), (published, bags):
        content = skops.io.dumps(fitted)
        copy = skops.io.loads(content, skops.io.get_untrusted_types(data=content))
        assert_array_equal(copy.predict_proba(X), fitted.predict_proba(X))
