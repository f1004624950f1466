"""The public checks on every classifier, and what they leave out: accuracy, pandas and warnings."""

import numpy as np
import pandas as pd
import pytest
import torch
from helpers import CLASSIFIERS, brief, each_classifier, fitted, seeded, small_bags
from numpy.testing import assert_array_equal

from skmipl import ProMIPLClassifier
from skmipl.datasets import make_mipl_bags
from skmipl.testing import check_classifier

X, S, TARGET = small_bags()
NAMES = np.array(["ant", "bee", "cow"])


@each_classifier(among=CLASSIFIERS)
def test_the_common_checks(cls):
    check_classifier(brief(cls))


def shortened(cls):
    """Return the defaults, but for their length. The docstring examples train in full."""
    short = {"max_epochs": 30 if cls is ProMIPLClassifier else 15, "n_inducing": 200}
    return seeded(cls, **{name: value for name, value in short.items() if hasattr(cls, name)})


@each_classifier()
@pytest.mark.untraced
def test_defaults_learn_unscaled_bags(cls):
    bags, candidates, target = small_bags(sizes=[3, 8, 5, 4] * 45)
    bags = [bag * [1e4, 1, 1e-3, 10] + 1e6 for bag in bags]
    model = shortened(cls).fit(bags[:120], candidates[:120])
    assert model.score(bags[120:], target[120:]) >= 0.9
    assert np.mean(model.transduction_ == target[:120]) >= 0.9


@each_classifier()
@pytest.mark.untraced
def test_pandas_objects_and_a_refit_on_other_features_give_the_same_model(cls):
    expected = (model := fitted(cls)).predict_proba(X)
    split_series = pd.Series(X, index=range(17, 5, -1))
    model.fit(*small_bags(n_features=6)[:2])
    model.fit(split_series, pd.DataFrame(S, columns=NAMES))
    assert_array_equal(model.classes_, NAMES)
    assert_array_equal(model.predict_proba(split_series), expected)


@each_classifier("max_epochs")
@pytest.mark.untraced
def test_the_seed_matters_and_the_global_one_does_not(cls):
    expected = fitted(cls).predict_proba(X)
    for seed in 0, 1:
        np.random.seed(5 + seed)
        torch.manual_seed(5 + seed)
        found = brief(cls, random_state=seed).fit(X, S).predict_proba(X)
        assert np.array_equal(found, expected) == (seed == 0)


@each_classifier()
def test_classes_that_one_side_lacks_draw_warnings(cls):
    with pytest.warns(UserWarning, match="class 'dog'") as record:
        model = brief(cls, classes=[*NAMES, "dog"]).fit(X, NAMES[TARGET])
    assert record[0].filename == __file__
    with pytest.warns(UserWarning, match="label 'eel'"):
        assert model.score(X, ["eel", *model.predict(X)[1:]]) == pytest.approx(11 / 12)


@each_classifier("instance_scores")
@pytest.mark.untraced
def test_the_planted_instance_ranks_first(cls):
    data = make_mipl_bags(n_bags=150, n_classes=3, positive_fraction=0, random_state=0)
    scores = shortened(cls).fit(data.data, data.candidates).instance_scores(data.data)
    first = [
        planted[score[:, label].argmax()]
        for score, planted, label in zip(scores, data.positive, data.target, strict=True)
    ]
    assert np.mean(first) >= 0.9
