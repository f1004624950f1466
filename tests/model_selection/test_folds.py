"""Every route to out-of-fold probabilities has the same judge, and its result cannot be misused."""

import copy
import pickle

import numpy as np
import pytest
import skops.io
from helpers import write_folder
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn.model_selection import GroupKFold, KFold, StratifiedKFold

from skmipl import (
    ConformalClassifier,
    CrowdClassifier,
    KernelRidgeClassifier,
    PLKNNClassifier,
)
from skmipl.datasets import load_bag_folder
from skmipl.model_selection import (
    CandidateKFold,
    OutOfFold,
    cross_val_proba,
    fit_out_of_fold,
    make_folds,
)

rows = np.arange(24)
X, y = np.random.default_rng(0).normal(size=(24, 6)), np.array(list("abc"))[rows % 3]
patients, sites = rows // 2, np.array(list("wxyz"))[rows // 6]
KNN = PLKNNClassifier(n_neighbors=1)
ROUTES = {
    "cross_val_proba": lambda cv, **known: cross_val_proba(KNN, X, y, cv=cv, **known),
    "conformal": lambda cv, **known: ConformalClassifier(KNN, cv=cv).fit(X, y, **known).oof_proba_,
    "crowd": lambda cv, **known: (
        CrowdClassifier(KernelRidgeClassifier(), cv=cv, n_rounds=1)
        .fit(X, np.c_[y, y], **known)
        .oof_proba_
    ),
}


@pytest.mark.parametrize("route", ROUTES.values(), ids=ROUTES)
def test_each_route_keeps_sources_whole_and_refuses_folds_that_do_not(route):
    proba = route(3, groups=patients, sites=sites)
    assert proba.folds.by_site
    assert proba.sites.tolist() == sites.tolist()
    assert len(proba.models) == 3
    assert route(StratifiedKFold(2)).groups is None
    assert route(GroupKFold(2), groups=patients).folds.keeps_whole(patients)
    for cv, message in [
        ([(rows, rows)], "trains on examples that it tests"),
        ([(rows[::2], rows[1::2]), (rows[1::2], rows[::2])], "divides a group"),
        ([(rows[:12], rows[12:])], "exactly once"),
        ([(rows[:12], rows[12:] + 1)], "numbered from 0 to 23"),
    ]:
        with pytest.raises(ValueError, match=message):
            route(cv, groups=patients)


def test_a_patient_at_two_sites_leaves_the_training_part():
    moved = np.where(rows == 23, 0, patients)
    folds = make_folds(5, X, y, groups=moved, sites=sites)
    assert (len(folds), folds.n_withheld, folds.by_site) == (4, 3, True)
    assert folds.keeps_whole(moved)
    assert (folds.fold >= 0).all()


