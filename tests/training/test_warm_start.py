import pickle

import numpy as np
import pytest
from helpers import (
    ALL_SINGLE,
    each_classifier,
    examples_for,
    fitted,
    quick,
    seeded,
    small_bags,
)
from numpy.testing import assert_allclose, assert_array_equal

from skmipl import ELIMIPLClassifier, MIPLClassifier, PRODENClassifier

X, S, TARGET = small_bags()


@each_classifier("warm_start", among=ALL_SINGLE)
def test_a_stored_model_goes_on_from_its_weights(cls):
    examples, y = examples_for(cls, X, S, TARGET)
    model = pickle.loads(pickle.dumps(fitted(cls).set_params(warm_start=True)))
    before = {name: p.detach().clone() for name, p in model.net_.module_.named_parameters()}
    model.set_params(lr=1e-9, random_state=1).fit(examples[:9], y[:9])
    for name, parameter in model.net_.module_.named_parameters():
        assert_allclose(parameter.detach(), before[name], atol=1e-6, err_msg=name)


@pytest.mark.parametrize("cls", [ELIMIPLClassifier, MIPLClassifier, PRODENClassifier])
def test_corrected_labels_are_learnt_in_a_quarter_of_the_epochs(cls):
    bags, _, target = small_bags(sizes=[3, 4] * 15)
    vague = np.array([[1, 1, 0], [1, 1, 0], [0, 0, 1]])[target]
    model = seeded(cls, warm_start=True, embedding_dim=16, batch_size=30, max_epochs=40)
    guessed = model.fit(bags, vague).predict(bags)
    corrected = np.array([1, 0, 2])[target] if np.mean(guessed == target) > 0.7 else target
    assert np.mean(guessed == corrected) < 0.7
    model.set_params(max_epochs="auto").fit(bags, corrected)
    assert (model.n_iter_, model.score(bags, corrected)) == (50, 1)


def test_the_classes_and_scaling_are_those_of_the_first_fit():
    names = np.array(["ant", "bee", "cow"])
    model = quick(ELIMIPLClassifier, warm_start=True).fit(X, names[TARGET])
    expected = model.predict_proba(X)
    with pytest.warns(UserWarning, match="class 'ant'"):
        model.set_params(lr=1e-9).fit([bag + 5 for bag in X[1:3]], ["bee", "cow"])
    assert_array_equal(model.classes_, names)
    assert_allclose(model.predict_proba(X), expected, atol=1e-6)


@pytest.mark.parametrize(
    ("change", "data", "cause"),
    [
        ({}, (X, TARGET + 1), "(?s)label 3.*warm_start=True"),
        ({}, small_bags(n_features=5)[:2], "(?s)5 features.*warm_start=True"),
        ({"embedding_dim": 3}, (X, S), "network of the earlier fit"),
        ({"classes": [2, 1, 0]}, (X, S), "keeps the classes"),
        ({"standardize": False}, (X, S), "keeps the classes and standardize"),
        ({"lr": 1e30}, (X, S), "diverged"),
    ],
)
def test_a_warm_start_that_fails_leaves_the_earlier_model(change, data, cause):
    model = quick(ELIMIPLClassifier, warm_start=True).fit(X, S)
    expected = model.predict_proba(X)
    with pytest.raises(ValueError, match=cause):
        model.set_params(**change).fit(*data)
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict_proba(X), expected)


def test_a_checkpoint_belongs_to_its_starting_weights(tmp_path):
    plain = quick(ELIMIPLClassifier, warm_start=True)
    kept = quick(ELIMIPLClassifier, warm_start=True, checkpoint=tmp_path)
    for _ in range(3):
        assert_array_equal(kept.fit(X, S).predict_proba(X), plain.fit(X, S).predict_proba(X))


def test_options_of_the_earlier_fit_do_not_linger():
    model = quick(PRODENClassifier, warm_start=True, class_weight={0: 9}).fit(X, S)
    assert_allclose(model.set_params(class_weight=None).fit(X, S).net_.module_.offset, 0, atol=1e-6)
    fixed = quick(ELIMIPLClassifier, warm_start=True, label_update="none").fit(X, S).fit(X, S)
    assert_allclose(fixed.label_distributions_, S / 2)
