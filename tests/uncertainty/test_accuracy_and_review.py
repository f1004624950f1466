"""Against a model that is calibrated by construction, so that the right values are known."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import softmax
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.datasets import load_iris
from sklearn.exceptions import NotFittedError
from sklearn.feature_selection import SelectKBest
from sklearn.metrics import confusion_matrix, roc_auc_score
from sklearn.pipeline import make_pipeline

from skmipl import (
    CandidateStackingClassifier,
    ConformalClassifier,
    CrowdClassifier,
    KernelRidgeClassifier,
)
from skmipl.datasets import make_candidates
from skmipl.inspection import AbstentionDisplay
from skmipl.metrics import get_scorer
from skmipl.uncertainty import estimate_accuracy, find_label_issues, review_order

rng = np.random.default_rng(0)
scores = 2.5 * rng.normal(size=(2000, 8))
proba, one_hot = softmax(scores, axis=1), np.eye(8, dtype=int)
truth = (scores + rng.gumbel(size=scores.shape)).argmax(axis=1)
hits, rows = proba.argmax(axis=1) == truth, np.arange(2000)
uniform = make_candidates(truth, r=3, random_state=0)
companions = one_hot[truth] | one_hot[(truth + 1) % 8] * (rng.random((2000, 1)) < 0.7)
plausible = one_hot[truth] | (proba > 0.1)


@pytest.mark.parametrize("sharpness", [0.5, 1, 3])
@pytest.mark.parametrize("y", [uniform, companions], ids=["uniform", "companions"])
def test_the_estimate_is_close_however_the_model_is_calibrated(y, sharpness):
    result = estimate_accuracy(y, softmax(sharpness * scores, axis=1))
    assert abs(result.estimate - hits.mean()) < 0.025
    assert result.low < hits.mean() < result.high
    assert result.bounds[0] <= hits.mean() < result.bounds[1]
    assert ("equally likely" in result.assumption) == (y is uniform)
    assert np.abs(result.confusion - confusion_matrix(truth, proba.argmax(axis=1))).max() < 25
    assert f"{result.estimate:.1%}" in str(result)


def test_weights_are_read_as_a_likelihood_and_exact_labels_as_the_truth():
    vote = np.where(np.random.default_rng(1).random(2000) < 0.6, truth, rng.integers(8, size=2000))
    weighted = estimate_accuracy(0.05 + 0.6 * one_hot[vote], proba)
    assert abs(weighted.estimate - hits.mean()) < 0.03
    assert estimate_accuracy(truth, proba).estimate == pytest.approx(hits.mean())


def test_sets_that_depend_on_the_example_draw_a_warning():
    with pytest.warns(UserWarning, match="far off.*resembles"):
        assert "cannot settle" in str(estimate_accuracy(plausible, proba))
    with pytest.warns(UserWarning, match="far off"):
        AbstentionDisplay.from_predictions(plausible, proba)
    with pytest.warns(UserWarning, match="conformalize"):
        ConformalClassifier(Known()).fit(proba, plausible)


@pytest.mark.untraced
def test_an_audit_holds_even_then():
    results = []
    for seed in range(60):
        chosen = np.random.default_rng(seed).choice(400, 40, replace=False)
        audited = pd.Series(truth[chosen], chosen)
        results.append(estimate_accuracy(plausible[:400], proba[:400], audited=audited))
    assert np.mean([r.low <= hits[:400].mean() <= r.high for r in results]) > 0.82
    assert np.mean([r.estimate for r in results]) == pytest.approx(hits[:400].mean(), abs=0.02)
    assert np.mean([r.high - r.low for r in results]) < 0.26
    whole = estimate_accuracy(plausible, proba, audited=dict(enumerate(truth)))
    assert_allclose([whole.low, whole.estimate, whole.high], hits.mean())


def test_sets_that_miss_the_truth_are_found_and_doubted():
    sharp = softmax(4 * scores, axis=1)
    right = (4 * scores + np.random.default_rng(2).gumbel(size=scores.shape)).argmax(axis=1)
    y = make_candidates(np.where(rows < 500, (right + 3) % 8, right), random_state=0)
    missed = y[rows, right] == 0
    assert roc_auc_score(missed, find_label_issues(y, sharp, return_scores=True)) > 0.95
    assert missed[find_label_issues(y, sharp)].mean() > 0.85
    with pytest.warns(UserWarning, match="miss the truth"):
        estimate_accuracy(y, sharp)


def test_the_queue_starts_with_wrongly_settled_labels():
    y = make_candidates(truth, random_state=0)
    wrong, order = (y * proba).argmax(axis=1) != truth, review_order(y, proba)
    assert sorted(order) == rows.tolist()
    assert wrong[order[:200]].mean() > 3 * wrong.mean()


def test_the_curve_of_weak_labels_follows_that_of_true_ones():
    weak = AbstentionDisplay.from_predictions(uniform, proba, name="weak")
    exact = AbstentionDisplay.from_predictions(truth, proba, ax=weak.ax_)
    assert exact.accuracy[999] == pytest.approx(hits[proba.max(axis=1).argsort()[1000:]].mean())
    assert_allclose(weak.accuracy[200:], exact.accuracy[200:], atol=0.04)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"proba": 2 * proba}, "sum to 1"),
        ({"proba": proba[:10]}, "inconsistent"),
        ({"y": uniform * (rows != 7)[:, None]}, "example 7"),
        ({"audited": {0: 1, 1: 1}}, "audit of 2 is too small"),
        ({"audited": [1, 2]}, "must map row numbers"),
        ({"audited": {2000: 1}}, "key 2000"),
        ({"audited": pd.Series([1, 1], [0, 0])}, "twice"),
        ({"audited": {0: 11}}, "one of the classes"),
        ({"confidence_level": 90}, "confidence_level"),
    ],
)
def test_bad_input_is_named(changes, message):
    with pytest.raises(ValueError, match=message):
        estimate_accuracy(**{"y": uniform, "proba": proba} | changes)


class Known(ClassifierMixin, BaseEstimator):
    def fit(self, X, y):
        self.classes_ = np.arange(X.shape[1])
        return self

    def predict_proba(self, X):
        return X


@pytest.mark.parametrize("level", [0.8, 0.95])
def test_sets_from_weak_labels_reach_the_level(level):
    model = ConformalClassifier(Known(), confidence_level=level).fit(proba[:1000], uniform[:1000])
    sets = model.predict_set(proba[1000:])
    assert sets[rows[:1000], truth[1000:]].mean() == pytest.approx(level, abs=0.03)
    assert sets.dtype == bool
    assert sets.any(axis=1).all()
    assert not model.guaranteed_


def test_true_labels_give_the_split_conformal_threshold():
    model = ConformalClassifier(Known().fit(proba, None))
    for n, rank in (9, 0), (18, 0), (19, 1), (100, 9):
        model.conformalize(proba[:n], truth[:n])
        assert model.threshold_ == np.sort(proba[rows, truth][:n])[rank]
    with pytest.raises(ValueError, match="at least 9"):
        model.conformalize(proba[:8], truth[:8])
    assert model.guaranteed_
    with pytest.raises(NotFittedError):
        ConformalClassifier(Known()).conformalize(proba, truth)


def test_sets_can_be_learnt_from_votes():
    X, labels = load_iris(return_X_y=True)
    votes = np.c_[labels, labels, np.random.default_rng(0).integers(3, size=150)]
    model = ConformalClassifier(CrowdClassifier(KernelRidgeClassifier(), n_rounds=1)).fit(X, votes)
    assert model.oof_proba_ is model.estimator_.oof_proba_
    assert model.predict_set(X)[np.arange(150), labels].mean() >= model.score(X, labels) > 0.9


def test_the_scorer_gives_the_estimate():
    score = get_scorer("estimated_accuracy")(Known().fit(proba, None), proba, uniform)
    assert score == pytest.approx(estimate_accuracy(uniform, proba).estimate)


def test_an_audit_in_a_series_goes_by_the_index_of_y():
    y = pd.Series(truth, rows[::-1])
    assert estimate_accuracy(y, proba, audited=y[:50]).estimate == pytest.approx(hits.mean())
    with pytest.raises(ValueError, match="pass a dict"):
        estimate_accuracy(y, proba, audited=pd.Series([1], ["x"]))


def test_labels_that_say_nothing_draw_a_warning():
    with pytest.warns(UserWarning, match="rule out almost nothing"):
        estimate_accuracy(np.ones_like(proba), proba)


def test_a_selection_of_features_cannot_leak_into_the_threshold():
    noise, labels = np.random.default_rng(0).normal(size=(200, 1000)), rows[:200] % 3
    stack = CandidateStackingClassifier([("ridge", KernelRidgeClassifier())])
    model = ConformalClassifier(make_pipeline(SelectKBest(k=30), stack)).fit(noise, labels)
    assert np.mean(model.oof_proba_.argmax(axis=1) == labels) < 0.45
