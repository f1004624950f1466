import errno
import os
import pickle
import subprocess
import sys
import time
from pathlib import Path
from typing import ClassVar

import numpy as np
import pytest
import torch
from helpers import ALL_SINGLE, each_classifier, examples_for, quick, seeded, small_bags
from numpy.testing import assert_array_equal
from sklearn.base import clone
from sklearn.model_selection import cross_val_score
from skorch.callbacks import Freezer, LRScheduler

from skmipl import (
    MIPLGP,
    ELIMIPLClassifier,
    MIPLClassifier,
    PRODENClassifier,
    SinglePositiveClassifier,
    VALENClassifier,
)
from skmipl.base import parameters
from skmipl.model_selection import CandidateKFold

X, S, TARGET = small_bags(sizes=[3, 20, 5, 12] * 6)


class KilledError(Exception):
    pass


def die_after_each_save(monkeypatch):
    replace = Path.replace

    def replace_and_die(self, target):
        replace(self, target)
        raise KilledError

    monkeypatch.setattr(Path, "replace", replace_and_die)


def fit_in_pieces(model, data, monkeypatch):
    """Kill the fit after each checkpoint, and return it with the number of checkpoints."""
    die_after_each_save(monkeypatch)
    for n_kills in range(40):
        try:
            return clone(model).fit(*data), n_kills
        except KilledError:
            torch.manual_seed(n_kills)
    raise AssertionError("the fit does not advance")


def assert_resumes_exactly(model, data, folder, monkeypatch):
    expected = clone(model).fit(*data)
    resumed, n_kills = fit_in_pieces(model.set_params(checkpoint=folder), data, monkeypatch)
    assert n_kills >= 3
    assert_array_equal(resumed.predict_proba(data[0]), expected.predict_proba(data[0]))
    for name in {"label_distributions_", "loss_curve_", "n_iter_"} & set(vars(expected)):
        assert_array_equal(getattr(resumed, name), getattr(expected, name))


@each_classifier("max_epochs", among=ALL_SINGLE)
@pytest.mark.untraced
def test_a_fit_killed_after_every_epoch_ends_the_same(cls, tmp_path, monkeypatch):
    model = quick(cls, max_epochs=4, batch_size=12)
    assert_resumes_exactly(model, examples_for(cls, X, S, TARGET), tmp_path, monkeypatch)


@pytest.mark.parametrize(
    "model",
    [
        quick(MIPLGP, max_iter=7, update_every=2, n_inducing=30),
        quick(MIPLGP, max_iter=3, update_every=1, label_update="prior"),
        quick(MIPLClassifier, max_epochs=5, calibration_fraction=0.5),
        quick(VALENClassifier, max_epochs=5, form="paper"),
        quick(PRODENClassifier, max_epochs=6, stream_purify=True, optimizer="sgd"),
        quick(SinglePositiveClassifier, max_epochs=5, loss="em-apl"),
        quick(SinglePositiveClassifier, loss="role", expected_labels=2),
        quick(ELIMIPLClassifier, max_epochs=30, early_stopping=True, n_iter_no_change=3, lr=0.3),
        quick(ELIMIPLClassifier, max_epochs=5, callbacks=[LRScheduler("StepLR", step_size=2)]),
        quick(ELIMIPLClassifier, callbacks=[Freezer("head.*")], max_bag_instances=4),
        quick(ELIMIPLClassifier, random_state=np.random.RandomState(1), verbose=1),
    ],
    ids=lambda model: type(model).__name__,
)
def test_so_do_these_variants(model, tmp_path, monkeypatch):
    data = examples_for(type(model), X, S, TARGET)
    assert_resumes_exactly(model, data, tmp_path, monkeypatch)


def test_a_fit_finishes_under_the_defaults_and_scaling_that_it_began_with(tmp_path, monkeypatch):
    class Release(ELIMIPLClassifier):
        _auto: ClassVar = {"max_epochs": lambda problem: 4}

    @parameters
    class NextRelease(ELIMIPLClassifier):
        attention_dim: int = 3
        batch_size: int = 5
        _auto: ClassVar = {"max_epochs": lambda problem: 9, "encoder": lambda problem: "linear"}

        def _measure(self, bags, settings):
            return np.ones(4), np.full(4, 7.0)

    NextRelease.__name__ = "Release"
    expected = seeded(Release).fit(X, S).predict_proba(X)
    die_after_each_save(monkeypatch)
    with pytest.raises(KilledError):
        seeded(Release, checkpoint=tmp_path).fit(X, S)
    monkeypatch.undo()
    assert_array_equal(
        seeded(NextRelease, checkpoint=tmp_path).fit(X, S).predict_proba(X), expected
    )
    assert seeded(NextRelease).fit(X, S).n_iter_ == 9


def test_a_fit_without_a_seed_resumes_too(tmp_path, monkeypatch):
    model = quick(ELIMIPLClassifier, random_state=None, checkpoint=tmp_path)
    assert fit_in_pieces(model, (X, S), monkeypatch)[1] == 3