@pytest.mark.parametrize(
    ("cv", "where", "note"),
    [(3, 0 * rows, "one site"), (3, rows // 12, "two sites"), (KFold(3), rows % 4, "same sites")],
)
def test_folds_say_when_they_do_not_speak_for_a_new_site(cv, where, note):
    folds = make_folds(cv, X, y, sites=where)
    assert not folds.by_site
    assert note in folds.notes[0]


def test_examples_of_unknown_sites_stay_together():
    folds = make_folds(5, X, y, sites=[*sites[:20], None, "", " ", np.nan])
    assert (folds.by_site, len(set(folds.fold[20:])), folds.sites[-1]) == (True, 1, "")
    with pytest.raises(ValueError, match="one site per example"):
        make_folds(5, X, y, sites=X)


@pytest.mark.parametrize("form", ["rows", "sparse", "bags", "lazy"])
@pytest.mark.parametrize("cv", [4, CandidateKFold(3), KFold(2)], ids=["4", "ours", "theirs"])
def test_identical_examples_are_never_on_both_sides(form, cv, tmp_path):
    source = np.r_[rows[:16], rows[:8]]
    data = {"rows": X[source], "sparse": sparse.csr_array(X[source])}.get(form)
    if data is None:  # all bags begin alike, so only their ends tell them apart
        data = [np.vstack([X[0], X[row]]) for row in source]
    if form == "bags":
        data[16:] = [bag[::-1] for bag in data[16:]]  # a bag has no order
    if form == "lazy":
        data = load_bag_folder(write_folder(tmp_path, data, np.eye(3, dtype=int)[rows % 3])).data
        source = [X[:, 0].tolist().index(bag[1, 0]) for bag in data]
    folds = make_folds(cv, data, y)
    assert folds.keeps_whole(source)
    assert len(set(folds.units)) == 16


def test_rows_that_are_alike_by_chance_are_no_copies():
    assert len(set(make_folds(3, np.c_[rows % 2, rows % 3], y).units)) == 24
    assert len(set(make_folds(3, sparse.csr_array((24, 5)), y).units)) == 24
    assert make_folds(2, [*"pqrs", "p", "t"], [*"ababab"]).units.tolist() == [0, 1, 2, 3, 0, 4]
    with pytest.raises(ValueError, match="at least two examples"):
        make_folds(3, [X[:2]] * 24, y)


@pytest.mark.parametrize(("name", "source"), [("groups", "group"), ("sites", "site")])
def test_a_class_from_one_source_is_named(name, source):
    folds = make_folds(4, X, np.where(rows < 6, "rare", y), **{name: sites})
    assert f"Every {source} with the class 'rare'" in folds.notes[0]
    assert_array_equal(folds.unseen, rows < 6)
    with pytest.raises(ValueError, match=f"Every {source} with the class 'rare'"):
        make_folds(4, X, np.where(rows < 6, "rare", "usual"), **{name: sites})


def test_published_splits_may_overlap_divide_a_patient_and_leave_examples_out():
    splits = [(rows[5:], rows[:5]), (np.r_[0, 1, 8:24], rows[2:8]), (rows[2:], rows[:2])]
    folds = make_folds(splits, X, y, groups=patients, published=True)
    assert folds.fold.tolist() == [0] * 5 + [1] * 3 + [-1] * 16
    assert (len(folds), folds.n_withheld, folds[0][0][0]) == (2, 1, 6)
    proba = cross_val_proba(KNN, X, y, cv=folds)
    assert_array_equal(np.isnan(proba).all(axis=1), rows >= 8)
    with pytest.raises(ValueError, match="other examples"):
        cross_val_proba(KNN, X[::-1], y, cv=folds)
    for bad, message in ([], "tests no example"), ([([0], [1])], "nothing to train on"):
        with pytest.raises(ValueError, match=message):
            make_folds(bad, X, y, groups=patients, published=True)


def test_the_result_cannot_pass_for_other_data_or_other_groups():
    proba = cross_val_proba(KNN, X, y, groups=patients)
    proba.check(X.tolist(), [f"p{n}" for n in patients])
    with pytest.raises(ValueError, match="another order"):
        proba.check(X[::-1])
    with pytest.raises(ValueError, match="divide these groups"):
        proba.check(groups=rows % 2)
    assert {type(part) for part in (proba[::-1], 1 * proba, proba.argmax(axis=1))} == {np.ndarray}
    assert proba.copy().groups is proba.copy().sites is proba.copy().check(X[:1]) is None
    with pytest.raises(ValueError, match="folds are of 24"):
        OutOfFold(proba[:5], proba.folds)


def test_a_stored_result_keeps_its_folds_but_not_their_models():
    model = ConformalClassifier(KernelRidgeClassifier()).fit(X, y, sites=sites)
    stored = skops.io.dumps(model)
    types = skops.io.get_untrusted_types(data=stored)
    assert len(types) == 2
    for proba in (
        skops.io.loads(stored, types).oof_proba_,
        pickle.loads(pickle.dumps(model.oof_proba_)),
    ):
        assert_array_equal(proba, model.oof_proba_)
        assert (proba.folds.by_site, proba.models) == (True, None)
    assert copy.deepcopy(model.oof_proba_).folds.by_site


def test_a_classifier_that_cross_validates_itself_is_fitted_once():
    model, proba = fit_out_of_fold(ConformalClassifier(KNN, cv=2), X, y)
    assert proba is model.oof_proba_
    assert len(fit_out_of_fold(ConformalClassifier(KNN, cv=2), X, y, cv=3)[1].folds) == 3
