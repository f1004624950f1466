import numpy as np
import pytest
from calibrated import Known, plausible, proba, rows, scores, truth, uniform
from numpy.testing import assert_array_equal
from scipy.special import softmax
from sklearn.datasets import load_iris
from sklearn.exceptions import NotFittedError
from sklearn.feature_selection import SelectKBest
from sklearn.pipeline import make_pipeline

from skmipl import ConformalClassifier, CrowdClassifier, KernelRidgeClassifier
from skmipl.datasets import make_candidates
from skmipl.exceptions import ReliabilityWarning


@pytest.mark.parametrize("level", [0.8, 0.95])
def test_sets_from_weak_labels_reach_the_level(level):
    model = ConformalClassifier(Known(), confidence_level=level).fit(proba[:600], uniform[:600])
    sets = model.predict_set(proba[600:])
    assert sets[rows[:600], truth[600:]].mean() == pytest.approx(level, abs=0.04)
    assert sets.dtype == bool
    assert sets.any(axis=1).all()
    assert not model.guaranteed_
    assert_array_equal(model.sets_from_proba(model.predict_proba(proba[600:])), sets)
    with pytest.raises(ValueError, match=r"expected \(n_samples, 8\)"):
        model.sets_from_proba(proba[:, :1])


@pytest.mark.parametrize("weak", [False, True])
def test_the_level_holds_for_a_rare_class(weak):
    logits = scores[:, :3] / 2 - [0, 0, 2.2]
    labels = (logits + np.random.default_rng(3).gumbel(size=logits.shape)).argmax(axis=1)
    X, y = softmax(logits, axis=1), make_candidates(labels, random_state=0) if weak else labels
    each, average = (
        ConformalClassifier(Known(), per_class=per_class).fit(X, y).predict_set(X)[labels == 2, 2]
        for per_class in (True, False)
    )
    assert average.mean() < 0.7 < 0.85 < each.mean()


def test_sets_from_labels_that_follow_the_examples_draw_a_warning():
    with pytest.warns(ReliabilityWarning, match="conformalize"):
        ConformalClassifier(Known()).fit(proba[:400], plausible[:400])


def test_true_labels_give_the_split_conformal_threshold():
    own = proba[rows, truth]
    model = ConformalClassifier(Known().fit(proba, None), per_class=False)
    for n, rank in (9, 0), (18, 0), (19, 1), (100, 9):
        assert {*model.conformalize(proba[:n], truth[:n]).threshold_} == {np.sort(own[:n])[rank]}
    with pytest.raises(ValueError, match="at least 9"):
        model.conformalize(proba[:8], truth[:8])
    assert model.guaranteed_
    with pytest.raises(NotFittedError):
        ConformalClassifier(Known()).conformalize(proba, truth)


def test_each_class_has_its_own_if_it_has_enough_examples():
    own, model = proba[rows, truth], ConformalClassifier(Known().fit(proba, None))
    for c, threshold in enumerate(model.conformalize(proba, truth).threshold_):
        assert threshold == np.sort(own[truth == c])[((truth == c).sum() + 1) // 10 - 1]
    assert model.conformalize(proba[:19], truth[:19]).threshold_.max() == np.sort(own[:19])[1]


def test_sets_can_be_learnt_from_votes():
    X, labels = load_iris(return_X_y=True)
    votes = np.c_[labels, labels, np.random.default_rng(0).integers(3, size=150)]
    model = ConformalClassifier(CrowdClassifier(KernelRidgeClassifier(), n_rounds=1)).fit(X, votes)
    assert model.oof_proba_ is model.estimator_.oof_proba_
    assert model.predict_set(X)[np.arange(150), labels].mean() >= model.score(X, labels) > 0.9


def test_a_selection_of_features_cannot_leak_into_the_threshold():
    noise, labels = np.random.default_rng(0).normal(size=(120, 1000)), rows[:120] % 3
    inner = ConformalClassifier(KernelRidgeClassifier(), cv=2)  # it has an oof_proba_ of its own
    model = ConformalClassifier(make_pipeline(SelectKBest(k=30), inner)).fit(noise, labels)
    assert np.mean(model.oof_proba_.argmax(axis=1) == labels) < 0.45


def test_the_training_examples_guarantee_nothing():
    model = ConformalClassifier(Known()).fit(proba[:100], truth[:100])
    with pytest.raises(ValueError, match="examples of the fit"):
        model.conformalize(proba[:100], truth[:100])
    assert model.conformalize(proba[100:200], truth[100:200]).guaranteed_
