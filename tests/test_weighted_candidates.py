import numpy as np
import pytest
from helpers import CLASSIFIERS, each_classifier, quick, seeded, small_bags
from numpy.testing import assert_allclose, assert_array_equal

import skmipl
from skmipl.datasets import make_mipl_bags
from skmipl.metrics import candidate_log_loss, covering_rate, get_scorer
from skmipl.model_selection import CandidateKFold, cross_val_proba

TAKERS = [cls for cls in CLASSIFIERS if cls._takes_weights]
bags, candidates, target = small_bags()
weights = candidates * np.random.default_rng(0).uniform(0.2, 1, candidates.shape)


def test_the_promised_classifiers_take_weights():
    names = {cls.__name__.removesuffix("Classifier") for cls in TAKERS}
    assert names >= {"MIPL", "AutoMIPL", "PRODEN", "CC"}


@each_classifier(among=[cls for cls in CLASSIFIERS if cls not in TAKERS])
def test_the_others_refuse_by_name(cls):
    with pytest.raises(ValueError, match=f"(?s){cls.__name__}.*weight"):
        quick(cls).fit(bags, weights)


@pytest.mark.untraced
@each_classifier(among=TAKERS)
def test_weights_alone_can_teach_the_classes(cls):
    toy = make_mipl_bags(n_bags=150, n_classes=3, random_state=0)
    y = np.where(np.eye(3)[toy.target], 1, 0.2)  # every class is a candidate everywhere
    model = seeded(cls, **{"max_epochs": 15} if hasattr(cls, "max_epochs") else {})
    assert model.fit(toy.data[:100], y[:100]).score(toy.data[100:], toy.target[100:]) > 0.6
    assert np.mean(model.transduction_ == toy.target[:100]) > 0.9


@each_classifier(among=[cls for cls in TAKERS if cls is not skmipl.AutoMIPLClassifier])
def test_the_scale_of_a_row_means_nothing(cls):
    halved = quick(cls).fit(bags, candidates / 2).predict_proba(bags)
    assert_array_equal(halved, quick(cls).fit(bags, candidates).predict_proba(bags))


def test_metrics_and_disambiguation_read_a_likelihood():
    y, proba = [[0.5, 0.25, 0], [0.2, 1, 0.2]], np.array([[0.2, 0.4, 0.4], [0.5, 0.25, 0.25]])
    assert covering_rate(y, [1, 0]) == pytest.approx((0.5 + 0.2) / 2)
    assert candidate_log_loss(y, proba) == pytest.approx(-np.log(0.4))
    model = quick(skmipl.PRODENClassifier).fit(bags, weights)
    joint = model.predict_proba(bags) * weights
    assert_array_equal(model.disambiguate(bags, weights), joint.argmax(axis=1))
    mass = joint.sum(axis=1) / weights.max(axis=1)
    assert_allclose(
        get_scorer("neg_candidate_log_loss")(model, bags, weights), np.log(mass).mean(), rtol=1e-5
    )


def test_folds_balance_the_likeliest_classes():
    y = np.where(np.eye(3)[np.arange(30) // 10], 1, np.random.default_rng(0).random((30, 3)) / 3)
    for _, test in CandidateKFold(5).split(y, y):
        assert y[test].argmax(axis=1).tolist() == [0, 0, 1, 1, 2, 2]
    assert cross_val_proba(skmipl.PLKNNClassifier(), y, y).argmax(axis=1).tolist() == [
        row // 10 for row in range(30)
    ]


@pytest.mark.parametrize(
    ("row", "message"),
    [([0, 0, 0], "empty.*example 4"), ([0.5, -0.1, 0], "-0.1.*example 4"), ([2, 0, 0], "has 2")],
)
def test_bad_weights_are_named(row, message):
    y = weights.copy()
    y[4] = row
    with pytest.raises(ValueError, match=message):
        skmipl.PLKNNClassifier().fit(bags, y)
