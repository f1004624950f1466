"""Methods written outside the package, and the checks that catch their faults."""

import pickle

import numpy as np
import pytest
import torch
from helpers import quick, small_bags
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import log_softmax

from skmipl import ELIMIPLClassifier
from skmipl.base import BaseAttentionClassifier, BaseCandidateClassifier, parameters
from skmipl.nn._losses import cross_entropy, non_candidate_loss
from skmipl.testing import check_classifier

X, S, TARGET = small_bags()


@parameters
class Inhibiting(BaseAttentionClassifier):
    gamma: float = 0.5

    def _losses(self, logits, candidates, label_weights):
        inhibition = non_candidate_loss(logits.softmax(dim=1), candidates)
        return cross_entropy(logits.log_softmax(dim=1), label_weights) + self.gamma * inhibition


class Mean(torch.nn.Module):
    def forward(self, scores, segments):
        return segments.softmax(0 * scores)


class Plain(Inhibiting):
    def _make_pooling(self, settings, width):
        return Mean()

    def _targets(self, logits, candidates):
        return candidates / candidates.sum(dim=1, keepdim=True)


def test_an_outside_method_trains_as_one_of_ours(tmp_path):
    ours = quick(ELIMIPLClassifier, mu=0, gamma=2).fit(X, S)
    theirs = quick(Inhibiting, gamma=2, checkpoint=tmp_path).fit(X, S).fit(X, S)
    assert_allclose(theirs.predict_proba(X), ours.predict_proba(X), atol=1e-5)
    assert_allclose(theirs.label_distributions_, ours.label_distributions_, atol=1e-5)
    check_classifier(Inhibiting(max_epochs=2))


def test_its_pooling_and_targets_are_used_and_stored():
    model = pickle.loads(pickle.dumps(quick(Plain).fit(X, S)))
    assert_allclose(model.attention(X)[1], 1 / 9)
    assert_array_equal(model.label_distributions_, S / 2)


def test_a_loss_that_is_already_averaged_is_refused():
    class Averaged(Inhibiting):
        def _losses(self, *tensors):
            return super()._losses(*tensors).mean()

    with pytest.raises(ValueError, match=r"Averaged._losses .* shape \(12,\); got \(\)"):
        quick(Averaged).fit(X, S)


class Centroids(BaseCandidateClassifier):
    def _summarise(self, bags):
        return np.array([bag.mean(axis=0) for bag in bags])

    def _fit(self, data):
        self.centres_ = data.candidates.T @ self._summarise(data.bags) / len(data.bags)
        return data.candidates

    def _log_proba(self, bags):
        return log_softmax(self._summarise(bags) @ self.centres_.T, axis=1)


def test_common_slips_in_an_outside_class_are_named():
    for result in None, np.full((12, 3), np.nan):
        with pytest.raises(ValueError, match="_fit must return the label weights"):
            type("Forgetful", (Centroids,), {"_fit": lambda self, data, r=result: r})().fit(X, S)
    with pytest.raises(TypeError, match="max_epochs needs an annotation"):
        parameters(type("Short", (Inhibiting,), {"max_epochs": 3}))

    class OwnConstructor(Inhibiting):
        def __init__(self, max_epochs=2):
            self.max_epochs = max_epochs

    assert OwnConstructor().fit(X, S).n_iter_ == 2
    with pytest.raises(TypeError, match=r"no parameter 'classes'.*@parameters"):
        check_classifier(OwnConstructor())


def normalise_by_companions(self, bags):
    return (means := Centroids._summarise(self, bags)) - means.mean(axis=0)


def count_calls(self, bags):
    self.calls_ = getattr(self, "calls_", 0) + 1
    return Centroids._summarise(self, bags)


@pytest.mark.parametrize(
    ("summarise", "check"),
    [
        (lambda self, bags: np.array([bag[0] for bag in bags]), "row_order"),
        (normalise_by_companions, "ignores_other_bags"),
        (count_calls, "left_alone"),
        (lambda self, bags: np.random.random((len(bags), 4)), "global_generators"),
    ],
)
def test_the_checks_catch_a_fault(summarise, check):
    check_classifier(Centroids())
    with pytest.raises(AssertionError, match=check):
        check_classifier(type("Faulty", (Centroids,), {"_summarise": summarise})())
    with pytest.raises(TypeError, match="an object"):
        check_classifier(Centroids)
