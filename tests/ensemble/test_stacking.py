import numpy as np
import pandas as pd
import pytest
from helpers import quick, small_bags
from numpy.testing import assert_allclose
from scipy.sparse import coo_matrix
from scipy.special import log_softmax, softmax
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, KFold, StratifiedKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from skmipl import (
    CandidateStackingClassifier,
    ELIMIPLClassifier,
    InstanceTransformer,
    KernelRidgeClassifier,
    PLKNNClassifier,
    PRODENClassifier,
)
from skmipl.base import BaseCandidateClassifier, parameters
from skmipl.datasets import make_candidates, make_mipl_bags
from skmipl.ensemble._stack import blend
from skmipl.model_selection import CandidateKFold, cross_val_proba
from skmipl.testing import check_classifier

X, S, TARGET = small_bags()
TOY = make_mipl_bags(n_bags=90, n_classes=3, positive_fraction=0.5, random_state=0)
NEAR = ("near", PLKNNClassifier(n_neighbors=3, reduction="mean"))
RIDGE = ("ridge", KernelRidgeClassifier(reduction="meanstd"))


@parameters
class Watched(BaseCandidateClassifier):
    """Guesses, and refuses to be asked about a group that it was fitted on."""

    def _fit(self, data):
        self.groups_ = {bag[0, 0] for bag in data.bags}
        assert len(set(data.groups)) == len(self.groups_)
        return data.candidates

    def _log_proba(self, bags):
        assert len(self.groups_) == 3 or not self.groups_ & {bag[0, 0] for bag in bags}
        return np.full((len(bags), 3), -np.log(3))


def test_it_keeps_the_contract():
    check_classifier(
        CandidateStackingClassifier([NEAR, ("net", quick(ELIMIPLClassifier, max_epochs=1))], 2)
    )


def test_the_blend_is_that_of_the_members_out_of_fold_and_after():
    network = make_pipeline(InstanceTransformer(StandardScaler()), quick(ELIMIPLClassifier))
    both = CandidateStackingClassifier([RIDGE, ("net", network)], cv=3).fit(
        TOY.data, TOY.candidates
    )
    assert list(map(len, both.estimators_.values())) == [1, 3]
    scores = [
        np.mean([m.predict_log_proba(TOY.data) for m in ms], 0) for ms in both.estimators_.values()
    ]
    logits = np.tensordot(both.weights_, np.clip(scores, -25, 0), 1) + both.intercept_
    assert_allclose(both.predict_proba(TOY.data), softmax(logits, axis=1))
    evidence = [p[-1].instance_scores(p[0].transform(TOY.data))[0] for p in both.estimators_["net"]]
    assert_allclose(both.instance_scores(TOY.data)[0], np.mean(evidence, axis=0))

    alone = CandidateStackingClassifier([RIDGE], cv=3).fit(TOY.data, TOY.candidates)
    scores = np.log(cross_val_proba(RIDGE[1], TOY.data, TOY.candidates, cv=3)).clip(min=-25)
    assert_allclose(
        alone.oof_proba_, softmax(alone.weights_ * scores + alone.intercept_, 1), atol=1e-6
    )
    assert not hasattr(alone, "instance_scores")


def test_candidates_alone_recover_the_true_weights():
    rng = np.random.default_rng(0)
    scores = log_softmax(2 * rng.normal(size=(3, 6000, 5)), axis=2)
    target = (scores[0] + 0.4 * scores[1] + rng.gumbel(size=(6000, 5))).argmax(axis=1)
    candidates = make_candidates(target, r=2, random_state=0)
    assert_allclose(blend(scores, candidates, np.ones(6000)), [1, 0.4, 0], atol=0.1)


def test_groups_stay_whole_and_may_be_fewer_than_the_folds():
    groups = np.arange(12) // 4
    bags = [np.full((2, 1), group) for group in groups]
    stack = CandidateStackingClassifier([("watched", Watched())])
    assert_allclose(stack.fit(bags, S, groups=groups).oof_proba_.sum(axis=1), 1)


def test_rows_of_a_table_and_a_search_over_members():
    table = pd.DataFrame([bag.mean(axis=0) for bag in TOY.data]).add_prefix("x")
    stack = CandidateStackingClassifier([NEAR, RIDGE], cv=2)
    grid = {"near__n_neighbors": [5], "ridge": [KernelRidgeClassifier(alpha=1)]}
    best = (
        GridSearchCV(stack, grid, cv=CandidateKFold(2)).fit(table, TOY.candidates).best_estimator_
    )
    assert (best.estimators_["near"][0].n_neighbors, best.estimators_["ridge"][0].alpha) == (5, 1)
    assert best.score(table, TOY.target) > 0.9
    assert (NEAR[1].n_neighbors, best.feature_names_in_.tolist()) == (3, list(table))


def test_members_know_the_classes_by_their_names():
    rows, y = coo_matrix(np.ones((30, 1))), np.arange(30) % 3 + 1
    member = quick(PRODENClassifier, class_weight={1: 50})
    stack = CandidateStackingClassifier([("net", member)], StratifiedKFold(2)).fit(rows, y)
    assert stack.estimators_["net"][0].predict_proba(rows)[0].argmax() == 0
    with pytest.raises(ValueError, match="class 'tumour' is in one fold"):
        CandidateStackingClassifier([NEAR]).fit(X, ["tumour"] + ["normal"] * 11)


def test_a_class_that_a_fold_lacks_keeps_its_column():
    stack = CandidateStackingClassifier([NEAR, RIDGE]).fit(X, ["rare", *"ab" * 5, "a"])
    assert stack.classes_.tolist() == ["a", "b", "rare"]
    assert_allclose(stack.predict_proba(X).sum(axis=1), 1)


@pytest.mark.parametrize(
    ("members", "cv", "given", "cause"),
    [
        (
            [NEAR, ("bad", PLKNNClassifier(n_neighbors=0))],
            2,
            {},
            "member 'bad' failed.*n_neighbors",
        ),
        ([("plain", LogisticRegression())], 2, {}, "member 'plain' failed"),
        ([NEAR, NEAR], 2, {}, "distinct names"),
        ([NEAR[1]], 2, {}, "pairs"),
        ([NEAR], 1, {}, "'cv'"),
        ([NEAR], [(range(6), range(6, 12))], {}, "exactly once"),
        ([NEAR], [(range(12), range(12))], {}, "trains on examples that it tests"),
        ([NEAR], 2, {"groups": [0] * 12}, "at least two groups"),
        ([NEAR], list(KFold(2).split(X)), {"groups": [0, 1] * 6}, "divides a group"),
    ],
)
def test_bad_input_is_named_and_leaves_nothing_fitted(members, cv, given, cause):
    stack = CandidateStackingClassifier(members, cv)
    with pytest.raises(ValueError, match=cause):
        stack.fit(X, S, **given)
    assert not hasattr(stack, "classes_")
