"""A fit that an earlier release began goes on to the model that it would have reached."""

import pickle
import zipfile
from contextlib import nullcontext
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import ALL_CLASSIFIERS
from interrupted_fits import decided_fits, fits, own_encoder, published_fits, results
from numpy.testing import assert_allclose
from sklearn.base import clone

from skmipl import CandidateBinarizer
from skmipl._migrations import FORMAT_VERSION
from skmipl._training import checkpoint
from skmipl._training.checkpoint import CheckpointFile
from skmipl._training.state import restore as real_restore

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")


def cases_in(pattern):
    archives = sorted(Path(__file__).parent.glob(pattern), key=lambda path: path.stem)
    return {f"{p.stem}/{case.name}": case for p in archives for case in zipfile.Path(p).iterdir()}


ALL_HALFWAY = cases_in("format*_interrupted*.zip")
HALFWAY = {case.name: case for case in cases_in("format1_interrupted*.zip").values()}
DECIDED = cases_in("format*_decided*.zip")
NEARLY_DONE = zipfile.Path(Path(__file__).with_name("format1.zip"))
N_FEATURES = pickle.loads((HALFWAY["role"] / "case.pickle").read_bytes())[0].shape[1]
FITS, DECIDED_FITS = fits(N_FEATURES), decided_fits()


def resume(model, case, folder, name_labels=lambda y: y):
    """Return the fit that went on from a stored checkpoint, its data, and the stored results."""
    X, y, expected = pickle.loads((case / "case.pickle").read_bytes())
    stored = {file.name: file.read_bytes() for file in (case / "checkpoint").iterdir()}
    for name, content in stored.items():
        (folder / name).write_bytes(content)
    model = clone(model).set_params(checkpoint=folder).fit(X, name_labels(y))
    assert any((folder / name).read_bytes() != content for name, content in stored.items())
    return model, X, expected


def check_resumes(name, folder, case=None):
    model, X, expected = resume(FITS[name], case or HALFWAY[name], folder)
    for what, value in results(model, X).items():
        assert_allclose(value, expected[what], rtol=5e-4, atol=5e-4, err_msg=what)


def share_of_error(model, X, expected):
    """Return how far the probabilities are off, as a share of how far uniform ones would be."""
    wanted = expected["predict_proba"]
    return (
        np.abs(model.predict_proba(X) - wanted).sum() / np.abs(1 / wanted.shape[1] - wanted).sum()
    )


def test_the_present_format_has_a_checkpoint_of_every_estimator():
    names = {case.name for case in cases_in(f"format{FORMAT_VERSION}_interrupted*.zip").values()}
    assert names >= {cls.__name__ for cls in ALL_CLASSIFIERS if hasattr(cls, "checkpoint")}


@pytest.mark.parametrize("case", ALL_HALFWAY.values(), ids=ALL_HALFWAY)
def test_a_fit_from_halfway_reaches_its_model(case, tmp_path):
    check_resumes(case.name, tmp_path, case)


@pytest.mark.parametrize("case", DECIDED.values(), ids=DECIDED)
def test_a_fit_keeps_the_course_that_its_release_chose(case, tmp_path):
    fit = resume(DECIDED_FITS[case.name][0], case, tmp_path)
    assert len(list(tmp_path.iterdir())) == 1
    assert share_of_error(*fit) < 0.02


def test_a_fit_that_had_numbered_its_classes_finishes_with_their_names(tmp_path):
    def name_labels(y):
        return CandidateBinarizer().fit_transform([{*np.array([*"abc"])[row > 0]} for row in y])

    case = DECIDED["format1_decided-2/usual"]
    model, *results = resume(DECIDED_FITS["usual"][0], case, tmp_path, name_labels)
    assert model.classes_.tolist() == [*"abc"]
    assert share_of_error(model, *results) < 0.02


@pytest.mark.parametrize("name", published_fits())
def test_a_checkpoint_outlives_a_corrected_recipe(name, tmp_path):
    case = next(case for case in cases_in("format1_published*.zip").values() if case.name == name)
    is_corrected = name in ("CDL", "FastMIPL", "VALEN") or name.startswith("ELIMIPL on")
    with pytest.warns(UserWarning, match="before from_paper") if is_corrected else nullcontext():
        model, X, expected = resume(published_fits()[name], case, tmp_path)
    assert len(list(tmp_path.iterdir())) == 1
    # The corrected CDL takes other batches.
    assert share_of_error(model, X, expected) < (0.1 if name == "CDL" else 0.02)


def forget_whatever_has(attribute):
    def restore(owner, state, device):
        if not hasattr(owner, attribute):
            real_restore(owner, state, device)

    return lambda patch: patch.setattr(checkpoint, "restore", restore)


def forget_optimizer(patch):
    patch.setattr(torch.optim.Optimizer, "load_state_dict", lambda self, state: None)


def forget_generator(patch):
    patch.setattr(torch, "set_rng_state", lambda state: None)


@pytest.mark.parametrize(
    ("forget", "name"),
    [
        (forget_whatever_has("encoder"), "CCClassifier"),
        (forget_whatever_has("label_weights"), "ELIMIPLClassifier"),
        (forget_whatever_has("label_weights"), "PRODENClassifier"),
        (forget_whatever_has("label_weights"), "MIPLClassifier"),
        (forget_whatever_has("policy"), "scheduler"),
        (forget_optimizer, "AttentionMILClassifier"),
        (forget_generator, "DPLLClassifier"),
    ],
)
def test_it_does_not_if_a_part_is_left_unrestored(forget, name, tmp_path, monkeypatch):
    forget(monkeypatch)
    with pytest.raises(AssertionError, match="Not equal to tolerance"):
        check_resumes(name, tmp_path)


def test_an_older_checkpoint_is_not_taken_over_by_a_frozen_encoder(tmp_path):
    model = clone(FITS["own encoder"])
    model.set_params(encoder=own_encoder(N_FEATURES).requires_grad_(False))
    with pytest.raises(ValueError, match="another fit: other parameters are frozen"):
        resume(model, HALFWAY["own encoder"], tmp_path)
    check_resumes("own encoder", tmp_path)
    assert len(list(tmp_path.iterdir())) == 1


@pytest.mark.parametrize(
    "case", [c for c in NEARLY_DONE.iterdir() if (c / "checkpoint").exists()], ids=lambda c: c.name
)
def test_a_fit_with_dropout_needs_only_its_last_epoch(case, tmp_path, monkeypatch):
    save, saves = CheckpointFile.save, []
    monkeypatch.setattr(
        CheckpointFile, "save", lambda self, state: [save(self, state), saves.append(self.path)]
    )
    model = pickle.loads((case / "model.pickle").read_bytes())
    model, X, expected = resume(model, case, tmp_path)
    (stored,) = (case / "checkpoint").iterdir()
    assert saves.count(tmp_path / stored.name) == 1
    # Another kind of processor draws other masks.
    assert_allclose(model.predict_proba(X), expected["predict_proba"], atol=0.02)
