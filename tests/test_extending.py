"""Methods written outside the package, and the checks that catch their faults."""

import dataclasses
import pickle

import numpy as np
import pytest
import torch
from helpers import ALL_CLASSIFIERS, quick, small_bags
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import log_softmax
from torch.nn.functional import cross_entropy

from skmipl import ELIMIPLClassifier
from skmipl.base import (
    AttentionObjective,
    BaseAttentionClassifier,
    BaseBagClassifier,
    BaseCandidateClassifier,
    BaseMultiLabelClassifier,
    BaseRowClassifier,
    Objective,
    parameters,
)
from skmipl.nn import Network, Output, candidate_log_loss
from skmipl.testing import check_classifier, common_checks

X, S, TARGET = small_bags()


@parameters
class Inhibiting(BaseAttentionClassifier):
    gamma: float = 0.5

    def _losses(self, logits, candidates, label_weights):
        inhibition = -((1 - logits.softmax(dim=1)).log() * ~candidates).sum(dim=1)
        return cross_entropy(logits, label_weights, reduction="none") + self.gamma * inhibition


class ScaledPooling(torch.nn.Module):
    def __init__(self, scale):
        super().__init__()
        self.scale = scale

    def forward(self, scores, segments):
        return segments.softmax(self.scale * scores)


class Plain(Inhibiting):
    def _make_pooling(self, settings, width):
        return ScaledPooling(0)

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


def test_a_module_that_no_optimiser_knows_draws_a_warning():
    class Second(Inhibiting):
        def _losses(self, logits, candidates, label_weights):
            self.second = getattr(self, "second", torch.nn.Linear(3, 3))
            return super()._losses(self.second(logits), candidates, label_weights)

    with pytest.warns(UserWarning, match="module 'second'.*not trained"):
        quick(Second).fit(X, S)


def test_an_objective_trains_its_modules_and_knows_its_bags():
    class Remembering(Objective):
        def build(self, network):
            self.second = torch.nn.Linear(3, 3)
            self.start = self.second.weight.detach().clone()
            self.register_buffer("visits", torch.zeros(len(self.data)))

        def losses(self, output, batch):
            self.visits[batch.index] += 1
            return candidate_log_loss(self.second(output.logits), batch.candidates)

    class Outside(BaseRowClassifier, BaseCandidateClassifier):
        _objective = Remembering

    objective = quick(Outside, batch_size=5).fit(X, S).net_.criterion_
    assert objective.visits.tolist() == [3] * 12
    assert not torch.equal(objective.second.weight, objective.start)


def test_own_parameters_reach_the_pooling_as_they_were_in_the_fit():
    model = quick(Scaled, scale=3.0).fit(X, S)
    expected = model.predict_proba(X)
    opened = pickle.loads(pickle.dumps(model.set_params(scale=1.0, attention_dim=2)))
    assert opened.net_.module_.pooling.scale == 3
    assert_array_equal(opened.predict_proba(X), expected)
    with pytest.raises(dataclasses.FrozenInstanceError):
        model.net_.criterion_.settings.lr = 1


@parameters
class Scaled(Inhibiting):
    scale: float = 1.0
    seed: int = 1
    temperature: str = "a name that our methods use otherwise"

    def _make_pooling(self, settings, width):
        return ScaledPooling(settings.scale * settings.seed)


class Likelihood(Objective):
    follows_predictions = False

    def losses(self, output, batch):
        return self.validation_losses(output.logits, batch)


class Pooled(Network):
    def __init__(self, encoder, width, n_classes):
        super().__init__(encoder)
        self.head = torch.nn.Linear(width, n_classes)

    def classify(self, features, segments):
        return Output(self.head(pooled := segments.max(features)), pooled)


def pooled_network(self, settings):
    return Pooled(*settings.make_encoder(), settings.n_classes)


def test_bags_and_several_labels_combine():
    class Several(BaseBagClassifier, BaseMultiLabelClassifier):
        _objective, _make_network = Likelihood, pooled_network

    labels = np.tile([[1, 1, 0], [0, 0, 0], [0, 1, 1], [1, 0, 0]], (10, 1))
    bags = [np.vstack([np.zeros(3), np.diag(row)]) for row in labels]
    model = quick(Several, max_epochs=40, lr=0.05, early_stopping=True, dropout=0.0).fit(
        bags, labels
    )
    assert_array_equal(model.predict(bags), labels)
    assert model.net_.history[-1, "valid_loss"] < 0.2


def test_graded_labels_reach_the_loss_and_the_first_weights():
    class Graded(BaseRowClassifier, BaseCandidateClassifier):
        _objective = Likelihood

        def _read_labels(self, y, classes):
            return np.asarray(y), np.arange(2)

    rows, grades = np.tile([[0.0], [1.0]], (8, 1)), np.tile([[1, 0.2], [0.2, 1]], (8, 1))
    assert_allclose(quick(Graded).fit(rows, grades).label_distributions_, grades / 1.2, atol=1e-6)
    assert_array_equal(quick(Graded, max_epochs=30).fit(rows, grades).predict(rows), [0, 1] * 8)


def depth(cls):
    ours = [base for base in cls.__bases__ if base.__module__.startswith("skmipl")]
    return 1 + max(map(depth, ours)) if ours else 0


@pytest.mark.parametrize("cls", ALL_CLASSIFIERS)
def test_our_methods_stand_on_a_short_chain_of_bases(cls):
    assert depth(cls) <= 5
    assert any(base.__module__ == "skmipl.base" for base in cls.__mro__)


def test_a_network_without_instance_outputs_passes_the_checks():
    parts = {"_objective": Likelihood, "_make_network": pooled_network}
    model = quick(type("Bare", (BaseBagClassifier, BaseCandidateClassifier), parts))
    for check in common_checks(model)[-2:]:
        check(model)
    with pytest.raises(NotImplementedError, match="Pooled does not"):
        model.fit(X, S).attention(X)
    with pytest.raises(TypeError, match="base for its kind of label"):
        type("Unlabelled", (BaseBagClassifier,), parts)().fit(X, S)


def test_what_a_method_lacks_is_named():
    class Views(Objective):
        def forward(self, network, batch):
            self.views(batch)

    for objective, cause in (Views, "declare strong_augmentation"), (AttentionObjective, "_losses"):
        with pytest.raises((TypeError, NotImplementedError), match=cause):
            type("Lacking", (BaseAttentionClassifier,), {"_objective": objective})().fit(X, S)


def test_a_warm_start_parameter_of_ones_own_is_left_alone():
    model = type("Own", (Centroids,), {"warm_start": True})().fit(X, S)
    assert model.fit(X, np.array(list("abc"))[TARGET]).classes_.tolist() == list("abc")
