import io
import subprocess
import zipfile

import numpy as np
import pytest
import skops.io
from scipy.spatial.distance import cdist
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from studies import make_bags

import skmipl
from skmipl import KernelRidgeClassifier, Patches, study
from skmipl.datasets import Cohort
from skmipl.study._estimator import _suits
from skmipl.study._model_file import write_model

X, TRUTH = make_bags(23)
BAGS = [bag[: 1 if n < 5 else None] for n, bag in enumerate(X)]  # some are their own summary
OFFERED = [name for name in skmipl.__all__ if _suits(name, False) or _suits(name, True)]


def stored_arrays(path):
    with zipfile.ZipFile(path) as archive:
        names = [name for name in archive.namelist() if name.endswith(".npy")]
        return [np.load(io.BytesIO(archive.read(name))) for name in names]


def assert_no_patient_in(path):
    arrays, instances = stored_arrays(path), np.concatenate(BAGS)
    vectors = [a for a in arrays if a.shape in [(8,), (16,)] and a.dtype.kind == "f"]
    scalings = [(0, 1), *((a[:8], b[:8]) for a in vectors for b in vectors)]
    for array in arrays:
        if array.shape[:1] == (23,):
            assert array.ndim > 1, "a value for each bag"
            assert array.shape[1] != 3 or np.mean(array.argmax(axis=1) == TRUTH) < 0.7
        assert len(instances) not in array.shape
        if array.ndim == 2 and array.shape[1] in (8, 16, 32):
            rows = array[:, :8]
            nearest = (cdist(rows * b + a, instances).min() for a, b in scalings)
            assert min(nearest) > 1e-2


@pytest.mark.filterwarnings("ignore::skmipl.exceptions.FitWarning")
@pytest.mark.parametrize(
    "name", sorted({*OFFERED} - {"MIPLGP", "PLAGGDClassifier", "PLKNNClassifier"})
)
def test_each_stored_model_predicts_alike_and_holds_no_instance_or_diagnosis(name):
    model = getattr(skmipl, name)()
    model.set_params(**dict.fromkeys(model.get_params().keys() & {"max_epochs"}, 1))
    model.fit(BAGS, np.eye(3, dtype=int)[TRUTH] if name == "MIMLClassifier" else TRUTH)
    write_model("model.skops", model=model, novelty=None)
    opened = study.load_model("model.skops", device="cpu").model
    np.testing.assert_allclose(opened.predict_proba(BAGS), model.predict_proba(BAGS), atol=1e-6)
    assert_no_patient_in("model.skops")
    by_skops = skops.io.load("model.skops", skops.io.get_untrusted_types(file="model.skops"))
    np.testing.assert_array_equal(by_skops["model"].predict_proba(X), opened.predict_proba(X))


def test_nor_do_the_sets_and_the_novelty_of_a_run(tmp_path):
    ids, params = [f"secret{n}" for n in range(23)], {"max_epochs": 1, "checkpoint": tmp_path / "c"}
    cohort = Cohort.from_labels(BAGS, TRUTH, ids=ids, sites=[f"secret{n % 4}" for n in range(23)])
    model = study.fit(cohort, "out", estimator="PRODEN", params=params).model
    np.testing.assert_array_equal(
        study.load_model("out").model.predict_set(X), model.predict_set(X)
    )
    assert_no_patient_in("out/model.skops")
    content = (tmp_path / "out/model.skops").read_bytes()
    for secret in "secret", tmp_path.name:
        assert secret.encode() not in content
        assert secret.encode("utf-32-le") not in content
    assert tmp_path.name not in (tmp_path / "out/run.json").read_text()


@pytest.mark.parametrize(
    "part",
    [
        make_pipeline(KernelRidgeClassifier()),
        Patches(encoder="somewhere", trust_remote_code=True),
        LogisticRegression(),
        KernelRidgeClassifier(classes=np.array([LogisticRegression()])),
        subprocess.run,
        np.exp,
        KernelRidgeClassifier,
    ],
    ids=lambda part: type(part).__name__,
)
def test_types_that_fit_never_writes_are_refused(part):
    skops.io.dump({"format": 2, "model": part, "novelty": None}, "model.skops")
    with pytest.raises(ValueError, match=r"model.skops.*never stores"):
        study.load_model("model.skops")


def test_other_files_and_later_formats_are_refused():
    for content, message in (
        ([1], "not written by fit"),
        (
            {"format": 99, "model": None, "novelty": None},
            "Upgrade",
        ),
    ):
        skops.io.dump(content, "model.skops")
        with pytest.raises(ValueError, match=message):
            study.load_model("model.skops")


def test_what_could_not_be_opened_is_refused_before_the_fit():
    with pytest.raises(ValueError, match="Pipeline"):
        study.fit("nowhere", "out", estimator=make_pipeline(KernelRidgeClassifier()))