def test_folds_and_settings_that_share_a_folder_stay_apart(tmp_path):
    for mu in 0.0, 1.0:
        model, cv = quick(ELIMIPLClassifier, mu=mu), CandidateKFold(3)
        scoring = lambda m, X, y: m.predict_proba(X).std()  # noqa: E731
        expected = cross_val_score(model, X, S, cv=cv, scoring=scoring)
        model.set_params(checkpoint=tmp_path)
        assert_array_equal(cross_val_score(model, X, S, cv=cv, scoring=scoring), expected)
    assert len(list(tmp_path.iterdir())) == 6


def test_a_full_disk_is_named_and_keeps_the_last_checkpoint(tmp_path, monkeypatch):
    calls = []

    def fill_the_disk(descriptor):
        calls.append(None)
        if len(calls) == 2:
            raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", fill_the_disk)
    model = quick(ELIMIPLClassifier, checkpoint=tmp_path)
    with pytest.raises(OSError, match=r"Cannot write .*\.pt: No space.*goes on from there"):
        model.fit(X, S)
    assert [path.suffix for path in tmp_path.iterdir()] == [".pt"]
    assert model.fit(X, S).n_iter_ == 3
    assert len(calls) == 4


def test_the_same_fit_may_start_while_it_is_saving(tmp_path, monkeypatch):
    model, second = quick(ELIMIPLClassifier, checkpoint=tmp_path), []

    def start_again(descriptor):
        monkeypatch.undo()
        second.append(clone(model).fit(X, S))

    monkeypatch.setattr(os, "fsync", start_again)
    expected = model.fit(X, S).predict_proba(X)
    assert_array_equal(second[0].predict_proba(X), expected)
    assert_array_equal(quick(ELIMIPLClassifier).fit(X, S).predict_proba(X), expected)
    assert len(list(tmp_path.iterdir())) == 1


def test_a_frozen_encoder_is_another_fit(tmp_path):
    layer = torch.nn.Linear(X[0].shape[1], 4)
    for learns in False, True:
        model = quick(ELIMIPLClassifier, encoder=layer.requires_grad_(learns))
        expected = model.fit(X, S).predict_proba(X)
        model.set_params(checkpoint=tmp_path)
        assert_array_equal(model.fit(X, S).predict_proba(X), expected)


def test_one_flipped_bit_is_noticed(tmp_path):
    model = quick(ELIMIPLClassifier, checkpoint=tmp_path).fit(X, S)
    (path,) = tmp_path.iterdir()
    content = bytearray(path.read_bytes())
    content[content.index(model.net_.module_.head.weight.detach().numpy().tobytes())] ^= 1
    path.write_bytes(content)
    with pytest.raises(ValueError, match=r"damaged.*checksum"):
        model.fit(X, S)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda state: state["objective"].pop("label_weights"), "lacks the attribute 'label_w"),
        (lambda state: state["network"].pop("head"), "lacks the attribute 'head'"),
        (lambda state: state["objective"].update(renamed=1), "has no attribute 'renamed'"),
        (
            lambda state: state["network"]["head"].update(bias=(torch.ones(1), True)),
            "another shape",
        ),
    ],
)
def test_a_state_that_does_not_suit_the_fit_is_refused(change, cause, tmp_path):
    model = quick(ELIMIPLClassifier, max_epochs=1, checkpoint=tmp_path).fit(X, S)
    (path,) = tmp_path.iterdir()
    content = torch.load(path)
    change(content["state"])
    torch.save(content, path)
    with pytest.raises(ValueError, match=rf"{path.name} belongs to another fit: .*{cause}"):
        model.fit(X, S)


def test_a_damaged_or_newer_checkpoint_is_refused_and_kept(tmp_path):
    model = quick(ELIMIPLClassifier, checkpoint=tmp_path).fit(X, S)
    (path,) = tmp_path.iterdir()
    torch.save({"format": 99, "state": {}}, path)
    with pytest.raises(ValueError, match=r"format 99.*Upgrade"):
        model.fit(X, S)
    path.write_bytes(path.read_bytes()[:100])
    with pytest.raises(ValueError, match=rf"{path.name} is damaged"):
        model.fit(X, S)
    assert path.stat().st_size == 100


def test_a_process_that_is_killed_resumes(tmp_path):
    """Another process has other addresses and orders of sets, but must name the file alike."""
    own = {"encoder": torch.nn.Linear(4, 3), "optimizer": torch.optim.SGD, "lr": 0.01}
    model = quick(ELIMIPLClassifier, max_epochs=20, checkpoint=tmp_path / "saved", **own)
    (tmp_path / "job").write_bytes(pickle.dumps((model, X, S)))
    halve = "lambda x: x / len({'a', 'b'}) if 'a' in {'a', 'b', 'c'} else x"
    model.set_params(augmentation=eval(halve, {}))
    script = (
        "import pickle; model, *data = pickle.load(open('job', 'rb'));"
        f"model.set_params(augmentation={halve}).fit(*data)"
    )
    environment = os.environ | {"OMP_NUM_THREADS": "1"}
    with subprocess.Popen([sys.executable, "-c", script], cwd=tmp_path, env=environment) as process:
        while process.poll() is None and not list(Path(model.checkpoint).glob("*.pt")):
            time.sleep(0.01)
        process.kill()
    assert list(Path(model.checkpoint).glob("*.pt"))
    expected = clone(model).set_params(checkpoint=None).fit(X, S)
    assert_array_equal(model.fit(X, S).predict_proba(X), expected.predict_proba(X))
    assert len(list(Path(model.checkpoint).iterdir())) == 1
